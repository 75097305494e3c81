"""The cases and the contract that `delta` meets, through the real connector, on Delta Lake."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from tests.support import diff_reference
from tests.support.backend_contract import BackendContract, VersionedContract, put
from tests.support.diff_cases import CASES

pytestmark = [pytest.mark.spark, pytest.mark.slow]


class WarehouseSite:
    def __init__(self, warehouse):
        self.backend = warehouse.backend()
        self.write = warehouse.write
        self._numbers = itertools.count()

    def name(self, stem):
        return f"main.contract.{stem}_{next(self._numbers)}"


@pytest.fixture
def site(warehouse):
    return WarehouseSite(warehouse)


def check(site, case):
    """Samples double the planning, so a case gets them only if its answer says what they are."""
    options = case.options
    if not case.also.keys() & {"samples", "segments", "keys"}:
        options = replace(options, max_samples=0)
    base, candidate = put(site, case.base), put(site, case.candidate)
    case.check(site.backend.compare(base, candidate, options).diff)


@pytest.mark.exhaustive
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(site, case):
    check(site, case)


@pytest.mark.parametrize("case", CASES[::16], ids=lambda case: case.name)
def test_case_on_parquet(warehouse, site, case):
    """The SQL is the same, and Spark plans it in half the time that Delta takes."""

    def write(table, data):
        warehouse.spark.createDataFrame(data).createOrReplaceTempView("written")
        warehouse.sql(f"CREATE TABLE {table} USING parquet AS FROM written")

    site.write = write
    check(site, case)


@pytest.mark.exhaustive
class TestContract(BackendContract):
    pass


class TestVersions(VersionedContract):
    pass


@pytest.mark.exhaustive
@settings(
    max_examples=5,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(edit=diff_reference.edits())
def test_random_edits_agree_with_the_reference(site, edit):
    base, candidate = put(site, edit.base), put(site, edit.candidate)
    diff = site.backend.compare(base, candidate, edit.options).diff
    diff_reference.check(diff, edit.base, edit.candidate, edit.options)
