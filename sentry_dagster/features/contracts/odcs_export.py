"""Writes tables' schemas, keys, assertions and freshness as an Open Data Contract Standard file.

An assertion takes the standard's own form where it has one. The others become custom rules, which
other tools pass over and which `contract:` reads back.
"""

import re
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import yaml

from sentry_dagster.assertions.claim import Claim
from sentry_dagster.config.assertions import Assertion
from sentry_dagster.config.odcs.quality import ENGINE, OPERATORS
from sentry_dagster.errors import ConfigError
from sentry_dagster.features.contracts.odcs_schema import LOGICAL_TYPES
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import Column, DataType, TableSchema
from sentry_dagster.model.spark_sql import type_sql
from sentry_dagster.model.verdict import Verdict

if TYPE_CHECKING:
    from sentry_dagster.project import Project

Part = dict[str, Any]

_SEVERITIES = {Verdict.WARN: "warning", Verdict.NEEDS_HUMAN: "error", Verdict.BLOCK: "critical"}
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def export_contract(project: "Project", tables: Sequence[TableName]) -> str:
    """Return the YAML of one contract, with an object for each of the live tables."""
    short = [table.parts[-1] for table in tables]
    names = {
        table: name if short.count(name) == 1 else "_".join(table.parts)
        for table, name in zip(tables, short, strict=True)
    }
    levels = [
        _latency(name, fresh.age.total_seconds())
        for table, name in names.items()
        if (fresh := project.config.table(table).fresh_within)
    ]
    contract = {
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, " ".join(sorted(tables)))),
        "name": ", ".join(tables),
        "version": "1.0.0",
        "status": "draft",
        "schema": [_object(project, table, names) for table in tables],
        "slaProperties": levels,
    }
    return yaml.safe_dump(_filled(contract), sort_keys=False, allow_unicode=True, width=100)


def _object(project: "Project", table: TableName, names: dict[TableName, str]) -> Part:
    backend, settings = project.backend(table), project.config.table(table)
    if (snapshot := backend.snapshot(table)) is None:
        raise ConfigError(f"{table} does not exist, so it has no schema to export. Write it first.")
    schema = backend.schema(snapshot)
    properties = {column.name.lower(): _property(column, schema) for column in schema.columns}
    for flag, columns in (
        ("primaryKey", settings.keys or schema.primary_key),
        ("partitioned", schema.partition_by),
    ):
        place = "primaryKeyPosition" if flag == "primaryKey" else "partitionKeyPosition"
        for position, name in enumerate(columns, 1):
            if name.lower() not in properties:
                raise ConfigError(f"{table} has no column '{name}'. Correct its `keys`.")
            properties[name.lower()] |= {flag: True, place: position}
    described: Part = {"name": names[table], "physicalName": str(table), "physicalType": "table"}
    described["properties"] = list(properties.values())
    for assertion in settings.assertions:
        if assertion.optional and not _columns(project, table, assertion) <= properties.keys():
            continue
        if not _add_standard_form(assertion, table, names, described, properties):
            fields = assertion.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            rule = {"type": "custom", "engine": ENGINE, "implementation": fields}
            described.setdefault("quality", []).append(rule)
    return described


def _columns(project: "Project", table: TableName, assertion: Assertion) -> set[str]:
    dialect = "databricks" if project.config.backend(table).runs_spark_sql else "duckdb"
    return {name.lower() for name in Claim(assertion, dialect).columns}


def _property(column: Column, schema: TableSchema) -> Part:
    found = {"name": column.name, **_typed(column.type, schema), "description": column.comment}
    return _filled({**found, "required": not column.nullable})


def _typed(type: DataType, schema: TableSchema) -> Part:
    logical = next((k for k, names in LOGICAL_TYPES.items() if type.name in names), None)
    return _filled(
        {
            "logicalType": logical,
            "physicalType": type_sql(type) if schema.dialect == "delta" else str(type),
            "properties": [_property(field, schema) for field in type.fields],
            "items": type.element and _typed(type.element, schema),
        }
    )


def _add_standard_form(
    assertion: Assertion,
    table: TableName,
    names: dict[TableName, str],
    described: Part,
    properties: dict[str, Part],
) -> bool:
    """Add an assertion in the standard's own terms. Return False if they cannot say all of it."""
    if assertion.frozen or assertion.rows_added or assertion.then not in _SEVERITIES:
        return False
    if not _limit(assertion):
        return False
    rule = _filled({"name": assertion.name != assertion.description and assertion.name})
    rule |= {**_limit(assertion), "severity": _SEVERITIES[assertion.then]}
    if assertion.query:
        query = assertion.query.replace("{table}", "{object}")
        described.setdefault("quality", []).append({"type": "sql", "query": query, **rule})
        return True
    if assertion.sql and not assertion.allow_pct:
        among = f" AND ({assertion.where})" if assertion.where else ""
        query = f"SELECT COUNT(*) FROM {{object}} WHERE NOT ({assertion.sql}){among}"
        described.setdefault("quality", []).append({"type": "sql", "query": query, **rule})
        return True
    if assertion.sql or assertion.where:
        return False
    if not assertion.column:
        metric = {"metric": "duplicateValues", "arguments": {"properties": [*assertion.unique]}}
        described.setdefault("quality", []).append(
            (metric if assertion.unique else {"metric": "rowCount"}) | rule
        )
        return True
    target = properties.get(assertion.column[0].lower())
    if target is None or len(assertion.column) > 1:
        return False
    if rule == {"mustBe": 0, "severity": "error"}:
        return _add_constraints(assertion, table, names, target)
    if assertion.min or assertion.max or assertion.references:
        return False
    if arguments := _valid_values(assertion):
        if assertion.not_null:
            return False
        metric = {"metric": "invalidValues", "arguments": arguments}
    else:
        metric = {"metric": "nullValues"}
    target.setdefault("quality", []).append(metric | rule)
    return True


def _add_constraints(
    assertion: Assertion, table: TableName, names: dict[TableName, str], target: Part
) -> bool:
    """Add an unnamed assertion on one column that allows no failure, as keys of its property."""
    bounds = {"minimum": assertion.min, "maximum": assertion.max}
    options = {key: _bound(text, target) for key, text in bounds.items() if text is not None}
    if None in options.values() or options.keys() & target.get("logicalTypeOptions", {}).keys():
        return False
    if parent := assertion.parent:
        beside = parent.parts[:-1] == table.parts[:-1] and parent.parts[-1] not in names.values()
        to = (names.get(parent) or (parent.parts[-1] if beside else ""), *assertion.parent_columns)
        if not all(map(_PLAIN_NAME.fullmatch, to)):
            return False
        target.setdefault("relationships", []).append({"to": ".".join(to)})
    if options:
        target.setdefault("logicalTypeOptions", {}).update(options)
    if assertion.not_null:
        target["required"] = True
    if arguments := _valid_values(assertion):
        rule = {"metric": "invalidValues", "arguments": arguments, "mustBe": 0}
        target.setdefault("quality", []).append(rule)
    return True


def _bound(text: str, target: Part) -> object:
    """Return a `min` or a `max` as the standard wants it, or None if the type can have none."""
    kind = target.get("logicalType")
    if kind in ("integer", "number") and re.fullmatch(r"-?\d+(\.\d+)?", text):
        number = float(text) if "." in text else int(text)
        return number if str(number) == text else None
    return text if kind in ("date", "timestamp") else None


def _valid_values(assertion: Assertion) -> Part:
    pattern = assertion.matches and f"^(?:{assertion.matches})$"
    return _filled({"validValues": assertion.allowed, "pattern": pattern})


def _limit(assertion: Assertion) -> Part:
    """The operator of a quality rule. The standard allows a rule only one, so it may be empty."""
    if result := assertion.result:
        limits = result.model_dump(mode="json", exclude_none=True)
        if limits.keys() == {"min", "max"} and result.min == result.max:
            return {"mustBe": result.min}
        if limits.keys() == {"above", "below"}:
            return {"mustBeBetween": [result.above, result.below]}
        return {OPERATORS[key]: limits[key] for key in limits} if len(limits) == 1 else {}
    if count := assertion.row_count:
        if count.min is not None and count.max is not None:
            return {"mustBeBetween": [count.min - 1, count.max + 1]}
        if count.max is None:
            return {"mustBeGreaterOrEqualTo": count.min}
        return {"mustBeLessOrEqualTo": count.max}
    if assertion.allow_pct:
        return {"mustBeLessOrEqualTo": assertion.allow_pct, "unit": "percent"}
    return {"mustBeLessOrEqualTo": assertion.allow_rows} if assertion.allow_rows else {"mustBe": 0}


def _latency(name: str, seconds: float) -> Part:
    unit, size = next((pair for pair in _UNITS if seconds % pair[1] == 0), _UNITS[-1])
    return {"property": "latency", "value": round(seconds / size), "unit": unit, "element": name}


def _filled(part: Part) -> Part:
    return {key: value for key, value in part.items() if value}
