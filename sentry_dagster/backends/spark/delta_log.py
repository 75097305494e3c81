"""A table's transaction log, through open-source Delta Lake's own classes in the session's JVM.

SQL cannot read chosen files, nor commit at a chosen version. Databricks and Spark Connect do not
have these classes.
"""

import itertools
import json
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from sentry_dagster.backends.spark.catalog import Description
from sentry_dagster.backends.spark.delta_commit import Action, Position, can_commit, is_append
from sentry_dagster.backends.spark.runner import Runner
from sentry_dagster.backends.spark.session import SessionRunner
from sentry_dagster.model.names import TableName

FILE_NAME = "sentry_dagster_file"
"""The column in which a view of files has the name of each row's file."""


@dataclass(frozen=True)
class Files:
    """Some data files of one version. `view` reads their rows, without the deleted ones."""

    version: int
    adds: Any
    """A Scala sequence of Delta's `AddFile`."""
    view: str


@dataclass(frozen=True)
class Replacement:
    """The `actions` that would put in use some new files, which are in the table's folder."""

    actions: Sequence[Action]
    follows: Sequence[Action]
    """The commit of the version that they were written for."""
    start: Position

    @property
    def rows(self) -> int:
        adds = filter(None, (action.get("add") for action in self.actions))
        return sum(json.loads(add["stats"])["numRecords"] for add in adds)


def open_delta_log(runner: Runner, table: Description) -> "DeltaLog | None":
    """Return None if the session lacks Delta's classes, or if a catalog takes the commits."""
    if not isinstance(runner, SessionRunner) or table.catalog_commits or not table.versioned:
        return None
    with runner.session() as session:
        from py4j.java_gateway import JavaClass  # type: ignore[import-untyped]

        jvm = getattr(session, "_jvm", None)
        if jvm is None or not isinstance(jvm.org.apache.spark.sql.delta.DeltaLog, JavaClass):
            return None
        tables = jvm.io.delta.tables.DeltaTable
        log = tables.forName(session._jsparkSession, table.name.sql).deltaLog()
        return DeltaLog(runner, table.name, jvm, log)


class DeltaLog(ExitStack):
    """Closing it drops the temporary views that it made."""

    def __init__(self, runner: SessionRunner, name: TableName, jvm: Any, log: Any) -> None:
        super().__init__()
        self._runner, self._name, self._jvm, self._log = runner, name, jvm, log
        self._hadoop = log.newDeltaHadoopConf()
        self._snapshots: dict[int, Any] = {}

    def only_in(self, version: int, other: int, by_path: bool = False) -> Files:
        """Return the files that one version has and another lacks.

        Unless they are compared `by_path`, a file with other rows deleted is another file.
        """
        parts = ("path",) if by_path else ("path", "deletionVector")
        same = " AND ".join(f"mine.{part} <=> theirs.{part}" for part in parts)
        with self._runner.session() as session:
            mine, theirs = (self._snapshot(number).allFiles() for number in (version, other))
            on = self._jvm.org.apache.spark.sql.functions.expr(same)
            rows = mine.alias("mine").join(theirs.alias("theirs"), on, "left_anti")
            adds = getattr(rows, "as")(mine.encoder()).collectAsList()
            return self._files(session, version, adds)

    def named(self, files: Files, names: Sequence[str]) -> Files:
        """Keep the files that have one of these names, in whichever folder."""
        with self._runner.session() as session:
            wanted = set(map(unquote, names))
            adds = [add for add in self._list(files.adds) if add.toPath().getName() in wanted]
            return self._files(session, files.version, adds)

    def can_replace(self, version: int) -> bool:
        """Whether the table has only features that are known here, and new files get statistics."""
        with self._runner.session() as session:
            metadata = json.loads(self._snapshot(version).metadata().json())["metaData"]
            counted = session.conf.get("spark.databricks.delta.stats.collect", "true") == "true"
            return counted and can_commit(self._writer_features(version), metadata["configuration"])

    def write(self, old: Files, query: str) -> Replacement:
        """Write a query's rows as the files that are to replace some others, and commit nothing.

        Delta enforces the table's constraints, and writes the rows that have a `_change_type` for
        the change data feed.
        """
        with self._runner.session() as session:
            snapshot, scala = self._snapshot(old.version), self._jvm.scala
            transaction = self._log.startTransaction(scala.Option.empty(), scala.Some(snapshot))
            written = self._list(transaction.writeFiles(session.sql(query)._jdf))
            removals = [add.remove() for add in self._list(old.adds)]
            last_row_id = -1 if "rowTracking" in self._writer_features(old.version) else None
            domains = [
                json.loads(domain.json()) for domain in self._list(snapshot.domainMetadata())
            ]
            follows = self._read(old.version)
            return Replacement(
                [json.loads(action.json()) for action in (*removals, *written)],
                follows,
                Position(old.version - 1, last_row_id).after([*domains, *follows]),
            )

    def commit(self, replacement: Replacement, note: str) -> bool:
        """Commit a replacement after any appends, with a note as its `userMetadata`.

        Return False, with the table unchanged, if any other kind of commit has come first.
        """
        position = start = replacement.start
        with self._runner.session() as session:
            # A table that was created again has other commits under the same numbers.
            while self._read(start.version) == replacement.follows:
                following = position.version + 1
                if self._create(following, position.commit(replacement.actions, note)):
                    session.catalog.refreshTable(self._name.sql)
                    return True
                if not is_append(rival := self._read(following)):
                    break
                position = position.after(rival)
        return False

    def _read(self, version: int) -> list[Action]:
        lines = self._log.store().read(self._path(version), self._hadoop).mkString("\n")
        return [json.loads(line) for line in lines.split("\n") if line.strip()]

    def _create(self, version: int, actions: Sequence[Action]) -> bool:
        """Write a commit's file through the table's log store, unless the version is taken."""
        from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped]

        lines = self._seq(["\n".join(map(json.dumps, actions))]).iterator()
        try:
            self._log.store().write(self._path(version), lines, False, self._hadoop)
        except Py4JJavaError as error:
            if error.java_exception.getClass().getSimpleName() != "FileAlreadyExistsException":
                raise
            return False
        return True

    def _path(self, version: int) -> Any:
        return self._jvm.org.apache.hadoop.fs.Path(self._log.logPath(), f"{version:020}.json")

    def _writer_features(self, version: int) -> list[str]:
        protocol = json.loads(self._snapshot(version).protocol().json())["protocol"]
        return list(protocol.get("writerFeatures", ()))

    def _snapshot(self, version: int) -> Any:
        if version not in self._snapshots:
            self._snapshots[version] = _call(self._log, "getSnapshotAt", version)
        return self._snapshots[version]

    def _files(self, session: Any, version: int, adds: Any) -> Files:
        adds, view = self._seq(adds), f"sentry_dagster_{uuid.uuid4().hex}"
        rows = _call(self._log, "createDataFrame", self._snapshot(version), adds)
        name = self._jvm.org.apache.spark.sql.functions.expr("_metadata.file_name")
        rows.withColumn(FILE_NAME, name).createTempView(view)
        self.callback(session.catalog.dropTempView, view)
        return Files(version, adds, view)

    def _seq(self, items: Any) -> Any:
        return self._jvm.scala.jdk.javaapi.CollectionConverters.asScala(items).toSeq()

    def _list(self, items: Any) -> list[Any]:
        return list(self._jvm.scala.jdk.javaapi.CollectionConverters.asJava(items))


def _call(target: Any, method: str, *arguments: Any) -> Any:
    """Call a Scala method with its other parameters' defaults, which differ between releases."""
    members = set(dir(target))
    names = (f"{method}$default${n}" for n in itertools.count(len(arguments) + 1))
    defaults = [
        getattr(target, name)() for name in itertools.takewhile(members.__contains__, names)
    ]
    return getattr(target, method)(*arguments, *defaults)
