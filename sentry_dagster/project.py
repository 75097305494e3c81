"""A configuration, with the backends, lineage and ledger that it names."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from sentry_dagster.backends import open_backend
from sentry_dagster.backends.base import Backend
from sentry_dagster.config.backends import BackendSettings
from sentry_dagster.config.load import Config
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.lineage.base import LineageProvider
from sentry_dagster.lineage.graph import GraphLineage, static_graph
from sentry_dagster.model.cause import Materialization
from sentry_dagster.model.lineage import Graph, split_node
from sentry_dagster.model.names import TableName
from sentry_dagster.plugins import Plugins

if TYPE_CHECKING:
    from sqlalchemy import URL

    from sentry_dagster.ledger import Ledger

DAGSTER_GRAPHS = "dagster:"
"""The prefix of the names under which Dagster code locations store their graphs in `ledger.graphs`.
"""
DAGSTER_KEY_GRAPHS = "dagster-keys"
"""The prefix for each location's own graph, whose nodes are asset keys and not tables."""


@dataclass(frozen=True)
class Caller:
    """How to report back to whoever started the work: a command, a Dagster run or a program."""

    progress: Callable[[str], None] = logging.getLogger("sentry_dagster").info
    """Receives a line of text about each long wait or step."""
    run_url: Callable[[], str | None] = lambda: None
    """Returns the address of the Dagster run that is doing the work, for links in alerts."""
    materializations: Callable[[str], Sequence[Materialization]] = lambda table: ()
    """Returns Dagster's records of the runs that wrote a table, newest first."""


class Project:
    """A configuration and the connections that it names. Every workflow takes one.

    Make one with `wiring.open_project`. No connection is opened until it is used. `graph` is the
    asset graph of the calling Dagster code location, which `orchestration` sets once it is known.
    """

    def __init__(
        self,
        config: Config,
        plugins: Plugins,
        caller: Caller | None = None,
        graph: Graph | None = None,
    ) -> None:
        self.config = config
        self.graph = graph
        self.plugins = plugins
        self.caller = caller or Caller()
        self._backends: list[tuple[BackendSettings, Backend]] = []
        self._places: dict[str, str] = {}

    def with_config(self, config: Config) -> "Project":
        """Make a project for another configuration, with this one's plugins, caller and graph."""
        return Project(config, self.plugins, self.caller, self.graph)

    def progress(self, message: str) -> None:
        """Tell the caller about a long wait or step."""
        self.caller.progress(message)

    def backend(self, table: str | None = None) -> Backend:
        """Return the backend that a table is in or, with no table, the project's main backend."""
        settings = self.config.backend(table)
        for known, backend in self._backends:
            if known is settings or known == settings:
                return backend
        return self.use_backend(open_backend(settings), table)

    def use_backend(self, backend: Backend, table: str | None = None) -> Backend:
        """Use a backend made elsewhere, such as one with a Dagster resource's credentials."""
        self._backends.insert(0, (self.config.backend(table), backend))
        return backend

    @cached_property
    def ledger(self) -> "Ledger":
        from sentry_dagster.ledger import Ledger
        from sentry_dagster.ledger.database import Database

        return Ledger(Database(self._ledger_url, self._place))

    def tables(self) -> list[TableName]:
        """The protected tables. Globs match `known_tables`."""
        return self.config.protected(self.known_tables() if self.config.globs else ())

    def known_tables(self) -> set[str]:
        """Return every table named by `table_list`, the dbt manifest, the lineage graphs or the
        ledger.
        """
        graphs = self.graphs()
        nodes = {n for g in graphs for n in (*g.entities, *g.edges)}
        nodes |= {n for g in graphs for targets in g.edges.values() for n in targets}
        tables = {node for node in nodes if split_node(node)[0] == "table"}
        return {*tables, *self.config.listed, *self.ledger.baselines.tables()}

    def protected(self, name: str) -> TableName:
        """The table of that name, which must be protected."""
        table = TableName(name)
        if not self.config.protects(table) or table in self.config.globs:
            cause = f"{table} is not a protected table. {suggest(table, self.config.protected())}"
            raise ConfigError(
                f"{cause.rstrip()} To protect it, add it under `tables:` "
                f"in {self.config.path.name}."
            )
        return table

    def select(self, names: str | Iterable[str] = ()) -> list[TableName]:
        """The named tables, or with none every protected table. Finding none is an error."""
        named = [names] if isinstance(names, str) else list(names)
        tables = list(dict.fromkeys(map(self.protected, named))) or self.tables()
        if not tables:
            remedy = (
                "Its globs match no known table: set `table_list` or `dbt_manifest`, or name one."
                if self.config.globs
                else "Add one under `tables:`."
            )
            raise ConfigError(f"{self.config.path} protects no table. {remedy}")
        return tables

    def graphs(self) -> list[Graph]:
        """Return the lineage that needs no catalog: first the configuration's graph, then
        Dagster's.
        """
        stored = self.ledger.graphs.all(DAGSTER_GRAPHS).values()
        return [self._static, *filter(None, [self.graph]), *stored]

    def lineage(self) -> list[LineageProvider]:
        """Every source of lineage, in the order in which they are trusted for owners and tags."""
        return [*self.catalogs(), *map(GraphLineage, self.graphs()[1:])]

    def catalogs(self) -> list[LineageProvider]:
        """The sources of lineage that can tag a column. They need no ledger."""
        return [GraphLineage(self._static), *filter(None, [self.catalog])]

    @cached_property
    def catalog(self) -> LineageProvider | None:
        """The lineage provider for `lineage.type`, made by `from_config` in `lineage.<type>`."""
        kind = self.config.settings.lineage.type
        if kind == "static":
            return None
        module = import_module(f"sentry_dagster.lineage.{kind}")
        provider: LineageProvider = module.from_config(self.config, self.backend())
        return provider

    def table_lease(self, table: str) -> AbstractContextManager[None]:
        """Wait until nobody else is assessing, restoring or publishing the live table."""
        return self.ledger.leases.acquire(f"{self._place(table)} {table}")

    def diff_slot(self) -> AbstractContextManager[None]:
        """Wait for one of the `max_concurrent_diffs` slots, which all processes that use this
        ledger share.
        """
        slots = range(self.config.settings.max_concurrent_diffs)
        return self.ledger.leases.acquire(*(f"diff {slot}" for slot in slots))

    def close(self) -> None:
        for _, backend in self._backends:
            backend.close()
        if "ledger" in self.__dict__:
            self.ledger.database.close()

    def abandon(self) -> None:
        """Stop using the current backends, because a call is stuck.

        Each is closed in the background when its call ends.
        """
        stuck, self._backends = self._backends, []
        for _, backend in stuck:
            threading.Thread(target=backend.close, daemon=True).start()

    @cached_property
    def _static(self) -> Graph:
        return static_graph(self.config.settings.lineage)

    @cached_property
    def _ledger_url(self) -> "URL":
        from sentry_dagster.ledger.database import ledger_url

        secret = self.config.settings.ledger
        return ledger_url(secret.get_secret_value() if secret else None, self.config.folder)

    def _place(self, table: str) -> str:
        """Return the backend location under which the ledger files this table's records.

        With a SQLite ledger, a local path is made relative to the ledger's folder, so that moving
        the whole project keeps its history.
        """
        settings, url = self.config.backend(table), self._ledger_url
        if (location := settings.location) not in self._places:
            place = location
            if url.get_backend_name() == "sqlite" and Path(location).is_absolute():
                place = Path(os.path.relpath(location, Path(url.database or "").parent)).as_posix()
            self._places[location] = place
        return f"{settings.ledger_name}:{self._places[location]}"
