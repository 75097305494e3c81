from sentry_dagster.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    IdArgument,
    OutputOption,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened


def command(
    id: IdArgument,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Print a recorded assessment."""
    from sentry_dagster.reports.assessment import assessment_document

    with opened(config) as sentry:
        result = sentry.assessment(id)
    show(result, assessment_document(result), format, output)
