"""What a contract asks of one table, as settings, and what of that cannot be enforced."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from sentry_dagster.config.assertions import Assertion
from sentry_dagster.config.backends import BackendSettings
from sentry_dagster.config.odcs.file import (
    ContractFile,
    Location,
    aliases,
    physical_name,
    unknown_keys,
)
from sentry_dagster.config.odcs.items import NOT_ON_ITEMS, Place
from sentry_dagster.config.odcs.quality import (
    Fields,
    UnsupportedError,
    column_sql,
    from_option,
    from_quality,
)
from sentry_dagster.config.odcs.references import resolve
from sentry_dagster.config.odcs.service_levels import longest_age
from sentry_dagster.config.tables import TableSettings
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.spark_sql import identifier
from sentry_dagster.model.verdict import SkippedRule

if TYPE_CHECKING:
    from open_data_contract_standard.model import (
        DataQuality,
        Relationship,
        SchemaObject,
        SchemaProperty,
    )

_NO_ROWS = "this table's backend reads no rows."


@dataclass(frozen=True)
class Terms:
    """A contract's object for one table. `settings` has its keys, assertions and freshness."""

    described: "SchemaObject"
    settings: TableSettings
    not_enforced: tuple[SkippedRule, ...]


def terms_of(
    file: ContractFile,
    index: int,
    table: TableName,
    backend: BackendSettings,
    own_keys: Sequence[str],
    protects: Callable[[str], bool],
) -> Terms:
    """Translate one object of a contract. A malformed rule raises an error with its line.

    `own_keys` are those that sentry.yml gives the table itself, which stay its keys.
    """
    return _Translation(file, index, table, backend, protects).terms(own_keys)


class _Translation:
    def __init__(
        self,
        file: ContractFile,
        index: int,
        table: TableName,
        backend: BackendSettings,
        protects: Callable[[str], bool],
    ) -> None:
        self.file, self.table, self.backend, self.protects = file, table, backend, protects
        self.object = file.objects[index]
        self.at: Location = ("schema", index)
        self.properties = self.object.properties or []
        self.assertions: dict[str, Assertion] = {}
        self.skipped: list[SkippedRule] = []

    def terms(self, own_keys: Sequence[str]) -> Terms:
        self._unknown_keys(self.file.model, ())
        self._unknown_keys(self.object, self.at)
        for number, column in enumerate(self.properties):
            self._field(column, Place(), (*self.at, "properties", number))
        self._quality(self.object.quality, Place(), self.at)
        self._relationships(self.object.relationships, Place(), self.at)
        settings: Fields = {}
        if key := self._primary_key():
            if own_keys and {*map(str.lower, own_keys)} != {*map(str.lower, key)}:
                with self._rule("primaryKey", self.at) as add:
                    add({"unique": key})
                    add({"column": key, "not_null": True})
            settings["keys"] = key
        age, others = longest_age(self.file, self.object)
        for name, at, reason in others:
            self._skip(name, at, reason)
        if age and self.backend.reads_rows:
            settings["fresh_within"] = age
        elif age:
            self._skip("freshness", ("slaProperties",), _NO_ROWS)
        found = TableSettings.model_validate(settings)
        found = found.model_copy(update={"assertions": tuple(self.assertions.values())})
        return Terms(self.object, found, tuple(self.skipped))

    def _primary_key(self) -> list[str]:
        parts = [column for column in self.properties if column.primaryKey]
        parts.sort(key=lambda p: max(p.primaryKeyPosition or 0, 0) or len(self.properties) + 1)
        return [physical_name(part) for part in parts]

    def _field(self, column: "SchemaProperty", parent: Place, at: Location) -> None:
        if not physical_name(column):
            raise ConfigError(f"{self._place(at)}: a property needs a `name`. Add it.")
        self._property(column, parent.field(physical_name(column)), at)

    def _property(self, column: "SchemaProperty", place: Place, at: Location) -> None:
        name, parent = place.name, place.path[:-1]
        present = {"where": f"{column_sql(parent)} IS NOT NULL"} if parent else {}
        self._unknown_keys(column, at)
        tests: dict[str, Fields | None] = {
            "required": {"column": name, "not_null": True, **present} if column.required else None,
            "unique": {"unique": name} if column.unique and self._primary_key() != [name] else None,
            "enum": {"column": name, "in": [e.value for e in column.enum]} if column.enum else None,
        }
        for key, test in tests.items():
            with self._rule(label := f"{name}: {key}", (*at, key)) as add:
                add(place.of_row(test), label if place.arrays else "")
        for option in (options := column.logicalTypeOptions or {}):
            label = f"{name}: {option} {options[option]}"
            with self._rule(label, (*at, "logicalTypeOptions", option)) as add:
                test = from_option(place.path, option, options, self.backend.runs_spark_sql)
                add(place.of_row(test), label)
        self._quality(column.quality, place, at)
        self._relationships(column.relationships, place, at)
        for number, field in enumerate(column.properties or ()):
            self._field(field, place, (*at, "properties", number))
        if items := column.items:
            self._property(items, place.item(physical_name(items) or "items"), (*at, "items"))
        for side in ("key", "value"):
            if part := getattr(column.map, side, None):
                self._property(part, place.item(side, f"map_{side}s({{}})"), (*at, "map", side))

    def _quality(self, rules: "list[DataQuality] | None", place: Place, at: Location) -> None:
        known = [self.table, *aliases(self.object)]
        names = {".".join(name.split(".")[-parts:]) for name in known for parts in (1, 2, 3)}
        for number, rule in enumerate(rules or ()):
            kind = rule.metric or rule.rule or f"{rule.type or 'text'} rule"
            label = rule.name or rule.id or (f"{place.name}: {kind}" if place.name else kind)
            if not rule.rule:  # Version 3.0 puts a rule's arguments beside it.
                self._unknown_keys(rule, (*at, "quality", number))
            with self._rule(label, (*at, "quality", number)) as add:
                if place.arrays and (rule.query or rule.type == "custom"):
                    raise UnsupportedError(NOT_ON_ITEMS)
                fields = from_quality(rule, place.path, names, self.backend.runs_spark_sql)
                if isinstance(fields.get("unique"), list) and rule.type != "custom":
                    fields["unique"] = [self._column(name) for name in fields["unique"]]
                add(place.of_row(fields), "" if rule.type == "custom" and not rule.name else label)

    def _relationships(
        self, links: "list[Relationship] | None", place: Place, at: Location
    ) -> None:
        column = place.name
        for number, link in enumerate(links or ()):
            targets, sources = _as_list(link.to), [column] if column else _as_list(link.from_)
            self._unknown_keys(link, (*at, "relationships", number))
            label = f"relationship to {', '.join(targets)}"
            with self._rule(label, (*at, "relationships", number)) as add:
                if place.arrays:
                    raise UnsupportedError(NOT_ON_ITEMS)
                if link.type not in (None, "foreignKey"):
                    raise UnsupportedError(f"its type is {link.type}, and not foreignKey.")
                if not (sources and len(sources) == len(targets)):
                    raise ConfigError("a relationship needs one `to` for each `from`.")
                own = [resolve(self.file, self.table, name) for name in sources if not column]
                parents = [resolve(self.file, self.table, name) for name in targets]
                if others := {each.table for each in own if each.described is not self.object}:
                    raise UnsupportedError(f"it starts from {min(others)}. Move it to that object.")
                if not (parents[0].described or self.protects(parents[0].table)):
                    raise UnsupportedError(
                        f"{parents[0].table} is neither in the contract nor a protected table."
                    )
                references = [
                    f"{self.table if p.described is self.object else p.table}.{_quoted(p.column)}"
                    for p in parents
                ]
                add({"column": [each.column for each in own] or sources, "references": references})

    def _column(self, name: object) -> object:
        found = (p for p in self.properties if str(name).lower() in aliases(p))
        return next(map(physical_name, found), name)

    @contextmanager
    def _rule(self, label: str, at: Location) -> Iterator[Callable[..., None]]:
        """Provide a function that adds an assertion, and account for a rule that cannot be one."""

        def add(fields: Fields | None, name: str = "") -> None:
            if fields is None:
                return
            if not self.backend.reads_rows:
                raise UnsupportedError(_NO_ROWS)
            assertion = Assertion.model_validate({"name": name, **fields} if name else fields)
            self._check_sql(assertion)
            if (
                self.assertions.get(assertion.name, assertion).model_dump()
                != assertion.model_dump()
            ):
                numbered = (f"{assertion.name} ({n})" for n in range(2, len(self.assertions) + 3))
                free = next(each for each in numbered if each not in self.assertions)
                assertion = assertion.model_copy(update={"name": free})
            self.assertions[assertion.name] = assertion.written_at(self.file.origin(at))

        try:
            yield add
        except UnsupportedError as reason:
            self._skip(label, at, str(reason))
        except ValidationError as error:
            raise ConfigError(f"{self._place(at)}: {label}: {error.errors()[0]['msg']}") from None
        except ConfigError as error:
            raise ConfigError(f"{self._place(at)}: {error}") from None

    def _check_sql(self, assertion: Assertion) -> None:
        """Put a rule's SQL through the guard now, so that a mistake in it has its line."""
        for key, text in assertion.written_sql.items():
            from sentry_dagster.config.query import check_sql  # It loads sqlglot.

            check_sql(text, "databricks" if self.backend.runs_spark_sql else "duckdb", key)

    def _unknown_keys(self, part: BaseModel, at: Location) -> None:
        for key, reason in unknown_keys(part):
            self._skip(key, (*at, key), reason)

    def _skip(self, name: str, at: Location, reason: str) -> None:
        self.skipped.append(SkippedRule(name, f"{self.file.origin(at)}: {reason}"))

    def _place(self, at: Location) -> str:
        return f"{self.file.path}:{self.file.document.line_of(at)}"


def _as_list(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


def _quoted(column: str) -> str:
    return column if column.isidentifier() else identifier(column)
