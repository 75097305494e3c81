"""Users keep lock files in git, so each stored one must open for ever. Never write them again."""

import re
from pathlib import Path

import pytest

from sentry_dagster.features.contracts.lock import format_lock
from sentry_dagster.features.contracts.workflow import read_lock
from sentry_dagster.model.codec import FORMAT
from sentry_dagster.model.exact_name import ExactName
from tests.support.cli import run
from tests.support.lake import ORDERS

LOCKS = Path(__file__).parent / "locks"
ROW = """select 1::bigint as order_id, 'EMEA' as region, 1.5::decimal(10, 2) as amount,
    [{'sku': 'a', 'n': 1}] as items, map {'a': date '2026-01-01'} as seen"""


@pytest.mark.parametrize("kind", ["delta", "postgresql"])
def test_a_lock_of_this_format_is_written_back_as_it_was(kind):
    path = LOCKS / f"format-{FORMAT}-{kind}.json"
    assert format_lock(read_lock(path)) == path.read_text(encoding="utf-8")


def test_a_stored_lock_still_judges_its_delta_table(lake):
    def changes():
        arguments = ("check", "--contract", LOCKS / "format-1-delta.json", "--format", "json")
        ran = run("contract", *arguments, cwd=lake.folder)
        return [(c["table"], c["kind"], c["column"]) for c in ran.json["changes"]]

    lake.configure()
    lake.write(ROW, partition_by=["region"])
    assert changes() == []
    lake.write(ROW.replace(", 'n': 1", ""), partition_by=["region"])
    assert changes() == [(ORDERS, "column_removed", "items.element.n")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_saved_on_windows_is_the_same_contract(tmp_path, encoding):
    stored, saved = LOCKS / "format-1-postgresql.json", tmp_path / "schema.lock.json"
    saved.write_text(stored.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert read_lock(saved) == read_lock(stored)
    assert read_lock(saved).tables[ExactName("public", "orders")].primary_key == ("id",)


def test_letter_case_does_not_count_in_the_lock_of_a_lakehouse(tmp_path):
    stored, saved = LOCKS / "format-1-delta.json", tmp_path / "schema.lock.json"
    text = re.sub(r'"(main.sales|orders|bigint|array)"', lambda m: m[0].upper(), stored.read_text())
    saved.write_text(text.replace('_type": "delta"', '_type": "Delta"'))
    assert read_lock(saved) == read_lock(stored)
