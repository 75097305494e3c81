"""Reverts a write on open-source Delta Lake, by replacing the files that contain its rows.

There any append to the partitions that a MERGE reads makes it fail, so beside a busy writer it
would never commit. Here the files are written once, and only the commit is tried again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from sentry_dagster.backends.spark.delta_log import FILE_NAME, DeltaLog, Files, open_delta_log
from sentry_dagster.backends.spark.revert import SparkReverter
from sentry_dagster.backends.spark.runner import Runner
from sentry_dagster.backends.spark.versions import Versions
from sentry_dagster.diff.revert import Bounds
from sentry_dagster.errors import ReadError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.revert import RevertRequest
from sentry_dagster.model.snapshot import Snapshot


@contextmanager
def open_reverter(
    request: RevertRequest, live: Snapshot, runner: Runner, versions: Versions
) -> Iterator[SparkReverter]:
    """Revert by files where the session has the table's log, and otherwise with a MERGE."""
    if log := open_delta_log(runner, versions.described(live)):
        with log:
            yield FileReverter(request, live, runner, versions, log)
    else:
        yield SparkReverter(request, live, runner, versions)


class FileReverter(SparkReverter):
    """It opens only the files that differ between two versions."""

    def __init__(
        self,
        request: RevertRequest,
        live: Snapshot,
        runner: Runner,
        versions: Versions,
        log: DeltaLog,
    ) -> None:
        super().__init__(request, live, runner, versions)
        self._log = log
        self._only_in = cache(log.only_in)

    def _write(self, checked: Snapshot) -> bool:
        if not self._log.can_replace(checked.version or 0):
            return super()._write(checked)
        old = self._holding(checked)
        new = self._log.write(old, self._rewritten(checked, old))
        ((held,),) = self._query(f"SELECT count(*) FROM {old.view}")
        if new.rows != (expected := held - self.effect.takes_out + self.effect.puts_back):
            raise ReadError(
                f"Reverting {checked.label} would have written {new.rows:,} rows, and not "
                f"{expected:,}, so nothing was reverted. Use `sentry-dagster rollback`."
            )
        # Writing took a while. Appends that land after this last check count as after the revert.
        latest = self._versions.latest(TableName(checked.table))
        if latest is None or not (latest == checked or latest.follows(checked)):
            return False
        between = self._versions.history(latest, (latest.version or 0) - old.version)
        if self.conflicts(checked, latest, between, 0).count:
            return False
        return self._log.commit(new, self.request.revert.mark)

    def _holding(self, checked: Snapshot) -> Files:
        """Find the files with rows to take out. None of those can be from before the write."""
        files = self._only_in(checked.version or 0, self.request.before.version or 0)
        named = (f"{name} AS column_{i}" for i, name in enumerate(self._column_names))
        rows = f"""
            SELECT * FROM (SELECT {", ".join(named)}, {FILE_NAME} FROM {files.view})
            WHERE {self.queries.within(self.effect.bounds)}"""
        found = f"""
            SELECT DISTINCT {FILE_NAME} FROM ({self.queries.labelled(rows)}) AS found
            SEMI JOIN (SELECT whole FROM ({self._changes()}) WHERE side = 1) AS added
              ON found.whole <=> added.whole"""
        names = self._query(found) if self.effect.takes_out else []
        return self._log.named(files, [name for (name,) in names])

    def _rewritten(self, checked: Snapshot, old: Files) -> str:
        """Select the rows of `old` that stay, and the rows to put back."""
        names, rows = self.queries.names, self._rows_in(checked, old, {})
        others = f"""({self.queries.labelled(rows)}) AS found
            ANTI JOIN added ON found.whole <=> added.whole"""
        kept = (others, "staying WHERE place > wanted", "changes WHERE side = -1")
        selects = [f"SELECT {names}, string(NULL) AS change FROM {source}" for source in kept]
        picked = [f"column_{i} AS {name}" for i, name in enumerate(self._column_names)]
        properties = self._source(checked).table.properties
        if properties.get("delta.enableChangeDataFeed", "").lower() == "true":
            selects.append(f"SELECT {names}, IF(side = 1, 'delete', 'insert') FROM changes")
            picked.append("change AS _change_type")
        union = " UNION ALL ".join(selects)
        return f"{self._copies(rows)} SELECT {', '.join(picked)} FROM ({union})"

    def _changes(self) -> str:
        sides = self._sides(self.request.before, self.request.after, {})
        return self.queries.changes(*sides, self._partition)

    def _sides(self, earlier: Snapshot, later: Snapshot, bounds: Bounds) -> tuple[str, str]:
        first, last = earlier.version or 0, later.version or 0
        return (
            self._rows_in(earlier, self._only_in(first, last), bounds),
            self._rows_in(later, self._only_in(last, first), bounds),
        )

    def _written_by(self, snapshot: Snapshot, bounds: Bounds) -> str:
        version = snapshot.version or 0
        return self._rows_in(snapshot, self._only_in(version, version - 1, by_path=True), bounds)

    def _rows_in(self, snapshot: Snapshot, files: Files, bounds: Bounds) -> str:
        return self._rows(replace(self._source(snapshot), relation=files.view), bounds)
