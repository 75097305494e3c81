"""Grades how severe each schema change is.

A lakehouse table is graded by the effect on its readers. A PostgreSQL table is also graded by the
effect on applications that write to it, so adding a constraint is more severe there.
"""

from sentry_dagster.model.schema import FLOATS, INTEGERS, DataType, Dialect, Severity

SAFE, WARNING, BREAKING = Severity.SAFE, Severity.WARNING, Severity.BREAKING

_GRADES = {  # case: (Delta, PostgreSQL)
    "column_added_nullable": (SAFE, SAFE),
    "column_added_with_default": (SAFE, WARNING),
    "column_added_not_null": (SAFE, BREAKING),
    "not_null_constraint_added": (SAFE, BREAKING),
    "not_null_constraint_removed": (WARNING, WARNING),
    "primary_key_added": (SAFE, BREAKING),
    "primary_key_changed": (WARNING, BREAKING),
    "foreign_key_added": (SAFE, WARNING),
    "foreign_key_changed": (WARNING, BREAKING),
    "unique_added": (SAFE, WARNING),
    "unique_removed": (WARNING, WARNING),
    "check_added": (SAFE, WARNING),
    "check_removed": (WARNING, WARNING),
}

_POSTGRES_PAIRS = {
    ("smallint", "integer"): SAFE,
    ("smallint", "bigint"): SAFE,
    ("real", "double precision"): SAFE,
    ("varchar", "text"): SAFE,
    ("char", "text"): SAFE,
    ("json", "jsonb"): SAFE,
    ("integer", "bigint"): WARNING,
    ("date", "timestamp"): WARNING,
    ("date", "timestamptz"): WARNING,
    ("timestamp", "timestamptz"): WARNING,
    ("timestamptz", "timestamp"): WARNING,
    ("time", "timetz"): WARNING,
    ("timetz", "time"): WARNING,
    ("jsonb", "json"): WARNING,
}
_TEXT = ("char", "varchar", "string", "text")
_TIMES = ("timestamp", "timestamptz", "time", "timetz", "interval")


def grade(case: str, dialect: Dialect) -> Severity:
    """Return the severity of a kind of change, which differs between Delta and PostgreSQL."""
    return _GRADES[case][dialect == "postgresql"]


def grade_type(old: DataType, new: DataType, dialect: Dialect) -> Severity:
    """The severity of going from one type to another, neither of them nested."""
    if old.labels:
        return _grade_enum(old, new)
    if old.name in _TEXT and new.name in _TEXT:
        fits = new.precision is None or (old.precision or new.precision + 1) <= new.precision
        return SAFE if fits and new.name != "char" else WARNING if fits else BREAKING
    return _grade_postgres(old, new) if dialect == "postgresql" else _grade_delta(old, new)


def widens(old: DataType, new: DataType) -> bool:
    """Whether Delta can make this change in place, with `delta.enableTypeWidening`."""
    if new.name == "decimal":
        if old.name in INTEGERS:
            return _integer_digits(new) >= (20 if old.name == "bigint" else 10)
        return (
            old.name == "decimal"
            and _integer_digits(new) >= _integer_digits(old)
            and (new.scale or 0) >= (old.scale or 0)
        )
    if old.name in INTEGERS and new.name in INTEGERS:
        return INTEGERS.index(old.name) < INTEGERS.index(new.name)
    if new.name == "double":
        return old.name in ("tinyint", "smallint", "int", "float")
    return (old.name, new.name) == ("date", "timestamp_ntz")


def _grade_delta(old: DataType, new: DataType) -> Severity:
    if old.name == "void":  # A void column contained only NULLs, so any type can replace it.
        return SAFE
    if not widens(old, new):
        return BREAKING
    same_family = old.name == new.name or any(
        old.name in family and new.name in family for family in (INTEGERS, FLOATS)
    )
    return SAFE if same_family else WARNING


def _grade_postgres(old: DataType, new: DataType) -> Severity:
    if old.name in _TIMES and new.name in _TIMES and _second_digits(new) < _second_digits(old):
        return BREAKING
    if old.name != new.name:
        return _POSTGRES_PAIRS.get((old.name, new.name), BREAKING)
    if old.name in _TIMES:
        return SAFE if _second_digits(new) == _second_digits(old) else WARNING
    if old.name == "numeric" and old.precision is not None:
        if new.precision is None:
            return WARNING
        if (new.scale or 0) == (old.scale or 0) and new.precision >= old.precision:
            return SAFE
    return BREAKING


def _grade_enum(old: DataType, new: DataType) -> Severity:
    if new.name in ("text", "string") or set(old.labels) <= set(new.labels):
        return WARNING  # A reader may meet a value that it has no case for.
    return BREAKING


def _integer_digits(decimal: DataType) -> int:
    return (decimal.precision or 0) - (decimal.scale or 0)


def _second_digits(time: DataType) -> int:
    return 6 if time.precision is None else time.precision
