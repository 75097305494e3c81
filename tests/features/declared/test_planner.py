"""Delta's rules, which no engine here enforces, so that they are tested on the plan alone."""

from dataclasses import replace

import pytest

from sentry_dagster.declare import Array, Column, ForeignKey, Struct, Table
from sentry_dagster.features.declared.ddl import statement
from sentry_dagster.features.declared.order import in_order
from sentry_dagster.features.declared.planner import Planner, parents_of
from tests.support.schemas import schema

ID = Column("id", "bigint", nullable=False)
FEE = Column("fee", "int")
MAPPED = {"delta.columnMapping.mode": "name"}
WIDENING = {"delta.enableTypeWidening": "true"}
ODD = schema("id bigint not null", "a${b} int")


def table(*columns, name="t", **settings):
    return Table(f"c.s.{name}", [ID, *columns], **settings)


def live(*columns, facts=None, **settings):
    return replace(table(*columns, **settings).state, **facts or {})


def plans(tables, *states):
    planner = Planner(tables, {state.name: state for state in states})
    return [planner.plan(planner.transition(t)) for t in tables]


def sql(declared, state):
    planner = Planner([declared], {state.name: state})
    change = planner.transition(declared)
    assert planner.plan(change).refusals == ()
    statements = (statement(step, change.wanted, state.kind) for step in change.steps)
    return [text.replace("ALTER TABLE `c`.`s`.`t` ", "") for text in statements]


@pytest.mark.parametrize(
    ("state", "declared", "rule"),
    [
        (live(), table(Column("a", "int", nullable=False)), "not_null_column_added"),
        (live(FEE), table(Column("fee", "int", nullable=False)), "nullability_tightened"),
        (live(FEE), table(Column("fee", "smallint"), properties=WIDENING), "type_not_widened"),
        (live(FEE), table(Column("fee", "bigint")), "type_widening_off"),
        (
            live(Column("a", "array<struct<n:bigint>>")),
            table(Column("a", "array<struct<n:int>>")),
            "type_not_widened",
        ),
        (live(FEE), table(FEE, partition_by="fee"), "partitioning_changed"),
        (live(FEE), table(), "column_mapping_off"),
        (live(FEE), table(Column("a", "int", renamed_from="fee")), "column_mapping_off"),
        (live(), table(Column("net fee", "int")), "column_mapping_off"),
        (
            live(properties=MAPPED),
            table(properties=dict.fromkeys(MAPPED)),
            "column_mapping_changed",
        ),
        (
            live(FEE, Column("a", "int"), properties=MAPPED),
            table(Column("a", "int", renamed_from="fee")),
            "ambiguous_rename",
        ),
        (
            live(FEE, facts={"properties": {**MAPPED, "delta.constraints.paid": "`fee` > 0"}}),
            table(),
            "column_in_constraint",
        ),
        (
            live(primary_key="id", facts={"referenced_by": ("c.s.u",)}),
            table(),
            "primary_key_referenced",
        ),
        (live(properties=MAPPED, facts={"schema": ODD}), table(), "unsafe_name"),
        (live(facts={"kind": "view"}), table(), "not_a_table"),
        (live(facts={"kind": "streaming table"}), table(), "not_a_table"),
        (live(), table(Column("mail", tags={"pii": ""}), scope="tags"), "unknown_column"),
        (live(FEE), table(Column("fee"), primary_key="fee", scope="keys"), "nullable_key"),
        (live(), table(foreign_keys=[ForeignKey("id", "c.s.absent")]), "unknown_parent"),
        (live(), table(foreign_keys=[ForeignKey("id", "c.s.t")]), "not_a_primary_key"),
        (
            live(FEE),
            table(FEE, primary_key="id", foreign_keys=[ForeignKey("fee", "c.s.t")]),
            "foreign_key_type",
        ),
    ],
)
def test_an_unsafe_change_is_refused_by_name_with_a_way_forward(state, declared, rule):
    ((refusal,),) = [plan.refusals for plan in plans([declared], state)]
    assert (refusal.rule, bool(refusal.reason and refusal.remedy)) == (rule, True)


def test_a_property_is_set_before_the_change_that_needs_it():
    declared = table(Column("a", "bigint", renamed_from="fee"), properties=MAPPED | WIDENING)
    assert sql(declared, live(FEE, Column("old", "date", tags={"pii": ""}))) == [
        "SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
        "SET TBLPROPERTIES ('delta.enableTypeWidening' = 'true')",
        "RENAME COLUMN `fee` TO `a`",
        "ALTER COLUMN `a` TYPE bigint",
        "ALTER COLUMN `old` UNSET TAGS ('pii')",
        "DROP COLUMN `old`",
    ]


def test_a_field_is_renamed_after_its_column_and_keeps_its_comment():
    before = Column("a", Array(Struct(Column("x", "int", comment="Kept"))))
    field = Column("y.z", "int", comment="Kept", renamed_from="x")
    after = Column("b", Array(Struct(field)), renamed_from="a")
    assert sql(table(after), live(before, properties=MAPPED)) == [
        "RENAME COLUMN `a` TO `b`",
        "RENAME COLUMN `b`.`element`.`x` TO `y.z`",
    ]


def test_what_is_not_declared_or_not_owned_is_left_alone():
    state = live(
        Column("fee", "int", tags={"class.money": ""}, comment="Theirs"),
        Column("mail", "string", tags={"pii": ""}),
        properties={"theirs": "1"},
        primary_key="id",
        facts={"kind": "streaming table"},
    )
    declared = Table("c.s.t", [Column("FEE", tags={"unit": "eur"})], scope="tags")
    assert sql(declared, state) == [
        "ALTER STREAMING TABLE `c`.`s`.`t` ALTER COLUMN `FEE` SET TAGS ('unit' = 'eur')"
    ]


def test_order_and_letter_case_are_not_drift():
    declared = Table("c.s.t", [Column("FEE", "int"), ID], cluster_by="Id")
    assert sql(declared, live(FEE, cluster_by="id")) == []


def test_an_undeclared_rename_is_told_how_to_keep_its_values():
    (plan,) = plans([table(Column("fees", "int"))], live(FEE, properties=MAPPED))
    assert "declare it with `renamed_from`" in plan.changes[1].description


def test_taking_a_tag_off_is_a_change_for_the_policy_and_adding_one_is_not():
    (plan,) = plans([table(FEE, tags={"new": ""})], live(Column("fee", "int", tags={"pii": ""})))
    assert [(c.severity, c.description) for c in plan.changes] == [
        ("WARNING", "The tag pii of fee was removed.")
    ]


@pytest.mark.parametrize(
    ("key", "before", "after", "warned"),
    [
        ("appendOnly", None, True, True),
        ("appendOnly", True, False, False),
        ("enableDeletionVectors", False, True, True),
        ("columnMapping.mode", None, "name", True),
        ("feature.rowTracking", None, "supported", True),
        ("enableChangeDataFeed", None, True, False),
        ("enableChangeDataFeed", True, None, True),
        ("deletedFileRetentionDuration", None, "interval 0 hours", True),
        ("checkpointInterval", 10, 20, False),
    ],
)
def test_a_property_that_can_hurt_is_a_change_for_the_policy(key, before, after, warned):
    state, declared = ({f"delta.{key}": value} for value in (before, after))
    (plan,) = plans([table(properties=declared)], live(properties=state))
    assert [(c.kind, c.severity) for c in plan.changes] == warned * [
        ("property_changed", "WARNING")
    ]


def test_a_narrow_scope_waits_for_its_table():
    assert plans([table(scope="comments")])[0].status == "deferred"


def linked(name, *parents):
    columns = [Column(parent, "bigint") for parent in parents]
    keys = [ForeignKey(parent, f"c.s.{parent}") for parent in parents]
    return table(*columns, name=name, primary_key="id", foreign_keys=keys)


def test_parents_go_first_and_a_self_reference_is_no_cycle():
    tables = [linked("a", "b", "a"), linked("b", "z"), linked("z")]
    assert in_order(parents_of(tables)) == ["c.s.z", "c.s.b", "c.s.a"]
    assert [plan.refusals for plan in plans(tables)] == [(), (), ()]


def test_a_cycle_is_named_until_its_primary_keys_exist():
    tables = [linked("a", "b"), linked("b", "a"), linked("child", "a")]
    reasons = [[refusal.reason for refusal in plan.refusals] for plan in plans(tables)]
    assert reasons[0] == ["Its foreign keys go round in a cycle: c.s.a -> c.s.b -> c.s.a."]
    assert (len(reasons[1]), reasons[2]) == (1, [])
    states = [live(Column(p, "bigint"), name=n, primary_key="id") for n, p in ("ab", "ba")]
    assert not any(plan.refusals for plan in plans(tables, *states))
