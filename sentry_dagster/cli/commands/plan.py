"""`plan`: what `apply` would do to declared tables."""

from typing import Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    FailOnOption,
    Format,
    FormatOption,
    OutputOption,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened
from sentry_dagster.model.verdict import Verdict

Declarations = Annotated[
    str, typer.Argument(metavar="MODULE:ATTR", help="A Table or a list of them: `tables:TABLES`.")
]


def command(
    declarations: Declarations,
    fail_on_changes: Annotated[
        bool, typer.Option("--fail-on-changes", help="Exit 1 if any table differs.")
    ] = False,
    fail_on: FailOnOption = Verdict.NEEDS_HUMAN,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Show how declared tables would change: the DDL, who is hurt, and the verdict.

    Changes no table. Exits 1 if a plan is refused or a table cannot be read.
    """
    from sentry_dagster.features.declared.report import plan_document
    from sentry_dagster.features.declared.workflow import plan

    with opened(config) as sentry:
        planned = plan(sentry.project, declarations)
    show(planned, plan_document(planned), format, output)
    raise typer.Exit(int(planned.reaches(fail_on) or (fail_on_changes and planned.pending)))
