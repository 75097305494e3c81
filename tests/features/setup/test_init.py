"""What `init` proposes for real Delta tables, and how it adds them to a project."""

import pytest

from sentry_dagster.config.load import load_config
from sentry_dagster.errors import ConfigError
from sentry_dagster.features.setup.adding import add_entries
from tests.support.cli import run
from tests.support.lake import ORDERS, orders

RATES = "main.sales.rates"
AT = "timestamptz '2026-03-01 00:00:00+00'"
RATE_ROWS = f"""
    select date '2026-01-01' + (range // 3)::int as rate_date, 'ECB' as source,
      ['EUR', 'GBP', 'JPY'][range % 3 + 1] as currency, range / 7 as rate, 'Li' as last_name,
      {AT} as updated_at, {AT} as loaded_at, 7 as etl_batch_id
    from range(30)"""


def test_composite_keys_and_audit_columns_are_found_but_no_key_that_is_unique_by_chance(lake):
    lake.write(RATE_ROWS, RATES)
    lake.write(
        "select range // 4 as order_id, range % 5 as quantity, range % 4 as line from range(40)",
        "main.sales.lines",
    )
    lake.write(
        f"select {AT} + to_seconds(greatest(range, 1)) as seen, range % 4 as page from range(40)",
        "main.sales.visits",
    )
    assert run("init", "--schema", "main.sales", cwd=lake.folder).code == 0
    config = load_config(lake.config)
    assert {t: (config.table(t).keys, config.table(t).ignore) for t in config.protected()} == {
        RATES: (("rate_date", "currency"), ("loaded_at", "etl_batch_id")),
        "main.sales.lines": (("order_id", "line"), ()),
        "main.sales.visits": ((), ()),
    }


def test_add_inserts_the_new_tables_in_observe_mode_and_touches_nothing_else(lake):
    lake.write(orders())
    lake.write(RATE_ROWS, RATES)
    head = f"# Ours\r\ntables:  # all\r\n    {ORDERS}:\r\n        keys: region  # sic\r\n"
    tail = "\r\n# Where\r\nbackend: {type: delta, root: '${NO_SUCH_ROOT:-lake}'}\r\n"
    lake.config.write_bytes((head + tail).encode())
    assert "--add" in run("init", "--schema", "main.sales", cwd=lake.folder).out
    ran = run("init", "--add", "--schema", "main.sales", cwd=lake.folder)
    assert "Added 1 table" in ran.out
    text = lake.config.read_bytes().decode()
    assert text.removeprefix(head).removesuffix(tail) == (
        f"    {RATES}: {{keys: [rate_date, currency], ignore: [loaded_at, etl_batch_id], "
        "mode: observe}  # unique in today's 30 rows\r\n"
    )
    assert "No table to add" in run("init", "--add", "--schema", "main.sales", cwd=lake.folder).out
    assert lake.config.read_bytes().decode() == text
    assert not lake.config.with_name("policy.yml").exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("mode: observe", "mode: observe\ntables:\n  t: {}\n"),
        ("tables:\n  # a: {}\n", "tables:\n  # a: {}\n  t: {}\n"),
        ("tables: {a: {}}\n", None),
        ("tables:\n  a:\n    where: |+\n      b\n\nmode: observe\n", None),
    ],
)
def test_a_file_is_edited_only_if_all_else_keeps_its_meaning(tmp_path, before, after):
    path = tmp_path / "sentry.yml"
    path.write_text(before)
    if after:
        add_entries(path, ["t: {}"])
    else:
        with pytest.raises(ConfigError, match="yourself:\n  t: "):
            add_entries(path, ["t: {}"])
    assert path.read_text() == (after or before)
