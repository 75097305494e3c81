"""Stored lineage: each code location's asset graph, and copies of a catalog's."""

import sqlalchemy as sa

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import graphs
from sentry_dagster.model.codec import dump, fingerprint, load
from sentry_dagster.model.lineage import Graph


class Graphs:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._parsed: dict[str, tuple[str, Graph]] = {}

    def put(self, source: str, graph: Graph) -> None:
        """Replace the stored graph of a source. Nothing is written if the graph is unchanged."""
        row = {"fingerprint": fingerprint(graph), "body": dump(graph)}
        if self._fingerprints().get(source) != row["fingerprint"]:
            insert = self._db.insert(graphs).values(source=source, **row)
            with self._db.write() as connection:
                connection.execute(
                    insert.on_conflict_do_update(index_elements=["source"], set_=row)
                )

    def get(self, source: str) -> Graph | None:
        return self.all(source).get(source)

    def all(self, prefix: str = "") -> dict[str, Graph]:
        """The graphs whose source starts with `prefix`."""
        stored = {s: mark for s, mark in self._fingerprints().items() if s.startswith(prefix)}
        for source, mark in stored.items():
            if source not in self._parsed or self._parsed[source][0] != mark:
                for row in self._db.read(sa.select(graphs).where(graphs.c.source == source)):
                    self._parsed[source] = row.fingerprint, load(Graph, row.body)
        return {source: self._parsed[source][1] for source in stored if source in self._parsed}

    def remove(self, source: str) -> None:
        with self._db.write() as connection:
            connection.execute(graphs.delete().where(graphs.c.source == source))

    def _fingerprints(self) -> dict[str, str]:
        query = sa.select(graphs.c.source, graphs.c.fingerprint).order_by(graphs.c.source)
        return dict(self._db.read(query))
