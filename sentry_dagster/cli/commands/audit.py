from typing import Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    FailOnOption,
    Format,
    FormatOption,
    OutputOption,
    TableArgument,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened
from sentry_dagster.model.verdict import Verdict


def command(
    table: TableArgument,
    staging: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Default: the table's `staging` setting.")
    ] = None,
    fail_on: FailOnOption = Verdict.NEEDS_HUMAN,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Assess a staged load against production, for `publish`.

    The staging table contains the whole next table. Production is not written.
    """
    from sentry_dagster.reports.assessment import assessment_document

    with opened(config) as sentry:
        result = sentry.audit(table, staging)
    show(result, assessment_document(result), format, output)
    raise typer.Exit(int(result.reaches(fail_on)))
