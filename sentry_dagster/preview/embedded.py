"""A write as DuckDB statements that do what Delta would."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from sentry_dagster.preview.parse import refused
from sentry_dagster.preview.write import spell, written_table

_INCOMING = "sentry_incoming"


@dataclass(frozen=True)
class Script:
    statements: tuple[str, ...]
    conflict: str | None = None
    """A query that gives a row if Delta would refuse the MERGE as ambiguous."""


def translate(tree: exp.Expr, columns: Sequence[str], *, delta: bool = True) -> Script:
    """`tree` is aimed at the sandbox, which has these columns, and is changed here.

    Without `delta` the table is DuckDB's own, and so are the rules for a MERGE.
    """
    table = written_table(tree)
    assert isinstance(table, exp.Table)
    conflict = None
    if isinstance(tree, exp.Create):
        tree.set("properties", None)
        for comment in list(tree.find_all(exp.CommentColumnConstraint)):
            (comment.parent or comment).pop()
    elif isinstance(tree, exp.Insert):
        return Script(tuple(spell(step, "duckdb") for step in _insert(tree, table)))
    elif isinstance(tree, exp.Merge) and delta:
        _expand_stars(tree, columns)
        conflict = _conflict(tree, table)
    _unqualify_assignments(tree, table.alias)
    return Script((spell(tree, "duckdb"),), conflict)


def _insert(tree: exp.Insert, table: exp.Table) -> list[exp.Expr]:
    if table.args.get("partition") or tree.args.get("partition") or tree.args.get("using"):
        raise refused("PARTITION and REPLACE USING need a warehouse. Use REPLACE WHERE.")
    if source := tree.args.get("source"):
        tree.set("expression", exp.select("*").from_(source.pop()))
    replaced = tree.args.get("where")
    if not (replaced or tree.args.get("overwrite")):
        return [tree]
    # The query may read the rows that are about to go, so it runs first.
    query = exp.select("*").from_(exp.Subquery(this=tree.expression))
    query.set("with_", tree.args.get("with_"))
    incoming = exp.to_table(_INCOMING)
    return [
        exp.Create(this=incoming, kind="TEMPORARY TABLE", expression=query),
        exp.Delete(this=table.copy(), where=replaced and exp.Where(this=replaced)),
        exp.Insert(
            this=tree.this,
            by_name=tree.args.get("by_name"),
            expression=exp.select("*").from_(incoming.copy()),
        ),
    ]


def _expand_stars(tree: exp.Merge, columns: Sequence[str]) -> None:
    """Delta matches `SET *` and `INSERT *` by name, where DuckDB would go by position."""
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
    """DuckDB takes no table name before a column that is assigned."""
    assigned = [
        item.this for update in tree.find_all(exp.Update) for item in update.expressions or ()
    ]
    for insert in tree.find_all(exp.Insert):
        assigned += insert.this.expressions if isinstance(insert.this, exp.Tuple) else []
    for column in assigned:
        if isinstance(column, exp.Column) and column.table.lower() == alias.lower():
            column.set("table", None)


def _conflict(tree: exp.Merge, table: exp.Table) -> str | None:
    """Several source rows may match one row only if all that happens to it is a plain DELETE."""
    matched = [when for when in tree.args["whens"].expressions if when.args.get("matched")]
    conditions = [when.args.get("condition") for when in matched]
    deletes = all(isinstance(when.args["then"], exp.Var) for when in matched)
    if not (matched and tree.args.get("on")) or (deletes and not any(conditions)):
        return None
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
    return spell(query, "duckdb")
