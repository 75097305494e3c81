"""`apply`: bring tables to their declarations."""

import typer

from sentry_dagster.cli.commands.plan import Declarations
from sentry_dagster.cli.options import ConfigOption, Format, FormatOption, OutputOption
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened


def command(
    declarations: Declarations,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Bring tables to their declarations, as far as that is safe and the policy allows.

    Exits 1 if any table is refused, held for a person, blocked by another, or fails.
    """
    from sentry_dagster.features.declared.report import plan_document
    from sentry_dagster.features.declared.workflow import apply

    with opened(config) as sentry:
        applied = apply(sentry.project, declarations)
    show(applied, plan_document(applied), format, output)
    raise typer.Exit(int(not applied.ok))
