"""The public surface, a line for each thing that a user's program may rely on.

Run as a program, it adds what is new to surface.txt. It never removes a line.
"""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import typing
from pathlib import Path

import typer

import sentry_dagster
from sentry_dagster import agent_tools, declare, features, model
from sentry_dagster.cli.main import app
from sentry_dagster.config.json_schema import json_schemas
from sentry_dagster.orchestration import databricks

PINNED = Path(__file__).with_name("surface.txt")
TOOLS = (
    *("configure", "whats_downstream", "rollback_plan", "preview_write"),
    *("assess_change", "explain_diff", "safe_to_ship", "write_back"),
)


def current():
    return {*python(), *commands(typer.main.get_command(app)), *settings(), *results()}


def python():
    homes = [
        (sentry_dagster, dir(sentry_dagster)),
        (declare, declare.__all__),
        (agent_tools, TOOLS),
        (databricks, ["DatabricksSentryResource"]),
    ]
    for module, names in homes:
        for name in names:
            found, label = getattr(module, name), f"python {module.__name__}.{name}"
            yield label
            yield from arguments(label, found)
            for member, value in vars(found).items() if inspect.isclass(found) else ():
                ours = inspect.isfunction(value) and value.__module__.startswith("sentry_dagster")
                if not member.startswith("_") and (ours or isinstance(value, property)):
                    yield f"{label}.{member}"
                    yield from arguments(f"{label}.{member}", value)


def arguments(label, function):
    """An argument that can be given by position keeps its position."""
    if inspect.isfunction(function) or function is sentry_dagster.Sentry:
        for place, given in enumerate(inspect.signature(function).parameters.values()):
            if given.name != "self":
                at = "" if given.kind is given.KEYWORD_ONLY else f" at {place}"
                yield f"{label}({given.name}{at})"


def commands(command, label="command"):
    for option in command.params:
        yield from (f"{label} {name}" for name in (*option.opts, *option.secondary_opts))
    for name, inner in getattr(command, "commands", {}).items():
        yield f"{label} {name}"
        yield from commands(inner, f"{label} {name}")


def settings():
    schema = json.loads(json_schemas()["sentry.schema.json"])
    for section, found in {"sentry.yml": schema, **schema["$defs"]}.items():
        yield from (f"setting {section}.{key}" for key in found.get("properties", ()))


def results():
    """Whatever `Sentry` returns, and everything inside that."""
    names = {}
    for package in (features, model):  # Where two share a name, the core's is meant.
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if "model" in module.name.split("."):
                names |= vars(importlib.import_module(module.name))
    methods = filter(inspect.isfunction, vars(sentry_dagster.Sentry).values())
    waiting = [
        names.get(m.__annotations__["return"].removeprefix("list[").rstrip("]")) for m in methods
    ]
    waiting, seen = [*waiting, names["Alert"]], set()
    while waiting:
        waiting += typing.get_args(kind := waiting.pop())
        if isinstance(kind, type) and dataclasses.is_dataclass(kind) and kind not in seen:
            seen.add(kind)
            waiting += typing.get_type_hints(kind).values()
            yield from (f"json {kind.__name__}.{field.name}" for field in dataclasses.fields(kind))


if __name__ == "__main__":
    PINNED.write_text("\n".join(sorted({*PINNED.read_text().splitlines(), *current()})) + "\n")
