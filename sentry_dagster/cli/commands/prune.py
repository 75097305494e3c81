from typing import Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    OutputOption,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened


def command(
    older_than: Annotated[str, typer.Option(metavar="TIME", help="Such as 30d.")] = "90d",
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Delete old assessments. Accepted versions, approvals and holds all stay."""
    from sentry_dagster.config.base import parse_duration
    from sentry_dagster.model.text import count
    from sentry_dagster.reports.document import Document

    with opened(config) as sentry:
        deleted = sentry.prune(parse_duration(older_than))
    show({"deleted": deleted}, Document(f"Deleted {count(deleted, 'assessment')}"), format, output)
