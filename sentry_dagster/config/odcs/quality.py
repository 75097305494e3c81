"""Translates a contract's quality rules and type options into the fields of assertions."""

import math
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sentry_dagster.config.odcs.formats import PATTERNS, integer_range
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.spark_sql import identifier, literal

if TYPE_CHECKING:
    from open_data_contract_standard.model import DataQuality

    from sentry_dagster.config.query import Query

Fields = dict[str, Any]
"""An assertion as it would be written under `assert:`."""

ColumnPath = tuple[str, ...]
"""A column's name, followed by those of struct fields. It is empty for a table's rule."""

ENGINE = "sentry-dagster"
"""The `engine` of a custom rule whose `implementation` is one of our assertions."""
ANY_TEXT = r"[\s\S]*"
THEN = {"info": "warn", "warn": "warn", "warning": "warn", "critical": "block"}
"""The verdict for a rule's `severity`. Any other severity needs a human."""

OPERATORS = {
    "min": "mustBeGreaterOrEqualTo",
    "max": "mustBeLessOrEqualTo",
    "above": "mustBeGreaterThan",
    "below": "mustBeLessThan",
    "other_than": "mustNotBe",
    "not_between": "mustNotBeBetween",
}
"""The standard's operator for each key of an assertion's `result`."""
_OPERATORS = ("mustBe", "mustBeBetween", *OPERATORS.values())
_COMPARISONS = {
    "exclusiveMinimum": "{} > {}",
    "exclusiveMaximum": "{} < {}",
    "minLength": "length({}) >= {}",
    "maxLength": "length({}) <= {}",
    "minItems": "({0} IS NULL OR size({0}) >= {1})",
    "maxItems": "({0} IS NULL OR size({0}) <= {1})",
    "multipleOf": "{} % {} = 0",
}
_METRICS_OF_3_0 = {
    "nullCheck": "nullValues",
    "duplicateCount": "duplicateValues",
    "validValues": "invalidValues",
}
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")
_ALL_ROWS = "SELECT COUNT(*) FROM {object}"
_NOT_IN_RE2 = re.compile(r"\(\?<?[=!]|\\[1-9]")


class UnsupportedError(ConfigError):
    """A valid rule that cannot be run here. The message says why."""


def column_sql(path: ColumnPath) -> str:
    return ".".join(map(identifier, path))


def constant(value: object) -> str:
    return str(value) if _NUMBER.fullmatch(str(value)) else literal(str(value))


def from_option(
    path: ColumnPath, option: str, options: dict[str, Any], spark: bool
) -> Fields | None:
    """Translate one of a property's `logicalTypeOptions`. None means that it asks for nothing."""
    column, name, value = ".".join(path), column_sql(path), options[option]
    if value is None or str(value).lower() == "false" or option == "defaultTimezone":
        return None
    if option.startswith("exclusive") and str(value).lower() == "true":
        value = options.get(option.removeprefix("exclusive").lower())  # As version 3.0 has it.
    if option in ("minimum", "maximum"):
        return {"column": column, option[:3]: value}
    if option == "pattern":
        return {"column": column, "matches": _whole_value(value, spark)}
    if option == "multipleOf" and not str(value).isdecimal():
        raise UnsupportedError("a multiple of a fraction cannot be tested exactly.")
    if option in _COMPARISONS:
        return {"sql": _COMPARISONS[option].format(name, constant(value))}
    if option == "format" and (pattern := PATTERNS.get(str(value).lower())):
        return {"column": column, "matches": pattern}
    if option == "format" and (ends := integer_range(str(value))):
        return {"column": column, "min": ends[0], "max": ends[1]}
    if option == "uniqueItems":
        return {"sql": f"{name} IS NULL OR size(array_distinct({name})) = size({name})"}
    raise UnsupportedError("no assertion tests it.")


def from_quality(rule: "DataQuality", path: ColumnPath, names: set[str], spark: bool) -> Fields:
    """Translate a quality rule of a column, or of the table whose own names are `names`."""
    if rule.type == "custom" and rule.engine == ENGINE and isinstance(rule.implementation, dict):
        return dict(rule.implementation)
    if rule.type == "custom":
        raise UnsupportedError(f"it is for the engine {rule.engine}.")
    if rule.type == "text" or not (rule.query or rule.metric or rule.rule):
        raise UnsupportedError("it is only a description.")
    then = {"then": THEN[level]} if (level := (rule.severity or "").lower()) in THEN else {}
    if rule.query:
        return _from_query(rule, path, names, spark) | then
    if test := _from_metric(rule, path, spark):
        return test | _allowance(rule) | then
    return _from_query(rule.model_copy(update={"query": _ALL_ROWS}), path, names, spark) | then


def _from_metric(rule: "DataQuality", path: ColumnPath, spark: bool) -> Fields | None:
    """Return the test whose failures a library metric counts, or None if it counts all rows."""
    column = ".".join(path)
    metric = rule.metric or _METRICS_OF_3_0.get(rule.rule or "", rule.rule)
    arguments = {**(rule.model_extra or {}), **(rule.arguments or {})}
    if metric == "rowCount":
        return None
    if metric == "duplicateValues" and (columns := arguments.get("properties") or column):
        return {"unique": columns}
    if metric not in ("nullValues", "missingValues", "invalidValues", "duplicateValues"):
        raise UnsupportedError(f"the standard has no metric '{metric}'.")
    if not column:
        raise UnsupportedError(f"{metric} needs a property.")
    if metric == "nullValues":
        return {"column": column, "not_null": True}
    if metric == "missingValues":
        missing, name = arguments.get("missingValues", [None, ""]), column_sql(path)
        missing = missing if isinstance(missing, list) else [missing]
        texts = ", ".join(literal(str(value)) for value in missing if value is not None)
        tests = [f"{name} IS NOT NULL"] if None in missing else []
        tests += [f"CAST({name} AS STRING) NOT IN ({texts})"] if texts else []
        return {"sql": " AND ".join(tests)}
    test = {"in": arguments["validValues"]} if "validValues" in arguments else {}
    if "pattern" in arguments:
        test["matches"] = _whole_value(arguments["pattern"], spark)
    if not test:
        raise UnsupportedError("it has neither `validValues` nor `pattern` under `arguments`.")
    return {"column": column, **test}


def _whole_value(pattern: object, spark: bool) -> str:
    """Adapt a pattern that may match anywhere in a value to `matches`, which takes all of it."""
    if not isinstance(pattern, str):
        raise ConfigError("the pattern should be text. Put it in quotes.")
    if not spark and _NOT_IN_RE2.search(pattern):
        raise UnsupportedError("DuckDB's patterns have no lookaround or backreference.")
    return f"{ANY_TEXT}(?:{pattern}){ANY_TEXT}"


def _from_query(rule: "DataQuality", path: ColumnPath, names: set[str], spark: bool) -> Fields:
    """Translate a SQL rule. One that limits a count of rows needs to read only the changed ones."""
    from sqlglot import exp  # These load sqlglot.

    from sentry_dagster.config.query import STAND_IN, TABLE, parse_query

    text = re.sub(r"\$?\{(object|table|model)\}", TABLE, rule.query or "")
    engine = "databricks" if spark else "duckdb"
    dialect = "databricks" if "`" in text else engine
    if path:
        name = ".".join(exp.to_identifier(part, quoted=True).sql(dialect) for part in path)
        text = re.sub(r"\$?\{(property|column|field)\}", lambda _: name, text)
    try:
        query = parse_query(text, engine, names)
    except ConfigError as error:
        raise UnsupportedError(str(error)) from None
    counts = False
    with suppress(ConfigError):
        condition, counts = _counted_rows(query, engine), True
        return {"sql": f"NOT ({condition})", **_allowance(rule)} if condition else _row_count(rule)
    if counts and (rule.unit or "").lower() in ("percent", "%"):
        raise UnsupportedError("only an upper limit on a percentage of rows can be tested.")
    return {"query": query.tree.sql(engine).replace(STAND_IN, TABLE), "result": _result(rule)}


def _counted_rows(query: "Query", dialect: str) -> str | None:
    """Return the condition of `SELECT COUNT(*) FROM {object} WHERE ...`, or None if it has none.

    Raise `ConfigError` for any other query.
    """
    from sqlglot import exp

    from sentry_dagster.config.where import parse_where

    select = query.tree.copy()
    clauses = {name.rstrip("_") for name, value in select.args.items() if value}
    if (
        clauses - {"where"} != {"expressions", "from"}
        or not isinstance(source := select.args["from_"].this, exp.Table)
        or [each.unalias().sql().upper() for each in select.expressions]
        not in (["COUNT(*)"], ["COUNT(1)"])
    ):
        raise ConfigError("It is no count of rows.")
    if "where" not in clauses:
        return None
    for used in select.find_all(exp.Column):
        if used.table.lower() in (source.name.lower(), source.alias_or_name.lower()):
            used.set("table", None)
    condition: str = select.args["where"].this.sql(dialect)
    parse_where(condition, dialect)
    return condition


def _result(rule: "DataQuality") -> Fields:
    """Translate the operators of a rule into the `result` of a query."""
    limits: list[tuple[str, Any]] = []
    for key, name in (*OPERATORS.items(), ("min", "mustBe"), ("max", "mustBe")):
        if (value := getattr(rule, name)) is not None:
            several = key == "not_between"
            limits.append(
                (key, [_number(name, v) for v in value] if several else _number(name, value))
            )
    if ends := [_number("mustBeBetween", end) for end in rule.mustBeBetween or ()]:
        limits += [("above", min(ends)), ("below", max(ends))]
    if not limits:
        raise UnsupportedError("it has no operator such as `mustBe`.")
    if len(dict(limits)) < len(limits):
        raise UnsupportedError("two of its operators set the same limit. Keep one.")
    return dict(limits)


def _bounds(rule: "DataQuality", whole: bool) -> tuple[float, float]:
    """Return the least and the greatest result that a rule's operators allow.

    With `whole`, the result is a count. The standard's `mustBeBetween` leaves out both ends.
    """

    def above(number: float) -> float:
        return math.floor(number) + 1 if whole else math.nextafter(number, math.inf)

    def below(number: float) -> float:
        return math.ceil(number) - 1 if whole else math.nextafter(number, -math.inf)

    least, most = 0.0, math.inf
    given = {name: value for name in _OPERATORS if (value := getattr(rule, name)) is not None}
    for name, value in given.items():
        if name.endswith("Between"):
            ends = [_number(name, end) for end in value]
            low, high = above(min(ends)), below(max(ends))
        else:
            low = high = _number(name, value)
        if name == "mustNotBeBetween" or (name == "mustNotBe" and low):
            raise UnsupportedError(f"`{name}` allows two separate ranges.")
        if name in ("mustNotBe", "mustBeGreaterThan", "mustBeGreaterOrEqualTo"):
            low, high = low if name.endswith("EqualTo") else above(low), math.inf
        elif name in ("mustBeLessThan", "mustBeLessOrEqualTo"):
            low, high = 0, high if name.endswith("EqualTo") else below(high)
        least, most = max(least, low), min(most, high)
    if not given and not rule.rule:
        raise UnsupportedError("it has no operator such as `mustBe`.")
    return (least, most) if given else (0, 0)


def _number(name: str, value: object) -> float:
    value = {"true": 1, "false": 0}.get(str(value).lower(), value)
    if not _NUMBER.fullmatch(str(value)) or math.isinf(float(str(value))):
        raise UnsupportedError(f"`{name}` is not a number.")
    return float(str(value))


def _allowance(rule: "DataQuality") -> Fields:
    """Translate the operators of a rule that counts failing rows."""
    unit = (rule.unit or "rows").lower()
    if unit not in ("rows", "row", "percent", "%"):
        raise UnsupportedError(f"the unit '{rule.unit}' is neither rows nor percent.")
    in_rows = unit.startswith("row")
    least, most = _bounds(rule, whole=in_rows)
    if least > 0 or not 0 <= most < math.inf:
        raise UnsupportedError("only an upper limit on the rows that it counts can be tested.")
    if not most:
        return {}
    return {"allow_rows": math.floor(most)} if in_rows else {"allow_pct": min(most, 100)}


def _row_count(rule: "DataQuality") -> Fields:
    least, most = _bounds(rule, whole=True)
    upper = {"max": math.floor(most)} if most < math.inf else {}
    return {"row_count": {"min": math.ceil(least), **upper}}
