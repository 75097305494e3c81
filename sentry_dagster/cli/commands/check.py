from typing import Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    FailOnOption,
    Format,
    FormatOption,
    OutputOption,
    TablesArgument,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened
from sentry_dagster.model.verdict import Verdict


def command(
    tables: TablesArgument = None,
    now: Annotated[bool, typer.Option("--now", help="Do not wait for settle_for.")] = False,
    fail_on: FailOnOption = Verdict.NEEDS_HUMAN,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Compare live tables with their accepted versions, and accept those that pass."""
    from sentry_dagster.reports.assessment import assessment_document

    with opened(config) as sentry:
        result = sentry.check(tables or (), settle=not now)
    show(result, assessment_document(result), format, output)
    raise typer.Exit(int(result.reaches(fail_on)))
