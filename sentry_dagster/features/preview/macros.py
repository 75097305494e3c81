"""DuckDB macros that imitate Spark where the behaviour depends on a value's type at run time."""

from collections.abc import Iterable

_BY_ZERO = "it divides by zero"
_MISFIT = "a value does not fit its type"
_AS_TEXT = (
    "it turns a very large or small DOUBLE, a binary, an interval or a nested value into text, "
    "which only a warehouse spells as Spark does"
)
_AS_TIME = "it casts a number, or a date without a day, to a time, which needs a warehouse"
CAUSES = (_BY_ZERO, _MISFIT, _AS_TEXT, _AS_TIME)
"""The error messages that the macros raise. They are safe to show, as none quotes a value."""

_TEXT = "CAST(v AS VARCHAR)"
_DOUBLE = "TRY_CAST(v AS DOUBLE)"
_UNREAD = f"IF(lenient OR v IS NULL, NULL, error('{_MISFIT}'))"

# Each macro's extra parameters and its body. The first parameter is always there, and is called
# `v`.
_MACROS = {
    "spark_divisor": ("", f"IF({_DOUBLE} = 0, error('{_BY_ZERO}'), v)"),
    "spark_integer": (
        ", lenient",
        rf"""coalesce(CASE
            WHEN typeof(v) IN ('FLOAT', 'DOUBLE') THEN TRY_CAST(trunc({_DOUBLE}) AS HUGEINT)
            WHEN typeof(v) LIKE 'DECIMAL%'
              THEN TRY_CAST(trunc(TRY_CAST(v AS DECIMAL(38, 18))) AS HUGEINT)
            WHEN typeof(v) LIKE 'TIMESTAMP%'
              THEN CAST(floor(epoch(TRY_CAST(v AS TIMESTAMPTZ))) AS HUGEINT)
            WHEN typeof(v) <> 'VARCHAR' OR regexp_full_match({_TEXT}, '\s*[+-]?\d+\s*')
              THEN TRY_CAST(v AS HUGEINT)
        END, {_UNREAD})""",
    ),
    "spark_number": (
        ", lenient",
        f"IF(typeof(v) = 'VARCHAR' AND contains({_TEXT}, '_'), {_UNREAD}, v)",
    ),
    "spark_time": (
        ", lenient",
        rf"""CASE
            WHEN v IS NULL OR regexp_matches({_TEXT}, '^\s*\d{{4}}-\d\d?-\d') THEN v
            WHEN typeof(v) <> 'VARCHAR' OR regexp_full_match({_TEXT}, '\s*\d{{4}}(-\d\d?)?\s*')
              THEN error('{_AS_TIME}')
            ELSE {_UNREAD}
        END""",
    ),
    "spark_text": (
        "",
        rf"""CASE
            WHEN v IS NULL THEN NULL
            WHEN regexp_matches(typeof(v), '\]$|^(STRUCT|MAP|BLOB|INTERVAL)')
              OR typeof(v) IN ('FLOAT', 'DOUBLE')
                AND {_DOUBLE} <> 0 AND NOT (abs({_DOUBLE}) >= 1e-3 AND abs({_DOUBLE}) < 1e7)
              THEN error('{_AS_TEXT}')
            WHEN typeof(v) LIKE 'DECIMAL%' THEN regexp_replace({_TEXT}, '^(-?)\.', '\10.')
            WHEN typeof(v) LIKE 'TIMESTAMP%' THEN regexp_replace({_TEXT}, '\+00$', '')
            ELSE {_TEXT}
        END""",
    ),
}


def definitions(statements: Iterable[str]) -> list[str]:
    """Return a CREATE MACRO for each macro that the statements call.

    The argument is bound through a lambda, because a plain macro would copy it at each use, and
    nested calls would grow exponentially.
    """
    text = " ".join(statements).lower()
    return [
        f"CREATE TEMPORARY MACRO {name}(given{more}) AS "
        f"list_transform([given], lambda v: {body})[1]"
        for name, (more, body) in _MACROS.items()
        if f"{name}(" in text
    ]
