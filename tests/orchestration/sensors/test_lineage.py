import dagster as dg
import pytest

from sentry_dagster.assessment.lineage_copy import read_lineage, stored_copy
from sentry_dagster.errors import ReadError
from sentry_dagster.lineage.graph import GraphLineage
from sentry_dagster.model.lineage import Entity, Graph
from sentry_dagster.project import Project
from tests.support.lake import ORDERS, orders
from tests.support.runs import T, asset, run
from tests.support.sensors import Clock, Ticks

pytestmark = pytest.mark.slow

EXPORT, REVENUE = "main.finance.export", "main.sales.revenue"
YEAR = 365 * 24 * 3600


class Catalog(GraphLineage):
    """Like Unity Catalog, it cuts an answer short, and sometimes gives none."""

    def __init__(self):
        self.edges, self.entities, self.down, self.most = {}, {}, False, 1000
        super().__init__(Graph(self.edges, self.entities))

    def consumers(self, nodes):
        if self.down:
            raise ReadError("The catalog refused.")
        found = super().consumers(nodes)
        kept = sorted({to for readers in found.values() for to in readers})[: self.most]
        return {node: [to for to in readers if to in kept] for node, readers in found.items()}


@pytest.fixture
def catalog(monkeypatch):
    monkeypatch.setattr(Project, "catalog", made := Catalog())
    return made


def lineage(lake, **settings):
    assets = [asset(REVENUE.split("."), T)]
    return Ticks("sentry_lineage", lake.configure(lineage=settings), assets)


def observed(result):
    events = [e for e in result.all_events if e.event_type_value == "ASSET_OBSERVATION"]
    found = [event.event_specific_data.asset_observation for event in events]
    assert all(observation.asset_key == T for observation in found)
    return [{name: entry.value for name, entry in each.metadata.items()} for each in found]


def outside(ticks):
    ticks.reload()
    specs = [spec for spec in ticks.defs.resolve_all_asset_specs() if spec.key.path[0] == "outside"]
    return {
        "/".join(spec.key.path[1:]): sorted(dep.asset_key.path[-1] for dep in spec.deps)
        for spec in specs
    }


def test_consumers_that_come_and_go_are_recorded_on_the_asset(lake, catalog, monkeypatch):
    clock = Clock(monkeypatch)
    settings = {"type": "datahub", "datahub": {"server": "http://127.0.0.1:9"}}
    config = lake.configure(lineage=settings, sensors={"lineage": {"interval": "365d"}})
    ticks = Ticks("sentry_lineage", config, [asset(REVENUE.split("."), T)])
    ticks.cursor = '{"format":1,"done":"lineage-00000000-0000000000000000"}'
    catalog.edges[ORDERS] = ("job:7",)
    [first] = observed(ticks.step())
    assert (first["consumers"], "consumers added" in first) == (2, False)
    catalog.edges.update({ORDERS: (EXPORT,), REVENUE: ("dashboard:9",)})
    catalog.entities["dashboard:9"] = Entity("Board <b>", tags={"certified": "true"})
    assert (ticks.tick(), ticks.said) == ([], "The copy of the lineage is up to date.")

    clock.ahead = YEAR
    [change] = observed(ticks.step())
    assert change["consumers added"] == f"table {EXPORT} and dashboard Board <b>"
    assert change["consumers gone"] == "job 7"
    assert change["lineage warning"] == (
        f"New table {EXPORT} is not protected and runs outside Dagster, so a hold does not stop "
        "it. New dashboard Board <b> is certified and runs outside Dagster, so a hold does not "
        "stop it."
    )
    ticks.tick()
    clock.ahead = 2 * YEAR
    assert observed(ticks.step()) == []


def test_an_unreadable_catalog_is_tried_again_and_loses_no_consumer(lake, catalog):
    catalog.edges[ORDERS] = ("job:7",)
    ticks = lineage(lake)
    ticks.step()
    assert ticks.logged == ["Reading the lineage, because there is no copy of it yet."]
    ticks.tick()
    lake.configure(lineage={"depth": 2})
    catalog.down = True
    failed = ticks.step()
    assert (failed.success, observed(failed)) == (False, [])
    assert outside(ticks) == {"job/7": ["orders"]}
    catalog.down = False
    assert ticks.step().success


def test_outside_consumers_show_in_the_graph_and_leave_it_again(lake):
    edges = {
        ORDERS: [EXPORT, REVENUE, "dashboard:Café sales", "dashboard:Cafè sales"],
        EXPORT: ["job:Nightly"],
        REVENUE: ["job:Nightly", "query:Ad hoc"],
        "job:Nightly": [EXPORT, ORDERS],
    }
    ticks = lineage(lake, edges=edges)
    assert outside(ticks) == {}
    ticks.step()
    shown = outside(ticks)
    assert shown.pop("table/main/finance/export") == ["orders"]
    assert shown.pop("job/Nightly") == ["export", "revenue"]
    assert [(key[:20], deps) for key, deps in shown.items()] == [
        ("dashboard/Caf_sales_", ["orders"])
    ] * 2
    assert ticks.tick() == [], "showing them changes no lineage"

    lake.configure()
    lake.write(orders())
    assert run(ticks.defs, dg.AssetSelection.all()).made == {"orders", "revenue"}
    assert "job Nightly" in observed(ticks.step())[0]["consumers gone"]
    assert outside(ticks) == {}
    assert stored_copy(lake.sentry().project).entities.keys() <= {ORDERS, REVENUE}

    ticks.tick()
    lake.configure(lineage={"edges": edges})
    assert "job Nightly" in observed(ticks.step())[0]["consumers added"]


def test_loading_the_copy_opens_no_backend_or_catalog(lake, monkeypatch):
    ticks = lineage(lake, edges={ORDERS: "job:7"})
    ticks.step()
    monkeypatch.delattr(Project, "backend")
    monkeypatch.delattr(Project, "catalog")
    assert outside(ticks) == {"job/7": ["orders"]}
    lake.configure(sensors={"lineage": {"show": False}})
    assert outside(ticks) == {}


def test_an_answer_that_the_catalog_cut_short_is_asked_for_in_parts(lake, catalog):
    tables = [f"main.sales.t{n}" for n in range(5)]
    catalog.edges.update({table: (f"job:{table}", f"query:{table}") for table in tables})
    catalog.most = 5
    project = lake.sentry(lineage={"max_nodes": 3, "depth": 1}).project
    assert read_lineage(project, tables).edges == catalog.edges
    catalog.edges[tables[0]] = tuple(f"job:{n}" for n in range(9))
    with pytest.raises(ReadError, match=r"over 3 consumers\. Raise lineage\.max_nodes"):
        read_lineage(project, tables)


@pytest.mark.spark
@pytest.mark.exhaustive
def test_a_new_reader_in_unity_catalog_is_recorded_on_the_asset(warehouse, monkeypatch):
    clock = Clock(monkeypatch)
    warehouse.record_lineage(ORDERS, entity_type="JOB", entity_id="7")
    config = warehouse.configure(
        tables={ORDERS: {}},
        lineage={"type": "databricks", "depth": 1},
        sensors={"lineage": {"interval": "365d"}},
    )
    ticks = Ticks("sentry_lineage", config)
    [first] = observed(ticks.step())
    assert (first["consumers"], ticks.tick()) == (1, [])
    warehouse.record_lineage(ORDERS, entity_type="DASHBOARD_V3", entity_id="9")
    warehouse.routes["/api/2.0/lakeview/dashboards/9"] = {"display_name": "Board"}
    clock.ahead = YEAR
    [change] = observed(ticks.step())
    assert change["consumers added"] == "dashboard Board"
    assert outside(ticks) == {"job/job_7": ["orders"], "dashboard/Board": ["orders"]}
