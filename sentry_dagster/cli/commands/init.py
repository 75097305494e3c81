from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from sentry_dagster.cli.options import (
    Format,
    FormatOption,
    OutputOption,
)
from sentry_dagster.cli.output import show
from sentry_dagster.cli.project import opened
from sentry_dagster.errors import ConfigError


def command(
    backend: Annotated[str, typer.Option(help="delta, databricks or duckdb.")] = "delta",
    root: Annotated[
        str | None, typer.Option(metavar="PATH", help="The Delta root, or the DuckDB file.")
    ] = None,
    schema: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CATALOG.SCHEMA",
            help="Protect its tables, proposing keys and assertions. Repeatable.",
        ),
    ] = None,
    add: Annotated[
        bool, typer.Option("--add", help="Add the schemas' new tables to an existing sentry.yml.")
    ] = False,
    config: Annotated[Path, typer.Option("--config", "-c", help="The file to write.")] = Path(
        "sentry.yml"
    ),
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Write a starter sentry.yml and policy.yml, in observe mode. No file is overwritten."""
    from sentry_dagster.features.setup.init import add_tables, init
    from sentry_dagster.features.setup.report import starter_document

    if add and (root or backend != "delta"):
        raise ConfigError(f"--add uses the backend in {config}. Leave out --backend and --root.")
    if add:
        with opened(config) as sentry:
            result = add_tables(sentry.project, schema or ())
    else:
        result = init(config, backend, root, tuple(schema or ()))
    if result.tables and (add or str(config) in result.written):
        with opened(config) as sentry:
            result = replace(result, assertions=sentry.propose([t.table for t in result.tables]))
    show(result, starter_document(result), format, output)
