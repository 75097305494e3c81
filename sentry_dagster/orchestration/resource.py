"""The `sentry` resource: the configuration, the workflows and the gate, inside a run or a tick."""

from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field, PrivateAttr

from sentry_dagster.api import Sentry
from sentry_dagster.config.load import Config
from sentry_dagster.errors import LedgerError
from sentry_dagster.model.cause import Materialization
from sentry_dagster.model.lineage import Graph
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.config_reuse import current_config
from sentry_dagster.orchestration.coverage import Coverage
from sentry_dagster.orchestration.gate import Gate
from sentry_dagster.orchestration.locations import Locations, own_graph, record
from sentry_dagster.orchestration.records import materializations
from sentry_dagster.project import Caller, Project
from sentry_dagster.wiring import PLUGINS

if TYPE_CHECKING:
    from sentry_dagster.ledger import Ledger

RESOURCE = "sentry"


class _WithoutLedger(Project):
    """A project that refuses to use the default SQLite ledger, which runs might not share."""

    @property
    def ledger(self) -> "Ledger":
        raise LedgerError(
            "This Dagster instance keeps its own storage in a shared database, but "
            f"{self.config.path.name} has no `ledger`, so each run could start with an empty "
            "SQLite file and forget what is held. Set `ledger` to a PostgreSQL URL, or to a "
            "SQLite path that every run shares."
        )


class _Session:
    """What the resource has opened, and knows, for the length of one run or tick."""

    def __init__(self, config: Config, instance: dg.DagsterInstance | None) -> None:
        shared = instance is not None and not internals.storage_is_local(instance)
        kind = _WithoutLedger if shared and config.settings.ledger is None else Project
        self.run_url: str | None = None
        self._instance = instance
        caller = Caller(run_url=lambda: self.run_url, materializations=self._materializations)
        self.project = kind(config, PLUGINS, caller)
        self.locations = Locations(config.protects, Graph())
        self.gates: dict[tuple[str, int], Gate] = {}
        self.graph: internals.AssetGraph | None = None
        self._own: Graph | None = None

    def learn(self, source: object) -> None:
        """Merge this location's asset graph with those that other locations have stored.

        The ledger is read on every call, since the other locations may have changed.
        """
        if self._own is None:
            self.graph = internals.AssetGraph.of(source, self._instance)
            assets = internals.location_assets(source)
            self._own = own_graph(Coverage.of(self.project.config, assets))
        try:
            self.locations = record(self.project, self._own, loading=False)
        except LedgerError:  # The gate gets the same error when it is asked, and reports it.
            if not self.locations.own.entities:
                self.locations = Locations(self.project.config.protects, self._own)
                self.project.graph = self.locations.merged()

    def _materializations(self, table: str) -> list[Materialization]:
        key = self.locations.key(table)
        return list(materializations(self._instance, key)) if self._instance and key else []


class SentryResource(dg.ConfigurableResource["SentryResource"]):
    """Change safety for the tables in a sentry.yml. Its resource key is `sentry`.

    Example:
        .. code-block:: python

            @dg.asset(deps=[["main", "sales", "orders"]])
            def revenue(sentry: SentryResource) -> None:
                version = sentry.snapshot("main.sales.orders").version
                spark.sql(f"SELECT ... FROM main.sales.orders VERSION AS OF {version}")
    """

    config_path: str | None = Field(
        None,
        description="The path of sentry.yml. By default it is named by SENTRY_DAGSTER_CONFIG, "
        "or found in the working folder or a parent.",
    )
    _state: dict[str, Any] = PrivateAttr(default_factory=dict)

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        self._state = {"instance": context.instance}

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        if "session" in self._state:
            self._session.project.close()

    @property
    def project(self) -> Project:
        """The `Project` for workflows. In a step it has the asset graph and the run's URL."""
        return self.gate.project

    @property
    def client(self) -> Sentry:
        """The Python API, on this resource's project."""
        return Sentry(self.project)

    @property
    def gate(self) -> Gate:
        """The gate, with the answers that it has given to the current step."""
        session, context = self._session, internals.current_context()
        if context is None:
            return Gate(session.project, session.locations, graph=session.graph)
        step = (internals.step_key(context), context.retry_number)
        if step not in session.gates:
            if site := session.project.config.settings.dagster_url:
                session.run_url = f"{site.rstrip('/')}/runs/{context.run.run_id}"
            session.learn(context.job_def)
            session.gates[step] = Gate(session.project, session.locations, context, session.graph)
        return session.gates[step]

    def snapshot(self, table: str) -> Snapshot:
        """The version of a protected table that the gate let through, or a failure if it is held.

        Read exactly this version. The guard then does not check that table again after the step.
        """
        return self.gate.pin(self.project.protected(table))

    def learn(self, repository: object) -> None:
        """Load the asset graph from `context.repository_def`. Call it outside a run, as in a
        sensor.
        """
        if repository is not None:
            self._session.learn(repository)

    def prepare(self, project: Project) -> None:
        """Called once on each new project, before it is used. For subclasses."""

    @property
    def _session(self) -> _Session:
        if "session" not in self._state:
            config = current_config(self.config_path)
            opened = _Session(config, self._state.get("instance"))
            self.prepare(opened.project)
            self._state["session"] = opened
        session: _Session = self._state["session"]
        return session
