"""Translates a write into DuckDB statements that have the effect it would have on a Delta table."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import SqlglotError

from sentry_dagster.config.sql_parser import parse_expression
from sentry_dagster.features.preview.macros import definitions
from sentry_dagster.features.preview.parse import refused
from sentry_dagster.features.preview.semantics import convertible, rewrite_for_duckdb
from sentry_dagster.features.preview.write import to_sql, written_table
from sentry_dagster.model.schema import INTEGERS, TableSchema

_INCOMING = "sentry_incoming"


@dataclass(frozen=True)
class Statement:
    sql: str
    fault: str | None = None
    """Set on a validation query: if it returns a row, this is why Delta would reject the write."""


def translate(tree: exp.Expr, delta: TableSchema | None = None) -> list[Statement]:
    """Return the DuckDB statements for a write. `tree` already targets the sandbox, and is
    modified.

    `delta` is the schema of the Delta table being written, whose casts and constraints are
    imitated. Without it the table is new or belongs to DuckDB, and DuckDB's own rules apply.
    """
    table = written_table(tree)
    assert isinstance(table, exp.Table)
    steps = []
    if isinstance(tree, exp.Create):
        tree.set("properties", None)
        for comment in list(tree.find_all(exp.CommentColumnConstraint)):
            (comment.parent or comment).pop()
    elif isinstance(tree, exp.Insert) and (source := tree.args.get("source")):
        tree.set("expression", exp.select("*").from_(source.pop()))
    elif isinstance(tree, exp.Merge) and delta:
        _expand_stars(tree, [column.name for column in delta.columns])
        steps += _conflict(tree, table)
    _unqualify_assignments(tree, table.alias)
    if delta:
        _store_as_spark(tree, delta)
    steps += _insert(tree, table) if isinstance(tree, exp.Insert) else [_step(tree)]
    steps += [_constraint(table, check) for check in delta.checks] if delta else []
    return [*map(Statement, definitions(step.sql for step in steps)), *steps]


def _step(tree: exp.Expr, fault: str | None = None) -> Statement:
    return Statement(to_sql(tree, "duckdb"), fault)


def _any_row(table: exp.Table, unless: exp.Expr) -> exp.Select:
    broken = exp.not_(exp.Coalesce(this=exp.paren(unless), expressions=[exp.false()]))
    return exp.select("1").from_(table.copy()).where(broken).limit(1)


def _constraint(table: exp.Table, check: str) -> Statement:
    """Return a query for a row that violates a CHECK constraint. In Delta, a NULL result violates
    it.
    """
    try:
        query = _any_row(table, parse_expression(check, "databricks"))
    except SqlglotError:
        raise refused("a CHECK constraint of the table needs a warehouse to apply it.") from None
    rewrite_for_duckdb(query)
    return _step(query, "a row breaks a CHECK constraint")


def _store_as_spark(tree: exp.Expr, schema: TableSchema) -> None:
    """Make the write convert values to integer and string columns as Spark does.

    For example, Spark truncates 1.9 to 1, where DuckDB would round it to 2.
    """
    kinds = {
        column.name.lower(): exp.DataType.build(column.type.name)
        for column in schema.columns
        if column.type.name in (*INTEGERS, "string")
    }

    def stored(name: str, value: exp.Expr) -> exp.Expr:
        plain = isinstance(value, exp.Var | exp.Null) or value.sql().upper() == "DEFAULT"
        kind = kinds.get(name.lower())
        return convertible(value, kind) if kind and not plain else value

    def store_row(names: list[str], row: exp.Expr) -> None:
        # If the counts differ, the row is left alone for DuckDB to report.
        if len(names) == len(row.expressions):
            row.set("expressions", list(map(stored, names, row.expressions)))

    for update in tree.find_all(exp.Update):
        for item in update.expressions or ():
            if isinstance(item, exp.EQ):
                item.set("expression", stored(item.this.name, item.expression))
    for insert in list(tree.find_all(exp.Insert)):
        listed = insert.this.expressions if isinstance(insert.this, exp.Schema | exp.Tuple) else ()
        names = [column.name for column in listed or schema.columns]
        rows = insert.expression
        if isinstance(rows, exp.Query):
            if insert.args.get("by_name"):
                given = [
                    n for n in kinds if rows.is_star or n in map(str.lower, rows.named_selects)
                ]
                renamed = exp.TableAlias(this=exp.to_identifier(_INCOMING))
            else:
                given = [name for name in names if name.lower() in kinds]
                columns = [exp.to_identifier(name, quoted=True) for name in names]
                renamed = exp.TableAlias(this=exp.to_identifier(_INCOMING), columns=columns)
            cast = [stored(n, exp.column(n, quoted=True)).as_(n, quoted=True) for n in given]
            query = exp.select(exp.Star(replace=cast))
            insert.set("expression", query.from_(exp.Subquery(this=rows, alias=renamed)))
        elif rows:
            for row in rows.expressions if isinstance(rows, exp.Values) else [rows]:
                store_row(names, row)


def _insert(tree: exp.Insert, table: exp.Table) -> list[Statement]:
    if table.args.get("partition") or tree.args.get("partition") or tree.args.get("using"):
        raise refused("PARTITION and REPLACE USING need a warehouse. Use REPLACE WHERE.")
    replaced = tree.args.get("where")
    if not (replaced or tree.args.get("overwrite")):
        return [_step(tree)]
    # The query may read rows that the overwrite deletes, so its result is saved first.
    query = exp.select("*").from_(exp.Subquery(this=tree.expression))
    query.set("with_", tree.args.get("with_"))
    incoming = exp.to_table(_INCOMING)
    insert = exp.Insert(
        this=tree.this,
        by_name=tree.args.get("by_name"),
        expression=exp.select("*").from_(incoming.copy()),
    )
    steps = [
        _step(exp.Create(this=incoming, kind="TEMPORARY TABLE", expression=query)),
        _step(exp.Delete(this=table.copy(), where=replaced and exp.Where(this=replaced.copy()))),
        _step(insert),
    ]
    if replaced:
        inside = exp.select("count(*)").from_(table.copy()).where(replaced)
        written = exp.select("count(*)").from_(incoming.copy())
        short = exp.select("1").where(exp.Subquery(this=inside) < exp.Subquery(this=written))
        steps.append(_step(short, "a row lies outside REPLACE WHERE"))
    return steps


def _expand_stars(tree: exp.Merge, columns: Sequence[str]) -> None:
    """Spell out the columns of `SET *` and `INSERT *`, which Delta matches by name, and DuckDB by
    position.
    """
    source = tree.args["using"]
    if not source.alias_or_name:
        source.set("alias", exp.TableAlias(this=exp.to_identifier("sentry_source")))
    for when in tree.args["whens"].expressions:
        action = when.args["then"]
        names = [exp.column(name, quoted=True) for name in columns]
        values = [exp.column(name, source.alias_or_name, quoted=True) for name in columns]
        if isinstance(action, exp.Insert) and isinstance(action.this, exp.Star):
            action.set("this", exp.Tuple(expressions=names))
            action.set("expression", exp.Tuple(expressions=values))
        elif isinstance(action, exp.Update) and any(e.is_star for e in action.expressions or ()):
            if any(star.args.get("except_") for star in action.find_all(exp.Star)):
                raise refused("SET * EXCEPT needs a warehouse. List the columns to set.")
            action.set("expressions", [a.eq(b) for a, b in zip(names, values, strict=True)])


def _unqualify_assignments(tree: exp.Expr, alias: str) -> None:
    """Remove the table's name from assigned columns, as in `SET t.a = 1`, which DuckDB rejects."""
    assigned = [
        item.this for update in tree.find_all(exp.Update) for item in update.expressions or ()
    ]
    for insert in tree.find_all(exp.Insert):
        assigned += insert.this.expressions if isinstance(insert.this, exp.Tuple) else []
    for column in assigned:
        if isinstance(column, exp.Column) and column.table.lower() == alias.lower():
            column.set("table", None)


def _conflict(tree: exp.Merge, table: exp.Table) -> list[Statement]:
    """Return a query for a target row that several source rows match, which makes a Delta MERGE
    fail.

    Delta allows that when the only WHEN MATCHED action is an unconditional DELETE, so no query is
    needed then.
    """
    matched = [when for when in tree.args["whens"].expressions if when.args.get("matched")]
    conditions = [when.args.get("condition") for when in matched]
    deletes = all(isinstance(when.args["then"], exp.Var) for when in matched)
    if not (matched and tree.args.get("on")) or (deletes and not any(conditions)):
        return []
    query = (
        exp.select("1")
        .from_(table.copy())
        .join(exp.Join(this=tree.args["using"].copy(), on=tree.args["on"].copy()))
        .where(exp.or_(*conditions) if all(conditions) else exp.true())
        .group_by(exp.column("rowid", table.alias, quoted=True))
        .having("count(*) > 1")
        .limit(1)
    )
    if clause := tree.args.get("with_"):
        query.set("with_", clause.copy())
    return [_step(query, "several source rows match one row, so Delta refuses the MERGE")]
