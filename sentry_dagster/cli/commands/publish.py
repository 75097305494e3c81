import typer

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
    """Make an audited load the production table, in one commit.

    It is refused unless the audit passed or was approved, and neither table has changed since.
    """
    from sentry_dagster.reports.acceptance import publication_document

    with opened(config) as sentry:
        result = sentry.publish(id)
    show(result, publication_document(result), format, output)
    raise typer.Exit(int(not result.accepted))
