import pytest

from tests.support.changes import touched
from tests.support.lake import ORDERS


@pytest.mark.parametrize(
    ("glob", "path", "touches"),
    [
        ("src/orders/**", "src/orders/a/b.sql", True),
        ("src/orders/**", "src/orders_old/b.sql", False),
        ("src/orders", "src/orders/b.sql", True),
        ("./src/orders/", "src/orders/b.sql", True),
        ("/src/orders/*", "src/orders/a/b.sql", True),
        ("src\\orders\\*.sql", "src/orders/b.sql", True),
        ("src/*.sql", "src/a/b.sql", False),
        ("src/**/b.sql", "src/b.sql", True),
        ("**/*.sql", "b.sql", True),
        ("src/**.sql", "src/a/b.sql", True),
        ("**/*.sql", "b.py", False),
        ("src/[x].sql", "src/[x].sql", True),
        ("models/{schema}/{table}.*", "models/sales/orders.py", True),
        ("vendor/etl/orders/*.sql", "vendor/etl", True),
    ],
)
def test_paths_are_globs(glob, path, touches):
    found = touched({}, {path: ""}, {ORDERS: {"paths": [glob]}})
    assert found.tables == ({ORDERS: (path,)} if touches else {})


def test_paths_start_at_the_folder_of_the_configuration():
    tables = {"a.b.near": {"paths": "src/**"}, "a.b.up": {"paths": "../lib/**"}}
    assert list(touched({}, {"src/x": "", "lib/x": ""}, tables, "etl").tables) == ["a.b.up"]
    assert list(touched({}, {"etl/src/x": ""}, tables, "etl").tables) == ["a.b.near"]


def test_a_table_that_no_file_can_touch_is_reported():
    tables = {"a.b.ok": {"paths": "src/**"}, "a.b.typo": {"paths": "scr/**"}, "a.b.bare": None}
    assert set(touched({"src/x": ""}, {"README": ""}, tables).untraced) == {"a.b.typo", "a.b.bare"}
