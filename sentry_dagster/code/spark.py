"""What calls to PySpark, Delta Lake and dbutils read, write and return."""

import re
from dataclasses import dataclass, field, replace

from sentry_dagster.code.facts import Note, Promise
from sentry_dagster.code.session import Frame, Session, hole, joined, shown
from sentry_dagster.code.sql import read_sql
from sentry_dagster.code.sql_words import null_tests
from sentry_dagster.code.values import (
    Call,
    Column,
    Measure,
    NullTest,
    Unknown,
    Value,
    Written,
    columns_of,
    formatted,
    text_of,
)

_SAME_ROWS = re.compile(
    "select|selectExpr|withColumns?|withWatermark|alias|cache|persist|repartition|coalesce|orderBy"
    "|sort|limit|fillna|fill|hint|localCheckpoint|distinct|filter|where|drop|withColumnRenamed"
)
_FILE_FORMATS = ("parquet", "csv", "json", "orc", "text")
_TEMPORARY_VIEW = re.compile(r"create(OrReplace)?(Global)?TempView|registerTempTable")
_READER = re.compile(r"(^|\.)(read|readStream)(\.|$)")
_SESSION = re.compile(r"spark|session|sqlcontext|getorcreate", re.I)
_CREATES = ("saveAsTable", "toTable", "writeTo", "save_as_table", "to_table")
_EXECUTES = re.compile(r"execute(many)?|(run|exec|execute)_?(sql|query|statement)", re.I)
_WRITING_HELPER = re.compile(r"(^|_)((over)?write|save|merge|upsert|insert|append|publish)(_|$)")
_FULL_NAME = re.compile(r"[\w`⟦⟧-]+(\.[\w`⟦⟧-]+){2}")
_WIDGET = re.compile(r"widgets\.(text|dropdown|combobox|multiselect)$")


@dataclass(frozen=True, eq=False)
class Probe(Frame):
    """Rows picked out of `subject` so that they can be counted."""

    subject: Frame = field(default_factory=Frame)
    picks: str = ""
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Writer:
    """`frame.write` or `frame.writeStream`."""

    frame: Frame
    path: str | None = None
    format: str = "delta"


@dataclass(frozen=True, eq=False)
class DeltaTable(Frame):
    name: str = ""


def attribute(owner: Value, name: str, session: Session) -> Value:
    if name in ("write", "writeStream") and not isinstance(owner, Writer):
        return Writer(owner if isinstance(owner, Frame) else Frame())
    if isinstance(owner, Frame):
        if name == "columns":
            return Measure("columns", owner)
        return owner if name in ("na", "rdd") else Column(name)
    if isinstance(owner, Unknown):
        if owner.path.endswith("parse_args"):
            return session.parameters.get(name.replace("_", "-")) or session.parameter(name)
        return Unknown(f"{owner.path[-200:]}.{name}")
    return Unknown(name)


def spark_call(call: Call, session: Session) -> Value:
    """Record what the call does, and return what is known of its result."""
    for handler in (_settings, _write, _delta, _read, _transform, _column):
        if (result := handler(call, session)) is not None:
            return result
    _helper(call, session)
    return joined(call.frames) if call.frames else Unknown(call.path)


def _helper(call: Call, session: Session) -> None:
    """A function of another file, as in `upsert(rows, "main.sales.orders")`, goes by its name."""
    given = [*call.args, *(v for k, v in call.keywords.items() if not re.match("source|src", k))]
    if call.path == ".exec":
        session.opaque.append(call.line)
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
            session.parameters.setdefault(first, default)
    elif path.endswith(".add_argument") and "default" in call.keywords:
        session.parameters.setdefault(first.lstrip("-"), text_of(call.keywords["default"]))
    elif path.endswith("conf.set"):
        session.parameters[first] = call.text(1, "value")
    elif call.name == "setCurrentCatalog":
        session.use_catalog(first)
    elif call.name == "setCurrentDatabase":
        session.use(first)
    elif path.endswith("notebook.run"):
        session.runs.append(Note(call.line, shown(call.text(0, "path"))))
    else:
        return None
    return Unknown()


def _write(call: Call, session: Session) -> Value | None:
    owner, name = call.owner, call.name
    frame = owner.frame if isinstance(owner, Writer) else next(iter(call.frames), Frame())
    if (
        name in (*_CREATES, "insertInto", "mergeInto")
        or (name == "table" and isinstance(owner, Writer))
        or call.path.endswith("catalog.createTable")
    ):
        target = call.text(0, "name", "tableName", "table", "table_name")
        session.write(target, call.line, frame, creates=name in _CREATES)
    elif name in ("to_delta", "write_delta", "write_deltalake"):
        session.save(call.text(0, "path", "target", "table_or_uri"), call.line, frame, "write")
    elif name in ("create_table", "write_table") and "df" in call.keywords:
        session.write(call.text(0, "name"), call.line, frame)
    elif _TEMPORARY_VIEW.fullmatch(name):
        session.define_view(call.text(0, "name"), frame)
    elif not isinstance(owner, Writer):
        return None
    elif name in ("save", "start", *_FILE_FORMATS):
        if path := (call.text(0, "path") if call.argument(0, "path") else owner.path):
            is_table = owner.format == "delta" and name not in _FILE_FORMATS
            session.save(path, call.line, frame, "write" if is_table else "export")
    elif name == "format":
        return replace(owner, format=call.text(0).lower())
    elif name == "option" and call.text(0) == "path":
        return replace(owner, path=call.text(1))
    elif name == "options" and "path" in call.keywords:
        return replace(owner, path=text_of(call.keywords["path"]))
    else:
        return owner
    return Unknown()


def _delta(call: Call, session: Session) -> Value | None:
    owner, name = call.owner, call.name
    if call.path.endswith(("DeltaTable.forName", "DeltaTable.forPath")):
        target = call.text(1, "tableOrViewName", "path")
        return DeltaTable(name=target if name == "forName" else f"delta.`{target}`")
    if name == "tableName" and "DeltaTable." in call.path:
        session.write(call.text(0), call.line, Frame())
    elif call.path.endswith(".alias.merge"):
        session.write(hole("table"), call.line, joined(call.frames))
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
    elif name in ("merge", "update", "delete", "restoreToVersion", "restoreToTimestamp"):
        source = call.argument(0, "source")
        session.write(owner.name, call.line, source if isinstance(source, Frame) else Frame())
    return Unknown()


def _read(call: Call, session: Session) -> Value | None:
    if not isinstance(call.owner, Unknown):
        return None
    reader = _READER.search(call.owner.path)
    if call.name == "sql" and call.argument(0, "sqlQuery", "query") is not None:
        return _sql(call, session)
    if _EXECUTES.fullmatch(call.name):
        named = (call.keywords.get(name) for name in ("statement", "operation", "query", "sql"))
        given = [value for value in (*named, *call.args) if value is not None]
        if queries := [value for value in given if isinstance(value, str)] or given:
            return _sql(Call(call.owner, "sql", call.line, [queries[0]]), session)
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
    if name in ("count", "isEmpty") and not (isinstance(frame, Probe) and frame.picks == "groups"):
        return replace(_measure(frame), negated=name == "isEmpty")
    if name in ("dropDuplicates", "drop_duplicates", "dropDuplicatesWithinWatermark"):
        if keys := columns_of(call.keywords.get("subset", call.args)):
            promise = Promise("unique", keys, call.line, "dropDuplicates")
            return Probe(
                frame.sources,
                frame,
                promises=[promise],
                subject=frame,
                picks="distinct",
                columns=keys,
            )
        name = "distinct"
    if name == "dropna" or (name == "drop" and "subset" in call.keywords):
        columns = columns_of(call.argument(2, "subset"))
        strict = call.argument(0, "how") in (None, "any") and call.argument(1, "thresh") is None
        promises = [Promise("not_null", (c,), call.line, "dropna") for c in columns if strict]
        return Frame(frame.sources, frame, promises=promises)
    if picked := _picked(frame, name, call):
        subject, picks, columns = picked
        parent = frame if _SAME_ROWS.fullmatch(name) else None
        return Probe(frame.sources, parent, subject=subject, picks=picks, columns=columns)
    if _SAME_ROWS.fullmatch(name) and not any(map(_adds_rows, call.args)):
        gone = {"drop": call.args, "withColumnRenamed": call.args[:1]}.get(name, [])
        return Frame(frame.sources, frame, frozenset(columns_of(gone)))
    return None


def _adds_rows(value: Value) -> bool:
    return "explode" in (value.path if isinstance(value, Unknown) else text_of(value))


def _picked(frame: Frame, name: str, call: Call) -> tuple[Frame, str, tuple[str, ...]] | None:
    """The steps by which checks count NULLs, distinct values and repeated keys."""
    first = call.argument(0, "condition")
    if isinstance(frame, Probe):
        step = (frame.picks, "filter" if name == "where" else name)
        following = {
            ("columns", "distinct"): "distinct",
            ("groups", "count"): "counts",
            ("groups", "agg"): "counts",
            ("counts", "filter"): "repeats" if re.search(r"> ?1$", text_of(first)) else "",
        }
        if picks := following.get(step):
            return frame.subject, picks, frame.columns
    if name in ("select", "groupBy", "groupby") and (columns := columns_of(call.args)):
        return frame, "columns" if name == "select" else "groups", columns
    if name in ("filter", "where"):
        nulls = null_tests(first, negated=False) if isinstance(first, str) else ()
        if nulls := first.columns if isinstance(first, NullTest) else nulls:
            return frame, "nulls", nulls
    return None


def _measure(frame: Frame) -> Measure:
    if isinstance(frame, Probe):
        for kind in ("nulls", "distinct", "repeats"):
            if frame.picks == kind:
                return Measure(kind, frame.subject, frame.columns)
    return Measure("rows", frame)


def _column(call: Call, _: Session) -> Value | None:
    if call.name in ("col", "column") and isinstance(call.argument(0), str):
        return Column(call.text(0))
    if call.name == "isNull" and isinstance(call.owner, Column):
        return NullTest(columns_of(call.owner))
    return None
