"""Rewrites Databricks expressions that DuckDB would silently evaluate differently.

sqlglot translates these by their spelling alone. A DELETE could then match nothing in the sandbox,
pass, and match rows in production. So every function is rewritten, known to behave the same, or
refused.
"""

import re
from collections.abc import Collection

import sqlglot
from sqlglot import exp

from sentry_dagster.features.preview.functions import check_alike
from sentry_dagster.features.preview.parse import refused, too_deep

_CALLS = {
    ("weekday", 1): "(isodow(CAST($a AS DATE)) - 1)",
    ("datediff", 2): "CAST(date_diff('day', CAST($b AS DATE), CAST($a AS DATE)) AS INT)",
    ("pmod", 2): "IF(($a) % ($b) < 0, (($a) % ($b) + ($b)) % ($b), ($a) % ($b))",
    ("isnull", 1): "(($a) IS NULL)",
    ("isnotnull", 1): "(($a) IS NOT NULL)",
    ("raise_error", 1): "error($a)",
}
_DAY_OF_WEEK = "(dayofweek(CAST($a AS DATE)) + 1)"
_FIELDS = {
    **dict.fromkeys(("DOW", "DAYOFWEEK"), _DAY_OF_WEEK),
    **dict.fromkeys(
        ("SECOND", "SECONDS", "SEC", "SECS", "S"),
        "CAST(microsecond($a) / 1000000 AS DECIMAL(8, 6))",
    ),
}
_UNITS = {"YYYY": "YEAR", "YY": "YEAR", "MM": "MONTH", "DD": "DAY"}
_PLAIN_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_PLAIN_FORMAT = re.compile(r"(?:%[YmdHMS](?:strict)?|[-/:., ])*")
_FORMATTED = (exp.TimeToStr, exp.StrToTime, exp.TsOrDsToDate, exp.UnixToStr, exp.StrToUnix)
_AROUND = (exp.Filter, exp.Window, exp.IgnoreNulls)
_NOT_NEGATIVE = "IF(($a) < 0, 0, $a)"
_MOST_COPIED = 2000
"""The most nodes allowed in an argument that a rewrite repeats, since nested rewrites multiply
them.
"""


def rewrite_for_duckdb(tree: exp.Expr, allowed: Collection[str] = ()) -> None:
    """Rewrite a Databricks statement in place so that DuckDB computes what Spark would.

    What cannot be rewritten is refused, except for the `allowed` functions, which are left to
    DuckDB.
    """
    for node in reversed(list(tree.walk())):
        if unlike := _unlike(node):
            raise refused(f"{unlike} needs a warehouse: DuckDB would compute it another way.")
        if (other := _call(node) or _operator(node)) is not None:
            node.replace(other)
            continue
        if isinstance(node, exp.Func):
            check_alike(node, allowed)
        _adjust(node)


def convertible(value: exp.Expr, kind: exp.DataType, lenient: bool = False) -> exp.Expr:
    """Wrap a value so that DuckDB casts it to `kind` as Spark would. `lenient` is for TRY_CAST."""
    types = exp.DataType
    if kind.this in types.TEXT_TYPES:
        return value if value.is_string else _macro("text", value)
    for macro, family, is_plain in (
        ("integer", types.INTEGER_TYPES, value.is_int),
        ("number", types.REAL_TYPES, value.is_number),
        ("time", types.TEMPORAL_TYPES, value.is_string and _PLAIN_DAY.match(value.name)),
    ):
        if kind.this in family and not is_plain:
            return _macro(macro, value, exp.Boolean(this=lenient))
    return value


def _macro(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=f"spark_{name}", expressions=list(arguments))


def _unlike(node: exp.Expr) -> str | None:
    """Describe the node if it is a form that DuckDB computes differently and that has no
    rewrite.
    """
    match node:
        case exp.Lambda(parent=exp.Func()) if len(node.expressions) > 1:
            return "a lambda with an index"
        case exp.Lateral() if node.args.get("outer"):
            return "LATERAL VIEW OUTER"
        case exp.RegexpReplace() if not node.args["replacement"].is_string:
            return "regexp_replace() with a computed replacement"
        case exp.DateTrunc() if node.text("unit").upper() in ("DAY", "DD", "HOUR", "MINUTE"):
            return "trunc() to less than a week"
        case _ if isinstance(node, _FORMATTED) and node.args.get("format"):
            plain = node.args["format"].is_string and _PLAIN_FORMAT.fullmatch(node.text("format"))
            return None if plain else "a time format with more than yyyy, MM, dd, HH, mm and ss"
    return None


def _call(node: exp.Expr) -> exp.Expr | None:
    match node:
        case exp.DayOfWeek():
            return _duckdb(_DAY_OF_WEEK, node.this)
        case exp.Extract() if template := _FIELDS.get(node.name.upper()):
            return _duckdb(template, node.expression)
        case exp.TimestampDiff():  # Spark counts whole units, and not the boundaries crossed.
            unit = exp.Literal.string(node.text("unit"))
            ends = (exp.cast(end, "timestamptz") for end in (node.expression, node.this))
            return exp.Anonymous(this="date_sub", expressions=[unit, *ends])
        case exp.ArrayPosition():
            found = "IF($a IS NULL OR $b IS NULL, NULL, coalesce(list_position($a, $b), 0))"
            return _duckdb(found, exp.paren(node.this), exp.paren(node.expression))
        case exp.ArrayContains():
            found = "list_contains($a, $b) OR IF(len($a) > list_count($a), NULL, false)"
            return _duckdb(f"({found})", node.this, node.expression)
        case exp.TsOrDsAdd() if node.text("unit").upper() == "DAY":
            return _duckdb("(CAST($a AS DATE) + CAST($b AS INT))", node.this, node.expression)
        case exp.UnixToStr():
            seconds = convertible(node.this, exp.DataType.build("bigint"))
            moment = _duckdb("to_timestamp(CAST($a AS BIGINT))", seconds)
            return exp.TimeToStr(this=moment, format=node.args["format"])
        case exp.StrToUnix():  # The format applies only to text.
            text = exp.StrToTime(this=exp.cast(node.this, "text"), format=node.args["format"])
            found = "IF(typeof($a) = 'VARCHAR', epoch($b), epoch(TRY_CAST($a AS TIMESTAMPTZ)))"
            return _duckdb(f"CAST(floor({found}) AS BIGINT)", node.this, text)
        case exp.ApproxQuantile():  # Spark picks one of the values, and this is the one it aims at.
            return exp.Anonymous(
                this="quantile_disc", expressions=[node.this, node.args["quantile"]]
            )
        case exp.CountIf():
            return _duckdb("count(IF($a, 1, NULL))", node.this)
        case exp.IsNan():
            return _duckdb("coalesce(isnan($a), false)", node.this)
        case exp.Uuid():
            return _duckdb("CAST(uuid() AS VARCHAR)")
        case exp.ArgMax() | exp.ArgMin():  # DuckDB's plain versions skip NULL values.
            name = f"{node.sql_name()}_null"
            return exp.Anonymous(this=name, expressions=[node.this, node.expression])
        case exp.ArrayAgg() | exp.ArrayUniqueAgg() if not isinstance(node.parent, _AROUND):
            return exp.Coalesce(this=node.copy(), expressions=[exp.Array()])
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
        case exp.IntDiv():
            quotient = exp.IntDiv(this=node.this, expression=_divisor(node.expression))
            return exp.cast(_macro("integer", quotient, exp.false()), "bigint", copy=False)
        case exp.Predicate() if (arg_key := _beside_fraction(node)) is not None:
            # To compare a FLOAT with 0.1, Spark widens the FLOAT, whereas DuckDB narrows the 0.1.
            widened = node.copy()
            widened.set(arg_key, exp.cast(node.args[arg_key], "double"))
            is_float = _duckdb("typeof($a) = 'FLOAT'", node.args[arg_key])
            return exp.If(this=is_float, true=widened, false=node.copy())
        case exp.AtTimeZone():
            return _duckdb("timezone($b, CAST($a AS TIMESTAMPTZ))", node.this, node.args["zone"])
        case exp.FromTimeZone():
            return _duckdb("timezone($b, CAST($a AS TIMESTAMP))", node.this, node.args["zone"])
        case exp.Column(parent=exp.EQ(parent=exp.Update(), arg_key="expressions")):
            asked = node.arg_key == "expression" and node.sql().upper() == "DEFAULT"
            return exp.var("DEFAULT") if asked else None
    return None


def _adjust(node: exp.Expr) -> None:
    match node:
        case exp.Cast():
            node.set("this", convertible(node.this, node.to, isinstance(node, exp.TryCast)))
        case exp.Div() | exp.Mod():
            node.set("expression", _divisor(node.expression))
        case exp.Concat() | exp.DPipe():
            for part in list(node.iter_expressions()):
                if not (part.is_string or isinstance(part, exp.DPipe)):
                    part.replace(whole := _macro("text"))
                    whole.append("expressions", part)
        case exp.Bracket(expressions=[index]) if not (node.args.get("offset") or index.is_string):
            # An array counts from 0 in Spark and from 1 in DuckDB. A map's key is a key in both.
            shifted = _duckdb("($b) + CAST(typeof($a) LIKE '%]' AS INT)", node.this, index)
            node.set("expressions", [shifted])
            node.set("offset", 1)
        case exp.RegexpReplace() if (text := node.args.get("replacement")) and text.is_string:
            text.set("this", re.sub(r"\\(.)|\$(\d)", _replacement, text.name))
        case exp.Substring():
            _bound(node, "start", "IF(($a) = 0, 1, $a)")
            _bound(node, "length", _NOT_NEGATIVE)
        case exp.Left() | exp.Right():
            _bound(node, "expression", _NOT_NEGATIVE)
        case exp.Ln() | exp.Log():
            for arg_key in ("this", "expression"):
                _bound(node, arg_key, "IF(($a) <= 0, NULL, $a)")
        case exp.Values(parent=exp.From() | exp.Join()) if not node.alias_column_names:
            width = len(node.expressions[0].expressions)
            names = [exp.to_identifier(f"col{n + 1}") for n in range(width)]
            name = exp.to_identifier(node.alias or "sentry_values")
            node.set("alias", exp.TableAlias(this=name, columns=names))
        case exp.DataType(this=exp.DataType.Type.TIMESTAMP):
            node.set("this", exp.DataType.Type.TIMESTAMPTZ)
        case exp.DateTrunc() | exp.TimestampTrunc() if node.text("unit").upper() in _UNITS:
            node.set("unit", exp.Literal.string(_UNITS[node.text("unit").upper()]))
        case exp.DataType() if node.is_type("decimal") and not node.expressions:
            node.set("expressions", exp.DataType.build("decimal(10, 0)").expressions)
        case exp.Table(this=exp.Anonymous() as call) if call.name.lower() == "range":
            if not node.alias_column_names:
                name = exp.to_identifier(node.alias or "range")
                node.set("alias", exp.TableAlias(this=name, columns=[exp.to_identifier("id")]))


def _bound(call: exp.Expr, arg_key: str, template: str) -> None:
    """Wrap an argument in `template`, unless it is a positive literal, on which both
    engines agree.
    """
    if (given := call.args.get(arg_key)) and not (given.is_number and given.to_py() > 0):
        call.set(arg_key, _duckdb(template, given))


def _divisor(value: exp.Expr) -> exp.Expr:
    return value if value.is_number and value.to_py() else _macro("divisor", value)


def _beside_fraction(comparison: exp.Expr) -> str | None:
    """If a comparison is between a column and a fraction such as 0.1, return the column's argument
    key.
    """
    parts = list(comparison.iter_expressions())
    assigns = isinstance(comparison.parent, exp.Update)
    if assigns or not any(part.is_number and not part.is_int for part in parts):
        return None
    columns = (part for part in parts if isinstance(part, exp.Column) and part.index is None)
    return next((column.arg_key for column in columns), None)


def _replacement(found: re.Match[str]) -> str:
    r"""Convert one escape in a regex replacement from Java's syntax, `$1`, to that of RE2,
    `\\1`.
    """
    return f"\\{found[2]}" if found[2] else found[1].replace("\\", "\\\\")


def _duckdb(template: str, *arguments: exp.Expr) -> exp.Expr:
    given = dict(zip("ab", arguments, strict=False))
    if any(sum(1 for _ in argument.walk()) > _MOST_COPIED for argument in arguments):
        raise too_deep()
    tree = sqlglot.parse_one(template, "duckdb")
    for marker in list(tree.find_all(exp.Placeholder)):
        marker.replace(given[marker.name].copy())
    return tree
