"""Stored lineage: each code location's asset graph, and copies of a catalog's."""

import sqlalchemy as sa

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import graphs
from sentry_dagster.model.codec import dump, fingerprint, load
from sentry_dagster.model.lineage import Graph

_parsed: dict[str, tuple[str, Graph]] = {}
"""The fingerprint and the graph that this process last read or stored under each source."""


class Graphs:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, source: str, graph: Graph) -> None:
        """Replace the stored graph of a source. Nothing is written if the graph is unchanged."""
        body = dump(graph)
        row = {"fingerprint": fingerprint(body), "body": body}
        _parsed[source] = row["fingerprint"], graph
        if self.fingerprints().get(source) != row["fingerprint"]:
            insert = self._db.insert(graphs).values(source=source, **row)
            with self._db.write() as connection:
                connection.execute(
                    insert.on_conflict_do_update(index_elements=["source"], set_=row)
                )

    def get(self, source: str) -> Graph | None:
        return self.all(source).get(source)

    def all(self, prefix: str = "") -> dict[str, Graph]:
        """The graphs whose source starts with `prefix`."""
        stored = {s: mark for s, mark in self.fingerprints().items() if s.startswith(prefix)}
        found = {}
        for source, mark in stored.items():
            if (known := _parsed.get(source)) and known[0] == mark:
                found[source] = known[1]
                continue
            for row in self._db.read(sa.select(graphs).where(graphs.c.source == source)):
                found[source] = load(Graph, row.body)
                _parsed[source] = row.fingerprint, found[source]
        return found

    def remove(self, source: str) -> None:
        with self._db.write() as connection:
            connection.execute(graphs.delete().where(graphs.c.source == source))

    def fingerprints(self) -> dict[str, str]:
        """Return a digest of each source's graph."""
        query = sa.select(graphs.c.source, graphs.c.fingerprint).order_by(graphs.c.source)
        return dict(self._db.read(query))
