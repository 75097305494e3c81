"""Databricks expressions that DuckDB would run with another meaning, and no complaint.

sqlglot carries these over by their spelling. A DELETE could then match nothing in the sandbox,
pass, and match rows in production.
"""

import re

import sqlglot
from sqlglot import exp

from sentry_dagster.preview.parse import too_deep

_CALLS = {
    ("weekday", 1): "(isodow(CAST($a AS DATE)) - 1)",
    ("datediff", 2): "CAST(date_diff('day', CAST($b AS DATE), CAST($a AS DATE)) AS INT)",
    ("pmod", 2): "IF(($a) % ($b) < 0, (($a) % ($b) + ($b)) % ($b), ($a) % ($b))",
    ("isnull", 1): "(($a) IS NULL)",
    ("isnotnull", 1): "(($a) IS NOT NULL)",
}
_DAY_OF_WEEK = "(dayofweek(CAST($a AS DATE)) + 1)"
_FIELDS = {
    **dict.fromkeys(("DOW", "DAYOFWEEK"), _DAY_OF_WEEK),
    "SECOND": "CAST(microsecond($a) / 1000000 AS DECIMAL(8, 6))",
}
_UNITS = {"YYYY": "YEAR", "YY": "YEAR", "MM": "MONTH", "DD": "DAY"}
_MOST_COPIED = 2000
"""Nodes in an argument that is written out more than once, which nesting would multiply."""


def keep_meaning(tree: exp.Expr) -> None:
    """Change a Databricks statement so that, spelled for DuckDB, it computes what Spark would."""
    for node in reversed(list(tree.walk())):
        if (other := _call(node) or _operator(node)) is not None:
            node.replace(other)
        else:
            _adjust(node)


def _call(node: exp.Expr) -> exp.Expr | None:
    match node:
        case exp.DayOfWeek():
            return _duckdb(_DAY_OF_WEEK, node.this)
        case exp.Extract() if template := _FIELDS.get(node.name.upper()):
            return _duckdb(template, node.expression)
        case exp.TimestampDiff():  # Whole units, and not the boundaries crossed.
            unit = exp.Literal.string(node.text("unit"))
            ends = (exp.cast(end, "timestamptz") for end in (node.expression, node.this))
            return exp.Anonymous(this="date_sub", expressions=[unit, *ends])
        case exp.ArrayPosition():
            found = "IF($a IS NULL OR $b IS NULL, NULL, coalesce(list_position($a, $b), 0))"
            return _duckdb(found, exp.paren(node.this), exp.paren(node.expression))
        case exp.Anonymous() if not isinstance(node.parent, exp.Dot):
            name, given = node.name.lower(), node.expressions
            if name in ("date_part", "datepart") and len(given) == 2 and given[0].is_string:
                template = _FIELDS.get(given[0].name.upper())
                return _duckdb(template, given[1]) if template else None
            template = _CALLS.get((name, len(given)))
            return _duckdb(template, *given) if template else None
    return None


def _operator(node: exp.Expr) -> exp.Expr | None:
    match node:
        case exp.Like() | exp.ILike() if not isinstance(node.parent, exp.Escape):
            return exp.paren(exp.Escape(this=node.copy(), expression=exp.Literal.string("\\")))
        case exp.JSONExtract() if node.args.get("variant_extract"):
            return exp.paren(exp.JSONExtractScalar(this=node.this, expression=node.expression))
        case exp.AtTimeZone():
            return _duckdb("timezone($b, CAST($a AS TIMESTAMPTZ))", node.this, node.args["zone"])
        case exp.Column(parent=exp.EQ(parent=exp.Update(), arg_key="expressions")):
            asked = node.arg_key == "expression" and node.sql().upper() == "DEFAULT"
            return exp.var("DEFAULT") if asked else None
    return None


def _adjust(node: exp.Expr) -> None:
    match node:
        case exp.Bracket(expressions=[index]) if not (node.args.get("offset") or index.is_string):
            # An array counts from 0 in Spark and from 1 in DuckDB. A map's key is a key in both.
            shifted = _duckdb("($b) + CAST(typeof($a) LIKE '%]' AS INT)", node.this, index)
            node.set("expressions", [shifted])
            node.set("offset", 1)
        case exp.RegexpReplace() if (text := node.args.get("replacement")) and text.is_string:
            text.set("this", re.sub(r"\\(.)|\$(\d)", _replacement, text.name))
        case exp.Substring() if (start := node.args.get("start")) and not start.is_int:
            node.set("start", _duckdb("IF(($a) = 0, 1, $a)", start))
        case exp.Substring() if (start := node.args.get("start")) and start.to_py() == 0:
            node.set("start", exp.Literal.number(1))
        case exp.DateTrunc() | exp.TimestampTrunc() if node.text("unit").upper() in _UNITS:
            node.set("unit", exp.Literal.string(_UNITS[node.text("unit").upper()]))
        case exp.DataType() if node.is_type("decimal") and not node.expressions:
            node.set("expressions", exp.DataType.build("decimal(10, 0)").expressions)
        case exp.Table(this=exp.Anonymous() as call) if call.name.lower() == "range":
            if not node.alias_column_names:
                name = exp.to_identifier(node.alias or "range")
                node.set("alias", exp.TableAlias(this=name, columns=[exp.to_identifier("id")]))


def _replacement(found: re.Match[str]) -> str:
    """Java writes a group as `$1` and escapes with a backslash. RE2 writes it as `\\1`."""
    return f"\\{found[2]}" if found[2] else found[1].replace("\\", "\\\\")


def _duckdb(template: str, *arguments: exp.Expr) -> exp.Expr:
    given = dict(zip("ab", arguments, strict=False))
    if any(sum(1 for _ in argument.walk()) > _MOST_COPIED for argument in arguments):
        raise too_deep()
    tree = sqlglot.parse_one(template, "duckdb")
    for marker in list(tree.find_all(exp.Placeholder)):
        marker.replace(given[marker.name].copy())
    return tree
