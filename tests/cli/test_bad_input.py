"""A mistake in the settings exits 2 with its cause, and is never taken for a fault in the data."""

import json

import pytest
import yaml

from sentry_dagster.acceptance.bypass import parse_bypass
from sentry_dagster.config.json_schema import json_schemas
from sentry_dagster.config.load import load_config
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.names import TableName
from tests.support.cli import run
from tests.support.lake import ORDERS, arrow, orders
from tests.support.sites import DuckDBSite

LONG = "a" * 5000


def text_settings():
    """Yield a function for each place in sentry.yml that takes text, which puts a text there."""
    schema = json.loads(json_schemas()["sentry.schema.json"])

    def places(node, put):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        for choice in node.get("anyOf", ()):
            yield from places(choice, put)
        if "string" in node.get("type", ()):
            yield put
        for key, inner in node.get("properties", {}).items():
            yield from places(inner, lambda value, key=key: put({key: value}))
        if isinstance(inner := node.get("additionalProperties"), dict):
            yield lambda key: put({key: None})
            yield from places(inner, lambda value: put({ORDERS: value}))
        if "items" in node:
            yield from places(node["items"], lambda value: put([value]))

    return places(schema, lambda value: value)


def test_no_setting_takes_a_nul_or_an_absurd_length(tmp_path):
    documents = {yaml.safe_dump(put("@")) for put in text_settings()}
    assert len(documents) > 200
    for document in documents:
        for text, said in ('"a\\0"', "has a NUL"), ("${ABSURD}", "100,001 characters"):
            written = document.replace("'@'", text)
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("ABSURD", "a" * 100_001)
                with pytest.raises(ConfigError, match=rf"sentry.yml:\d+: .*{said}"):
                    load_config(tmp_path / "sentry.yml", read=lambda _, written=written: written)


def own(**settings):
    return {"tables": {ORDERS: {"keys": "order_id", **settings}}}


MISTAKES = {
    "subquery": (own(where="order_id in (select 1)"), "reads more than"),
    "where: no such column": (own(where="amont > 1"), "Did you mean 'amount'"),
    "where: no such function": (own(where="nonsense(amount)"), "does not fit"),
    "where: wrong type": (own(where="order_id = 'abc'"), "TRY_CAST"),
    "where: not a condition": (own(where="region"), "where: 'region'"),
    "where: bad pattern": (own(where="regexp_matches(region, '(')"), "where: "),
    "keys": (own(keys="orderid"), "Did you mean 'order_id'"),
    "ignore": (own(ignore="regoin"), "Did you mean 'region'"),
    "segment_by": (own(segment_by="regoin"), "Did you mean 'region'"),
    "tolerance": (own(tolerance={"region": 1}), "not a number"),
    "renames": (own(renames={"x": "y"}), "no column 'x'"),
    "long column": (own(keys=LONG), "there is no column"),
    "no lock file": (own(contract="absent.json"), "There is no contract"),
    "not a lock file": (own(contract="sentry.yml"), "contract init"),
    "no module": (own(contract="absent:TABLES"), "Cannot load absent"),
    "long contract": (own(contract=LONG), "too long for a path"),
    "long policy": ({"policy": LONG}, "File name too long"),
    "long list": ({"table_list": LONG}, "too long for a path"),
    "long manifest": ({"dbt_manifest": LONG}, "too long for a path"),
    "long ledger": ({"ledger": f"sqlite:///{LONG}"}, "ledger"),
    "long name": ({"tables": {f"main.sales.{LONG[:300]}": {}}}, "at most 255"),
    "wide name": ({"tables": {f"main.sales.{'é' * 200}": {}}}, "cannot be a folder"),
    "long root": ({"backend": {"root": LONG}}, "too long for a path"),
    "root is a file": ({"backend": {"root": "sentry.yml"}}, "is not a folder"),
    "unknown store": ({"backend": {"root": "s4://bucket"}}, "unknown kind of store 's4'"),
    "little memory": ({"backend": {"memory_limit": "1KB"}}, "memory_limit"),
    "absurd memory": ({"backend": {"memory_limit": "999999999999TB"}}, "too large"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_exits_2_and_neither_holds_nor_accepts(lake, name):
    settings, said = MISTAKES[name]
    lake.write(orders(0, 100))
    sentry = lake.sentry(**own())
    sentry.check()
    lake.append(orders(100, 110))
    lake.configure(**settings)
    ran = run("check", cwd=lake.folder)
    assert (ran.code, ran.out, said in ran.err, len(ran.err) < 1500) == (2, "", True, True), ran
    assert "rollback" not in ran.err
    assert sentry.status().tables[0].state == "unchecked"


def test_a_mistake_shuts_the_gate(lake):
    lake.write(orders(0, 10))
    lake.configure(**own(keys="orderid"))
    ran = run("gate", ORDERS, cwd=lake.folder)
    said = ran.out + ran.err
    assert (ran.code > 0, "sentry.yml" in said, "rollback" in said) == (True, True, False), ran


@pytest.mark.parametrize("value", ["'x'", "[1]"], ids=["a new value", "a new type"])
def test_data_that_breaks_a_proven_filter_is_an_incident(lake, value):
    lake.write("select 1 as order_id, '7' as code")
    sentry = lake.sentry(**own(where="code::int > 0"))
    assert sentry.gate(ORDERS).open
    lake.write(f"select 1 as order_id, {value} as code")
    found = sentry.check().tables[0]
    assert (found.held, found.diff_error, found.rollback.version) == (True, True, 0)


def test_without_versions_a_lost_key_is_an_incident_and_a_misspelt_one_is_not(lake):
    site, backend = (
        DuckDBSite(lake.folder / "main.duckdb"),
        {"type": "duckdb", "path": "main.duckdb"},
    )
    site.write(TableName(ORDERS), arrow(orders(0, 10)))
    with pytest.raises(ConfigError, match="Did you mean 'order_id'"):
        lake.sentry(backend=backend, **own(keys="orderid")).check()
    sentry = lake.sentry(backend=backend, **own())
    assert sentry.gate(ORDERS).open
    site.execute("alter table sales.orders drop order_id")
    assert sentry.check().tables[0].held


@pytest.mark.parametrize("text", [LONG, "a\0b"], ids=["long", "NUL"])
@pytest.mark.parametrize(
    "line",
    ["check --config @", "status --output @", "diff @ @", "contract check --contract @", "scan @"],
)
def test_an_impossible_path_is_refused(lake, line, text):
    lake.configure()
    ran = run(*(word.replace("@", text) for word in line.split()), cwd=lake.folder)
    assert (ran.code, len(ran.err) < 1500) == (2, True), ran


@pytest.mark.parametrize(
    "fields",
    [
        "table=,; until=2020-01-01; reason=x",
        "table=a.b.c, ,d; until=2020-01-01; reason=x",
        "table=*; until=2020-01-01; reason=\0",
    ],
)
def test_a_malformed_bypass_is_refused(fields):
    with pytest.raises(ConfigError, match="The bypass in the tag"):
        parse_bypass(fields, "the tag")
