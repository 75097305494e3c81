"""Small diffs with their answers. The sides are DuckDB queries, and the cases fit any backend.

`rows` is (added, removed, changed, unchanged), and `also` is part of the JSON result.
"""

from dataclasses import dataclass, field

from sentry_dagster.model.diff import DiffOptions, Tolerance


@dataclass(frozen=True)
class Case:
    name: str
    base: str
    candidate: str
    rows: tuple
    also: dict = field(default_factory=dict)
    keys: tuple = ("id",)
    settings: dict = field(default_factory=dict)

    @property
    def options(self):
        return DiffOptions(keys=self.keys, **self.settings)

    def check(self, diff):
        rows = diff.rows
        assert (rows.added, rows.removed, rows.changed, rows.unchanged) == self.rows
        assert part_of(diff.to_dict(), self.also) == self.also


def part_of(found, expected):
    """What was found, cut down to the fields that are expected."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: part_of(found.get(key, "missing"), inner) for key, inner in expected.items()}
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        return list(map(part_of, found, expected))
    return found


def values(columns, rows):
    return f"select * from (values {rows}) t({columns})"


def column(kind, *cells):
    """A table of `id`, counting from 1, and `v`, with each cell cast to that type."""
    return values("id, v", ", ".join(f"({i}, ({c})::{kind})" for i, c in enumerate(cells, 1)))


def edit(name, kind, *pairs, rows, becomes=None, also=None, **settings):
    """A case of one column, from the (before, after) of each row."""
    before, after = zip(*pairs, strict=True)
    sides = column(kind, *before), column(becomes or kind, *after)
    return Case(name, *sides, rows, also or {}, settings=settings)


def within(**bounds):
    return {"v": Tolerance(**bounds)}


def totals(base, candidate):
    return {"columns": {"v": {"sum": {"base": base, "candidate": candidate}}}}


BIG = "9" * 38
REGIONS = (
    "select range id, ['APAC', 'EMEA', 'LATAM', 'NA'][range % 4 + 1] region,"
    " 'shop' channel, range % 7 bin, 'n' || range note, {} v from range(400)"
)

KEYS = [
    Case(
        "a NULL key part matches itself",
        values("a, b, v", "(1, null, 10), (null, 2, 20), (1, 2, 30)"),
        values("a, b, v", "(1, null, 10), (null, 2, 21), (1, 2, 30)"),
        (0, 0, 1, 2),
        {"columns": {"v": {"changed": 1}}, "keys": {"null": {"base": 2, "candidate": 2}}},
        keys=("a", "b"),
    ),
    Case(
        "NULL keys are counted apart from duplicates",
        values("id, v", "(null, 'p'), (null, 'q'), (7, 'r')"),
        values("id, v", "(null, 'q'), (null, 'p'), (7, 'r')"),
        (0, 0, 0, 3),
        {"keys": {"duplicate": {"candidate": 0}, "null": {"candidate": 2}}, "moved": False},
    ),
    Case(
        "identical rows of a repeated key pair first",
        values("id, v", "(5, 'm'), (5, 'n'), (6, 'o')"),
        values("id, v", "(5, 'n'), (5, 'm'), (6, 'o'), (6, 'o')"),
        (1, 0, 0, 3),
        {
            "keys": {
                "duplicate": {"base": 1, "candidate": 2, "new": 1},
                "examples": [{"id": "6"}, {"id": "5"}],
            }
        },
    ),
    Case(
        "the other rows of a repeated key pair one to one",
        values("id, v", "(1, 'a'), (1, 'b'), (1, 'c'), (2, 'x')"),
        values("id, v", "(1, 'c'), (1, 'd'), (2, 'x'), (2, 'y')"),
        (1, 1, 1, 2),
        {"keys": {"duplicate": {"base": 1, "candidate": 2, "new": 1}}},
    ),
    Case(
        "a copy of one row does not make up for the loss of another",
        values("id, v", "(1, 'a'), (2, 'b')"),
        values("id, v", "(1, 'a'), (1, 'a')"),
        (1, 1, 0, 1),
        {"keys": {"duplicate": {"new": 1}}},
    ),
    Case(
        "key parts stay apart",
        values("a, b, v", "('no', 'rth', 1), ('x|', 'y', 2)"),
        values("a, b, v", "('nor', 'th', 1), ('x', '|y', 2)"),
        (2, 2, 0, 0),
        keys=("a", "b"),
    ),
    Case(
        "text keys keep their case and padding",
        values("id, v", "('a', 1), ('b', 1), ('', 1)"),
        values("id, v", "('A', 1), ('b ', 1), (null, 1)"),
        (3, 3, 0, 0),
    ),
    Case(
        "a widened key still matches",
        "select (range - 2)::int id, 1 v from range(4)",
        "select (range - 2)::decimal(24, 2) id, 1 v from range(4)",
        (0, 0, 0, 4),
    ),
    Case(
        "a key that became text is matched as text",
        values("id, v", "(1, 1), (2, 2)"),
        values("id, v", "('1', 1), ('2', 3)"),
        (0, 0, 1, 1),
    ),
    Case(
        "losing the key column is reported, not refused",
        values("id, v", "(1, 'a'), (2, 'b')"),
        values("v", "('a'), ('c')"),
        (1, 1, 0, 1),
        {"method": "keyless", "not_compared": {"id": "the candidate lacks this key column"}},
    ),
    Case(
        "a table of nothing but its key",
        values("id", "(1), (2)"),
        values("id", "(2), (3)"),
        (1, 1, 0, 1),
    ),
    Case(
        "with no key, rows are a multiset",
        values("k, v", "('a', 1), ('a', 1), ('b', 2)"),
        values("k, v", "('a', 1), ('b', 2), ('b', 2), ('c', null)"),
        (2, 1, 0, 2),
        {"method": "keyless", "duplicate_rows": {"base": 1, "candidate": 1, "new": 1}},
        keys=(),
    ),
]

VALUES = [
    edit(
        "NULL equals NULL",
        "text",
        ("null", "null"),
        ("null", "'y'"),
        ("'x'", "null"),
        ("null", "''"),
        rows=(0, 0, 3, 1),
    ),
    edit(
        "padding is a change",
        "text",
        ("'oak'", "'oak  '"),
        ("'elm'", "'elm' || chr(10)"),
        ("'fir'", "'fir'"),
        rows=(0, 0, 2, 1),
    ),
    edit(
        "accents and case count",
        "text",
        ("'é'", "'e' || chr(769)"),
        ("'a'", "'A'"),
        rows=(0, 0, 2, 0),
    ),
    edit(
        "NaN equals NaN, and zero has no sign",
        "double",
        ("'nan'", "'nan'"),
        ("'0.0'", "'-0.0'"),
        ("'nan'", "null"),
        rows=(0, 0, 1, 2),
    ),
    edit(
        "the last bit of a double counts",
        "double",
        ("'0.3'", "'0.30000000000000004'"),
        rows=(0, 0, 1, 0),
    ),
    edit(
        "a microsecond counts",
        "timestamptz",
        ("'2024-03-31 01:30:00.000001Z'", "'2024-03-31 01:30:00.000002Z'"),
        ("'2024-01-01 12:00:00+02'", "'2024-01-01 10:00:00Z'"),
        rows=(0, 0, 1, 1),
    ),
    edit(
        "bytes are compared as bytes",
        "blob",
        ("'\\xFF'", "'\\xFE'"),
        ("'a'", "'a\\x00'"),
        ("''", "''"),
        rows=(0, 0, 2, 1),
    ),
    edit(
        "the least wide decimal is not zero",
        "decimal(38, 2)",
        ("-0.01", "0"),
        ("0.01", "184467440737095516.16"),
        rows=(0, 0, 2, 0),
    ),
    Case(
        "text that differs only in its 8th and 16th bytes",
        "select range id, 'ORDER-0AITEM-00A' v from range(3600)",
        "select range id, 'ORDER-0' || chr(66 + id::int // 60) || 'ITEM-00'"
        " || chr(66 + id::int % 60) v from range(3600)",
        (0, 0, 3600, 0),
    ),
    Case(
        "values that trade columns",
        values("id, a, b", "(1, 1, 2), (2, null, 3), (3, 4, 4), (4, 0, 5)"),
        values("id, a, b", "(1, 2, 1), (2, 3, null), (3, 5, 5), (4, 5, 0)"),
        (0, 0, 4, 0),
    ),
    Case(
        "one change in a hundred thousand",
        "select range id, 0 v from range(100000)",
        "select range id, (range = 77)::int v from range(100000)",
        (0, 0, 1, 99999),
        {"samples": [{"key": {"id": "77"}, "before": {"v": "0"}, "after": {"v": "1"}}]},
    ),
    Case(
        "an emptied table",
        column("int", 1, 2),
        column("int", 1) + " where false",
        (0, 2, 0, 0),
        totals("3", None),
    ),
    Case("a filled table", column("int", 1) + " where false", column("int", 1, 2), (2, 0, 0, 0)),
    Case(
        "two empty tables", *[column("int", 1) + " where false"] * 2, (0, 0, 0, 0), {"moved": False}
    ),
]

TYPES = [
    edit(
        "a widened decimal keeps its value",
        "decimal(8, 2)",
        ("4.50", "4.5000"),
        ("7.25", "7.2501"),
        becomes="decimal(12, 4)",
        rows=(0, 0, 1, 1),
    ),
    edit(
        "an int equals its decimal",
        "int",
        ("-1", "-1.0"),
        ("2", "2.4"),
        becomes="decimal(5, 1)",
        rows=(0, 0, 1, 1),
    ),
    edit(
        "a bigint is not rounded to match a double",
        "bigint",
        ("9007199254740993", "9007199254740992"),
        ("1152921504606846976", "1152921504606846976"),
        ("5", "5"),
        ("null", "null"),
        becomes="double",
        rows=(0, 0, 1, 3),
    ),
    edit(
        "a decimal equals the double that prints like it",
        "decimal(38, 18)",
        ("0.1", "0.1"),
        ("'0.100000000000000001'", "0.1"),
        becomes="double",
        rows=(0, 0, 1, 1),
    ),
    edit(
        "decimals that no one type holds",
        "decimal(38, 0)",
        (f"'{BIG}'", "1"),
        ("12345678901234567891", "12345678901234567891"),
        ("12345678901234567891", "12345678901234567892"),
        ("1", "'1.000000000000000001'"),
        becomes="decimal(38, 18)",
        rows=(0, 0, 3, 1),
    ),
    edit(
        "a date equals its midnight",
        "date",
        ("'2024-01-01'", "'2024-01-01'"),
        ("'2024-01-01'", "'2024-01-01 00:00:01'"),
        becomes="timestamptz",
        rows=(0, 0, 1, 1),
    ),
    edit(
        "a number is not compared with text",
        "int",
        ("1", "'1'"),
        becomes="text",
        rows=(0, 0, 0, 1),
        also={
            "not_compared": {"v": "int became string"},
            "columns": {"v": {"changed": None}},
            "moved": True,
        },
    ),
    edit(
        "large totals stay exact",
        "bigint",
        ("9007199254740992", "9007199254740992"),
        ("0", "1"),
        rows=(0, 0, 1, 1),
        also=totals("9007199254740992", "9007199254740993"),
    ),
    edit(
        "totals pass the size of their type",
        "bigint",
        *[("9223372036854775807",) * 2] * 2,
        rows=(0, 0, 0, 2),
        also=totals(*["18446744073709551614"] * 2),
    ),
    edit(
        "totals pass 38 digits",
        "decimal(38, 0)",
        *[(f"'{BIG}'", "1")] * 3,
        rows=(0, 0, 3, 0),
        also=totals(str(3 * int(BIG)), "3"),
    ),
    Case(
        "a float total does not depend on the order of the rows",
        values("id, v", "(1, 1e16), (2, 0.1e0), (3, -1e16), (4, 0.2e0), (5, 'nan'::double)"),
        values("id, v", "(1, 1e16), (3, -1e16), (5, 'nan'::double), (4, 0.2e0), (2, 0.1e0)"),
        (0, 0, 0, 5),
        {**totals("0.3", "0.3"), "moved": False},
    ),
]

NESTED = [
    edit(
        "map entries in any order",
        "map(text, int)",
        ("map {'a': 1, 'b': 2}", "map {'b': 2, 'a': 1}"),
        ("map {'a': 1}", "map {'a': 1, 'b': null}"),
        ("map {}", "null"),
        rows=(0, 0, 2, 1),
    ),
    edit(
        "array elements in order",
        "int[]",
        ("[1, 2]", "[2, 1]"),
        ("[]", "null"),
        ("[]", "[null]"),
        ("[null, 1]", "[null, 1]"),
        ("[0]", "[0, 0]"),
        rows=(0, 0, 4, 1),
    ),
    edit(
        "nesting is not flattened",
        "int[][]",
        ("[[1], [2]]", "[[1, 2]]"),
        ("[[], [1]]", "[[1], []]"),
        rows=(0, 0, 2, 0),
    ),
    edit(
        "a NULL struct is not a struct of NULLs",
        "struct(a int)",
        ("null", "{a: null}"),
        ("null", "null"),
        rows=(0, 0, 1, 1),
    ),
    edit(
        "struct fields match by name",
        "struct(a int, b int)",
        ("{a: 1, b: 2}", "{a: 1, b: 2}"),
        ("{a: 1, b: 2}", "{a: 2, b: 1}"),
        becomes="struct(B bigint, a int)",
        rows=(0, 0, 1, 1),
    ),
    edit(
        "a new field is a change of schema, not of rows",
        "struct(a int)[]",
        ("[{a: 1}]", "[{a: 1, b: 2}]"),
        becomes="struct(a int, b int)[]",
        rows=(0, 0, 0, 1),
        also={"schema": [{"kind": "column_added"}]},
    ),
    edit(
        "a map inside an array",
        "map(text, double)[]",
        ("[map {'a': 'nan', 'b': '0.0'}]", "[map {'b': '-0.0', 'a': 'nan'}]"),
        ("[map {'a': 1}]", "[map {'a': 2}]"),
        rows=(0, 0, 1, 1),
    ),
    edit(
        "a field can be ignored",
        "struct(a int, b int)",
        ("{a: 1, b: 1}", "{a: 1, b: 2}"),
        ("{a: 1, b: 1}", "{a: 2, b: 1}"),
        ignore=("v.b",),
        rows=(0, 0, 1, 1),
    ),
    edit(
        "a field can be renamed",
        "struct(a int, z int)",
        ("{a: 1, z: 1}", "{b: 1, z: 1}"),
        ("{a: 1, z: 1}", "{b: 2, z: 1}"),
        becomes="struct(z int, b int)",
        renames={"v.a": "v.b"},
        rows=(0, 0, 1, 1),
    ),
]

SETTINGS = [
    edit(
        "a tolerance joins only finite numbers",
        "double",
        ("'2.5'", "'nan'"),
        ("'nan'", "'nan'"),
        ("'nan'", "'2.5'"),
        ("'inf'", "'inf'"),
        ("null", "'nan'"),
        ("'5.0'", "'5.002'"),
        ("'inf'", "'-inf'"),
        tolerance=within(abs=0.01),
        rows=(0, 0, 4, 3),
    ),
    edit(
        "a tolerance on decimals is exact",
        "decimal(9, 2)",
        ("1.00", "1.01"),
        ("1.00", "1.02"),
        ("0", "null"),
        tolerance=within(abs=0.01),
        rows=(0, 0, 2, 1),
    ),
    edit(
        "a relative tolerance",
        "double",
        ("1000", "1001"),
        ("1", "2"),
        ("1", "'inf'"),
        tolerance=within(rel=0.01),
        rows=(0, 0, 2, 1),
    ),
    edit(
        "a tolerance does not overflow",
        "bigint",
        ("-9223372036854775807", "9223372036854775807"),
        ("9007199254740992", "9007199254740993"),
        tolerance=within(abs=0.5),
        rows=(0, 0, 2, 0),
    ),
    edit(
        "noise within a tolerance moves nothing",
        "double",
        ("1", "1.001"),
        tolerance=within(abs=0.01),
        rows=(0, 0, 0, 1),
        also={"moved": False},
    ),
    edit(
        "where leaves out only rows where it is false",
        "text",
        ("'test'", "'test'"),
        ("null", "'a'"),
        ("'b'", "'test'"),
        where="v <> 'test'",
        rows=(0, 1, 1, 0),
    ),
    Case(
        "names with spaces, dots and accents",
        values('"row id", "net.eur", "größe"', "(1, 3, 'S'), (2, 4, 'M')"),
        values('"row id", "net.eur", "größe"', "(1, 9, 'S'), (2, 4, 'L')"),
        (0, 0, 2, 0),
        {"columns": {"net.eur": {"changed": 1}, "größe": {"changed": 1}}},
        keys=("row id",),
    ),
    Case(
        "names that look like SQL",
        values('"select", "a""b", "it\'s", c0, k, h, file_index', "(1, 1, 1, 1, 1, 1, 1)"),
        values('"select", "a""b", "it\'s", c0, k, h, file_index', "(1, 2, 1, 1, 1, 2, 2)"),
        (0, 0, 1, 0),
        {"samples": [{"after": {'a"b': "2", "h": "2", "file_index": "2"}}]},
        keys=("select",),
        settings={"where": "`it's` = 1 and c0 = 1"},
    ),
    Case(
        "names match in any case",
        values("id, qty, stamp", "(1, 2, 'a'), (2, 3, 'a')"),
        values('"STAMP", "ID", "Qty"', "('b', 1, 2), ('b', 2, 4)"),
        (0, 0, 1, 1),
        settings={"ignore": ("stamp",)},
    ),
    Case(
        "values are compared across a declared rename",
        values("id, cost", "(1, 5), (2, 6), (3, 0)"),
        values("id, price", "(1, 5), (2, 8), (3, -1)"),
        (0, 0, 1, 1),
        {"samples": [{"before": {"price": "6"}, "after": {"price": "8"}}]},
        settings={"renames": {"cost": "price"}, "where": "price > 0"},
    ),
    Case(
        "a rename that has shipped does nothing",
        values("id, price", "(1, 5), (2, 6)"),
        values("id, price", "(1, 5), (2, 8)"),
        (0, 0, 1, 1),
        {"schema": []},
        settings={"renames": {"cost": "price"}},
    ),
    Case(
        "settings may name a column that one side lacks",
        values("id, gone", "(1, 5)"),
        values("id, come", "(1, 'x')"),
        (0, 0, 0, 1),
        settings={
            "ignore": ("come",),
            "tolerance": {"gone": Tolerance(1)},
            "segment_by": ("come",),
            "where": "come <> 'y'",
        },
    ),
    Case(
        "the column that explains a change is found",
        REGIONS.format("0"),
        REGIONS.format("(range % 8 = 0)::int"),
        (0, 0, 50, 350),
        {
            "segments": [
                {"column": "region", "value": "APAC", "share_pct": 100, "table_share_pct": 25}
            ]
        },
    ),
    Case(
        "an even change has no concentration",
        REGIONS.format("0"),
        REGIONS.format("(range % 5 = 0)::int"),
        (0, 0, 80, 320),
        {"segments": []},
        settings={"segment_by": ("region", "channel")},
    ),
    Case(
        "a masked column shows no value",
        REGIONS.format("0"),
        REGIONS.format("0") + " union all select 0, 'APAC', 'shop', 0, 'x', 0",
        (1, 0, 0, 400),
        {
            "segments": [],
            "keys": {"examples": [{"id": "***"}]},
            "samples": [{"key": {"id": "***"}, "after": {"region": "***", "note": "x"}}],
        },
        settings={"segment_by": ("region",), "masked": ("ID", "region")},
    ),
    Case(
        "no samples means no values",
        REGIONS.format("0"),
        REGIONS.format("0") + " union all select 0, 'APAC', 'shop', 0, 'x', 0",
        (1, 0, 0, 400),
        {"segments": [], "keys": {"examples": []}, "samples": [], "partitions": []},
        settings={"segment_by": ("region",), "max_samples": 0},
    ),
]

CASES = [*KEYS, *VALUES, *TYPES, *NESTED, *SETTINGS]
