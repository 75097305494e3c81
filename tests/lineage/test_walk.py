import pytest

from sentry_dagster.acceptance.gate import protected_ancestors_by_node
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.model.lineage import Entity, Graph
from tests.support.cli import run
from tests.support.lake import ORDERS, orders

FEATURES, REVENUE = "main.ml.features", "main.sales.revenue"
LINEAGE = {
    "edges": {ORDERS: [REVENUE, FEATURES, "job:export"], REVENUE: ["dashboard:Revenue"]},
    "column_edges": {
        f"{ORDERS}.amount": f"{REVENUE}.total",
        f"{ORDERS}.region": f"{FEATURES}.home",
        f"{FEATURES}.home": "model:churn",
    },
    "column_tags": {FEATURES: {"home": ["pii"]}},
    "owners": {"dashboard:Revenue": "finance"},
}


class Denied:
    def consumers(self, nodes):
        raise ReadError("SELECT on the lineage table is denied.")

    column_edges = describe = consumers


@pytest.fixture
def sentry(lake):
    lake.write(orders())
    return lake.sentry(lineage=LINEAGE)


def test_consumers_come_nearest_first_with_their_kinds_and_owners(sentry):
    found = [
        (d.name, d.kind, d.depth, d.owner) for d in sentry.impact("Main.Sales.Orders").downstream
    ]
    assert found == [
        ("export", "job", 1, None),
        (FEATURES, "table", 1, None),
        (REVENUE, "table", 1, None),
        ("Revenue", "dashboard", 2, "finance"),
        ("churn", "model", 2, None),
    ]


def test_a_walk_says_when_it_was_cut_short_and_survives_cycles(lake):
    lineage = {"edges": {ORDERS: ["a"], "a": ["b"], "b": ["c", ORDERS], "c": ["a"]}}
    sentry = lake.sentry(lineage=lineage)
    assert "lineage.depth" in sentry.impact(ORDERS, depth=2).cut_short
    assert (len(sentry.impact(ORDERS).downstream), sentry.impact(ORDERS).cut_short) == (3, None)
    assert "max_nodes" in lake.sentry(lineage={**lineage, "max_nodes": 2}).impact(ORDERS).cut_short


def test_a_column_is_followed_to_the_model_and_the_rest_is_graded(sentry):
    found = {d.name: d for d in sentry.impact(ORDERS, columns="REGION").downstream}
    assert {name: d.impact for name, d in found.items()} == {
        FEATURES: "breaking",
        "churn": "breaking",
        "export": "at_risk",
        REVENUE: "unaffected",
        "Revenue": "unaffected",
    }
    assert found["churn"].path == (f"{ORDERS}.region", f"{FEATURES}.home", "model:churn")
    assert found[FEATURES].columns == {"home": {"pii": ""}}


def test_asking_about_a_column_says_where_there_is_no_column_lineage(lake, sentry):
    assert sentry.impact(ORDERS, columns="region").untraced == ("export",)
    lake.configure(lineage={"edges": {ORDERS: [REVENUE]}})
    said = " ".join(run("impact", ORDERS, "--column", "region", cwd=lake.folder).out.split())
    assert f"no column lineage from this table to {REVENUE}" in said
    assert "column lineage" not in run("impact", ORDERS, cwd=lake.folder).out


def test_changed_values_put_their_readers_at_risk_and_removed_rows_put_everyone(lake, sentry):
    lake.delta().update({"amount": "amount + 1"}, predicate="order_id = 1")
    impacts = {d.name: d.impact for d in sentry.check().tables[0].downstream}
    assert [name for name in impacts if impacts[name] == "unaffected"] == [FEATURES, "churn"]
    lake.delta().delete("order_id = 1")
    assert {d.impact for d in sentry.check().tables[0].downstream} == {"at_risk"}


@pytest.mark.parametrize(
    ("table", "column", "said"),
    [("main.sales.order", (), f"'{ORDERS}'"), (ORDERS, "regoin", "Did you mean 'region'?")],
)
def test_a_typo_is_an_error_and_not_nothing_downstream(sentry, table, column, said):
    with pytest.raises(ConfigError, match=said):
        sentry.impact(table, columns=column)


def test_dagsters_stored_graph_joins_static_lineage(sentry):
    graph = Graph({FEATURES: ("asset:scores",)}, {"asset:scores": Entity(owner="team:ml")})
    sentry.project.ledger.graphs.put("dagster:other", graph)
    scores = next(d for d in sentry.impact(ORDERS).downstream if d.name == "scores")
    assert (scores.depth, scores.owner) == (2, "team:ml")


def test_unreadable_lineage_is_unknown_and_the_diff_still_runs(lake, sentry):
    lake.append(orders(1000, 1010))
    sentry.project.catalog = Denied()
    found = sentry.check().tables[0]
    assert (found.lineage_error, found.verdict, found.diff.rows.added) == (True, "warn", 10)
    assert "unknown" in found.summary
    assert found.diff.samples == ()  # Any column might be tagged pii.
    lake.write(orders(), "main.dev.orders")
    assert sentry.assess(ORDERS, candidate="main.dev.orders").verdict == "needs_human"


def test_the_gate_covers_ancestors_beyond_the_lineage_depth(lake):
    chain = [ORDERS, *"abcdef"]
    edges = {source: [target] for source, target in zip(chain, [*chain[1:], ORDERS], strict=True)}
    sentry = lake.sentry(lineage={"depth": 1, "edges": edges}, tables={ORDERS: {}, "e": {}})
    assert protected_ancestors_by_node(sentry.project, ["f", ORDERS, "z"]) == {
        "f": {ORDERS, "e"},
        ORDERS: {"e"},
        "z": set(),
    }
