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
from sentry_dagster.errors import ConfigError


def command(
    table: Annotated[str | None, typer.Argument(help="catalog.schema.table")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every table.")] = False,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. Every run shows it.")] = "",
    duration: Annotated[str, typer.Option("--for", metavar="TIME", help="Up to 7d.")] = "1h",
    by: Annotated[str | None, typer.Option(metavar="WHO", help="Default: your login.")] = None,
    end: Annotated[bool, typer.Option("--end", help="End a bypass now.")] = False,
    unrecorded: Annotated[
        bool,
        typer.Option("--print", help="Only print it as a run tag and a variable. Needs no ledger."),
    ] = False,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Open the gate for a time, in an emergency. It accepts nothing."""
    from sentry_dagster.acceptance.bypass import new_bypass, start_bypass
    from sentry_dagster.config.base import parse_duration
    from sentry_dagster.reports.bypass import bypass_document, bypass_end_document

    if every == bool(table):
        raise ConfigError("Name one table, or give --all.")
    with opened(config) as sentry:
        if end:
            ended = sentry.end_bypass(table)
            return show({"ended": ended}, bypass_end_document(ended), format, output)
        make = new_bypass if unrecorded else start_bypass
        made = make(sentry.project, table, duration=parse_duration(duration), reason=reason, by=by)
    result = {"bypass": made, "text": made.text, "recorded": not unrecorded}
    return show(result, bypass_document(made, recorded=not unrecorded), format, output)
