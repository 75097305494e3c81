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
    """Show what is usual for a table's loads, and the limits at which one is held."""
    from sentry_dagster.reports.load import learned_document

    with opened(config) as sentry:
        learned = sentry.learned(table)
    show(learned, learned_document(learned), format, output)
