from sentry_dagster.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    IdArgument,
    OutputOption,
    RowsOption,
)
from sentry_dagster.cli.output import progress, show
from sentry_dagster.cli.project import opened
from sentry_dagster.model.text import count


def command(
    id: IdArgument,
    rows: RowsOption = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Print a recorded assessment, and with --rows export the rows that it found to differ."""
    from sentry_dagster.cli.ticker import ticking
    from sentry_dagster.reports.assessment import assessment_document

    with opened(config) as sentry:
        result = sentry.assessment(id)
        if rows:
            with ticking("Comparing"):
                written = sentry.export_rows(id, rows)
            progress(f"Wrote {count(written, 'row')} to {rows}")
    show(result, assessment_document(result), format, output)
