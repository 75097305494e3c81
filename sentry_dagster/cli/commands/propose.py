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
    """Propose the assertions that the tables' data supports, as YAML. It changes nothing."""
    from sentry_dagster.features.setup.report import proposals_document

    with opened(config) as sentry:
        result = sentry.propose(tables or ())
    show(result, proposals_document(result), format, output)
