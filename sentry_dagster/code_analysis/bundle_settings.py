"""An Asset Bundle's YAML as the Databricks CLI would see it: includes, a target, variables."""

import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from sentry_dagster.code_analysis.files import Files, join
from sentry_dagster.code_analysis.tasks import mapping, sequence
from sentry_dagster.config.yaml_file import MAX_VALUES, Node, parse_yaml
from sentry_dagster.errors import ConfigError, suggest

_REFERENCE = re.compile(r"\$\{([^${}]+)\}")
_MERGED_BY = {"tasks": "task_key", "job_clusters": "job_cluster_key", "parameters": "name"}
_MAX_CHAIN = 20
_MAX_LENGTH = 100_000


class Located(str):
    """A YAML string that remembers its file and line, since a bundle's paths are relative to the
    file.
    """

    __slots__ = ("file", "line")
    file: str
    line: int

    @staticmethod
    def at(text: str, file: str, line: int) -> "Located":
        located = Located(text)
        located.file, located.line = file, line
        return located


def read_settings(files: Files, path: str) -> dict[str, Any]:
    """The root file merged with those that it includes."""
    settings = _read(files, path)
    for included in dict.fromkeys(_includes(files, path, settings)):
        if included != path:
            settings = _merge(settings, _read(files, included))
    return settings


def targets_of(settings: dict[str, Any]) -> dict[str, Any]:
    return mapping(settings.get("targets") or settings.get("environments"))


def for_target(
    settings: dict[str, Any], path: str, target: str | None, variables: Mapping[str, str]
) -> dict[str, Any]:
    """Apply one target's overrides to the settings, and substitute `${...}` references.

    A reference that cannot be resolved without a workspace is left as written.
    """
    targets = targets_of(settings)
    if target is not None and target not in targets:
        advice = suggest(target, targets) or "It has none, so leave the target out."
        raise ConfigError(f"The bundle {path} has no target '{target}'. {advice}")
    own = dict(mapping(targets.get(target or "")))
    values = {}
    overrides = mapping(own.pop("variables", None))
    for name, variable in mapping(settings.get("variables")).items():
        choices = (variables.get(name), os.environ.get(f"BUNDLE_VAR_{name}"), overrides.get(name))
        values[name] = _value(next((c for c in choices if c is not None), variable))
    rest = {k: v for k, v in settings.items() if k not in ("targets", "environments", "variables")}
    merged = _merge(rest, own)
    bundle = {**mapping(merged.get("bundle")), "target": target, "environment": target}
    scope = {
        **merged,
        "bundle": bundle,
        "var": values,
        "variables": {name: {"value": value} for name, value in values.items()},
    }
    if merged.get("mode") == "development":
        # Deploying puts the developer's name before each schema that the bundle creates.
        scope["resources"] = {**mapping(merged.get("resources")), "schemas": {}}
    return mapping(_Resolver(scope, path).resolve(merged, ()))


def _value(variable: object) -> object:
    """Return a bundle variable's value, which is given either directly or under `default`.

    A variable with a `lookup` gets its value from the workspace, so the result is None.
    """
    if isinstance(variable, dict) and set(variable) <= {"default", "description", "type", "lookup"}:
        return None if "lookup" in variable else variable.get("default")
    return variable


def _read(files: Files, path: str) -> dict[str, Any]:
    text = files.read(path)
    if path.endswith(".json"):
        try:
            text = json.dumps(json.loads(text), indent=1, ensure_ascii=False)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path} is not valid JSON ({error}).") from None
    document = parse_yaml(text, path)
    if not isinstance(document.value, dict | None):
        raise ConfigError(f"{path}:1: a bundle file is a mapping of `key: value` lines.")
    return mapping(_located(document, path))


def _located(node: Node, path: str) -> Any:
    if isinstance(node.value, dict):
        return {
            Located.at(str(key), path, child.line): _located(child, path)
            for key, child in node.children.items()
        }
    if isinstance(node.value, list):
        return [_located(child, path) for child in node.children.values()]
    return node.value and Located.at(node.value, path, node.line)


def _includes(files: Files, path: str, settings: dict[str, Any]) -> Iterator[str]:
    """Yield the files that the bundle's `include` list names.

    The Databricks CLI matches these with Go's globs, in which `**` does not cross folders.
    """
    if not isinstance(settings.get("include"), list | None):
        raise ConfigError(f"{path}: `include` takes a list, such as [resources/*.yml].")
    for entry in sequence(settings.get("include")):
        globs = join(posixpath.dirname(path), str(entry)).split("/")
        found = sorted(
            file
            for file in files.paths
            if file.count("/") == len(globs) - 1 and all(map(fnmatchcase, file.split("/"), globs))
        )
        if not found and not set(str(entry)) & set("*?["):
            raise ConfigError(f"{path} includes {entry}, which is not in the repository.")
        yield from (file for file in found if file.endswith((".yml", ".yaml", ".json")))


def _merge(base: Any, over: Any, key: str = "") -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: _merge(base.get(name), value, name) for name, value in over.items()}
    if isinstance(base, list) and isinstance(over, list):
        items: dict[object, Any] = {}
        for index, item in enumerate([*base, *over]):
            name = mapping(item).get(_MERGED_BY.get(key, ""))
            identity = name if isinstance(name, str) else index
            items[identity] = _merge(items.get(identity), item)
        return list(items.values())
    return base if over is None else over


class _Resolver:
    def __init__(self, scope: dict[str, Any], path: str) -> None:
        self._scope, self._path = scope, path
        self._known: dict[str, tuple[Any, int]] = {}
        self._size = 0

    def resolve(self, value: Any, chain: tuple[str, ...]) -> Any:
        self._grow(1)
        if isinstance(value, dict):
            return {key: self.resolve(item, chain) for key, item in value.items()}
        if isinstance(value, list):
            return [self.resolve(item, chain) for item in value]
        if not isinstance(value, str) or "${" not in value:
            return value
        whole = _REFERENCE.fullmatch(value)
        if whole and isinstance(found := self._look_up(whole[1], chain), dict | list):
            return found

        def fill(match: re.Match[str]) -> str:
            found = self._look_up(match[1], chain)
            return found if isinstance(found, str) and len(found) < _MAX_LENGTH else match[0]

        text = _REFERENCE.sub(fill, value)
        return Located.at(text, value.file, value.line) if isinstance(value, Located) else text

    def _look_up(self, reference: str, chain: tuple[str, ...]) -> Any:
        if reference in chain or len(chain) > _MAX_CHAIN:
            return None
        if reference in self._known:
            self._grow(self._known[reference][1])
        else:
            start = self._size
            found: Any = self._scope
            for part in re.findall(r"[^.\[\]]+", reference):
                if isinstance(found, str):
                    found = self.resolve(found, (*chain, reference))
                steps = {str(i): item for i, item in enumerate(sequence(found))} or mapping(found)
                found = steps.get(part)
            found = self.resolve(found, (*chain, reference))
            self._grow(len(found) // 100 if isinstance(found, str) else 0)
            self._known[reference] = found, self._size - start
        return self._known[reference][0]

    def _grow(self, values: int) -> None:
        self._size += values
        if self._size > MAX_VALUES:
            raise ConfigError(
                f"{self._path} expands to over {MAX_VALUES:,} values. Nest its variables less."
            )
