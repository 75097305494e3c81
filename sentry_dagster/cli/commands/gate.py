from typing import Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    OutputOption,
    TableArgument,
    partition_values,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened


def command(
    table: TableArgument,
    partition: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUE",
            help="With `hold: affected`, a partition that the job reads. Repeatable.",
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(help="With `hold: affected`, a column that the job uses. Name them all."),
    ] = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Exit 1 while a table is held: the first task of a job that Dagster does not run."""
    from sentry_dagster.acceptance.slices.gate import named_clearance
    from sentry_dagster.reports.acceptance import clearance_document

    partitions = partition_values(partition)
    with opened(config) as sentry:
        result = named_clearance(sentry.project, table, partitions, column)
    show(result, clearance_document(result), format, output)
    raise typer.Exit(int(not result.open))
