from typing import Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    OutputOption,
    TableArgument,
    partition_values,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened


def command(
    table: TableArgument,
    version: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The write to undo.")
    ] = None,
    through: Annotated[
        int | None, typer.Option(min=0, metavar="M", help="Undo the writes from N to M together.")
    ] = None,
    partition: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUE",
            help="Undo only these rows. Without --version, all that changed there since the "
            "accepted version. Repeatable.",
        ),
    ] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Carry the plan out.")] = False,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Plan to undo one write and keep all others, and with --execute carry it out.

    Exits 1 if the plan has conflicts.
    """
    from sentry_dagster.reports.revert import revert_document

    values = partition_values(partition)
    with opened(config) as sentry:
        plan = sentry.revert(
            table, version=version, through=through, partition=values, execute=execute
        )
    show(plan, revert_document(plan), format, output)
    raise typer.Exit(1 if plan.conflicts.count else 0)
