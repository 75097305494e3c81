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
        typer.Option(help="Grade each consumer for losing this column. Repeatable."),
    ] = None,
    depth: Annotated[int | None, typer.Option(min=1, help="Hops. Default: lineage.depth.")] = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Show who reads a table, with owners and tags."""
    from sentry_dagster.reports.impact import impact_document

    with opened(config) as sentry:
        result = sentry.impact(table, columns=column or (), depth=depth)
    show(result, impact_document(result), format, output)
