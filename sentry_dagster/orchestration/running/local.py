"""A run in this process."""

import os
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import dagster as dg

from sentry_dagster.errors import ConfigError, SentryError, suggest
from sentry_dagster.model.run import ProjectRun
from sentry_dagster.model.text import listing
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.results import POLICY
from sentry_dagster.orchestration.running.outcome import FailedStep, PolicyResult, outcome
from sentry_dagster.orchestration.running.selection import RunOptions, plan

Target = dg.Definitions | Callable[[], dg.Definitions] | str | os.PathLike[str] | None

_USUAL_FILES = ("workspace.yaml", "pyproject.toml", "definitions.py")
_NO_DEBUG = {"loggers": {"console": {"config": {"log_level": "INFO"}}}}


def run_here(
    target: Target,
    options: RunOptions,
    instance: dg.DagsterInstance | None,
    progress: Callable[[str], None],
) -> ProjectRun:
    repository = _repository(target, options.location)
    assets = internals.location_assets(repository)
    planned = plan(
        options,
        [spec for asset in assets for spec in asset.specs],
        {key for asset in assets if asset.is_materializable for key in asset.keys},
        {check for asset in assets for check in asset.check_keys},
    )
    progress(f"Running {planned.description}...")
    with nullcontext(instance) if instance else _instance() as recording:
        try:
            job = internals.job_of(repository, planned.assets, planned.checks)
            result = job.execute_in_process(
                run_config={
                    **(_NO_DEBUG if "console" in job.loggers else {}),
                    **options.run_config,
                },
                instance=recording,
                partition_key=options.partition,
                tags=options.tags,
                raise_on_error=False,
            )
        except dg.DagsterError as error:
            raise ConfigError(f"Dagster refused the run: {error}") from None
    events = result.all_events
    results = [_result(e) for e in events if e.event_type_value == "ASSET_CHECK_EVALUATION"]
    failures = [_failure(event) for event in events if event.is_failure]
    status = "SUCCESS" if result.success else "FAILURE"
    return outcome(result.run_id, status, planned, list(filter(None, results)), failures)


def _instance() -> dg.DagsterInstance:
    if not os.environ.get("DAGSTER_HOME"):
        return dg.DagsterInstance.ephemeral()
    try:
        return dg.DagsterInstance.get()
    except dg.DagsterError as error:
        raise ConfigError(f"DAGSTER_HOME cannot be used: {error}") from None


def _repository(target: Target, location: str | None) -> dg.RepositoryDefinition:
    if callable(target):
        target = target()
    if isinstance(target, dg.Definitions):
        return target.get_repository_def()
    name = "the Dagster project"
    try:
        name, how = _location(_locations(os.fspath(target) if target else None), location)
        repositories = internals.load_repositories(how)
    except SentryError:
        raise
    except Exception as error:  # noqa: BLE001  # The project's own code may raise anything.
        cause = "".join(traceback.format_exception(error, limit=-3)).strip()
        raise ConfigError(f"Cannot load {name}:\n{cause}") from None
    if len(repositories) != 1:
        raise ConfigError(f"{name} should have one Definitions, and has {len(repositories)}.")
    return repositories[0]


def _locations(target: str | None) -> dict[str, dict[str, Any]]:
    if target is None:
        found = (_locations(name) for name in _USUAL_FILES if Path(name).is_file())
        return next(filter(None, found), {})
    path = Path(target).absolute()
    if path.suffix in (".py", ".yaml", ".yml", ".toml") and not path.is_file():
        raise ConfigError(f"There is no file {path}. Check the path of the definitions.")
    if path.suffix in (".yaml", ".yml", ".toml"):
        return internals.workspace_targets(str(path))
    how = {"python_file": str(path)} if path.suffix == ".py" else {"module_name": target}
    return {target: {**how, "working_directory": str(Path.cwd())}}


def _location(found: dict[str, dict[str, Any]], name: str | None) -> tuple[str, dict[str, Any]]:
    if not found:
        raise ConfigError(
            f"Found no Dagster code location from {Path.cwd()}. Name a Python file, a module or a "
            "workspace.yaml with --definitions, or a deployed instance with --url."
        )
    if name is None and len(found) > 1:
        raise ConfigError(f"Choose one of {listing(list(found), 20)} with --location.")
    name = next(iter(found)) if name is None else name
    if name not in found:
        raise ConfigError(f"There is no code location '{name}'. {suggest(name, found)}")
    return name, found[name]


def _result(event: dg.DagsterEvent) -> PolicyResult | None:
    found: Any = event.event_specific_data
    if found.check_name != POLICY:
        return None
    facts = {name: str(value.value) for name, value in found.metadata.items()}
    return PolicyResult(
        event.step_key, found.asset_key, found.passed, found.description or "", facts
    )


def _failure(event: dg.DagsterEvent) -> FailedStep:
    data: Any = event.event_specific_data
    error, raised = data.error, getattr(data, "user_failure_data", None)
    cause = (error.cause or error).message if error else event.message
    return FailedStep(event.step_key, cause or "", list(raised.metadata) if raised else ())
