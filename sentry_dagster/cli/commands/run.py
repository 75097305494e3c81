from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sentry_dagster.cli.options import (
    ConfigOption,
    FailOnOption,
    Format,
    FormatOption,
    OutputOption,
)
from sentry_dagster.cli.output import progress, show
from sentry_dagster.errors import ConfigError, SentryError
from sentry_dagster.model.verdict import Verdict

if TYPE_CHECKING:
    from sentry_dagster.model.run import ProjectRun
    from sentry_dagster.reports.document import Document


def _text(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def command(
    select: Annotated[
        str | None, _text("S", "Assets, in Dagster's selection syntax. Default: all.")
    ] = None,
    checks_only: Annotated[
        bool, typer.Option("--checks-only", help="Run the checks, and materialize nothing.")
    ] = False,
    definitions: Annotated[
        str | None,
        _text("SOURCE", "A Python file, a module or a workspace.yaml. Default: this folder's."),
    ] = None,
    url: Annotated[
        str | None, _text("URL", "Launch on this Dagster webserver, not in this process.", "--url")
    ] = None,
    location: Annotated[str | None, _text("NAME", "The code location, among several.")] = None,
    partition: Annotated[str | None, _text("KEY", "The partition to materialize.")] = None,
    run_config: Annotated[Path | None, _text("FILE", "Dagster's run config, as YAML.")] = None,
    tag: Annotated[list[str] | None, _text("KEY=VALUE", "A run tag. Repeatable.")] = None,
    timeout: Annotated[str, _text("TIME", "How long to wait for a run at --url.")] = "1h",
    fail_on: FailOnOption = Verdict.NEEDS_HUMAN,
    config: ConfigOption = None,
    format: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Run the Dagster project with its checks, and exit on the verdicts.

    It exits 2 if no check ran, or if the run failed for any cause but a hold. --config is for
    definitions that name no sentry.yml themselves.
    """
    import os
    import sys
    from contextlib import redirect_stdout

    from sentry_dagster.config.base import parse_duration
    from sentry_dagster.config.load import VARIABLE, load_config
    from sentry_dagster.orchestration.running import run_project
    from sentry_dagster.reports.running import run_document

    if config:
        os.environ[VARIABLE] = str(load_config(config).path)
    # What the project's own code prints must not get into the report.
    with redirect_stdout(sys.stderr):
        result = run_project(
            definitions,
            select=select,
            checks_only=checks_only,
            url=url,
            location=location,
            partition=partition,
            run_config=_run_config(run_config),
            tags=dict(map(_tag, tag or ())),
            timeout=parse_duration(timeout),
            progress=progress,
        )
    document = run_document(result)
    _tell_github(result, document)
    show(result, document, format, output)
    raise typer.Exit(result.exit_code(fail_on))


def _tag(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ConfigError(f"'{text}' is not a tag. Write it like --tag team=finance.")
    return key, value


def _run_config(path: Path | None) -> dict[str, Any]:
    """Read a file of Dagster run configuration.

    Our own YAML parser is used to report syntax errors with their line. It leaves numbers as text,
    which Dagster refuses, so the values come from a standard parser.
    """
    import yaml

    from sentry_dagster.config.yaml_file import parse_yaml, read_text

    text = read_text(path) if path else ""
    try:
        found = yaml.safe_load(text) if parse_yaml(text, path).value else {}
    except (yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"{path} is not plain YAML: {error}") from None
    if not isinstance(found, dict):
        raise ConfigError(f"{path} should be a mapping, with keys like `ops` and `resources`.")
    return found


def _tell_github(result: "ProjectRun", document: "Document") -> None:
    import json

    from sentry_dagster.features.review import github
    from sentry_dagster.reports.markdown import to_markdown

    held = [table.table for table in result.tables if table.held]
    try:
        github.write_outputs({"verdict": result.verdict or "error", "held": json.dumps(held)})
        github.write_summary(to_markdown(document))
    except SentryError as error:
        progress(f"Warning: the step's summary and outputs were not written. {error}")
