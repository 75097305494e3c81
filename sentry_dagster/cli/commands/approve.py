from typing import Annotated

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
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the change is right.")],
    by: Annotated[
        str | None,
        typer.Option(metavar="WHO", help="Your name. The backend's signed-in user replaces it."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Approve a `block` too.")] = False,
    new_normal: Annotated[
        bool, typer.Option("--new-normal", help="Expect later loads to be like this one.")
    ] = False,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Accept exactly what was assessed. A later write is judged afresh."""
    from sentry_dagster.reports.assessment import assessment_document

    with opened(config) as sentry:
        result = sentry.approve(id, by=by, reason=reason, force=force, new_normal=new_normal)
    show(result, assessment_document(result), format, output)
