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
from sentry_dagster.errors import RefusedError


def command(
    table: TableArgument,
    to: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="A version accepted earlier.")
    ] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Carry the plan out.")] = False,
    if_live: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Refuse if the table was written after version N."),
    ] = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Plan a restore of the accepted version, and with --execute carry it out.

    Without --to, only a table that is held is rolled back.
    """
    from sentry_dagster.reports.acceptance import rollback_document

    with opened(config) as sentry:
        result = sentry.rollback(table, to=to, execute=execute, if_live=if_live)
    show(result, rollback_document(result), format, output)
    if result.obstacle:
        raise RefusedError(result.obstacle)
