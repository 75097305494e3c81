from sentry_dagster.model.diff import Tolerance
from tests.support.diff_cases.case import Case, edit, values

REGIONS = (
    "select range id, ['APAC', 'EMEA', 'LATAM', 'NA'][range % 4 + 1] region,"
    " 'shop' channel, range % 7 bin, 'n' || range note, {} v from range(400)"
)


def within(**bounds):
    return {"v": Tolerance(**bounds)}


LONG = """
    select 1 as id, repeat('é', 5000) || {0} as v, ['a'] as tags
    union all select 2, repeat({0}, 2000), ['b']"""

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
        "a tolerance hides no digits that a double lacks",
        "bigint",
        ("100000000000000001", "'100000000000000002'"),
        ("3", "3.5"),
        becomes="decimal(38, 20)",
        tolerance=within(abs=0.5),
        rows=(0, 0, 1, 1),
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
        {"segments": [], "spread": {"columns": ["region", "channel"], "even": True}},
        settings={"segment_by": ("region", "channel")},
    ),
    Case(
        "a long value shows the part that differs, and its length",
        LONG.format("'one'") + " union all select 3, repeat('z', 3000), []",
        LONG.format("'two!'"),
        (0, 1, 2, 0),
        {
            "samples": [
                {
                    "before": {"v": f"…{'é' * 40}one (5,003 characters)"},
                    "after": {"v": f"…{'é' * 40}two! (5,004 characters)"},
                },
                {"after": {"v": f"{'two!' * 250}… (8,000 characters)"}},
                {"before": {"v": f"{'z' * 1000}… (3,000 characters)"}},
            ]
        },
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
