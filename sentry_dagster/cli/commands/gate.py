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
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Exit 1 while a table is held: the first task of a job that Dagster does not run."""
    from sentry_dagster.acceptance.gate import clearance
    from sentry_dagster.reports.acceptance import clearance_document

    with opened(config) as sentry:
        result = clearance(sentry.project, table)
    show(result, clearance_document(result), format, output)
    raise typer.Exit(int(not result.open))
