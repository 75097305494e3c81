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
    to: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="A version accepted earlier.")
    ] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Carry the plan out.")] = False,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Plan a restore of the accepted version, and with --execute carry it out."""
    from sentry_dagster.reports.acceptance import rollback_document

    with opened(config) as sentry:
        result = sentry.rollback(table, to=to, execute=execute)
    show(result, rollback_document(result), format, output)
