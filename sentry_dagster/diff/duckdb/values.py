"""Expressions on one value: its comparable form, its hash, whether it differs, and its total."""

import sys
from collections.abc import Iterable

from sentry_dagster.diff.duckdb.spelling import type_sql
from sentry_dagster.diff.tally import FLOAT_PLACES
from sentry_dagster.diff.types import NUMBER, is_nested, parts_of
from sentry_dagster.model.diff import Tolerance
from sentry_dagster.model.schema import FLOATS, INTEGERS, DataType

Value = tuple[str, DataType]
"""An expression, and the type it is compared in."""

HASH = DataType("bigint")
"""The type to give a value that is already a hash."""

_WORD_DIGITS = 18
_SUMMABLE_DIGITS = 27


def comparable(sql: str, own: DataType, common: DataType, depth: int = 0) -> str:
    """The value in a form that equals the other side's exactly when the values are equal."""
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
    """A 64-bit hash of comparable values, mixed well enough to be added to others."""
    inputs = [part for sql, kind in values for part in _hash_inputs(sql, kind, depth)]
    return f"hash(hash({', '.join(['1', *inputs])}))"


def fingerprint(sql: str, kind: DataType) -> str:
    """A hash of one bulky value. Hashed one by one, text's parts are computed on dictionaries."""
    if is_nested(kind):
        return hashed([(sql, kind)])
    return f"xor({', '.join(f'hash({part})' for part in _hash_inputs(sql, kind, 0))})"


def is_bulky(kind: DataType) -> bool:
    """Whether a value takes more room than its hash would, by no fixed amount."""
    return is_nested(kind) or (kind != NUMBER and type_sql(kind) in ("VARCHAR", "JSON", "BLOB"))


def differs(old: str, new: str, kind: DataType, tolerance: Tolerance | None) -> str:
    """True or false, never NULL. A tolerance joins only finite numbers."""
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
    if rounded:  # Digits that no double holds may hide this much more.
        gap = f"({gap} + CASE WHEN {rounded} THEN {size} * {sys.float_info.epsilon} ELSE 0 END)"
    bound = f"greatest({float(tolerance.abs):.17e}, {float(tolerance.rel):.17e} * {size})"
    return f"({distinct} AND (isfinite({gap}) AND {gap} <= {bound}) IS NOT TRUE)"


def total(sql: str, kind: DataType) -> list[tuple[str, int]]:
    """Exact sums, each with the power of ten it counts in, that make up a column's total.

    Values that could overflow take a slow path of their own. NaN and infinities are left out.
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
    """What to give `hash`, which by itself collides on values that are easy to meet.

    It cannot tell a NULL list from an empty one, nor [[1], [2]] from [[1, 2]]. It folds the halves
    of a 128-bit number together, so that -1 equals 0. And two strings that differ only in their
    8th and 16th bytes collide once in 256 times, so a long one is hashed again, shifted.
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
    """The nearest double, and the digits too if that double would not give them back."""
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
