"""Traces a change in a dbt project to the tables that it rebuilds, using manifest.json."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from sentry_dagster.code_analysis.files import Change, join, within
from sentry_dagster.config.dbt import Manifest, table_of
from sentry_dagster.config.yaml_file import parse_yaml
from sentry_dagster.errors import ConfigError
from sentry_dagster.features.review.changes.trace import Trace, spread
from sentry_dagster.model.names import TableName

_PROJECT_FILES = ("dbt_project.yml", "packages.yml", "package-lock.yml", "dependencies.yml")
_PROJECT_NAME = re.compile(r"""^name:\s*["']?(\w+)""", re.MULTILINE)
_BLOCK = re.compile(
    r"\{%[-+]?\s*(macro|materialization)\s+(\w+).*?\{%[-+]?\s*end\1\s*[-+]?%\}", re.DOTALL
)
_CALLED = re.compile(r"(\w+)\s*\(|dispatch\(\s*(?:macro_name\s*=\s*)?['\"](\w+)")
_NO_EFFECT_ON_DATA = {"description", "tests", "data_tests", "docs", "meta", "tags", "freshness"}
_BUILT = ("model", "seed", "snapshot")
# dbt calls these packages' macros by itself, so replacing one of them can change any model.
_BUILT_IN = ("dbt", "dbt_spark", "dbt_databricks", "dbt_duckdb", "dbt_postgres", "dbt_snowflake")


def trace_dbt(change: Change, manifest: Manifest, folder: str, *, follow: bool) -> Trace:
    """Find the tables of the dbt models, seeds and snapshots that the change affects.

    `folder` is the one that contains dbt_project.yml. With `follow`, models built from a changed
    model count too.
    """
    project = _Project(manifest, folder, change)
    changed: dict[str, str] = {}
    trace = Trace(known=set(filter(None, map(table_of, manifest["nodes"].values()))))
    for path in sorted(path for path in change.paths if project.contains(path)):
        for node, reason in project.nodes_changed_by(path):
            changed.setdefault(node, reason)
        if project.knows(path) or project.is_unlisted_model(path):
            trace.files.add(path)
        if project.is_unlisted_model(path):
            name = posixpath.splitext(posixpath.basename(path))[0]
            trace.writes[TableName.of(name)] = f"{path}, which dbt's manifest does not have"
            if path in change.after.paths:
                trace.unresolved.append(f"{path} is not in dbt's manifest. Run `dbt parse` first")
    for name, reason in spread(changed, project.readers(follow)).items():
        if table := table_of(manifest["nodes"].get(name, {})):
            trace.writes[table] = reason if name in changed else f"{reason}, upstream in dbt"
    return trace


class _Project:
    def __init__(self, manifest: Manifest, folder: str, change: Change) -> None:
        self._folder, self._change = folder, change
        self._name = (manifest.get("metadata") or {}).get("project_name")
        self._macros: dict[str, Any] = manifest.get("macros") or {}
        self._sources: dict[str, Any] = manifest.get("sources") or {}
        self._all: dict[str, Any] = manifest["nodes"]
        self._nodes = {k: n for k, n in self._all.items() if n.get("resource_type") in _BUILT}
        self._packages = dict(_projects(change))
        self._by_file: dict[str, list[str]] = defaultdict(list)
        disabled = [(k, n) for k, all_ in (manifest.get("disabled") or {}).items() for n in all_]
        for key, node in [*self._all.items(), *self._sources.items(), *disabled]:
            patch = (node.get("patch_path") or "").rpartition("://")[2]
            for path in filter(None, (node.get("original_file_path"), patch)):
                self._by_file[join(self._package_folder(node), path)].append(key)
        used = [*self._all.values(), *self._macros.values()]
        self._folders = {folder, *map(self._package_folder, used)}
        own = (n for n in self._nodes.values() if self._package_folder(n) == folder)
        self._model_folders = {
            join(folder, re.split(r"[/\\]", n.get("original_file_path") or "models")[0])
            for n in own
        }

    def contains(self, path: str) -> bool:
        return any(within(path, folder) for folder in self._folders)

    def nodes_changed_by(self, path: str) -> Iterator[tuple[str, str]]:
        if posixpath.dirname(path) in self._folders and posixpath.basename(path) in _PROJECT_FILES:
            yield from ((node, path) for node in self._nodes)
        elif path.endswith((".yml", ".yaml")):
            yield from ((node, path) for node in self._reconfigured(path))
        else:
            yield from ((node, path) for node in self._by_file.get(path, ()))
        if path.endswith(".sql"):
            for macro in self._edited_macros(path):
                yield from ((node, f"the macro {macro} in {path}") for node in self._users(macro))

    def knows(self, path: str) -> bool:
        return path in self._by_file or any(
            path == join(self._package_folder(macro), macro.get("original_file_path") or "")
            for macro in self._macros.values()
        )

    def is_unlisted_model(self, path: str) -> bool:
        """Return whether a file in a model folder is missing from the manifest.

        That happens when a model was deleted or renamed, or was added after the manifest was made.
        """
        return (
            path.endswith((".sql", ".py", ".csv"))
            and path not in self._by_file
            and any(within(path, folder) for folder in self._model_folders)
        )

    def readers(self, follow: bool) -> dict[str, list[str]]:
        """Map each node to the nodes that a change to it also affects.

        Without `follow`, only nodes that build no table, such as sources and ephemeral models, pass
        a change on, because their readers are the only place where it can show.
        """
        found = defaultdict(list)
        for key, node in self._nodes.items():
            for parent in (node.get("depends_on") or {}).get("nodes") or ():
                if follow or not table_of(self._nodes.get(parent, {})):
                    found[parent].append(key)
        return found

    def _package_folder(self, node: dict[str, Any]) -> str:
        """Return the folder that a node's file paths are relative to.

        For a package whose source is in this repository, that is the source folder and not its
        installed copy in dbt_packages.
        """
        package = str(node.get("package_name"))
        if not self._name or package == self._name:
            return self._folder
        return self._packages.get(package, join(self._folder, f"dbt_packages/{package}"))

    def _reconfigured(self, path: str) -> list[str]:
        """Return the nodes whose entry in a YAML properties file changed in a way that can affect
        data.
        """
        described = self._by_file.get(path, [])
        try:
            before, after = (_entries(text, path) for text in self._change.texts(path))
        except ConfigError:
            return described
        edited = {(kind, name) for kind, name, _ in before ^ after}
        return [
            key
            for key, node in [*self._nodes.items(), *self._sources.items()]
            if (f"{node.get('resource_type')}s", node.get("source_name", node.get("name")))
            in edited
        ]

    def _edited_macros(self, path: str) -> list[str]:
        before, after = (
            {(found[1], found[2], found[0]) for found in _BLOCK.finditer(text)}
            for text in self._change.texts(path)
        )
        edited = before ^ after
        return sorted({name if kind == "macro" else f"{kind}_{name}" for kind, name, _ in edited})

    def _users(self, macro: str) -> list[str]:
        """Return the nodes that call a macro, directly or through other macros.

        The SQL text is searched as well as `depends_on`, because dbt does not record calls in
        branches that parsing did not take. If dbt itself calls the macro, every node is returned.
        """
        callers = defaultdict(set)
        for other in self._macros.values():
            # Callers use the dispatched name, so a change to `spark__name` also affects `name`.
            callers[other["name"]].add(other["name"].rpartition("__")[2])
            if other.get("package_name") not in _BUILT_IN:
                for name in _calls(other, other.get("macro_sql")):
                    callers[name].add(other["name"])
        names = set(spread(dict.fromkeys([macro, macro.rpartition("__")[2]], ""), callers))
        own = {m["name"] for m in self._macros.values() if m.get("package_name") in _BUILT_IN}
        if names & own or any(name.startswith("materialization_") for name in names):
            return list(self._nodes)
        return [key for key, node in self._nodes.items() if names & _calls(node, _code(node))]


def _projects(change: Change) -> Iterator[tuple[str, str]]:
    """The name and the folder of each dbt project in the repository."""
    for path in change.after.named("dbt_project.yml"):
        if name := _PROJECT_NAME.search(change.after.read(path)):
            yield name[1], posixpath.dirname(path)


def _code(node: dict[str, Any]) -> str:
    hooks = [(node.get("config") or {}).get(key) for key in ("pre-hook", "post-hook")]
    return f"{node.get('raw_code')} {hooks}"


def _calls(node: dict[str, Any], code: str | None) -> set[str]:
    recorded = (node.get("depends_on") or {}).get("macros") or ()
    written = (name for names in _CALLED.findall(code or "") for name in names if name)
    return {*(key.rpartition(".")[2] for key in recorded), *written}


def _entries(text: str, path: str) -> set[tuple[str, str, str]]:
    """Return the section, name and data-affecting content of each entry in a properties file.

    The section is included because a source and a model may have the same name.
    """
    document = parse_yaml(text, path).value
    sections = document.items() if isinstance(document, dict) else ()
    return {
        (section, str(entry.get("name")), json.dumps(settings, sort_keys=True))
        for section, entries in sections
        if section in ("models", "seeds", "snapshots", "sources") and isinstance(entries, list)
        for entry in entries
        if isinstance(entry, dict) and (settings := _data_settings(entry))
    }


def _data_settings(value: object) -> object:
    """Remove descriptions, tests and other keys that cannot affect data from a YAML entry.

    An entry that is left with only its name becomes empty.
    """
    if isinstance(value, list):
        return [item for item in map(_data_settings, value) if item]
    if isinstance(value, dict):
        kept = {k: _data_settings(v) for k, v in value.items() if k not in _NO_EFFECT_ON_DATA}
        kept = {key: item for key, item in kept.items() if item}
        return {} if set(kept) == {"name"} else kept
    return value
