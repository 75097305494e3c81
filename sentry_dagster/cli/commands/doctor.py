import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    OutputOption,
    TablesArgument,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened


def command(
    tables: TablesArgument = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Test the connection, grants, retention and ledger, and print what is missing.

    No table is written. Exits 1 if a test fails, and 0 if there are only warnings.
    """
    from sentry_dagster.features.setup.doctor import doctor
    from sentry_dagster.features.setup.report import doctor_document

    with opened(config) as sentry:
        result = doctor(sentry.project, tables or ())
    show(result, doctor_document(result), format, output)
    raise typer.Exit(int(result.failed))
