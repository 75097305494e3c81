"""Plans run by Delta Lake, through the Databricks connector. Tags and keys are imitated."""

from typing import get_args

import pytest

from sentry_dagster.acceptance.approve import approve
from sentry_dagster.declare import Array, Column, ForeignKey, Struct, Table
from sentry_dagster.features.declared.model import StepKind
from sentry_dagster.features.declared.report import plan_document
from sentry_dagster.features.declared.workflow import apply, declare, plan
from sentry_dagster.reports.terminal import to_terminal
from tests.support.cli import run

pytestmark = [pytest.mark.spark, pytest.mark.slow]

ID = Column("id", "bigint", nullable=False)
ODD = "It's \\ `odd`; ${env:HOME} :é"
ORDERS = "main.sales.orders"


def statuses(result):
    return [(table.table.split(".")[-1], table.status) for table in result.tables]


@pytest.mark.exhaustive
def test_every_kind_of_step_runs_and_leaves_nothing_to_do(warehouse):
    edge = {f"{ORDERS}.cost": ["main.bi.margin.cost"], f"{ORDERS}.id": ["main.bi.volume.id"]}
    edges = {ORDERS: ["main.bi.margin", "main.bi.volume"]}
    project = warehouse.sentry(lineage={"edges": edges, "column_edges": edge}).project
    customers = Table("main.sales.people", [ID], primary_key="id", comment=ODD)
    before = Table(
        ORDERS,
        [
            ID,
            Column("buyer", "bigint", nullable=False, tags={"old": ""}),
            Column("cost", "int"),
            Column("gone", "date"),
            Column("items", Array(Struct(Column("n", "int", comment=ODD), Column("x", "int")))),
        ],
        tags={"old": "1"},
        properties={"old": "1"},
        cluster_by="id",
        primary_key="id",
        foreign_keys=[ForeignKey("buyer", customers)],
    )
    created = apply(project, [before, customers])
    assert statuses(created) == [("people", "applied"), ("orders", "applied")], created
    warehouse.sql(f"INSERT INTO {ORDERS} VALUES (1, 2, 3, NULL, NULL)")
    after = Table(
        ORDERS,
        [
            Column("key", "bigint", nullable=False, renamed_from="id"),
            Column("buyer", "bigint", comment=ODD, tags={"note": ODD}),
            Column("net `price`", "bigint", renamed_from="cost"),
            Column("items", Array(Struct(Column("n", "bigint"), Column("at", "timestamp_ntz")))),
        ],
        comment=ODD,
        tags={"new": ODD},
        properties={
            "old": None,
            "delta.columnMapping.mode": "name",
            "delta.enableTypeWidening": True,
        },
        cluster_by="buyer",
        primary_key="key",
    )

    (held,) = apply(project, after).tables
    assert (held.status, any(step.applied for step in held.steps)) == ("held", False), held
    assert list(held.radius) == ["gone", "items.element.x", "id", "cost", "items.element.n"]
    comments = [step.column for step in held.steps if step.kind == "set_column_comment"]
    assert comments == [("buyer",), ("items", "element", "n")]
    impacts = {consumer.name: consumer.impact for consumer in held.radius["cost"].downstream}
    assert impacts == {"main.bi.margin": "breaking", "main.bi.volume": "unaffected"}

    approve(project, held.assessment.id, reason="Agreed with finance")
    applied = apply(project, after)
    assert statuses(applied) == [("orders", "applied")], applied.tables[0].error
    assert warehouse.sql(f"SELECT * FROM {ORDERS}") == [(1, 2, 3, None)]
    kinds = {step.kind for result in (created, applied) for t in result.tables for step in t.steps}
    assert kinds == set(get_args(StepKind))

    written = {}
    exec(declare(project, [ORDERS]), written)
    assert written["orders"].state.comment == ODD
    assert written["orders"].state.column_tags == after.state.column_tags
    assert written["orders"].state.schema.primary_key == ("key",)
    assert statuses(apply(project, after)) == [("orders", "unchanged")]


@pytest.mark.exhaustive
def test_on_open_source_delta_what_was_applied_is_not_proposed_again(spark_lake):
    project = spark_lake.sentry().project

    def declared(*columns, **rest):
        return Table("spark_catalog.sales.orders", [ID, *columns], **rest)

    code = Column("code", "string", comment=ODD)
    created = declared(code, comment=ODD, cluster_by="id", properties={"team": "sales"})
    altered = declared(
        code,
        Column("at", "timestamp_ntz"),
        comment="New",
        cluster_by=["code", "id"],
        properties={"team": None, "delta.feature.deletionVectors": "supported"},
    )
    for table in (created, altered):
        applied = apply(project, table)
        assert statuses(applied) == [("orders", "applied")], applied
        assert plan(project, table).tables[0].steps == ()
    keyed = plan(project, declared(primary_key="id"))
    assert any("needs Unity Catalog" in r.reason for r in keyed.tables[0].refusals)


@pytest.mark.exhaustive
def test_a_failure_blocks_only_its_dependants_and_the_next_apply_goes_on(warehouse):
    project = warehouse.sentry().project
    parent = Table("main.s.parent", [ID], primary_key="id")
    child = Table("main.s.child", [ID], foreign_keys=[ForeignKey("id", parent)])
    tables = [child, Table("main.s.other", [ID]), parent]
    warehouse.fail("ADD CONSTRAINT", "[INSUFFICIENT_PERMISSIONS] Not the owner.", times=1)

    first = apply(project, tables)
    assert statuses(first) == [("other", "applied"), ("parent", "failed"), ("child", "blocked")]
    steps = [(s["kind"], s["applied"]) for t in first.to_dict()["tables"][1:] for s in t["steps"]]
    assert steps == [
        ("create_table", True),
        ("add_primary_key", False),
        ("create_table", False),
        ("add_foreign_key", False),
    ]
    assert "It waits for main.s.parent (failed)." in to_terminal(plan_document(first))
    assert apply(project, [child, parent]).ok

    sent = len(warehouse.statements)
    (refused,) = apply(project, Table("main.s.parent", [ID], comment="No key")).tables
    assert [refusal.rule for refusal in refused.refusals] == ["primary_key_referenced"]
    assert not plan(project, child).pending
    assert not [s for s in warehouse.statements[sent:] if "ALTER" in s or "COMMENT ON" in s]


def test_unreadable_tags_fail_and_absent_unity_catalog_refuses(warehouse):
    project = warehouse.sentry().project
    warehouse.sql("CREATE TABLE main.s.t (id bigint NOT NULL)")
    tagged = Table("main.s.t", tags={"team": "sales"}, scope="tags")
    warehouse.fail("table_tags", "[INSUFFICIENT_PERMISSIONS] No SELECT.", times=1)
    assert statuses(plan(project, tagged)) == [("t", "failed")]
    warehouse.fail("table_tags", "[TABLE_OR_VIEW_NOT_FOUND] table_tags", times=1)
    (refusal,) = plan(project, tagged).tables[0].refusals
    assert "set_table_tag needs Unity Catalog" in refusal.reason


def test_a_contract_is_kept_on_a_warehouse(warehouse, tmp_path):
    warehouse.sql(
        "CREATE TABLE main.s.t (id bigint, home struct<city: string, zip: string>) "
        "TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
    )
    warehouse.configure()
    assert run("contract", "init", "--schemas", "main.s", cwd=tmp_path).code == 0
    warehouse.sql("ALTER TABLE main.s.t DROP COLUMN home.zip")
    (change,) = run("contract", "check", "--format", "json", cwd=tmp_path).json["changes"]
    assert (change["column"], change["severity"]) == ("home.zip", "BREAKING")
