from sentry_dagster.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    OutputOption,
    TablesArgument,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened


def command(
    tables: TablesArgument = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Show what is held, why, and what to do. Nothing is assessed."""
    from sentry_dagster.reports.status import status_document

    with opened(config) as sentry:
        result = sentry.status(tables or ())
    show(result, status_document(result), format, output)
