"""The meaning of a diff in plain Python, and random tables to hold an engine against it."""

import math
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from sentry_dagster.model.diff import DiffOptions
from tests.support.diff_cases import part_of

_FLOATS = [0.0, -0.0, 0.5, -2.25, 1e20, math.nan, math.inf]
_INTS = st.integers(-1, 2)
_TEXTS = st.sampled_from(["", "a", "A", "a ", "a,b", "abcdefg1abcdefg2", "abcdefg2abcdefg1"])


def seeded(examples):
    """The same examples on every run. `DIFF_EXAMPLES=2000 pytest` tries more, and shrinks."""
    more = int(os.environ.get("DIFF_EXAMPLES", "0"))
    return settings(
        max_examples=more or examples,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, Phase.shrink] if more else [Phase.generate],
    )


def _nullable(values):
    return st.one_of(values, values, values, st.none())


SCALARS = [
    (pa.int32(), _INTS),
    (pa.int64(), st.sampled_from([0, -1, 2**53, 2**53 + 1, 2**63 - 1])),
    (pa.float64(), st.sampled_from(_FLOATS)),
    (pa.string(), _TEXTS),
    (pa.bool_(), st.booleans()),
    (pa.binary(), st.sampled_from([b"", b"\0", b"\xff"])),
    (pa.date32(), st.sampled_from([date(1969, 12, 31), date(2024, 2, 29)])),
    (
        pa.timestamp("us", "UTC"),
        st.integers(0, 2).map(lambda n: datetime(2024, 1, 1, 0, 0, 0, n, UTC)),
    ),
    (pa.decimal128(8, 2), _INTS.map(lambda n: Decimal(n) / 100)),
    (pa.decimal128(30, 2), _INTS.map(lambda n: Decimal(n) / 100)),
]
_WIDER = {pa.int32(): pa.int64(), pa.decimal128(8, 2): pa.decimal128(20, 4)}


@st.composite
def types(draw, depth=2):
    """An Arrow type, and a strategy for its values."""
    shape = draw(st.sampled_from(["scalar"] * 4 + (["array", "map", "struct"] if depth else [])))
    if shape == "scalar":
        kind, values = draw(st.sampled_from(SCALARS))
        return kind, _nullable(values)
    kind, values = draw(types(depth - 1))
    if shape == "array":
        return pa.list_(kind), _nullable(st.lists(values, max_size=2))
    if shape == "map":
        entries = st.lists(st.tuples(_TEXTS, values), max_size=2, unique_by=lambda e: e[0])
        return pa.map_(pa.string(), kind), _nullable(entries)
    fields = st.fixed_dictionaries({"y": values, "x": _nullable(_INTS)})
    return pa.struct({"y": kind, "x": pa.int32()}), _nullable(fields)


@dataclass
class Edit:
    base: pa.Table
    candidate: pa.Table
    options: DiffOptions


@st.composite
def edits(draw):
    """A table, and the same with rows changed, dropped, copied and added, and columns altered."""
    key_types = draw(st.lists(st.sampled_from(SCALARS[:5]), max_size=2))
    columns = {f"key{i}": (kind, _nullable(values)) for i, (kind, values) in enumerate(key_types)}
    if key_types and draw(st.booleans()):
        columns["key0"] = pa.int32(), st.integers(0, 1000)
    keys = tuple(columns)
    columns |= {f"v{i}": t for i, t in enumerate(draw(st.lists(types(), min_size=1, max_size=3)))}
    row = st.fixed_dictionaries({name: values for name, (_, values) in columns.items()})
    old, new = draw(st.lists(row, max_size=8)), draw(st.lists(row, max_size=2))
    for kept in old:
        name = draw(st.sampled_from(list(columns)))
        changed = {**kept, name: draw(columns[name][1])}
        new += draw(st.sampled_from([[kept], [kept], [changed], [], [kept, kept], [kept, changed]]))
    schema = pa.schema({name: kind for name, (kind, _) in columns.items()})
    base, candidate = (pa.Table.from_pylist(rows, schema) for rows in (old, new))
    if draw(st.booleans()):
        candidate = candidate.cast(pa.schema({f.name: _WIDER.get(f.type, f.type) for f in schema}))
        candidate = candidate.select(draw(st.permutations(schema.names)))
        if draw(st.booleans()):
            candidate = candidate.append_column("extra", pa.array(range(len(new)), pa.int32()))
    ignore = ("v1",) if "v1" in columns and draw(st.booleans()) else ()
    return Edit(base, candidate, DiffOptions(keys=keys, ignore=ignore))


def expected(base, candidate, options):
    """The part of the JSON result that two Arrow tables must give."""
    names = [
        n for n in candidate.column_names if n in base.column_names and n not in options.ignore
    ]
    old, new = (
        [{n: _value(r[n]) for n in names} for r in t.to_pylist()] for t in (base, candidate)
    )
    before, after = (_by_key(rows, options.keys or names) for rows in (old, new))
    counts, changed, ambiguous = Counter(), Counter(), False
    for key in before.keys() | after.keys():
        lost, gained = (
            list((before[key] - after[key]).elements()),
            list((after[key] - before[key]).elements()),
        )
        pairs = min(len(lost), len(gained))
        counts.update(changed=pairs, removed=len(lost) - pairs, added=len(gained) - pairs)
        counts.update(unchanged=(before[key] & after[key]).total())
        ambiguous |= pairs > 0 and len(lost) + len(gained) > 2
        for was, now in zip(lost, gained, strict=False):
            changed.update(n for n, a, b in zip(names, was, now, strict=True) if a != b)
    columns = {}
    for name in names:
        nulls = [sum(row[name] is None for row in rows) for rows in (old, new)]
        columns[name] = {"nulls": dict(zip(("base", "candidate"), nulls, strict=True))}
        if options.keys and not ambiguous:
            columns[name]["changed"] = changed[name]
    rows = {kind: counts[kind] for kind in ("added", "removed", "changed", "unchanged")}
    result = {"rows": {"base": len(old), "candidate": len(new), **rows}, "columns": columns}
    return result | (_key_checks(before, after) if options.keys else _copies(before, after))


def total(table, name):
    """A column's exact total, without NaN and infinities."""
    cells = [cell for cell in table[name].to_pylist() if cell is not None]
    return sum(Fraction(cell) for cell in cells if math.isfinite(cell)) if cells else None


def check(diff, base, candidate, options):
    answer = expected(base, candidate, options)
    assert part_of(diff.to_dict(), answer) == answer
    for name, column in diff.columns.items():
        if column.sum:
            found = [text and Fraction(text) for text in (column.sum.base, column.sum.candidate)]
            assert found == [total(base, name), total(candidate, name)]


def _value(cell):
    """Hashable, and equal exactly when a diff calls two cells equal."""
    if isinstance(cell, float) and math.isnan(cell):
        return "NaN", None
    if isinstance(cell, dict):
        return frozenset((name, _value(inner)) for name, inner in cell.items())
    if isinstance(cell, list) and cell and isinstance(cell[0], tuple):
        return _value(dict(cell))
    return tuple(map(_value, cell)) if isinstance(cell, list) else cell


def _by_key(rows, keys):
    groups = defaultdict(Counter)
    for row in rows:
        groups[tuple(row[name] for name in keys)][tuple(row.values())] += 1
    return groups


def _key_checks(before, after):
    sides = {"base": before, "candidate": after}
    repeated = {
        side: [key for key, rows in groups.items() if None not in key and rows.total() > 1]
        for side, groups in sides.items()
    }
    new = sum(after[key].total() > before[key].total() for key in repeated["candidate"])
    null = {s: sum(r.total() for key, r in g.items() if None in key) for s, g in sides.items()}
    duplicate = {side: len(keys) for side, keys in repeated.items()}
    return {"keys": {"duplicate": {**duplicate, "new": new}, "null": null}}


def _copies(before, after):
    return {"duplicate_rows": {"base": sum(max(r.total() - 1, 0) for r in before.values())}}
