"""One pair of tables with a column for each kind of change, and what any engine must say of it."""

from sentry_dagster.model.diff import FrequentChange, Pattern

_PRICE = "(id * 1.37 + 10)::decimal(10, 2)"
_MOMENT = "(timestamp '2026-01-01' + to_hours(id))"
_COLUMNS = {  # before, after, pattern
    "status": (
        "'paid'",
        "case when id < 6 then 'void' when id < 9 then null else 'x' || id end",
        None,
    ),
    "cents": (_PRICE, f"({_PRICE} * 100)::decimal(10, 2)", Pattern("factor", "100")),
    "taxed": (_PRICE, f"({_PRICE} * 1.19)::decimal(10, 2)", Pattern("factor", "1.19")),
    "refund": ("(id / 7)::double", "(-id / 7)::double", Pattern("factor", "-1")),
    "fee": ("(id / 7)::double", "(id / 7 - 0.1)::double", Pattern("offset", "-0.1")),
    "nearly": ("id + 1", "id + 2 + (id = 3)::int", None),
    "emptied": ("id", "nullif(id + 1, 3)", None),
    "at": (_MOMENT, f"{_MOMENT} + interval 330 minute", Pattern("time_shift", "19800")),
    "day": (
        "date '2026-01-09' + id::int",
        "date '2026-01-08' + id::int",
        Pattern("time_shift", "-86400"),
    ),
    "name": ("'Ann' || id", "'ANN' || id", Pattern("case")),
    "code": ("'a' || id", "'a' || id || '  '", Pattern("padding")),
    "both": ("'a' || id", "' A' || id", Pattern("case_and_padding")),
    "tags": ("[1]", "[2, 3]", None),
}
BEFORE, AFTER = (
    "select id, "
    + ", ".join(f'{sides[side]} as "{name}"' for name, sides in _COLUMNS.items())
    + " from range(12) t(id)"
    for side in (0, 1)
)


def check(diff):
    patterns = {name: diff.columns[name].pattern for name in _COLUMNS}
    assert patterns == {name: pattern for name, (_, _, pattern) in _COLUMNS.items()}
    assert {name: c.frequent for name, c in diff.columns.items() if c.frequent} == {
        "status": (FrequentChange("paid", "void", 6), FrequentChange("paid", None, 3)),
        "tags": (FrequentChange("[1]", "[2, 3]", 12),),
    }
