"""A run on a deployed instance, through its webserver's GraphQL API."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self
from urllib.parse import urlsplit

import dagster as dg
import httpx

from sentry_dagster.errors import ConfigError, ReadError, RefusedError, suggest
from sentry_dagster.model.run import ProjectRun
from sentry_dagster.model.text import listing
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.results import POLICY
from sentry_dagster.orchestration.running import queries
from sentry_dagster.orchestration.running.outcome import FailedStep, PolicyResult, outcome
from sentry_dagster.orchestration.running.selection import RunOptions, RunSelection, plan

_HEADER_VARIABLES = {
    "Authorization": "SENTRY_DAGSTER_AUTHORIZATION",
    "Dagster-Cloud-Api-Token": "DAGSTER_CLOUD_API_TOKEN",
}
_FINISHED = ("SUCCESS", "FAILURE", "CANCELED")
_LONGEST_POLL_SECONDS = 5


class Deployment:
    """A client of one Dagster webserver. It follows no redirect, so credentials go nowhere else."""

    def __init__(
        self, url: str, headers: Mapping[str, str], progress: Callable[[str], None]
    ) -> None:
        try:
            parts = urlsplit(url.strip().rstrip("/").removesuffix("/graphql"))
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or parts.query or parts.fragment:
            raise ConfigError(
                "--url should be Dagster's address, like https://dagster.example.com."
            )
        self._endpoint = f"{parts.geturl()}/graphql"
        self._site = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._progress = progress
        given = {name: os.environ.get(v, "").strip() for name, v in _HEADER_VARIABLES.items()}
        sent = {name: value for name, value in {**given, **headers}.items() if value}
        if odd := [name for name, v in sent.items() if not (v.isascii() and v.isprintable())]:
            raise ConfigError(f"The value for the header {odd[0]} should be one line of ASCII.")
        self._client = httpx.Client(headers=sent, timeout=120)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def run(self, options: RunOptions, timeout: timedelta) -> ProjectRun:
        repository, planned = self._plan(options)
        run_id = self._launch(options, repository, planned)
        url = f"{self._site}/runs/{run_id}"
        self._progress(f"Running {planned.description}: {url}")
        status = self._wait(run_id, timeout)
        events = list(self._events(run_id))
        evaluated = [e for e in events if e.get("evaluation", {}).get("checkName") == POLICY]
        failures = [_failure(event) for event in events if "error" in event]
        run = outcome(run_id, status, planned, list(map(_result, evaluated)), failures, url)
        if status in _FINISHED:
            return run
        late = f"It is left running after {timeout.total_seconds():g} s. Raise --timeout to wait."
        return replace(run, faults=(*run.faults, late))

    def _plan(self, options: RunOptions) -> tuple[dict[str, Any], RunSelection]:
        """Find the one code location in which the selection has checks to run, and what to run."""
        nodes = self._ask(queries.REPOSITORIES)["nodes"]
        names = [node["location"]["name"] for node in nodes]
        if not nodes:
            raise ConfigError(f"{self._site} has no code location loaded. See its Deployment page.")
        if options.location is not None and options.location not in names:
            hint = suggest(options.location, names)
            raise ConfigError(
                f"{self._site} has not loaded a location '{options.location}'. {hint}"
            )
        plans, refusals = [], []
        for name, node in zip(names, nodes, strict=True):
            try:
                if options.location in (None, name):
                    plans.append((node, _plan_of(options, node["assetNodes"])))
            except ConfigError as error:
                refusals.append(f"{name}: {error}")
        if len(plans) > 1:
            able = listing([node["location"]["name"] for node, _ in plans], 20)
            raise ConfigError(f"Choose one of {able} with --location.")
        if not plans:
            raise ConfigError("\n".join(refusals))
        return plans[0]

    def _launch(
        self, options: RunOptions, repository: dict[str, Any], planned: RunSelection
    ) -> str:
        """Start the run and return its id. It is never retried, which could start a second run."""
        tags = {
            **options.tags,
            **({"dagster/partition": options.partition} if options.partition else {}),
        }
        selector = {
            "repositoryLocationName": repository["location"]["name"],
            "repositoryName": repository["name"],
            "jobName": internals.ASSET_JOB,
            "assetSelection": [{"path": list(key.path)} for key in planned.assets],
            "assetCheckSelection": [
                {"assetKey": {"path": list(check.asset_key.path)}, "name": check.name}
                for check in planned.checks
            ],
        }
        parameters = {
            "selector": selector,
            "runConfigData": dict(options.run_config),
            "executionMetadata": {"tags": [{"key": k, "value": v} for k, v in tags.items()]},
        }
        answer = self._ask(queries.LAUNCH, parameters=parameters)
        if "run" not in answer:
            causes = " ".join(error["message"] for error in answer.get("errors", ()))
            raise RefusedError(f"Dagster refused the run: {causes or answer['__typename']}")
        return str(answer["run"]["runId"])

    def _wait(self, run_id: str, timeout: timedelta) -> str:
        """Poll until the run ends or the timeout passes, and return its last status.

        Read errors are tolerated until the timeout, since a run outlives a webserver restart.
        """
        ends, pause, reported = time.monotonic() + timeout.total_seconds(), 0.2, None
        while True:
            late = time.monotonic() >= ends
            try:
                message = status = str(self._ask(queries.STATUS, run=run_id)["status"])
                if status in _FINISHED or late:
                    return status
            except ReadError as error:
                if late:
                    raise
                message = f"{error} Still waiting."
            if message != reported:
                self._progress(reported := message)
            time.sleep(pause := min(pause * 1.3, _LONGEST_POLL_SECONDS))

    def _events(self, run_id: str) -> Iterator[dict[str, Any]]:
        page: dict[str, Any] = {"hasMore": True, "cursor": None}
        while page["hasMore"]:
            page = self._ask(queries.EVENTS, run=run_id, cursor=page["cursor"])
            yield from page["events"]

    def _ask(self, query: str, **variables: object) -> dict[str, Any]:
        """Send a GraphQL query, and return its one top-level field, which is aliased `answer`."""
        try:
            response = self._client.post(
                self._endpoint, json={"query": query, "variables": variables}
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ReadError(
                f"{self._site} gave no answer ({type(error).__name__}). Check --url."
            ) from None
        if response.is_redirect or response.status_code in (401, 403):
            raise RefusedError(
                f"{self._site} answered {response.status_code}. If it wants a sign-in, set "
                f"{' or '.join(_HEADER_VARIABLES.values())}. If it has moved, change --url."
            )
        try:
            body = response.json()
            answer = body["errors"][0] if body.get("errors") else body["data"]["answer"]
            message = answer.get("message")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ReadError(
                f"{self._site} answered {response.status_code}, and not as Dagster's GraphQL API "
                "does. Check --url."
            ) from None
        if message:
            raise RefusedError(f"Dagster answered: {' '.join(message.split())}")
        return dict(answer)


def _plan_of(options: RunOptions, nodes: list[dict[str, Any]]) -> RunSelection:
    keys = [_key(node["assetKey"]) for node in nodes]
    with internals.quietly():
        specs = [
            dg.AssetSpec(
                key,
                deps=map(_key, node["dependencyKeys"]),
                group_name=node["groupName"],
                owners=[o.get("email") or f"team:{o['team']}" for o in node["owners"]],
                tags={tag["key"]: tag["value"] for tag in node["tags"]},
            )
            for key, node in zip(keys, nodes, strict=True)
        ]
    checks = {
        dg.AssetCheckKey(key, check["name"])
        for key, node in zip(keys, nodes, strict=True)
        for check in node["assetChecksOrError"].get("checks", ())
    }
    made = {key for key, node in zip(keys, nodes, strict=True) if node["isMaterializable"]}
    return plan(options, specs, made, checks)


def _key(found: dict[str, Any]) -> dg.AssetKey:
    return dg.AssetKey(found["path"])


def _result(event: dict[str, Any]) -> PolicyResult:
    found = event["evaluation"]
    facts = {entry["label"]: entry["text"] for entry in found["metadataEntries"] if "text" in entry}
    description = found["description"] or ""
    return PolicyResult(
        event["stepKey"], _key(found["assetKey"]), found["success"], description, facts
    )


def _failure(event: dict[str, Any]) -> FailedStep:
    error, raised = event["error"] or event, event.get("failureMetadata") or {}
    labels = [entry["label"] for entry in raised.get("metadataEntries", ())]
    return FailedStep(event.get("stepKey"), (error.get("cause") or error)["message"], labels)
