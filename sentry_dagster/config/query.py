"""Parses an assertion's `query`, and checks that it only reads its own table."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlglot import exp

from sentry_dagster.config.where import NOT_WRITTEN_OUT, Guard, parse_where, reads_clock

TABLE = "{table}"
STAND_IN = "sentry_table"
"""What `TABLE` is called in the parsed query."""
_WRITES_OR_VARIES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.TableSample)
_MAKES_ROWS = (exp.Unnest, exp.Explode, exp.Values)


@dataclass(frozen=True)
class Query:
    """A query that passed the checks."""

    tree: exp.Expr

    @property
    def is_simple(self) -> bool:
        """Whether it is one SELECT, with no join and nothing else that makes rows."""
        return len(list(self.tree.find_all(exp.Select, exp.Join, exp.Lateral, *_MAKES_ROWS))) <= 1

    @property
    def columns(self) -> list[str]:
        """The names in it that can only be columns of the table. It may read others too."""
        tree = self.tree
        aliases = list(tree.find_all(exp.TableAlias))
        relations = {node.name.lower() for node in (*aliases, *tree.find_all(exp.Table))}
        given = {
            *(alias.alias.lower() for alias in tree.find_all(exp.Alias)),
            *(column.name.lower() for alias in aliases for column in alias.columns),
            *(loop.expression.name.lower() for loop in tree.find_all(exp.Comprehension)),
        }
        # These make columns whose names the query does not spell out.
        unspelled = tree.find(exp.Lateral, exp.Pivot, exp.Columns, *_MAKES_ROWS) or any(
            column.is_star and column.table.lower() not in relations
            for column in tree.find_all(exp.Column)
        )
        joins = tree.find_all(exp.Join)
        joined_on = [name for join in joins for name in join.args.get("using") or ()]
        found = []
        for node in (*tree.find_all(exp.Column), *joined_on):
            parts = node.parts if isinstance(node, exp.Column) else [node]
            name = next((part.name for part in parts if part.name.lower() not in relations), "*")
            alias, direct = node.find_ancestor(exp.Alias), _sees_only_the_table(node)
            if name.lower() in given:
                certain = direct and alias is not None and alias.alias.lower() == name.lower()
            else:
                # An engine names a subquery's column by its expression, like "max(amount)".
                certain = direct or (not unspelled and name.isidentifier())
            found += [name] if certain and name != "*" else []
        return list(dict.fromkeys(found))

    @property
    def reads_clock(self) -> bool:
        return reads_clock(self.tree)

    def sql(self, dialect: str, view: str) -> str:
        """Write the query on a view of the table.

        Its own named subqueries are renamed too, so that no name in it can reach a table or a file.
        """
        tree = self.tree.copy()
        named = list(tree.find_all(exp.CTE))
        names = {cte.alias.lower(): f"sentry_with_{n}" for n, cte in enumerate(named)}
        for cte in named:
            cte.args["alias"].set("this", exp.to_identifier(names[cte.alias.lower()]))
        for table in list(tree.find_all(exp.Table)):
            table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this.copy()))
            table.set("this", exp.to_identifier(names.get(table.name.lower(), view)))
        return tree.sql(dialect, comments=False)


def _sees_only_the_table(node: exp.Expr) -> bool:
    """Whether the node's SELECT is on the table alone, and can see no outer query's columns."""
    select = node.parent_select
    if not select or select.args.get("joins") or select.args.get("laterals"):
        return False
    source = select.args["from_"].this if select.args.get("from_") else None
    if not (isinstance(source, exp.Table) and source.name.lower() == STAND_IN):
        return False
    while outer := select.parent_select:
        if not isinstance(select.find_ancestor(exp.Select, exp.From, exp.CTE), exp.From | exp.CTE):
            return False
        select = outer
    return True


def parse_query(text: str, dialect: str, own_names: Collection[str] = ()) -> Query:
    """Parse a query, or raise `ConfigError` if it is unsafe or not repeatable.

    Beside `{table}`, it may call its table by one of `own_names`, which are in lower case.
    """
    guard = Guard(text, dialect, "query", f"Write one like SELECT avg(amount) FROM {TABLE}.")
    tree = guard.parse(text.replace(TABLE, STAND_IN).rstrip("; \n"))
    if not isinstance(tree, exp.Query) or tree.find(*_WRITES_OR_VARIES, *NOT_WRITTEN_OUT):
        raise guard.refused("is not one plain SELECT")
    if any(clause.recursive for clause in tree.find_all(exp.With)):
        raise guard.refused("is recursive, and so may never end")
    if any(
        limit.parent and not limit.parent.args.get("order") for limit in tree.find_all(exp.Limit)
    ):
        raise guard.refused("has a LIMIT with no ORDER BY, which would pick other rows each time")
    named = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    if named & {STAND_IN, *own_names}:
        raise guard.refused("gives a subquery the name of its table")
    for table in tree.find_all(exp.Table):
        name = ".".join(part.name for part in table.parts).lower()
        extras = {key for key, value in table.args.items() if value} - {"this", "alias"}
        if not isinstance(table.this, exp.Identifier) or extras - {"db", "catalog"}:
            raise guard.refused("reads more than its own table")
        if name in own_names:
            table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this.copy()))
            for key, value in (
                ("this", exp.to_identifier(STAND_IN)),
                ("db", None),
                ("catalog", None),
            ):
                table.set(key, value)
        elif extras or name not in {STAND_IN, *named}:
            raise guard.refused("reads more than its own table")
    sources = (clause.this for clause in tree.find_all(exp.From, exp.Join, exp.Lateral))
    inner = (subquery.this for subquery in tree.find_all(exp.Subquery))
    plain = (exp.Table, exp.Query, exp.Lateral, *_MAKES_ROWS)
    if not all(isinstance(source, plain) for source in (*sources, *inner)) or any(
        test.args.get("field") for test in tree.find_all(exp.In)
    ):
        raise guard.refused("reads more than its own table")
    query = Query(tree)
    guard.check_calls(tree, "its own table", lambda: query.sql(dialect, STAND_IN))
    return query


def check_sql(text: str, dialect: str, setting: str) -> None:
    """Raise `ConfigError` unless the SQL is fit for this setting."""
    if setting == "query":
        parse_query(text, dialect)
    else:
        parse_where(text, dialect, setting)
