"""SQL expressions that compare, hash and sum single values in DuckDB.

In their comparable form, structs have fields named by position: `f0`, `f1`, and so on.
"""

import sys
from collections.abc import Iterable

from sentry_dagster.diff.duckdb.spelling import type_sql
from sentry_dagster.diff.tally import FLOAT_PLACES
from sentry_dagster.diff.types import NUMBER, is_nested, is_time, parts_of
from sentry_dagster.model.diff import Tolerance
from sentry_dagster.model.schema import FLOATS, INTEGERS, DataType

Value = tuple[str, DataType]
"""An expression, and the type it is compared in."""

HASH = DataType("bigint")
"""The type to give a value that is already a hash."""

_WORD_DIGITS = 18
_SUMMABLE_DIGITS = 27


def comparable(sql: str, own: DataType, common: DataType, depth: int = 0) -> str:
    """Convert a value of type `own` to a form that can be compared with the other side's.

    Two such forms are equal exactly when the values are. Map entries are sorted, for example.
    """
    if common == NUMBER:
        return _number(sql, own)
    if not is_nested(common):
        return sql if own == common else f"CAST({sql} AS {type_sql(common)})"
    if own.name == "void":
        return comparable(f"CAST(NULL AS {type_sql(common)})", common, common, depth)
    mine, item = parts_of(own), f"item{depth}"
    places = {name.lower(): (place, kind) for place, (name, kind) in enumerate(mine.items(), 1)}

    def part(name: str, of: str) -> str:
        place, kind = places[name]
        inner = of if common.name == "array" else f"struct_extract_at({of}, {place})"
        return comparable(inner, kind, parts_of(common)[name], depth + 1)

    if common.name == "array":
        return f"list_transform({sql}, lambda {item}: {part('element', item)})"
    if common.name == "map":
        entry = f"struct_pack(f0 := {part('key', item)}, f1 := {part('value', item)})"
        return f"list_sort(list_transform(map_entries({sql}), lambda {item}: {entry}))"
    fields = ", ".join(f"f{i} := {part(name, sql)}" for i, name in enumerate(parts_of(common)))
    return f"CASE WHEN {sql} IS NOT NULL THEN struct_pack({fields or 'f0 := true'}) END"


def hashed(values: Iterable[Value], depth: int = 0) -> str:
    """Hash some comparable values to 64 bits.

    The result is hashed again, so that sums of row hashes do not cancel out by accident.
    """
    inputs = [part for sql, kind in values for part in _hash_inputs(sql, kind, depth)]
    return f"hash(hash({', '.join(['1', *inputs])}))"


def fingerprint(sql: str, kind: DataType) -> str:
    """Hash one large value.

    Each hash input of a text is hashed separately, which lets DuckDB compute it once for each
    dictionary entry instead of once for each row.
    """
    if is_nested(kind):
        return hashed([(sql, kind)])
    return f"xor({', '.join(f'hash({part})' for part in _hash_inputs(sql, kind, 0))})"


def is_bulky(kind: DataType) -> bool:
    """Say whether values of this type can be of any size, so that carrying a hash is cheaper."""
    return is_nested(kind) or (kind != NUMBER and type_sql(kind) in ("VARCHAR", "JSON", "BLOB"))


def differs(old: str, new: str, kind: DataType, tolerance: Tolerance | None) -> str:
    """Test whether two values differ, giving true or false and never NULL.

    A tolerance applies only when both are finite numbers.
    """
    distinct = f"{old} IS DISTINCT FROM {new}"
    if tolerance is None:
        return f"({distinct})"
    rounded = None
    if kind == NUMBER:
        rounded = f"coalesce({old}.f1, {new}.f1) IS NOT NULL"
        old, new, kind = f"{old}.f0", f"{new}.f0", DataType("double")
    exact = "DOUBLE" if kind.name in FLOATS else f"DECIMAL(38, {kind.scale or 0})"
    gap = f"CAST(TRY(abs(CAST({old} AS {exact}) - CAST({new} AS {exact}))) AS DOUBLE)"
    size = f"greatest(abs(CAST({old} AS DOUBLE)), abs(CAST({new} AS DOUBLE)))"
    if rounded:  # Rounding to a double may have hidden this much of the difference.
        gap = f"({gap} + CASE WHEN {rounded} THEN {size} * {sys.float_info.epsilon} ELSE 0 END)"
    bound = f"greatest({float(tolerance.abs):.17e}, {float(tolerance.rel):.17e} * {size})"
    return f"({distinct} AND (isfinite({gap}) AND {gap} <= {bound}) IS NOT TRUE)"


def shown(sql: str, kind: DataType) -> str:
    """Prepare a value to be fetched for a report. An infinite time would arrive as a finite one."""
    if not is_time(kind):
        return sql
    return f"CASE WHEN isfinite({sql}) THEN {sql}::VARIANT ELSE {sql}::VARCHAR::VARIANT END"


def total(sql: str, kind: DataType) -> list[tuple[str, int]]:
    """Return the aggregates that give a column's exact sum, each with a power of ten.

    The sum is that of each aggregate times its power. Values that could overflow are added
    separately, as big integers. NaN and infinities are left out.
    """
    if kind.name in FLOATS:
        value = f"CAST({sql} AS DOUBLE)"
        small, whole = f"abs({value}) < 1e18", f"trunc({value})"
        fraction = f"CAST(({value} - {whole}) * 1e{FLOAT_PLACES} AS BIGINT)"
        return [
            (f"sum(CASE WHEN {small} THEN CAST({whole} AS BIGINT) END)", 0),
            (f"sum(CASE WHEN {small} THEN {fraction} END)", -FLOAT_PLACES),
            (f"sum(CASE WHEN NOT {small} AND isfinite({value}) THEN {value}::BIGNUM END)", 0),
        ]
    if (kind.precision or 0) <= _SUMMABLE_DIGITS:
        return [(f"sum({sql})", 0)]
    scale = kind.scale or 0
    small = f"abs({sql}) < CAST('1e{_SUMMABLE_DIGITS - scale}' AS {type_sql(kind)})"
    digits = f"replace(CAST({sql} AS VARCHAR), '.', '')"
    return [
        (f"sum(CASE WHEN {small} THEN {sql} END)", 0),
        (f"sum(CASE WHEN NOT {small} THEN CAST({digits} AS BIGNUM) END)", -scale),
    ]


def _hash_inputs(sql: str, kind: DataType, depth: int) -> list[str]:
    """Return the expressions to hash for one value, chosen to avoid DuckDB's easy collisions.

    Its `hash` cannot tell a NULL list from an empty one, nor [[1], [2]] from [[1, 2]], so lengths
    are added. It folds the halves of a 128-bit number together, making -1 equal 0, so the number is
    added as a double. Two strings that differ only in their 8th and 16th bytes collide once in 256
    times, so a string is hashed a second time behind a prefix.
    """
    item = f"each{depth}"
    if kind == NUMBER:
        return [f"({sql}).f0", *_hash_inputs(f"({sql}).f1", DataType("string"), depth)]
    if kind.name == "struct":
        fields = [(f"({sql}).f{i}", field.type) for i, field in enumerate(kind.fields)]
        return [f"({sql}) IS NULL", hashed(fields, depth)]
    if is_nested(kind):
        parts = enumerate(parts_of(kind).values())
        inner = [(item if kind.name == "array" else f"{item}.f{i}", part) for i, part in parts]
        return [f"len({sql})", f"list_transform({sql}, lambda {item}: {hashed(inner, depth + 1)})"]
    if kind.name == "decimal" and (kind.precision or 0) > _WORD_DIGITS:
        return [sql, f"CAST({sql} AS DOUBLE)"]
    if kind.name == "binary":
        return [sql, f"'....'::BLOB || {sql}"]
    if type_sql(kind) in ("VARCHAR", "JSON"):
        return [sql, f"'....' || {sql}"]
    return [sql]


def _number(sql: str, own: DataType) -> str:
    """Put a number in the comparable form for `NUMBER`.

    That is a struct of the nearest double and, only if the double loses precision, the exact
    digits.
    """
    if own.name not in (*INTEGERS, "decimal"):
        return f"struct_pack(f0 := CAST({sql} AS DOUBLE), f1 := NULL::VARCHAR)"
    text = f"CAST({sql} AS VARCHAR)"
    near = f"CAST({text} AS DOUBLE)"
    digits = f"rtrim(rtrim({text}, '0'), '.')" if own.scale else text
    lost = (
        f"TRY_CAST(CAST({near} AS VARCHAR) AS {type_sql(own)}) IS DISTINCT FROM {sql}"
        f" AND CAST(CAST({near} AS HUGEINT) AS VARCHAR) <> {digits}"
    )
    return f"struct_pack(f0 := {near}, f1 := CASE WHEN {lost} THEN {digits} END)"
