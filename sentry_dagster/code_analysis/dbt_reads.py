"""Proves which columns of a table a dbt model can read, filters and joins included.

Column lineage would miss the columns that only choose rows. So every name in the model's SQL counts
as read, and the proof fails if the SQL can depend on a column without naming it.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import sqlglot
from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

Node = Mapping[str, Any]

_VARIES = re.compile(r"\{%[-+]?\s*(if|for|call)\b|\b(var|env_var|run_query|adapter)\s*[.(]")
"""Jinja that can compile to other SQL in a run than it did in the manifest."""
_UNNAMED_READS = (exp.Columns, exp.PositionalColumn, exp.Pivot)
_USES_EVERY_COLUMN = ("distinct", "group", "order")


def names_read(manifest: Node, model: str, table: str) -> set[str] | None:
    """Return lower-case names among which is every column that the model reads from the table.

    `model` is a node's unique id, and `table` the last part of the table's name. None means that
    there is no proof.
    """
    node = manifest["nodes"].get(model, {})
    config = node.get("config", {})
    if node.get("resource_type") != "model" or node.get("language", "sql") != "sql":
        return None
    if any(config.get(hook) for hook in ("pre-hook", "post-hook", "sql_header")):
        return None
    dialect = manifest.get("metadata", {}).get("adapter_type")
    found = [_names_in(sql, dialect, table.lower()) for sql in _statements(manifest, node)]
    return set().union(*filter(None, found)) if found and None not in found else None


def _statements(manifest: Node, node: Node) -> list[str]:
    """Return each statement that the model can compile to, or none if that is not certain.

    A model that uses only dbt's references is compiled here, for a full and an incremental run.
    The manifest then need not be a compiled one.
    """
    known = {**manifest["nodes"], **manifest.get("sources", {})}
    parents = [known.get(name, {}) for name in node["depends_on"]["nodes"]]

    def relation(*names: str) -> str:
        [parent] = [parent for parent in parents if parent.get("name") == names[-1]]
        if parent["config"].get("materialized") == "ephemeral":
            raise ValueError("Its SQL is inserted only by dbt.")
        return f"project.{parent.get('identifier') or parent['alias']}"

    given = {"ref": relation, "source": relation, "config": lambda *_, **__: "", "this": "this"}
    try:
        template = SandboxedEnvironment(undefined=StrictUndefined).from_string(node["raw_code"])
        return [template.render(given, is_incremental=answer) for answer in (bool, lambda: True)]
    except (TemplateError, TypeError, ValueError):
        compiled = node.get("compiled_code")
        varies = any(
            _VARIES.search(text) for text in _templates({**known, **manifest["macros"]}, node)
        )
        return [compiled] if compiled and not varies else []


def _templates(known: Mapping[str, Node], node: Node) -> Iterator[str]:
    """Yield the Jinja of a model, and of the macros and ephemeral models that go into its SQL."""
    waiting = [node]
    seen: set[str] = set()
    while waiting:
        part = waiting.pop()
        yield part.get("raw_code") or part.get("macro_sql", "")
        uses = part.get("depends_on", {})
        inlined = (
            name
            for name in uses.get("nodes", ())
            if known[name]["config"].get("materialized") == "ephemeral"
        )
        new = {*uses.get("macros", ()), *inlined} - seen
        seen |= new
        waiting += [known[name] for name in new]


def _names_in(sql: str, dialect: str | None, table: str) -> set[str] | None:
    try:
        [tree] = filter(None, sqlglot.parse(sql, dialect))
        for identifier in tree.find_all(exp.Identifier):
            identifier.set("this", identifier.name.lower())
        scopes = traverse_scope(tree)
    except (SqlglotError, ValueError, RecursionError):
        return None
    tables = list(tree.find_all(exp.Table))
    if not scopes or table not in {found.name for found in tables}:
        return None
    if any(not isinstance(found.this, exp.Identifier) for found in tables):
        return None  # A function can read a table whose name is only text.
    if tree.find(*_UNNAMED_READS) or any(j.method == "NATURAL" for j in tree.find_all(exp.Join)):
        return None
    if not all(map(_is_plain, tree.find_all(exp.Star))):
        return None
    exposing: list[Scope] = []
    for scope in scopes:  # Each comes after the scopes that it reads.
        sources = {
            name: node
            for name, (node, source) in scope.selected_sources.items()
            if source in exposing or (isinstance(source, exp.Table) and source.name == table)
        }
        if _reads_whole_rows(scope, sources):
            return None
        if any(_expands(selected, sources) for selected in scope.expression.expressions):
            if not _only_passes_on(scope):
                return None
            exposing.append(scope)
    return {name.name for name in tree.find_all(exp.Identifier)}


def _is_plain(star: exp.Star) -> bool:
    """Whether a star is `count(*)`, or stands alone in a select list and renames nothing."""
    whole = star.parent if isinstance(star.parent, exp.Column) else star
    return isinstance(star.parent, exp.Count) or (
        isinstance(whole.parent, exp.Select) and not any(star.args.values())
    )


def _expands(selected: exp.Expr, sources: Mapping[str, exp.Expr]) -> bool:
    """Whether an item of a select list is a star over one of these sources."""
    if isinstance(selected, exp.Column) and selected.is_star:
        return selected.table in sources
    return isinstance(selected, exp.Star) and bool(sources)


def _reads_whole_rows(scope: Scope, sources: Mapping[str, exp.Expr]) -> bool:
    """Whether a source is used as one value, as in `hash(orders)`, or is read by position."""
    columns = list(scope.expression.find_all(exp.Column))
    aliased = (each for node in sources.values() for each in (node, node.parent) if each)
    outer = (
        c for c in columns if c.is_star and c.find_ancestor(exp.Select) is not scope.expression
    )
    return (
        any(column.name in sources for column in columns)
        or any(column.table in sources for column in outer)
        or any(each.alias_column_names for each in aliased)
    )


def _only_passes_on(scope: Scope) -> bool:
    """Whether a query with a star just hands its rows, by name, to a query that selects from it."""
    query = scope.expression
    return (
        (scope.is_cte or scope.is_derived_table)
        and not scope.outer_columns
        and not any(query.args.get(clause) for clause in _USES_EVERY_COLUMN)
    )
