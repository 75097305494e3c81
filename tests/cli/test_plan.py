"""`plan`, `apply` and `declare` on real Delta tables."""

import pytest

from sentry_dagster.declare import Column, Table
from tests.support.cli import run
from tests.support.lake import ORDERS, orders

HEAD = "from sentry_dagster.declare import *\n"
COLUMNS = (
    'Column("order_id", "bigint"), Column("region", "string"), Column("amount", "decimal(10,2)")'
)


@pytest.fixture
def sync(lake):
    """Write tables.py, and run a command on it."""
    lake.configure()

    def sync(command, tables, *options):
        (lake.folder / "tables.py").write_text(f"{HEAD}TABLES = [{tables}]", encoding="utf-8")
        return run(command, "tables:TABLES", *options, cwd=lake.folder)

    return sync


def statuses(ran):
    return {table["table"].split(".")[-1]: table["status"] for table in ran.json["tables"]}


@pytest.mark.slow
def test_plan_changes_nothing_apply_creates_and_a_second_apply_rests(lake, sync):
    table = f'Table("{ORDERS}", [{COLUMNS}], partition_by="Region", comment="One\'s orders")'
    planned = sync("plan", table)
    assert (planned.code, lake.path().exists()) == (0, False)
    assert "PARTITIONED BY (`Region`)" in planned.out
    assert sync("plan", table, "--fail-on-changes").code == 1
    assert statuses(sync("apply", table, "-f", "json")) == {"orders": "applied"}
    lake.append(orders())
    assert statuses(sync("apply", table, "-f", "json")) == {"orders": "unchanged"}
    assert sync("plan", table, "--fail-on-changes").code == 0
    assert (lake.delta().version(), lake.delta().metadata().description) == (1, "One's orders")


def test_a_table_with_rows_evolves_and_its_declaration_can_be_written_back(lake, sync):
    def table(identity, fields, more="", settings=""):
        nested = f'Column("items", Array(Struct(Column("sku", "string"), {fields})))'
        return f'Table("{ORDERS}", [Column({identity}), {more} {nested}], {settings})'

    sync("apply", table('"id", "int", nullable=False', ""))
    lake.append("select 1 as id, [{'sku': 'a'}] as items")
    after = table(
        '"ID", "int", comment="Say \\"é\\"\\n"',
        'Column("n", "tinyint", comment="How many")',
        'Column("at", "timestamp_ntz"), Column("m", "map<string,struct<a:date>>"),',
        'properties={"delta.enableChangeDataFeed": True, "team": "sales"}, comment="Orders"',
    )
    applied = sync("apply", after, "-f", "json")
    assert statuses(applied) == {"orders": "applied"}, applied.out
    assert sync("plan", after, "--fail-on-changes").code == 0
    (row,) = lake.delta().to_pyarrow_table(engine="datafusion").to_pylist()
    assert row == {"id": 1, "items": [{"sku": "a", "n": None}], "at": None, "m": None}
    assert run("declare", ORDERS, "-o", "written.py", cwd=lake.folder).code == 0
    assert run("plan", "written.py:TABLES", "--fail-on-changes", cwd=lake.folder).code == 0
    assert "File exists" in run("declare", ORDERS, "-o", "written.py", cwd=lake.folder).err


@pytest.mark.parametrize(
    ("columns", "settings", "step"),
    [
        ('Column("order_id", "bigint")', "", "drop_column on region"),
        (COLUMNS.replace("10,2", "12,2"), "", "widen_column on amount"),
        (
            COLUMNS.replace('"region", "string"', '"r", "string", renamed_from="region"'),
            "",
            "rename",
        ),
        (COLUMNS, 'tags={"pii": ""}', "set_table_tag"),
        (COLUMNS, 'properties={"delta.enableRowTracking": True}', "set_property delta.enableRow"),
        (COLUMNS, 'cluster_by="region"', "set_clustering"),
    ],
)
def test_what_delta_rs_cannot_do_stops_the_whole_table(lake, sync, columns, settings, step):
    lake.write(orders(0, 1))
    ran = sync("apply", f'Table("{ORDERS}", [{columns}, Column("new", "date")], {settings})')
    assert f"The delta backend cannot do {step}" in ran.out
    assert (ran.code, lake.delta().version()) == (1, 0)


def test_a_table_is_not_created_with_a_feature_that_delta_rs_would_only_name(lake, sync):
    settings = 'properties={"delta.enableTypeWidening": True}'
    ran = sync("apply", f'Table("{ORDERS}", [{COLUMNS}], {settings})')
    assert ("delta.enableTypeWidening" in ran.out, lake.path().exists()) == (True, False)


def test_an_unreadable_table_is_not_taken_for_absent_and_stops_no_other(lake, sync):
    lake.write(orders(0, 1))
    next(lake.path().glob("_delta_log/*.json")).write_text("{broken")
    tables = f'Table("{ORDERS}", [{COLUMNS}]), Table("main.sales.refunds", [{COLUMNS}])'
    ran = sync("apply", tables, "-f", "json")
    assert (ran.code, statuses(ran)) == (1, {"orders": "failed", "refunds": "applied"})


@pytest.mark.slow
def test_apply_obeys_the_policy_until_that_very_plan_is_approved(lake, sync):
    lake.write(orders(0, 1))
    lake.configure(lineage={"tags": {ORDERS: {"pii": "true"}}, "owners": {ORDERS: "sales"}})
    table = f'Table("{ORDERS}", [{COLUMNS}, Column("mail", "string")])'
    assert sync("plan", table).code == 1
    assert sync("plan", table, "--fail-on", "block").code == 0
    (held,) = sync("apply", table, "-f", "json").json["tables"]
    assert (held["status"], held["verdict"], lake.delta().version()) == ("held", "needs_human", 0)
    approve = ("approve", held["assessment"]["id"], "--by", "sales", "--reason", "Agreed")
    assert run(*approve, cwd=lake.folder).code == 0
    lake.append(orders(1, 2))
    assert statuses(sync("apply", table.replace("mail", "ssn"), "-f", "json")) == {"orders": "held"}
    assert statuses(sync("apply", table, "-f", "json")) == {"orders": "applied"}
    lake.write(orders(0, 1))
    (again,) = sync("apply", table, "-f", "json").json["tables"]
    assert (again["status"], again["assessment"]["id"] in approve) == ("held", False)


@pytest.mark.slow
def test_an_approval_is_of_the_whole_plan_and_carries_to_the_next_check(lake, sync):
    sync("apply", f'Table("{ORDERS}", [Column("order_id", "bigint", nullable=False)])')
    lake.append("select 1::bigint as order_id")
    rule = {"name": "strict", "when": {"schema_severity": "WARNING"}, "then": "needs_human"}
    sentry = lake.sentry(tables={ORDERS: {"keys": "order_id"}}, policy={"rules": [rule]})
    sentry.check()
    columns = [Column("order_id", "bigint")]
    whole = Table(ORDERS, columns, properties={"delta.appendOnly": True})
    sentry.approve(sentry.plan(whole).tables[0].assessment.id, by="sales", reason="Agreed")
    assert sentry.apply(Table(ORDERS, columns)).tables[0].status == "held"
    assert sentry.apply(whole).tables[0].status == "applied"
    assert sentry.check().verdict == "pass"


@pytest.mark.slow
def test_a_declaration_is_a_contract_whatever_its_column_order(lake, sync):
    lake.write(orders(0, 10))
    table = f'Table("{ORDERS}", [Column("note", "string"), {COLUMNS}])'
    sync("apply", table)
    sentry = lake.sentry(tables={ORDERS: {"keys": "order_id", "contract": "tables:TABLES"}})
    assert sentry.check().tables[0].diff.schema == ()
    lake.write(orders(0, 10))
    (checked,) = sentry.check().tables
    assert (checked.verdict, [c.column for c in checked.diff.schema]) == ("needs_human", ["note"])


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        ("", "tables", "is not MODULE:ATTR"),
        ("", "absent:TABLES", "No module named 'absent'"),
        ("TABLES = []", "tables:TABLE", "Did you mean 'TABLES'?"),
        ("TABLES = [1]", "tables:TABLES", "must be a Table"),
        ("T = [Table('a.b.c', scope='tags')] * 2", "tables:T", "declares a.b.c more than once"),
        ("\nColumn('a', 'innt')", "tables.py:T", "tables.py:3: 'innt' is not a Delta type"),
        ("raise SystemExit(0)", "tables:T", "tables.py:2: SystemExit"),
    ],
)
def test_a_fault_in_the_declarations_is_placed(lake, source, reference, message):
    lake.configure()
    (lake.folder / "tables.py").write_text(HEAD + source)
    ran = run("apply", reference, cwd=lake.folder)
    assert ran.code == 2
    assert message in ran.err
