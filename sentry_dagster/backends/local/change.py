"""Opens a change for the assertions' queries, in the embedded DuckDB."""

from collections.abc import Mapping
from functools import partial

import duckdb

from sentry_dagster.assertions.dialects import DUCKDB
from sentry_dagster.assertions.engine import OpenChange, Rows, Sections, Statement
from sentry_dagster.backends.local import engine
from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.backends.local.source import Source
from sentry_dagster.errors import ConfigError, MisfitError

_BEFORE_ANY_ROW = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException)
_ON_A_VALUE = (duckdb.ConversionException, duckdb.OutOfRangeException, duckdb.InvalidInputException)


def open_change(
    session: Session, base: Source | None, candidate: Source, related: Mapping[str, Source]
) -> OpenChange:
    PROGRESS.debug("Evaluating the assertions")
    old = Rows(base.schema, base.select(session)) if base else None
    new = Rows(candidate.schema, candidate.select(session))
    if base and old and (split := candidate.split(session, base)):
        old, new = (
            Rows(old.schema, old.whole, split.base),
            Rows(new.schema, new.whole, split.candidate),
        )
    others = {name: Rows(other.schema, other.select(session)) for name, other in related.items()}
    hasher = session.row(engine.HASH_PROBE)[0]
    return OpenChange(DUCKDB, hasher, old, new, others, partial(_run, session))


def _run(session: Session, statement: Statement) -> Sections:
    try:
        for kind, queries in (("VIEW", statement.views), ("TABLE", statement.tables)):
            for name, query in queries.items():
                session.rows(f"CREATE OR REPLACE {kind} {name} AS {query}")
        return {
            name: [row for (row,) in session.rows(f"SELECT whole_row FROM ({query}) whole_row")]
            for name, query in statement.sections.items()
        }
    except _BEFORE_ANY_ROW as error:
        raise ConfigError(f"it does not fit the table: {str(error).splitlines()[0]}") from None
    except _ON_A_VALUE as error:
        kind = type(error).__name__.removesuffix("Exception")
        raise MisfitError(
            f"a value does not fit a cast, function or pattern in it ({kind} error). "
            "Check its constants, and use TRY_CAST."
        ) from None
