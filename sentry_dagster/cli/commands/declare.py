"""`declare`: write the declarations of existing tables."""

from pathlib import Path
from typing import Annotated

import typer

from sentry_dagster.cli.options import ConfigOption
from sentry_dagster.cli.output import progress
from sentry_dagster.cli.project import opened
from sentry_dagster.errors import ConfigError


def command(
    tables: Annotated[list[str], typer.Argument(metavar="TABLE...", help="catalog.schema.table")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A new .py file. Default: print it."),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Write the Python declaration of existing tables, for `plan` and `apply`."""
    from sentry_dagster.features.declared.workflow import declare
    from sentry_dagster.reports.advice import command_line

    with opened(config) as sentry:
        source = declare(sentry.project, tables)
    if output is None:
        typer.echo(source.encode(), nl=False)
        return
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(source)
    except OSError as error:
        raise ConfigError(f"Cannot write {output}: {error.strerror}. Give another path.") from None
    progress(f"Wrote {output}. Next: {command_line('plan', f'{output}:TABLES')}")
