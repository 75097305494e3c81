"""Proposes the assertions that a table's data supports today, as YAML to paste."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sentry_dagster.assertions.claim import Claim
from sentry_dagster.assertions.engine import OpenChange, Statement
from sentry_dagster.assertions.evaluate import Evaluation
from sentry_dagster.assertions.plan import AssertionPlan
from sentry_dagster.assessment.claims import assertions_of
from sentry_dagster.assessment.masking import masked
from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import OpensChanges
from sentry_dagster.config.assertions import Assertion
from sentry_dagster.config.yaml_text import inline_yaml
from sentry_dagster.diff.types import is_nested, is_numeric
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.features.setup.model import Proposal, Proposals, TableProposals
from sentry_dagster.lineage.walk import Walk
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import FLOATS, Column
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.spark_sql import identifier
from sentry_dagster.project import Project

_FEWEST_ROWS = 30
"""In fewer rows than this, a pattern is too likely to be chance."""
_MOST_VALUES = 12
_ROWS_PER_VALUE = 10
"""A set of values is taken to be closed only if the rarest of them has this many rows."""
_LONGEST_VALUE = 40
_IDENTIFYING = ("id", "key", "uuid", "guid", "sk", "code", "number", "no", "sku", "email")
"""The last words of the names of columns that identify something."""


def propose(project: Project, tables: Iterable[str] = ()) -> Proposals:
    """Propose assertions for the named tables, or for every protected one. Nothing is recorded."""
    found = []
    for table in project.select(tables):
        project.progress(f"Reading {table}")
        try:
            found.append(_for_table(project, table))
        except (ReadError, ConfigError) as error:
            found.append(TableProposals(table, note=f"It could not be read: {error}"))
    return Proposals(tuple(found), _as_yaml(found))


def _for_table(project: Project, table: TableName) -> TableProposals:
    backend = project.backend(table)
    if not isinstance(backend, OpensChanges):
        return TableProposals(table, note="Its backend reads only the schema.")
    if (snapshot := backend.snapshot(table)) is None:
        return TableProposals(table, note="It does not exist yet.")
    options = project.config.table(table).diff_options
    options, _ = masked(options, [Walk(project.catalogs(), table, 0, 1).radius])
    parents = _parents(project, table, backend.schema(snapshot).columns)
    related: dict[str, tuple[Backend, Snapshot]] = {
        parent: place for parent, place in parents.values() if backend.can_join(place[0])
    }
    with backend.open_change(None, snapshot, related) as opened:
        plan = AssertionPlan(opened, options)
        side = plan.diff.candidate
        columns = [column for column in side.columns if not is_nested(column.type)]
        facts = _facts(plan, columns)
        if facts["total"] < _FEWEST_ROWS:
            return TableProposals(table, note="It has too few rows to go by.")
        references = {name: parent for name, (parent, _) in parents.items() if parent in related}
        proposals = [
            *_of_columns(plan, columns, facts),
            *_verified(plan, list(_guesses(plan, columns, facts, references))),
        ]
    had = {assertion.description for assertion in assertions_of(project, table)}
    new = (p for p in proposals if Assertion.model_validate(p.assertion).description not in had)
    return TableProposals(table, tuple(new), facts["total"])


def _parents(
    project: Project, table: TableName, columns: Sequence[Column]
) -> dict[str, tuple[TableName, tuple[Backend, Snapshot]]]:
    """Find the columns that are named like the whole key of exactly one other protected table."""
    keyed: dict[str, list[TableName]] = {}
    for other in project.tables():
        if len(keys := project.config.table(other).keys) == 1:
            keyed.setdefault(keys[0].lower(), []).append(other)
    found = {}
    for column in columns:
        owners = keyed.get(column.name.lower(), [])
        if len(owners) == 1 and owners[0] != table:
            backend = project.backend(owners[0])
            if snapshot := backend.snapshot(owners[0]):
                found[column.name] = owners[0], (backend, snapshot)
    return found


def _query(plan: AssertionPlan, sections: Mapping[str, str]) -> Mapping[str, list[dict[str, Any]]]:
    change: OpenChange = plan.change
    rows = plan.kept(plan.diff.candidate, change.candidate.whole)
    return change.run(Statement({"sentry_table": rows}, {}, sections))


def _facts(plan: AssertionPlan, columns: Sequence[Column]) -> dict[str, int]:
    """Count each column's values, distinct values and negative numbers, in one pass."""
    picked = ["count(*) AS total"]
    for i, column in enumerate(columns):
        sql = plan.operand(plan.diff.candidate, column.name).sql
        picked.append(f"count({sql}) AS values_{i}")
        if column.type.name == "string" or _identifies(column):
            picked.append(f"approx_count_distinct({sql}) AS distinct_{i}")
        if is_numeric(column.type):
            odd = f" OR isnan({sql})" if column.type.name in FLOATS else ""
            picked.append(f"count_if({sql} < 0{odd}) AS negative_{i}")
    (facts,) = _query(plan, {"facts": f"SELECT {', '.join(picked)} FROM sentry_table"})["facts"]
    return {name: int(number or 0) for name, number in facts.items()}


def _of_columns(
    plan: AssertionPlan, columns: Sequence[Column], facts: Mapping[str, int]
) -> Iterator[Proposal]:
    closed = _closed_sets(plan, columns, facts)
    for i, column in enumerate(columns):
        tests: dict[str, Any] = {}
        reasons = []
        if facts[f"values_{i}"] == facts["total"]:
            tests["not_null"] = True
            reasons.append("never NULL")
        measure = facts[f"values_{i}"] >= _FEWEST_ROWS and not _identifies(column)
        if measure and facts.get(f"negative_{i}") == 0 and column not in plan.diff.candidate.keys:
            tests["min"] = 0
            reasons.append("never negative")
        if i in closed:
            tests["in"] = closed[i]
            reasons.append("no other value")
        if tests:
            yield Proposal({"column": column.name, **tests}, ", ".join(reasons))


def _closed_sets(
    plan: AssertionPlan, columns: Sequence[Column], facts: Mapping[str, int]
) -> dict[int, list[str]]:
    """Fetch the values of the text columns that have few, unless they may not be shown."""
    side, sections = plan.diff.candidate, {}
    for i, column in enumerate(columns):
        few = column.type.name == "string" and 1 < facts[f"distinct_{i}"] <= _MOST_VALUES * 1.5
        if few and plan.options.max_samples and not side.is_masked(column):
            sql = plan.operand(side, column.name).sql
            sections[str(i)] = (
                f"SELECT {sql} AS cell, count(*) AS copies FROM sentry_table"
                f" WHERE {sql} IS NOT NULL GROUP BY {sql} LIMIT {_MOST_VALUES + 1}"
            )
    return {
        int(i): sorted(row["cell"] for row in rows)
        for i, rows in (_query(plan, sections) if sections else {}).items()
        if len(rows) <= _MOST_VALUES
        and all(r["copies"] >= _ROWS_PER_VALUE and len(r["cell"]) <= _LONGEST_VALUE for r in rows)
    }


def _guesses(
    plan: AssertionPlan,
    columns: Sequence[Column],
    facts: Mapping[str, int],
    references: Mapping[str, TableName],
) -> Iterator[Proposal]:
    """Yield the `unique` and `references` assertions that are worth trying."""
    for i, column in enumerate(columns):
        values = facts[f"values_{i}"]
        if values < _FEWEST_ROWS:
            continue
        # The estimate of distinct values can be well off, so this only rules out the hopeless.
        varied = _identifies(column) and facts[f"distinct_{i}"] >= values / 2
        if varied and plan.diff.candidate.keys != (column,):
            yield Proposal({"unique": [column.name]}, "no value is repeated")
        if parent := references.get(column.name):
            name = identifier(column.name) if "." in column.name else column.name
            reference = {"column": column.name, "references": f"{parent}.{name}"}
            yield Proposal(reference, "every value is there")


def _verified(plan: AssertionPlan, guesses: Sequence[Proposal]) -> Iterator[Proposal]:
    dialect = plan.change.dialect.name
    claims = [Claim(Assertion.model_validate(guess.assertion), dialect) for guess in guesses]
    counting = replace(plan, options=replace(plan.options, max_samples=0))
    found = Evaluation(counting, None).run(claims)
    for guess, claim in zip(guesses, claims, strict=True):
        if not (found[claim.name].failed or found[claim.name].error):
            yield guess


def _identifies(column: Column) -> bool:
    return column.name.lower().rpartition("_")[2] in _IDENTIFYING


def _as_yaml(tables: Sequence[TableProposals]) -> str:
    lines = []
    for table in (table for table in tables if table.proposals):
        lines += [f"  {inline_yaml(str(table.table))}:", f"    assert:  # in {table.rows:,} rows"]
        lines += [f"      - {inline_yaml(p.assertion)}  # {p.why}" for p in table.proposals]
    return "\n".join(["tables:", *lines]) if lines else ""
