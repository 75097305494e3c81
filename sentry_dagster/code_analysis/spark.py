"""What calls to PySpark, Delta Lake and dbutils read, write and return."""

import re
from dataclasses import dataclass, field, replace

from sentry_dagster.code_analysis.facts import Assertion, Run
from sentry_dagster.code_analysis.predicates import column_test
from sentry_dagster.code_analysis.session import HOLE, Frame, Session, hole, joined, shown
from sentry_dagster.code_analysis.sql import read_sql
from sentry_dagster.code_analysis.stars import follow_columns
from sentry_dagster.code_analysis.values import (
    Call,
    Column,
    DeltaTable,
    Measure,
    RowTest,
    Unknown,
    Value,
    Writer,
    Written,
    columns_of,
    formatted,
    text_of,
    update,
)

_SAME_ROWS = re.compile(
    "select|selectExpr|withColumns?|withWatermark|alias|cache|persist|repartition|coalesce|orderBy"
    "|sort|limit|fillna|fill|hint|localCheckpoint|distinct|filter|where|drop|withColumnRenamed"
)
_FILE_FORMATS = ("parquet", "csv", "json", "orc", "text", "xml")
_TEMPORARY_VIEW = re.compile(r"create(OrReplace)?(Global)?TempView|registerTempTable")
_READER = re.compile(r"(^|\.)(read|readStream)(\.|$)")
_SESSION = re.compile(r"spark|session|sqlcontext|getorcreate", re.I)
_CREATES = ("saveAsTable", "toTable", "writeTo", "save_as_table", "to_table")
_EXECUTES = re.compile(
    r"execute(many|script)?|(run|exec|execute)_?(driver_)?(sql|query|statement)", re.I
)
_QUERIES = ("read_sql", "read_sql_query", "read_database", "read_database_uri")
"""The functions of pandas and Polars that run a query."""
_SELECTS = re.compile(r"[\s(]*(SELECT|WITH)\s", re.I)
_WRITING_SQL = re.compile(
    r"\s*(INSERT\s+(INTO|OVERWRITE)|(MERGE|COPY)\s+INTO|DELETE\s+FROM|UPDATE\s+\S+\s+SET"
    r"|(CREATE(\s+OR\s+REPLACE)?|ALTER|DROP|TRUNCATE)\s+TABLE)\s",
    re.I,
)
_ONLY_SHOWS = re.compile(
    r"p?print|display|echo|log|debug|info|warn(ing)?|critical|\w*(error|exception)|assert\w+"
    r"|(starts|ends)with|len|isinstance|parse(_one)?",
    re.I,
)
_MERGE_CLAUSE = re.compile(r"when_?(not_?)?matched", re.I)
_MERGING = object()
"""Represents a merge builder whose target is already recorded, so its clauses record nothing more.
"""
_EFFECTFUL_METHOD = re.compile(
    r"(^|\.)(saveAsTable|insertInto|writeTo|toTable|notebook\.run|(spark|\w*[sS]ession)\.sql)$"
)
_WRITING_HELPER = re.compile(r"(^|_)((over)?write|save|merge|upsert|insert|append|publish)(_|$)")
_FULL_NAME = re.compile(r"[\w`⟦⟧-]+(\.[\w`⟦⟧-]+){2}")
_WIDGET = re.compile(r"widgets\.(text|dropdown|combobox|multiselect)$")


@dataclass(frozen=True, eq=False)
class CheckedRows(Frame):
    """An intermediate result of a data check, such as the rows of `subject` that meet
    `condition`.
    """

    subject: Frame = field(default_factory=Frame)
    picks: str = ""
    columns: tuple[str, ...] = ()
    condition: str = ""


def attribute(owner: Value, name: str, session: Session) -> Value:
    if name in ("write", "writeStream") and not isinstance(owner, Writer):
        return Writer(owner if isinstance(owner, Frame) else Frame())
    if isinstance(owner, Frame):
        if name == "columns":
            return Measure("columns", owner)
        if name == "sparkSession" or _EFFECTFUL_METHOD.search(name):
            return Unknown(name)
        return owner if name in ("na", "rdd") else Column(name)
    if isinstance(owner, Unknown):
        if owner.path.endswith("parse_args"):
            return session.parameters.get(name.replace("_", "-")) or session.parameter(name)
        return Unknown(f"{owner.path[-200:]}.{name}")
    return Unknown(name)


def is_effectful_method(value: Value) -> bool:
    """Return whether the value is an uncalled method that writes or runs code, such as
    `spark.sql`.
    """
    return isinstance(value, Unknown) and bool(_EFFECTFUL_METHOD.search(value.path))


def record_possible_write(value: Value, line: int, session: Session) -> None:
    """Record a possible write when a `DeltaTable` is passed to code that is not analysed."""
    if isinstance(value, DeltaTable):
        session.write(value.name, line, Frame())


def spark_call(call: Call, session: Session) -> Value:
    """Record what the call does, and return what is known of its result."""
    for handler in (_settings, _write, _delta, _read, _transform, _column):
        if (result := handler(call, session)) is not None:
            return follow_columns(result, call, session) if handler is _transform else result
    if not _ONLY_SHOWS.fullmatch(call.name):
        _helper(call, session)
    return joined(call.frames) if call.frames else Unknown(call.path)


def _helper(call: Call, session: Session) -> None:
    """Guess what a call to an unknown function does, from its name and arguments.

    For example, `upsert(rows, "main.sales.orders")` counts as a write to that table.
    """
    given = [*call.args, *(v for k, v in call.keywords.items() if not re.match("source|src", k))]
    for value in given:
        record_possible_write(value, call.line, session)
        if isinstance(value, str) and _WRITING_SQL.match(value):
            _sql(Call(None, "sql", call.line, [value]), session)
    module = call.text(0, "name") if call.name in ("import_module", "__import__") else ""
    if call.path in (".exec", ".eval") or call.path.startswith("runpy.") or HOLE.search(module):
        session.opaque.append(call.line)
    elif module:
        session.imports.append(module)
    elif len(call.args) + len(call.keywords) > 1 and _WRITING_HELPER.search(call.name):
        for value in given:
            if isinstance(value, str) and _FULL_NAME.fullmatch(value):
                session.write(value, call.line, joined(call.frames))


def _settings(call: Call, session: Session) -> Value | None:
    path, first = call.path, call.text(0, "name", "key")
    if path.endswith(("widgets.get", "conf.get", ".getArgument")):
        default = call.argument(1, "default", "defaultValue")
        return session.parameters.get(first, hole(first) if default is None else default)
    if _WIDGET.search(path):
        if default := call.text(1, "defaultValue"):
            session.declare(first, default)
    elif path.endswith(".add_argument") and "default" in call.keywords:
        # A positional argument or a short flag may be passed without appearing among the
        # parameters, so its default cannot be trusted.
        if first.startswith("--") and len(call.args) == 1:
            session.declare(first[2:].replace("-", "_"), text_of(call.keywords["default"]))
    elif path.endswith("conf.set"):
        session.parameters[first] = call.text(1, "value")
    elif call.name == "setCurrentCatalog":
        session.use_catalog(first)
    elif call.name == "setCurrentDatabase":
        session.use(first)
    elif path.endswith("notebook.run"):
        given: dict[str, Value] = {}
        update(given, call.argument(2, "arguments") or {})
        parameters = tuple((name, text_of(value)) for name, value in given.items())
        session.runs.append(Run(call.line, shown(call.text(0, "path")), parameters))
    else:
        return None
    return Unknown()


def _write(call: Call, session: Session) -> Value | None:
    owner, name = call.owner, call.name
    frame = owner.frame if isinstance(owner, Writer) else next(iter(call.frames), Frame())
    if (
        name in (*_CREATES, "insertInto", "mergeInto")
        or (name == "table" and isinstance(owner, Writer))
        or call.path.endswith(
            ("catalog.createTable", "catalog.createExternalTable", "tables.delete")
        )
    ):
        target = call.text(0, "name", "tableName", "table", "table_name", "full_name")
        session.write(target, call.line, frame, creates=name in _CREATES)
        return _MERGING if name == "mergeInto" else Unknown()
    if name in ("to_sql", "write_database") and (call.args or call.keywords):
        target = call.text(0, "name", "table_name")
        schema = f"{text_of(call.keywords['schema'])}." if "schema" in call.keywords else ""
        session.write_elsewhere(schema + target, call.line, frame)
    elif name == "write_pandas":
        session.write_elsewhere(call.text(2, "table_name"), call.line, frame)
    elif name in ("to_delta", "write_delta", "write_deltalake"):
        session.save(call.text(0, "path", "target", "table_or_uri"), call.line, frame, "write")
    elif name in ("create_table", "write_table", "drop_table") and (
        call.keywords.keys() & {"df", "name"} or isinstance(call.argument(0), str)
    ):
        session.write(call.text(0, "name"), call.line, frame)
    elif _TEMPORARY_VIEW.fullmatch(name):
        session.define_view(call.text(0, "name"), frame)
    else:
        return _writer(owner, call, session) if isinstance(owner, Writer) else None
    return Unknown()


def _writer(writer: Writer, call: Call, session: Session) -> Value:
    name, frame = call.name, writer.frame
    if name == "mode" and call.text(0).lower() == "append":
        return replace(writer, frame=Frame(frame.sources, frame, appended=True))
    if name == "format":
        return replace(writer, format=call.text(0).lower())
    if name in ("option", "options"):
        given = (
            {call.text(0, "key"): call.argument(1, "value")} if name == "option" else call.keywords
        )
        options = {key.lower(): text_of(value) for key, value in given.items()}
        path, table = options.get("path", writer.path), options.get("dbtable", writer.table)
        return replace(writer, path=path, table=table)
    if name not in ("save", "start", "jdbc", *_FILE_FORMATS):
        return writer
    path = call.text(0, "path") if call.argument(0, "path") else writer.path
    if table := (call.text(1, "table") if name == "jdbc" else writer.table):
        session.write_elsewhere(table, call.line, frame)
    elif path or (name == "save" and writer.format not in ("noop", "console", "kafka")):
        is_table = writer.format == "delta" and name not in _FILE_FORMATS
        session.save(path or hole("path"), call.line, frame, "write" if is_table else "export")
    return Unknown()


def _delta(call: Call, session: Session) -> Value | None:
    owner, name = call.owner, call.name
    if call.path.endswith(("DeltaTable.forName", "DeltaTable.forPath")):
        target = call.text(1, "tableOrViewName", "path")
        return DeltaTable(name=target if name == "forName" else f"delta.`{target}`")
    if call.path == "deltalake.DeltaTable":
        return DeltaTable(name=f"delta.`{call.text(0, 'table_uri')}`")
    if owner is _MERGING:
        return _MERGING
    if name == "tableName" and "DeltaTable." in call.path:
        session.write(call.text(0), call.line, Frame())
    elif call.path.endswith(".alias.merge") or _MERGE_CLAUSE.match(name):
        session.write(hole("table"), call.line, joined(call.frames))
        return _MERGING
    elif not isinstance(owner, DeltaTable):
        return None
    elif name in ("clone", "cloneAtVersion", "cloneAtTimestamp"):
        target = call.text(int(name != "clone"), "target")
        rows = session.read(owner.name, call.line)
        session.write(f"delta.`{target}`" if "/" in target else target, call.line, rows)
    elif name == "alias":
        return owner
    elif name == "toDF":
        return session.read(owner.name, call.line)
    elif name in ("merge", "update", "delete") or name.startswith("restore"):
        source = call.argument(0, "source")
        session.write(owner.name, call.line, source if isinstance(source, Frame) else Frame())
        return _MERGING
    return Unknown()


def _read(call: Call, session: Session) -> Value | None:
    if call.name == "sql" and call.argument(0, "sqlQuery", "query") is not None:
        return _sql(call, session)
    if call.name in _QUERIES and _SELECTS.match(call.text(0, "sql", "query")):
        return _sql(Call(None, "sql", call.line, [call.argument(0, "sql", "query")]), session)
    if _EXECUTES.fullmatch(call.name):
        named = (call.keywords.get(name) for name in ("statement", "operation", "query", "sql"))
        given = [value for value in (*named, *call.args) if value is not None]
        if queries := [value for value in given if isinstance(value, str)] or given:
            return _sql(Call(call.owner, "sql", call.line, [queries[0]]), session)
    if not isinstance(call.owner, Unknown):
        return None
    reader = _READER.search(call.owner.path)
    if call.name == "table" and (reader or _SESSION.search(call.owner.path)):
        return session.read(call.text(0, "tableName"), call.line)
    if reader and call.name in ("load", *_FILE_FORMATS):
        return session.load(call.text(0, "path")) if call.argument(0, "path") else Frame()
    return Frame() if call.name == "createDataFrame" else None


def _sql(call: Call, session: Session) -> Frame:
    query = call.argument(0, "sqlQuery", "query")
    lines = query.lines if isinstance(query, Written) else (call.line,)
    sql, arguments = text_of(query), call.argument(1, "args")
    if fields := {k: v for k, v in call.keywords.items() if k not in ("args", "sqlQuery", "query")}:
        for name, value in fields.items():
            if isinstance(value, Frame):
                session.define_view(hole(name), value)
                fields[name] = hole(name)
        sql = formatted(sql, fields)
    named = {k: text_of(v) for k, v in arguments.items()} if isinstance(arguments, dict) else {}
    return read_sql(sql, session, lambda row: lines[min(row, len(lines) - 1)], arguments=named)


def _transform(call: Call, _: Session) -> Value | None:
    frame, name = call.owner, call.name
    if not isinstance(frame, Frame):
        return None
    if name in ("count", "isEmpty") and not (
        isinstance(frame, CheckedRows) and frame.picks == "groups"
    ):
        return replace(_measure(frame), negated=name == "isEmpty")
    if name in ("dropDuplicates", "drop_duplicates", "dropDuplicatesWithinWatermark"):
        if keys := columns_of(call.keywords.get("subset", call.args)):
            assertion = Assertion("unique", keys, call.line, "dropDuplicates")
            return CheckedRows(
                frame.sources,
                frame,
                assertions=[assertion],
                subject=frame,
                picks="distinct",
                columns=keys,
            )
        name = "distinct"
    if name == "dropna" or (name == "drop" and "subset" in call.keywords):
        columns = columns_of(call.argument(2, "subset"))
        strict = call.argument(0, "how") in (None, "any") and call.argument(1, "thresh") is None
        assertions = [Assertion("not_null", (c,), call.line, "dropna") for c in columns if strict]
        return Frame(frame.sources, frame, assertions=assertions)
    if name == "join":
        return joined(call.frames)
    if picked := _picked(frame, name, call):
        return picked
    if _SAME_ROWS.fullmatch(name) and not any(map(_adds_rows, call.args)):
        gone = {"drop": call.args, "withColumnRenamed": call.args[:1]}.get(name, [])
        return Frame(frame.sources, frame, frozenset(columns_of(gone)))
    return None


def _adds_rows(value: Value) -> bool:
    return "explode" in (value.path if isinstance(value, Unknown) else text_of(value))


def _picked(frame: Frame, name: str, call: Call) -> CheckedRows | None:
    """Recognise one call of a check that counts bad rows, distinct values or repeated keys.

    Return None for any other call.
    """
    first = call.argument(0, "condition")
    condition = first.sql if isinstance(first, RowTest) else text_of(first)
    parent = frame if _SAME_ROWS.fullmatch(name) else None
    rows = CheckedRows(frame.sources, parent, subject=frame)
    if isinstance(frame, CheckedRows):
        step = (frame.picks, "filter" if name == "where" else name)
        following = {
            ("columns", "distinct"): "distinct",
            ("groups", "count"): "counts",
            ("groups", "agg"): "counts",
            ("counts", "filter"): "repeats" if re.search(r"> ?1$", condition) else "",
        }
        if picks := following.get(step):
            return replace(rows, subject=frame.subject, picks=picks, columns=frame.columns)
    if name in ("select", "groupBy", "groupby") and (columns := columns_of(call.args)):
        return replace(rows, picks="columns" if name == "select" else "groups", columns=columns)
    if name in ("filter", "where") and isinstance(first, str | RowTest):
        return replace(rows, picks="matches", condition=condition)
    return None


def _measure(frame: Frame) -> Measure:
    if isinstance(frame, CheckedRows):
        for kind in ("distinct", "repeats"):
            if frame.picks == kind:
                return Measure(kind, frame.subject, frame.columns)
        if frame.picks == "matches":
            return Measure("rows", frame, filtered=(frame.subject, frame.condition))
    return Measure("rows", frame)


def _column(call: Call, _: Session) -> Value | None:
    if call.name in ("col", "column") and isinstance(call.argument(0), str):
        return Column(call.text(0))
    return column_test(call)
