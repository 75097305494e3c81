import pytest

from sentry_dagster.config.contracts import ContractSettings
from sentry_dagster.features.contracts.drift import compare_contracts
from sentry_dagster.features.contracts.model import Contract
from sentry_dagster.model.exact_name import ExactName
from sentry_dagster.model.schema import ForeignKey
from tests.support.schemas import brief, schema


def drift(before, after, **settings):
    old, new = (
        Contract("delta", {ExactName("main.sales", name): table for name, table in side.items()})
        for side in (before, after)
    )
    found = compare_contracts(old, new, ContractSettings(**settings), {})
    return [change for changes in found.values() for change in brief(changes)]


@pytest.mark.parametrize(
    ("pattern", "ignored"),
    [
        ("ORD*", True),
        ("sales.*", True),
        ("main.*.orders", True),
        ("sal*", False),
        ("m*", False),
        ("main.orders", False),
    ],
)
def test_a_glob_for_tables_does_not_take_in_a_schema_of_a_like_name(pattern, ignored):
    assert (drift({"orders": schema("a int")}, {}, ignore_tables=[pattern]) == []) == ignored


@pytest.mark.parametrize(
    ("pattern", "left"),
    [("orders.home.z*", ["zone"]), ("z*", ["home.zip"]), ("sal*.zone", ["zone", "home.zip"])],
)
def test_a_glob_for_columns_goes_part_by_part(pattern, left):
    before = schema("home struct<city:string,zip:string>", "zone int")
    after = schema("home struct<city:string>")
    found = drift({"orders": before}, {"orders": after}, ignore_columns=[pattern])
    assert [column for _, column, _ in found] == left


def test_an_ignored_column_cannot_join_the_primary_key_unseen():
    before, after = (schema("id int", "n int", primary_key=k) for k in (("id",), ("id", "n")))
    found = drift({"orders": before}, {"orders": after}, ignore_columns=["n"])
    assert found == [("primary_key_changed", "n", "WARNING")]


def test_a_foreign_key_follows_the_declared_rename_of_its_parents_column():
    def tables(name):
        key = ForeignKey(("buyer",), "main.sales.people", (name,))
        return {"people": schema(f"{name} int"), "orders": schema("buyer int", foreign_keys=(key,))}

    found = drift(tables("id"), tables("key"), renames={"people.id": "key"})
    assert found == [("column_renamed", "key", "WARNING")]
