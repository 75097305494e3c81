"""Lakeflow pipelines in Python, under `import dlt` or `from pyspark import pipelines`."""

from dataclasses import replace

from sentry_dagster.code_analysis.facts import Assertion
from sentry_dagster.code_analysis.session import Frame, Session, hole
from sentry_dagster.code_analysis.sql import expectations
from sentry_dagster.code_analysis.values import Call, Function, Unknown, Value, columns_of, text_of

MODULES = ("dlt", "dp", "pyspark.pipelines")
"""The names of the Lakeflow module. `dp` is its usual alias, and is recognised even without an
import, which may be in another notebook or inside a `try`.
"""
_VIEWS = ("view", "temporary_view", "create_view")
_TABLES = ("table", "materialized_view", "create_table")
_FLOWS = ("append_flow", "update_flow")
_TARGETS = ("create_streaming_table", "create_streaming_live_table", "create_target_table")
_CHANGES = ("apply_changes", "create_auto_cdc_flow")
_SNAPSHOTS = ("apply_changes_from_snapshot", "create_auto_cdc_from_snapshot_flow")
_READS = ("read", "read_stream", "readStream")
_EXPECTS = (f"expect{many}{end}" for many in ("", "_all") for end in ("", "_or_drop", "_or_fail"))
NAMES = (
    *(*_VIEWS, *_TABLES, *_FLOWS, *_TARGETS, *_CHANGES, *_SNAPSHOTS, *_READS, *_EXPECTS),
    "create_sink",
)
"""The names that `from dlt import *` defines."""


def is_lakeflow(call: Call) -> bool:
    return isinstance(call.owner, Unknown) and call.owner.path in MODULES


def decorator_of(callee: Value, call: Call) -> Call | None:
    """Return the Lakeflow decorator that a call applies without `@`, or None if it applies none.

    The two forms are `table(name=...)(f)` and `table(f, name=...)`.
    """
    first = call.argument(0)
    if isinstance(callee, Call):
        return callee
    given = isinstance(first, Function) or (isinstance(first, Unknown) and "name" in call.keywords)
    return replace(call, args=[]) if given and is_lakeflow(call) else None


def define_dataset(function: str, decorators: list[Call], result: Value, session: Session) -> None:
    """Record the dataset that a decorated function returns."""
    rows = result if isinstance(result, Frame) else Frame()
    frame = Frame(rows.sources, rows, assertions=[p for d in decorators for p in _expected(d)])
    for call in decorators:
        given = call.argument(0, "name")
        unnamed = hole("name") if "**" in call.keywords else function
        name = unnamed if given is None else text_of(given)
        if call.name in _FLOWS:
            session.write(call.text(0, "target"), call.line, frame)
        elif call.name in _VIEWS or True in map(call.keywords.get, ("temporary", "private")):
            session.define_view(name, frame)
        elif call.name in _TABLES:
            session.write(name, call.line, frame)


def lakeflow_call(call: Call, session: Session) -> Value:
    """Record what a Lakeflow call reads and writes.

    A read returns its rows. Any other call is returned unchanged, since it may be used as a
    decorator.
    """
    if call.name in _READS:
        return session.read(call.text(0, "name"), call.line)
    if call.name in _TARGETS:
        assertions = [
            assertion
            for name, value in call.keywords.items()
            for assertion in _expected(Call(None, name, call.line, [value]))
        ]
        session.write(call.text(0, "name"), call.line, Frame(assertions=assertions))
    elif call.name == "create_sink":
        options = call.argument(2, "options")
        if isinstance(options, dict) and "tableName" in options:
            session.write(text_of(options["tableName"]), call.line, Frame())
        elif call.text(1, "format") == "delta":
            path = options.get("path") if isinstance(options, dict) else None
            session.save(text_of(path), call.line, Frame(), "write")
        session.define_view(call.text(0, "name"), Frame())
    elif call.name in (*_CHANGES, *_SNAPSHOTS):
        source = call.argument(1, "source")
        rows = session.read(source, call.line) if isinstance(source, str) else Frame()
        frame = Frame(rows.sources)
        keys = columns_of(call.argument(2, "keys"))
        if keys and text_of(call.keywords.get("stored_as_scd_type", 1)) == "1":
            frame.assertions.append(Assertion("unique", keys, call.line, "auto CDC"))
        session.write(call.text(0, "target"), call.line, frame)
    return call


def _expected(call: Call) -> list[Assertion]:
    if not call.name.startswith("expect"):
        return []
    many = call.argument(0, "expectations")
    conditions = many.values() if isinstance(many, dict) else [call.argument(1, "inv")]
    return [assertion for c in conditions for assertion in expectations(text_of(c), call.line)]
