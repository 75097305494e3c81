from typing import Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    OutputOption,
    TableArgument,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened


def command(
    table: TableArgument,
    column: Annotated[
        list[str] | None,
        typer.Option(help="Warn of a plan to drop or retype this column. Repeatable."),
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Withdraw a plan's warnings.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List, and write nothing.")] = False,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Warn a table's consumers in DataHub, Unity Catalog or Dagster.

    With no --column, the warnings follow the table's hold. Exits 2 if one could not be written.
    """
    from sentry_dagster.features.write_back.report import write_back_document

    with opened(config) as sentry:
        result = sentry.write_back(table, columns=column or (), clear=clear, dry_run=dry_run)
    show(result, write_back_document(result), format, output)
    raise typer.Exit(2 if result.failed else 0)
