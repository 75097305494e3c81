"""`scan`: find risky practice in the code that produces the tables."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    FailOnOption,
    Format,
    FormatOption,
    OutputOption,
)
from sentry_dagster.cli.output import show
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.verdict import Verdict

if TYPE_CHECKING:
    from sentry_dagster.features.scan.inventory import SourceType


def command(
    path: Annotated[
        Path | None,
        typer.Argument(
            help="A folder, bundle or file. Default: what `scan:` names, else the project's folder."
        ),
    ] = None,
    databricks: Annotated[bool, typer.Option("--databricks", help="Scan the workspace.")] = False,
    snowflake: Annotated[bool, typer.Option("--snowflake", help="Scan the account.")] = False,
    summary: Annotated[
        bool, typer.Option("--summary", help="Add an AI summary, from counts and names only.")
    ] = False,
    record: Annotated[bool, typer.Option(help="Keep the findings in the ledger.")] = True,
    last: Annotated[
        bool, typer.Option("--last", help="Show the last recorded scan; read nothing.")
    ] = False,
    acknowledge: Annotated[
        str | None, typer.Option(metavar="ID", help="Accept a finding, with --by and --reason.")
    ] = None,
    by: Annotated[str, typer.Option(metavar="WHO", help="Who accepts it.")] = "",
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it is acceptable.")] = "",
    reopen: Annotated[str | None, typer.Option(metavar="ID", help="Undo --acknowledge.")] = None,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
    fail_on: FailOnOption = Verdict.NEEDS_HUMAN,
) -> None:
    """Find risky practice in notebooks, jobs and DDL. A folder needs no configuration.

    A credential in code is `needs_human`. Other findings, and partial coverage, are `warn`.
    """
    from sentry_dagster.config.load import find_config, load_config
    from sentry_dagster.features.scan import workflow as scan
    from sentry_dagster.features.scan.report import finding_document, scan_document
    from sentry_dagster.wiring import open_project

    services: dict[SourceType, bool] = {"databricks": databricks, "snowflake": snowflake}
    only = [name for name, asked in services.items() if asked]
    on_ledger = [acknowledge is not None, reopen is not None, last]
    if sum([*on_ledger, bool(path or only or summary)]) > 1:
        raise ConfigError("Do one thing at a time: a scan, --last, --acknowledge or --reopen.")
    if (by or reason) and acknowledge is None:
        raise ConfigError("--by and --reason go with --acknowledge ID.")
    with ExitStack() as stack:
        project = None
        if any(on_ledger) or find_config(config):
            project = stack.enter_context(closing(open_project(load_config(config))))
        if project and (acknowledge is not None or reopen is not None):
            finding = (
                scan.reopen(project, reopen)
                if reopen is not None
                else scan.acknowledge(project, acknowledge or "", by=by, reason=reason)
            )
            show({"findings": [finding]}, finding_document(finding), format, output)
            return
        result = (
            scan.last_scan(project)
            if project and last
            else scan.scan(project, path, only=only, summary=summary, record=record)
        )
    show(result, scan_document(result), format, output)
    raise typer.Exit(int(result.verdict >= fail_on))
