"""Finding sentry.yml, and resolving its globs and defaults to each table's settings."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from sentry_dagster.config.backends import BackendSettings
from sentry_dagster.config.base import validate
from sentry_dagster.config.dbt import dbt_tables, read_manifest
from sentry_dagster.config.odcs.file import split_reference
from sentry_dagster.config.odcs.layer import ContractLayer
from sentry_dagster.config.odcs.terms import Terms
from sentry_dagster.config.policy import LOAD_RULES, Policy
from sentry_dagster.config.settings import SentrySettings
from sentry_dagster.config.tables import TableSettings
from sentry_dagster.config.yaml_file import Node, parse_yaml, read_text
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.model.codec import dump, fingerprint
from sentry_dagster.model.lineage import KINDS, split_node
from sentry_dagster.model.names import TableName

FILE_NAMES = ("sentry.yml", "sentry.yaml", "bricksentry.yml")
VARIABLE = "SENTRY_DAGSTER_CONFIG"
_JUDGED = ("full_refresh", "size_ceiling", "above_ceiling", "contract", "diff_options")
_ON_LOADS = {"event_time", "learn", "purge"}


@dataclass(frozen=True)
class Config:
    """A loaded sentry.yml. Nothing here reaches a warehouse or the ledger."""

    path: Path
    settings: SentrySettings
    policy_path: Path | None = None
    _resolved: dict[str, TableSettings] = field(default_factory=dict, repr=False, compare=False)
    _contracts: dict[str, ContractLayer] = field(default_factory=dict, repr=False, compare=False)

    @property
    def folder(self) -> Path:
        return self.path.parent

    def protects(self, table: str) -> bool:
        return table in self.settings.tables or any(self._matching(table))

    def protected(self, known: Iterable[str] = ()) -> list[TableName]:
        """The tables named outright, then those that a glob matches in `known` or `listed`."""
        named = [TableName(name) for name in self.settings.tables if name not in self.globs]
        others = sorted({*self.listed, *known}) if self.globs else []
        return list(dict.fromkeys([*named, *map(TableName, filter(self.protects, others))]))

    def table(self, table: str) -> TableSettings:
        """Return a table's settings.

        Its own entry overrides its data contract, then matching globs, dbt and the defaults. A
        contract that cannot be read adds nothing here. The table's check fails on it.
        """
        with suppress(ConfigError):
            if terms := self.terms(table):
                return terms.settings
        return self._without_contract(table)

    def terms(self, table: str) -> Terms | None:
        """Return what the table's contract asks, if that is an Open Data Contract Standard file."""
        if not (reference := self._without_contract(table).contract):
            return None
        if table not in self._contracts:
            own, backend = self.settings.tables.get(table), self._without_contract(table).backend
            self._contracts[table] = ContractLayer(
                TableName(table),
                *split_reference(reference, self.folder),
                self._shared(table),
                own or TableSettings(),
                backend or self.settings.backend,
                self.protects,
            )
        return self._contracts[table].terms()

    def _without_contract(self, table: str) -> TableSettings:
        if table not in self._resolved:
            own, shared = self.settings.tables.get(table), self._shared(table)
            self._resolved[table] = own.over(shared) if own else shared
        return self._resolved[table]

    def _shared(self, table: str) -> TableSettings:
        merged = self._defaults
        for layer in filter(None, [self._dbt.get(TableName(table)), *self._matching(table)]):
            merged = layer.over(merged)
        return merged.shared()

    def backend(self, table: str | None = None) -> BackendSettings:
        return (self.table(table).backend if table else None) or self.settings.backend

    def criteria(self, table: str) -> str:
        """Return a fingerprint of what a table's changes are judged by: its settings and the
        policy.
        """
        settings = self.table(table)
        judged = [dump(getattr(settings, name)) for name in _JUDGED]
        for option in ("load", "key_salt"):  # No setting fills them, and stored digests lack them.
            del judged[-1][option]
        # These are added only if there are any, so that fingerprints stored without them match.
        judged += [a.model_dump(exclude_defaults=True) for a in settings.assertions]
        judged += filter(None, [settings.model_dump(include=_ON_LOADS, exclude_defaults=True)])
        return fingerprint(judged, self._policy_digest)

    @cached_property
    def _policy_digest(self) -> str:
        """A fingerprint of the policy and of the static lineage that its rules read.

        The default rules on loads are left out, so that fingerprints stored without them match.
        """
        policy = self.settings.policy.without_inherited(LOAD_RULES)
        lineage = self.settings.lineage.model_dump(exclude={"datahub"})
        return fingerprint(policy.model_dump(exclude_none=True), lineage)

    @cached_property
    def globs(self) -> dict[str, TableSettings]:
        return {k: entry for k, entry in self.settings.tables.items() if set(k) & set("*?[")}

    @cached_property
    def listed(self) -> list[TableName]:
        """The names in the stored list and in dbt's manifest."""
        path = self.settings.table_list
        return [*(_read_names(path) if path else ()), *self._dbt]

    def _matching(self, table: str) -> list[TableSettings]:
        """Return the settings of each glob that matches the table.

        A sandbox, staging, quarantine or candidate table matches only a glob that names its schema
        outright, so that `main.*` does not protect scratch tables.
        """
        matches = {glob: entry for glob, entry in self.globs.items() if fnmatchcase(table, glob)}
        if matches and any(fnmatchcase(table, glob) for glob in self._scratch):
            schema = TableName(table).parts[-2:-1]
            return [e for glob, e in matches.items() if TableName(glob).parts[-2:-1] == schema]
        return list(matches.values())

    @cached_property
    def _scratch(self) -> set[str]:
        entries = [self._defaults, *(e.over(self._defaults) for e in self.globs.values())]
        anything = dict.fromkeys(("catalog", "schema", "table"), "*")
        patterns = {p for e in entries for p in (e.candidate, e.staging, e.quarantine)}
        globs = {pattern.lower().format(**anything, pr="[0-9]*") for pattern in patterns}
        return {f"{self.settings.sandbox_schema}.*", *(g for g in globs if g.strip("*."))}

    @cached_property
    def _defaults(self) -> TableSettings:
        top = self.settings
        return top.defaults.over(
            TableSettings(
                mode=top.mode,
                candidate=top.candidate_pattern,
                sample_pct=top.sample_pct,
                max_samples=top.max_samples,
            )
        )

    @cached_property
    def _dbt(self) -> dict[TableName, TableSettings]:
        path = self.settings.dbt_manifest
        return dbt_tables(read_manifest(path)) if path else {}


def _read_names(path: Path) -> Iterator[TableName]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                yield TableName(line)
            except ConfigError as error:
                raise ConfigError(f"{path}:{number}: {error}") from None


def find_config(path: str | os.PathLike[str] | None = None) -> Path | None:
    """The file named, or named by the environment, or found in this folder or a parent."""
    if named := path or os.environ.get(VARIABLE):
        return Path(named).expanduser().absolute()
    candidates = (f / name for f in (Path.cwd(), *Path.cwd().parents) for name in FILE_NAMES)
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def load_config(
    path: str | os.PathLike[str] | None = None, *, read: Callable[[Path], str] = read_text
) -> Config:
    """Load and validate the configuration. `read` can serve its files from elsewhere, like git."""
    found = find_config(path)
    if found is None:
        raise ConfigError(
            f"No sentry.yml in {Path.cwd()} or its parents. Run `sentry-dagster init`, "
            f"or name the file with --config or {VARIABLE}."
        )
    document = parse_yaml(read(found), found, environment=True)
    policy_path, policy_node = None, document.children.get("policy")
    if policy_node and isinstance(policy_node.value, str):
        policy_path = found.parent / policy_node.value
        policy_node = parse_yaml(read(policy_path), policy_path, environment=True)
        document.value["policy"] = validate(Policy, policy_node, policy_path, policy_path.parent)
    settings = validate(SentrySettings, document, found, found.parent)
    if policy_node:
        _check_kinds(settings, policy_node, policy_path or found)
    config = Config(found, settings, policy_path)
    _check_conditions(config, document)
    return config


def _check_conditions(config: Config, document: Node) -> None:
    """Give each assertion its line, and parse all SQL in the dialect of its table's engine."""
    settings = config.settings
    entries = [(document.at(["defaults"]), settings.defaults, settings.defaults.backend)]
    written = document.at(["tables"]).children.values()
    for node, (name, entry) in zip(written, settings.tables.items(), strict=False):
        if entry.assertions or entry.where is not None:
            entries.append((node, entry, entry.backend or config.backend(name)))
    for node, entry, backend in entries:
        dialect = "databricks" if (backend or settings.backend).runs_spark_sql else "duckdb"
        conditions = [] if entry.where is None else [(node, "where", entry.where)]
        for index, assertion in enumerate(entry.assertions):
            own = node.at(["assert", index])
            assertion.written_at(f"{config.path.name}:{own.line}")
            conditions += [(own, key, text) for key, text in assertion.written_sql.items()]
        for parent, key, text in conditions:
            from sentry_dagster.config.query import check_sql  # It loads sqlglot.

            try:
                check_sql(text, dialect, key)
            except ConfigError as error:
                raise ConfigError(f"{config.path}:{parent.line_of([key])}: {error}") from None


def _check_kinds(settings: SentrySettings, policy: Node, source: Path) -> None:
    """A misspelt `downstream_kind` would switch its rule off."""
    targets = (target for targets in settings.lineage.edges.values() for target in targets)
    kinds = dict.fromkeys([*KINDS, *(split_node(target)[0] for target in targets)])
    for index, rule in enumerate(settings.policy.rules):
        for kind in rule.when.downstream_kind or ():
            if kind.lower() not in kinds:
                line = policy.line_of(["rules", index, "when", "downstream_kind"])
                raise ConfigError(f"{source}:{line}: unknown kind '{kind}'. {suggest(kind, kinds)}")
