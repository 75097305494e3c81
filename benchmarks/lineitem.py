"""TPC-H `lineitem`, and the changes made to it. Each is generated once, and kept."""

import shutil
from dataclasses import dataclass

import duckdb
from deltalake import write_deltalake

from benchmarks.harness import CACHE, environment, run_quietly, say

APPENDED = 60_000

_LOT = "hash(l_orderkey, l_linenumber) % 1000"
_BUMPED = "(l_quantity + ({})::INT)::DECIMAL(15, 2) AS l_quantity"
_NEW_KEY = "l_orderkey + 1_000_000_000_000 AS l_orderkey"
_MONTH = "1995-06"
_DATES = ("l_shipdate", "l_commitdate", "l_receiptdate")


@dataclass(frozen=True)
class Lineitem:
    scale: float

    @property
    def size(self):
        return f"{6 * self.scale:g}M rows"

    def base(self):
        def generate(path):
            program = environment("tpchgen", "tpchgen-cli==4.0.0") / "tpchgen-cli"
            folder = path.with_name("generated")
            options = ["--scale-factor", str(self.scale), "--tables", "lineitem"]
            run_quietly([program, "parquet", *options, "--output-dir", folder])
            _copy(f"FROM {_quoted(folder / 'lineitem.parquet')}", path)
            shutil.rmtree(folder)

        return self._kept("base.parquet", generate)

    def edited(self):
        """1% of the rows changed, 0.1% removed and 0.1% added, all spread evenly."""
        return self._kept("edited.parquet", lambda path: _copy(_edit(_quoted(self.base())), path))

    def edits(self):
        """The rows that `edited` adds, removes and changes."""
        counts = f"count_if({_LOT} = 11), count_if({_LOT} = 10), count_if({_LOT} < 10)"
        return list(_connect().execute(f"SELECT {counts} FROM {_quoted(self.base())}").fetchone())

    def all_changed(self):
        query = f"SELECT * REPLACE ({_BUMPED.format('true')}) FROM {_quoted(self.base())}"
        return self._kept("all-changed.parquet", lambda path: _copy(query, path))

    def all_changed_with_repeats(self):
        """The same, and 1% of the rows are there twice."""
        rows = f"FROM {_quoted(self.all_changed())}"
        query = f"{rows} UNION ALL {rows} WHERE {_LOT} < 10"
        return self._kept("all-changed-with-repeats.parquet", lambda path: _copy(query, path))

    def overwritten(self):
        """A Delta table whose version 1 replaces `base` with `edited`."""

        def write(table):
            for file in (self.base(), self.edited()):
                write_deltalake(table, _stream(f"FROM {_quoted(file)}"), mode="overwrite")

        return self._kept("overwritten", write)

    def delta_tables(self):
        """`base` and `edited`, each as a Delta table."""

        def as_table(file):
            rows = f"FROM {_quoted(file)}"
            return self._kept(f"{file.stem}-delta", lambda to: write_deltalake(to, _stream(rows)))

        return as_table(self.base()), as_table(self.edited())

    def migrated(self, changed):
        """`base` with that many rows changed, spread evenly: a Delta table, and a DuckDB file."""

        def write(path):
            base = _quoted(self.base())
            hashed = "hash(l_orderkey, l_linenumber)"
            least = f"SELECT max(h) FROM (SELECT {hashed} h FROM {base} ORDER BY h LIMIT {changed})"
            bumped = _BUMPED.format(f"{hashed} <= {_connect().execute(least).fetchone()[0]}")
            rows = f"SELECT * REPLACE ({bumped}) FROM {base}"
            write_deltalake(path / "delta", _stream(rows))
            # reladiff knows no DATE in DuckDB.
            times = ", ".join(f"{name}::TIMESTAMP AS {name}" for name in _DATES)
            _connect().execute(
                f"ATTACH {_quoted(path / 'lake.duckdb')};"
                f" CREATE TABLE lake.lineitem AS SELECT * REPLACE ({times}) FROM ({rows})"
            )

        folder = self._kept(f"migrated-{changed}", write)
        return folder / "delta", folder / "lake.duckdb"

    def load(self, url):
        """Make `base` the PostgreSQL table `lineitem`, with its primary key."""
        import psycopg

        say(f"Loading {self.size} into PostgreSQL")
        base = _quoted(self.base())
        text = self._kept("base.csv", lambda to: _connect().sql(f"FROM {base}").to_csv(str(to)))
        described = _connect().execute(f"DESCRIBE FROM {base}").fetchall()
        columns = ", ".join(f"{name} {kind}" for name, kind, *_ in described)
        with psycopg.connect(url) as connection, text.open("rb") as rows:
            connection.execute(f"CREATE UNLOGGED TABLE lineitem ({columns})")
            with connection.cursor().copy(
                "COPY lineitem FROM STDIN (FORMAT csv, HEADER, FREEZE)"
            ) as copy:
                shutil.copyfileobj(rows, copy)
            connection.execute("ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber)")
            connection.execute("ANALYZE lineitem")

    def partitioned(self):
        """A Delta table by month. Version 1 edits one month, and copies 5 keys of another to it."""

        def write(path):
            rows = f"(SELECT *, strftime(l_shipdate, '%Y-%m') AS month FROM {_quoted(self.base())})"
            write_deltalake(path, _stream(f"FROM {rows}"), partition_by="month")
            other = f"FROM {rows} WHERE month = '1993-02' ORDER BY ALL LIMIT 5"
            copies = f"SELECT * REPLACE ('{_MONTH}' AS month) FROM ({other})"
            month = f"month = '{_MONTH}'"
            edited = _stream(f"{_edit(f'(FROM {rows} WHERE {month})')} UNION ALL {copies}")
            write_deltalake(path, edited, mode="overwrite", predicate=month)

        return self._kept("partitioned", write)

    def appended(self):
        """A Delta table whose version 1 appends new keys."""

        def write(table):
            base = _quoted(self.base())
            write_deltalake(table, _stream(f"FROM {base}"))
            new = f"SELECT * REPLACE ({_NEW_KEY}) FROM {base} LIMIT {APPENDED}"
            write_deltalake(table, _stream(new), mode="append")

        return self._kept("appended", write)

    def next_days(self):
        """A Delta table whose version 1 appends its next 24 days. Keys grow with the date."""

        def write(table):
            key = "l_orderkey + (l_commitdate - DATE '1992-01-01') * 10_000_000_000 AS l_orderkey"
            rows = f"SELECT * REPLACE ({key}) FROM {_quoted(self.base())} WHERE l_commitdate"
            day = "DATE '1998-07-01'"
            write_deltalake(table, _stream(f"{rows} < {day}"))
            write_deltalake(table, _stream(f"{rows} BETWEEN {day} AND {day} + 23"), mode="append")

        return self._kept("next-days", write)

    def _kept(self, name, make):
        path = CACHE / "data" / f"scale-{self.scale:g}" / name
        if not path.exists():
            say(f"Generating {name} at {self.size}")
            unfinished = path.with_name(f"unfinished-{name}")
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(unfinished, ignore_errors=True)
            make(unfinished)
            unfinished.rename(path)
        return path


def _edit(rows):
    kept = f"SELECT * REPLACE ({_BUMPED.format(f'{_LOT} < 10')}) FROM {rows} WHERE {_LOT} <> 10"
    return f"{kept} UNION ALL SELECT * REPLACE ({_NEW_KEY}) FROM {rows} WHERE {_LOT} = 11"


def _connect():
    settings = {"autoinstall_known_extensions": False, "memory_limit": "4GB"}
    connection = duckdb.connect(config=settings)
    connection.execute("SET enable_progress_bar = false")
    return connection


def _copy(query, path):
    _connect().execute(f"COPY ({query}) TO {_quoted(path)} (FORMAT parquet)")


def _stream(query):
    return _connect().sql(query).to_arrow_reader()


def _quoted(path):
    return "'" + str(path).replace("'", "''") + "'"
