import sys
from pathlib import Path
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
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.verdict import Verdict


def command(
    table: TableArgument,
    sql: Annotated[
        str | None,
        typer.Option("--sql", metavar="SQL", help="The write. {{target}} means the table."),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="FILE", help="Read the write from a file, or - for stdin."),
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="For a table that has no key. Repeatable."),
    ] = None,
    fail_on: FailOnOption = Verdict.NEEDS_HUMAN,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Try one write on a disposable copy of a table, and show its diff and verdict.

    The write is one INSERT, MERGE, UPDATE, DELETE or CREATE OR REPLACE TABLE. Anything else is
    refused, with exit code 2. Production is never written.
    """
    from sentry_dagster.reports.assessment import assessment_document

    statement = _statement(sql, file)
    with opened(config) as sentry:
        result = sentry.preview_write(statement, table, key or ())
    show(result, assessment_document(result), format, output)
    raise typer.Exit(int(result.reaches(fail_on)))


def _statement(sql: str | None, file: Path | None) -> str:
    from sentry_dagster.config.yaml_file import decode, read_text

    if sql is not None and file is None:
        return sql
    if sql is None and file is not None:
        return decode(sys.stdin.buffer.read(), "stdin") if str(file) == "-" else read_text(file)
    raise ConfigError("Give the write once: with --sql, or with --file.")
