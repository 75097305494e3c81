from typing import Annotated

import typer

from sentry_dagster.cli.options import ConfigOption, Format, FormatOption, OutputOption
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened


def command(
    older_than: Annotated[
        str,
        typer.Option(metavar="TIME", help="For warehouse sandboxes unknown to this ledger."),
    ] = "1d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List, and remove nothing.")] = False,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Remove the sandboxes that killed previews left behind."""
    from sentry_dagster.config.base import parse_duration
    from sentry_dagster.features.preview.report import cleanup_document

    with opened(config) as sentry:
        result = sentry.cleanup(older_than=parse_duration(older_than), dry_run=dry_run)
    show(result, cleanup_document(result), format, output)
