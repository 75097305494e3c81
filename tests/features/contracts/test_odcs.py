"""Open Data Contract Standard files, enforced on real Delta tables and written from them."""

import json
import re
import sys
from datetime import timedelta

import jsonschema
import pytest
import yaml
from open_data_contract_standard.model import OpenDataContractStandard

from sentry_dagster.config.load import load_config
from sentry_dagster.errors import ConfigError, TableHeldError
from tests.support.cli import run
from tests.support.dated import HOUR, backdate
from tests.support.lake import ORDERS

CUSTOMERS = "main.sales.customers"
FILE = "orders.odcs.yaml"
COLUMNS = {
    "order_id": "range",
    "customer_id": "range % 10",
    "status": "'new'",
    "amount": "9.5::decimal(10, 2)",
    "code": "'A' || range",
    "day": "date '2026-03-01'",
    "tags": "['a', 'b']",
    "address": "{'zip': '75001'}",
}


def rows(start=0, stop=100, **columns):
    values = ", ".join(f"{sql} as {name}" for name, sql in (COLUMNS | columns).items() if sql)
    return f"select {values} from range({start}, {stop})"


def write_contract(lake, properties=(), others=(), top=None, **table):
    key = {"name": "order_id", "primaryKey": True}
    contract = {
        **{"apiVersion": "v3.1.0", "kind": "DataContract", "id": "1", "version": "1.0.0"},
        "schema": [{"name": "orders", "properties": [key, *properties], **table}, *others],
        **(top or {}),
    }
    (lake.folder / FILE).write_text(yaml.safe_dump(contract, sort_keys=False))


def opened(lake, defaults=None, **table):
    tables = {ORDERS: {"contract": FILE, **table}, CUSTOMERS: {}}
    return lake.sentry(tables=tables, defaults=defaults)


def settings(lake, **options):
    return opened(lake, **options).project.config.table(ORDERS)


def column(name, *rules, **keys):
    return {"properties": [{"name": name, **keys, **({"quality": list(rules)} if rules else {})}]}


def options(name, **values):
    return column(name, logicalTypeOptions=values)


def metric(name, operator=None, **arguments):
    return {"metric": name, **(operator or {"mustBe": 0}), "arguments": arguments}


def query(text, **operator):
    return {"type": "sql", "query": text, **(operator or {"mustBe": 0})}


NO_STATUS = {"status": "null::text"}
PARENT = {
    "id": "people",
    "name": "people",
    "physicalName": "customers",
    "properties": [{"id": "key", "name": "id", "physicalName": "customer_id"}],
}
RULES = {
    "required": (column("status", required=True), NO_STATUS),
    "physical name": (column("State", physicalName="status", required=True), NO_STATUS),
    "unique": (column("code", unique=True), {"code": "'A1'"}),
    "enum": (column("status", enum=[{"value": "new"}]), {"status": "'old'"}),
    "minimum": (options("amount", minimum=9.5), {"amount": "9.4::decimal(10, 2)"}),
    "exclusive": (options("day", exclusiveMaximum="2026-03-02"), {"day": "date '2026-03-02'"}),
    "length": (options("status", maxLength=3), {"status": "'paid'"}),
    "pattern": (options("code", pattern=r"A\d"), {"code": "'B' || range"}),
    "items": (options("tags", minItems=2), {"tags": "['a']"}),
    "unique items": (options("tags", uniqueItems=True), {"tags": "['a', 'a']"}),
    "field": (
        column("address", properties=[{"name": "zip", "required": True}]),
        {"address": "{'zip': null::text}"},
    ),
    "nulls": (column("status", metric("nullValues")), NO_STATUS),
    "missing": (
        column("status", metric("missingValues", missingValues=[None, "N/A", "it's"])),
        {"status": "'it''s'"},
    ),
    "invalid": (column("status", metric("invalidValues", validValues=["new"])), {"status": "''"}),
    "version 3.0": (
        column("status", {"rule": "validValues", "validValues": ["new"]}),
        {"status": "''"},
    ),
    "duplicates": (
        {"quality": [metric("duplicateValues", properties=["code", "day"])]},
        {"code": "'A1'"},
    ),
    "row count": ({"quality": [metric("rowCount", {"mustBeBetween": [99, 111]})]}, {}),
    "sql": (
        column(
            "amount",
            query("SELECT COUNT(*) FROM {object} o WHERE o.day > '2027-01-01' OR {property} < 0"),
        ),
        {"amount": "-1::decimal(10, 2)"},
    ),
    "relationship": (
        column("customer_id", relationships=[{"to": "customers.customer_id"}]),
        {"customer_id": "99::bigint"},
    ),
    "relationship by id": (
        {
            "relationships": [{"from": "orders.customer_id", "to": "schema/people/properties/key"}],
            "others": [PARENT],
        },
        {"customer_id": "99::bigint"},
    ),
}


@pytest.mark.parametrize(("contract", "bad"), RULES.values(), ids=RULES)
def test_a_rule_passes_a_good_load_and_holds_a_bad_one(lake, contract, bad):
    lake.write("select range as customer_id from range(10)", CUSTOMERS)
    lake.write(rows())
    lake.append(rows(100, 110))
    write_contract(lake, **contract)
    sentry = opened(lake)
    good = sentry.check([ORDERS]).tables[0]
    assert (good.verdict, good.not_evaluated, len(good.assertions)) == ("pass", (), 1)
    lake.append(rows(110, 111, **bad))
    held = sentry.check([ORDERS]).tables[0]
    [failed] = held.assertions
    assert (held.held, failed.passed, failed.error) == (True, False, None)


@pytest.mark.parametrize(
    ("operator", "allowed"),
    [
        ({"mustBeLessThan": 3}, 2),
        ({"mustBeLessOrEqualTo": 3}, 3),
        ({"mustBeLessThan": 3, "unit": "percent"}, 2),
        ({"mustBeLessOrEqualTo": 3, "unit": "percent"}, 3),
    ],
)
def test_a_limit_is_exact(lake, operator, allowed):
    write_contract(lake, **column("status", metric("nullValues", operator)))
    for nulls in (allowed, allowed + 1):
        lake.write(rows(status=f"if(range < {nulls}, null, 'new')"), table := f"main.s.t{nulls}")
        [result] = lake.sentry(tables={table: {"contract": FILE}}).check().tables[0].assertions
        assert result.passed == (nulls == allowed)


def test_a_limit_in_rows_is_on_the_whole_table(lake):
    write_contract(lake, **column("status", metric("nullValues", {"mustBeLessThan": 3})))
    lake.write(rows())
    sentry, passed = opened(lake), []
    for start in (100, 101, 102):
        lake.append(rows(start, start + 1, **NO_STATUS))
        passed.append(sentry.check([ORDERS]).tables[0].assertions[0].passed)
    assert passed == [True, True, False]


@pytest.mark.parametrize(
    ("promise", "changes"),
    [
        ({"name": "AMOUNT", "logicalType": "number"}, []),
        ({"name": "amount", "physicalType": "DECIMAL(10, 2)"}, []),
        ({"name": "amount", "physicalType": "numeric"}, []),
        ({"name": "status", "logicalType": "string", "physicalType": "varchar(18)"}, []),
        ({"name": "tags", "logicalType": "array", "items": {"logicalType": "string"}}, []),
        ({"name": "amount", "physicalType": "decimal(12,4)"}, [("type_changed", "amount")]),
        ({"name": "status", "logicalType": "integer"}, [("type_changed", "status")]),
        ({"name": "status", "physicalType": "int4"}, [("type_changed", "status")]),
        ({"name": "tags", "items": {"logicalType": "date"}}, [("type_changed", "tags.element")]),
        ({"name": "note", "logicalType": "string"}, [("column_removed", "note")]),
        (
            {"name": "address", "properties": [{"name": "city"}]},
            [("column_removed", "address.city")],
        ),
    ],
)
def test_only_a_broken_promise_is_schema_drift(lake, promise, changes):
    lake.write(rows())
    write_contract(lake, [promise])
    opened(lake)
    ran = run("contract", "check", "--contract", FILE, "--format", "json", cwd=lake.folder)
    assert [(c["kind"], c["column"]) for c in ran.json["changes"]] == changes
    assert ran.code == bool(changes)


def test_a_column_that_the_contract_leaves_out_is_still_protected(lake):
    lake.write(rows())
    write_contract(lake)
    sentry = opened(lake)
    assert sentry.check([ORDERS]).verdict == "pass"
    lake.write(rows(code=None))
    [change] = sentry.check([ORDERS]).tables[0].diff.schema
    assert (change.kind, change.column) == ("column_removed", "code")


def test_an_edit_takes_effect_in_a_running_process_and_a_broken_file_shuts_the_gate(lake):
    lake.write(rows())
    write_contract(lake)
    sentry = opened(lake)
    assert sentry.gate(ORDERS).open
    for broken in ({"name": "note"}, {"name": "status", "required": "perhaps"}):
        write_contract(lake, [broken])
        with pytest.raises(TableHeldError):
            sentry.gate(ORDERS)
    write_contract(lake, **column("status", required=True))
    assert sentry.gate(ORDERS).open
    lake.append(rows(100, 101, **NO_STATUS))
    with pytest.raises(TableHeldError, match="status is not null"):
        sentry.gate(ORDERS)


def test_the_primary_key_is_the_key_unless_the_table_has_its_own(lake):
    write_contract(lake, [{"name": "day", "primaryKey": True, "primaryKeyPosition": 1}])
    assert settings(lake, defaults={"keys": "id"}).keys == ("day", "order_id")
    own = settings(lake, keys="code")
    assert own.keys == ("code",)
    assert [a.name for a in own.assertions] == [
        "day, order_id is unique",
        "day, order_id is not null",
    ]


@pytest.mark.parametrize(
    ("levels", "hours"),
    [
        ([{"property": "latency", "value": 26, "unit": "hours"}], 26),
        ([{"property": "freshness", "value": "PT26H"}], 26),
        ([{"property": "frequency", "value": 1, "unit": "d"}], 36),
        ([{"property": "fy", "value": "1d"}, {"property": "ly", "value": 4, "unit": "d"}], 96),
        ([{"property": "latency", "value": 1, "unit": "d", "element": "people.id"}], None),
        ([{"property": "latency", "value": 5, "unit": "ms"}], None),
    ],
)
def test_a_service_level_gives_fresh_within(lake, levels, hours):
    write_contract(lake, others=[PARENT], top={"slaProperties": levels})
    found = settings(lake).fresh_within
    assert (found and found.age) == (hours and timedelta(hours=hours))


def test_a_contracts_latency_makes_a_table_late_and_keeps_a_shared_hold(lake):
    lake.write(rows())
    backdate(lake, 30 * HOUR)
    write_contract(lake, top={"slaProperties": [{"property": "latency", "value": 1, "unit": "d"}]})
    found = opened(lake, {"fresh_within": {"age": "7d", "hold": True}}).check([ORDERS])
    assert found.tables[0].freshness.held


def test_each_rule_that_cannot_be_run_is_named_with_its_line(lake):
    lake.write(rows())
    rules = {
        "prose": {"type": "text", "description": "Checked by hand."},
        "soda": {"type": "custom", "engine": "soda", "implementation": "x"},
        "average": query("SELECT avg(amount) FROM {object}", mustBeLessThan=5),
        "other table": query("SELECT COUNT(*) FROM refunds WHERE amount < 0"),
        "subquery": query("SELECT COUNT(*) FROM orders WHERE code IN (SELECT 1)"),
        "at least": metric("nullValues", {"mustBeGreaterThan": 1}),
        "ranges": metric("rowCount", {"mustNotBeBetween": [1, 5]}),
        "lookahead": metric("invalidValues", pattern="(?!x)"),
        "new metric": metric("entropy"),
    }
    properties = [
        {"name": "status", "quality": [{"name": name, **rule} for name, rule in rules.items()]},
        {"name": "code", "requird": True, "logicalTypeOptions": {"format": "uuid"}},
        {"name": "tags", "items": {"required": True}},
        {"name": "customer_id", "relationships": [{"to": "https://example.invalid/c.yaml#/a/b"}]},
        {"name": "day", "relationships": [{"to": "calendar.day"}]},
    ]
    write_contract(lake, properties, top={"slaProperties": [{"property": "retention", "value": 3}]})
    table = opened(lake).check([ORDERS]).tables[0]
    reasons = {rule.name: rule.reason for rule in table.not_evaluated}
    assert list(reasons) == [
        *rules,
        *("requird", "code: format uuid", "tags.items: required"),
        *("relationship to https://example.invalid/c.yaml#/a/b", "relationship to calendar.day"),
        "retention",
    ]
    line = (lake.folder / FILE).read_text().splitlines().index("    requird: true") + 1
    assert (
        reasons["requird"]
        == f"{FILE}:{line}: the standard has no such key. Did you mean 'required'?"
    )
    assert (table.verdict, table.assertions) == ("pass", ())
    ran = run("contract", "check", "--contract", FILE, "--format", "json", cwd=lake.folder)
    assert len(ran.json["notes"]) == len(reasons)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("v3.1.0", "v2.2.2", ":1: only version 3"),
        ("DataContract", "Pipeline", ":2: this is neither a lock file nor"),
        ("primaryKey: true", "primaryKey: first", ":9: schema.0.properties.0.primaryKey: should"),
        ("name: order_id", "description: The id", ":8: a property needs a `name`"),
        ("name: orders", "name: ordres", "has no object for main.sales.orders. Did you mean"),
        ("primaryKey: true", "logicalTypeOptions: {pattern: '('}", "not a regular expression"),
        ("primaryKey: true", "relationships: [{to: nowhere}]", ":9: 'nowhere' names no property"),
    ],
)
def test_a_mistake_is_an_error_that_is_named_with_its_line(lake, old, new, error):
    lake.write(rows())
    write_contract(lake, others=[PARENT])
    (lake.folder / FILE).write_text((lake.folder / FILE).read_text().replace(old, new))
    with pytest.raises(ConfigError, match=re.escape(error)):
        opened(lake).check([ORDERS])
    assert run("gate", ORDERS, cwd=lake.folder).code != 0


def test_an_object_can_be_chosen_by_name(lake):
    write_contract(
        lake, others=[{"name": "old", "properties": [{"name": "n", "primaryKey": True}]}]
    )
    assert settings(lake, contract=f"{FILE}#old").keys == ("n",)


def test_without_the_extra_the_error_says_how_to_install_it(lake, monkeypatch):
    monkeypatch.setitem(sys.modules, "open_data_contract_standard.model", None)
    lake.write(rows())
    write_contract(lake)
    with pytest.raises(ConfigError, match=re.escape("sentry-dagster[odcs]")):
        opened(lake).check([ORDERS])


def test_a_lock_file_with_a_yaml_name_is_still_a_lock_file(lake):
    lake.write(rows())
    sentry = lake.sentry(tables={ORDERS: {"contract": "lock.yml"}})
    assert run("contract", "init", "-o", "lock.yml", cwd=lake.folder).code == 0
    assert sentry.check().verdict == "pass"


def test_update_never_overwrites_a_data_contract(lake):
    write_contract(lake)
    before, _ = (lake.folder / FILE).read_text(), opened(lake)
    for words in (["update", "--contract"], ["snapshot", "-o"], ["export", "-o"]):
        assert run("contract", *words, FILE, cwd=lake.folder).code == 2
    assert (lake.folder / FILE).read_text() == before


ASSERTIONS = [
    {"name": "positive", "sql": "amount >= 0", "then": "block"},
    {"column": "status", "in": ["new", "paid"]},
    {"column": "amount", "min": 0, "max": 100},
    {"column": "amount", "max": 50, "allow_pct": 0.1},
    {"column": "code", "not_null": True, "matches": r"A\d+"},
    {"name": "mostly", "column": "day", "not_null": True, "allow_pct": 5, "then": "warn"},
    {"unique": ["code", "day"]},
    {"unique": ["code"], "where": "status = 'new'"},
    {"column": "customer_id", "references": f"{CUSTOMERS}.customer_id"},
    {"name": "closed", "frozen": "day < date '2026-01-01'"},
    {"rows_added": {"min": 1}},
    {"row_count": {"min": 100, "max": 104}},
]


def test_an_export_is_valid_and_as_a_contract_judges_as_its_assertions_did(lake):
    lake.write("select range as customer_id from range(10)", CUSTOMERS)
    lake.write(rows(), partition_by=["day"])
    table = {"keys": ["order_id"], "assert": ASSERTIONS, "fresh_within": "26h"}
    direct = lake.sentry(tables={ORDERS: table, CUSTOMERS: {}}, ledger="sqlite:///direct.db")
    assert run("contract", "export", ORDERS, "-o", FILE, cwd=lake.folder).code == 0
    text = (lake.folder / FILE).read_text()
    assert run("contract", "export", ORDERS, cwd=lake.folder).out == text
    jsonschema.validate(yaml.safe_load(text), json.loads(OpenDataContractStandard.json_schema()))
    assert text.count("type: custom") == 4
    through = opened(lake)
    read = load_config(lake.config).table(ORDERS)
    assert (read.keys, read.fresh_within.age) == (("order_id",), timedelta(hours=26))

    def verdicts(sentry):
        table = sentry.check([ORDERS]).tables[0]
        assert not table.not_evaluated
        return sorted(rule.verdict for rule in table.rules if "assertions" in rule.subjects)

    assert verdicts(through) == verdicts(direct) == []
    lake.append(rows(100, 101, amount="-1::decimal(10, 2)", status="'void'", code="'xA1'"))
    lake.append(rows(101, 102, amount="60::decimal(10, 2)", customer_id="77::bigint"))
    lake.append(rows(102, 104, code="'A1'", day="date '2025-01-01'"))
    lake.append(rows(104, 105, day="null::date"))
    assert verdicts(through) == verdicts(direct)
    assert len(verdicts(direct)) == len(ASSERTIONS) - 1
