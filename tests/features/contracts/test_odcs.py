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
from tests.support.lake import ORDERS, arrow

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


ITEM_RULES = [
    {
        "name": "tags",
        "items": {
            "required": True,
            "enum": [{"value": "a"}, {"value": "b"}],
            "logicalTypeOptions": {"pattern": r"^\w$", "maxLength": 1},
        },
    },
    {
        "name": "lines",
        "items": {
            "properties": [
                {"name": "sku", "quality": [metric("nullValues")]},
                {"name": "sizes", "items": {"logicalTypeOptions": {"minimum": 1}}},
            ]
        },
    },
    {"name": "notes", "map": {"key": {}, "value": {"logicalTypeOptions": {"format": "email"}}}},
]
GOOD_ITEMS = {
    "tags": "[['a', 'b'], [], null][range % 3 + 1]",
    "lines": "[{'sku': 'x', 'sizes': [1, null]}]",
    "notes": "map {'to': 'a@shop.test'}",
}
BAD_ITEMS = {
    "tags": "['a', null, 'cc']",
    "lines": "[{'sku': 'x', 'sizes': [1]}, {'sku': null, 'sizes': [2, 0]}]",
    "notes": "map {'to': 'nobody'}",
}
BROKEN_ITEM_RULES = [
    *("tags.items: required", "tags.items: enum", r"tags.items: pattern ^\w$"),
    *("tags.items: maxLength 1", "lines.items.sku: nullValues"),
    *("lines.items.sizes.items: minimum 1", "notes.value: format email"),
]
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
    "average": (
        column("amount", query("SELECT avg({property}) FROM sales.orders;", mustBeLessThan=10)),
        {"amount": "500::decimal(10, 2)"},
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


def failing(lake, good, bad):
    """Load the good rows, which must pass every rule, and name the rules that the bad ones fail."""
    lake.write(good)
    sentry = opened(lake, learn=False)
    passed = sentry.check([ORDERS]).tables[0]
    assert (passed.verdict, passed.not_evaluated) == ("pass", ())
    lake.append(bad)
    results = sentry.check([ORDERS]).tables[0].assertions
    assert not any(result.error for result in results)
    return [result.name for result in results if not result.passed]


def test_a_sql_rule_is_run_with_each_operator(lake):
    most, twice = "SELECT max(amount) FROM {object}", "GROUP BY code HAVING count(*) > 1"
    rules = [
        query(most, mustBe=9.5),
        query(most, mustNotBe=20),
        query(most, mustBeLessOrEqualTo=9.5),
        query(most, mustBeBetween=[9, 20]),
        query(most, mustNotBeBetween=[9.5, 21]),
        query("SELECT -max(o.amount) FROM orders o", mustBeGreaterThan=-20),
        query("SELECT -max(`amount`) FROM ${table}", mustBeGreaterOrEqualTo=-9.5),
        query("SELECT count(*) = count(DISTINCT code) FROM {object}", mustBe=True),
        query(f"WITH r AS (SELECT code FROM {{object}} {twice}) SELECT count(*) FROM r"),
        query("SELECT COUNT(*) FROM {object} WHERE amount > 0", mustNotBe=101),
        metric("rowCount", {"mustNotBeBetween": [100, 102]}),
    ]
    write_contract(lake, quality=[{"name": str(n), **rule} for n, rule in enumerate(rules)])
    bad = rows(100, 101, amount="20::decimal(10, 2)", code="'A1'")
    assert failing(lake, rows(), bad) == [str(n) for n in range(len(rules))]


FORMATS = {
    "email": ("'a.b+c@shop.test'", "'a b@shop.test'"),
    "uuid": ("'123e4567-E89B-12d3-a456-426614174000'", "'123e4567'"),
    "uri": ("'urn:isbn:0451450523'", "'/orders'"),
    "hostname": ("'a-1.shop.test'", "'-a.test'"),
    "ipv4": ("'192.0.2.255'", "'192.0.2.256'"),
    "ipv6": (
        "['::', '2001:db8::1', '::ffff:192.0.2.1', '1:2:3:4:5:6:7:8'][range % 4 + 1]",
        "'1::2::3'",
    ),
    "u8": ("255", "256"),
    "i16": ("-32768", "-32769"),
}


def test_formats_are_enforced(lake):
    write_contract(lake, [{"name": f, "logicalTypeOptions": {"format": f}} for f in FORMATS])
    good, bad = ({f: values[side] for f, values in FORMATS.items()} for side in (0, 1))
    found = failing(lake, rows(**good), rows(100, 101, **bad))
    assert found == [f"{format}: format {format}" for format in FORMATS]


def test_rules_on_items_are_enforced_at_any_depth(lake):
    write_contract(lake, ITEM_RULES)
    assert failing(lake, rows(**GOOD_ITEMS), rows(100, 101, **BAD_ITEMS)) == BROKEN_ITEM_RULES


@pytest.mark.spark
@pytest.mark.slow
@pytest.mark.exhaustive
def test_items_formats_and_queries_are_enforced_on_a_warehouse(warehouse, lake):
    formats = [{"name": f, "logicalTypeOptions": {"format": f}} for f in FORMATS]
    repeated = "WITH r AS (SELECT code FROM {object} GROUP BY code HAVING count(*) > 1)"
    rule = {"name": "query", **query(f"{repeated} SELECT count(*) = 0 FROM r", mustBe=True)}
    write_contract(lake, [*ITEM_RULES, *formats], quality=[rule])
    good, bad = ({f: values[side] for f, values in FORMATS.items()} for side in (0, 1))
    good, bad = rows(**GOOD_ITEMS, **good), rows(100, 101, **BAD_ITEMS, **bad, code="'A1'")
    warehouse.write(ORDERS, arrow(good))
    warehouse.write(ORDERS, arrow(f"{good} union all {bad}"))
    table = {"contract": str(lake.folder / FILE), "learn": False, "max_samples": 0}
    sentry = warehouse.sentry(tables={ORDERS: table}, lineage={"type": "static"})
    results = sentry.check().tables[0].assertions
    assert len(results) == len(BROKEN_ITEM_RULES) + len(FORMATS) + 1
    assert {(r.passed, r.error, r.failed_rows or 1, r.old_rows or 0) for r in results} == {
        (False, None, 1, 0)
    }


def test_a_sql_rule_that_the_engine_cannot_run_is_a_mistake_but_drift_is_not(lake):
    lake.write(rows())
    write_contract(lake, quality=[query("SELECT no_such_function(amount) FROM {object}")])
    with pytest.raises(ConfigError, match=rf"{FILE}:\d+: it does not fit"):
        opened(lake).check([ORDERS])
    write_contract(
        lake, **column("day", logicalType="number", logicalTypeOptions={"multipleOf": 2})
    )
    assert opened(lake).check([ORDERS]).tables[0].held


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
        "text": query("SELECT max(status) FROM {object}", mustBe="new"),
        "namesake": query("SELECT COUNT(*) FROM staging.orders"),
        "other table": query("SELECT COUNT(*) FROM refunds WHERE amount < 0"),
        "write": query("DELETE FROM {object}"),
        "at least": metric("nullValues", {"mustBeGreaterThan": 1}),
        "ranges": metric("nullValues", {"mustNotBeBetween": [1, 5]}),
        "lookahead": metric("invalidValues", pattern="(?!x)"),
        "new metric": metric("entropy"),
    }
    properties = [
        {"name": "status", "quality": [{"name": name, **rule} for name, rule in rules.items()]},
        {"name": "code", "requird": True, "logicalTypeOptions": {"format": "password"}},
        {"name": "tags", "items": {"unique": True}},
        {"name": "customer_id", "relationships": [{"to": "https://example.invalid/c.yaml#/a/b"}]},
        {"name": "day", "relationships": [{"to": "calendar.day"}]},
    ]
    write_contract(lake, properties, top={"slaProperties": [{"property": "retention", "value": 3}]})
    table = opened(lake).check([ORDERS]).tables[0]
    reasons = {rule.name: rule.reason for rule in table.not_evaluated}
    assert list(reasons) == [
        *rules,
        *("requird", "code: format password", "tags.items: unique"),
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
    {"query": "SELECT max(amount) FROM {table}", "result": {"below": 60}},
    {"query": "SELECT count(DISTINCT status) FROM {table}", "result": {"min": 0, "max": 1}},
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
    assert text.count("type: custom") == 5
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
