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
    limit: Annotated[int, typer.Option(min=1, help="The most events to show.")] = 50,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Show a table's assessments, acceptances, approvals and bypasses."""
    from sentry_dagster.reports.acceptance import history_document

    with opened(config) as sentry:
        events = sentry.history(table, limit)
    show({"table": table, "events": events}, history_document(table, events), format, output)
