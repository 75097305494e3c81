"""Opens a change for the assertions' queries, in Spark. Only counts and examples come back."""

from collections.abc import Mapping
from functools import partial

from sentry_dagster.assertions.dialects import SPARK
from sentry_dagster.assertions.engine import OpenChange, Rows, Sections, Statement
from sentry_dagster.backends.spark import engine
from sentry_dagster.backends.spark.runner import Runner, StatementError
from sentry_dagster.backends.spark.versions import Source
from sentry_dagster.diff.plan import DiffPlan, plan_profile
from sentry_dagster.diff.spark.rows import DIALECT, HASHER, rows_sql
from sentry_dagster.errors import ConfigError, MisfitError, ReadError
from sentry_dagster.model.diff import DiffOptions

_BEFORE_ANY_ROW = (
    *("UNRESOLVED_", "DATATYPE_MISMATCH", "FIELD_NOT_FOUND", "INVALID_EXTRACT_"),
    *("WRONG_NUM_ARGS", "PARSE_", "INVALID_TYPED_LITERAL"),
)
_NOT_OF_THE_SQL = ("FAILED_READ_FILE", "DELTA_", "TABLE_OR_VIEW_NOT_FOUND")


def open_change(
    runner: Runner,
    base: Source | None,
    candidate: Source,
    related: Mapping[str, Source],
    feed: str | None,
) -> OpenChange:
    """`feed` is the change data feed between the two versions, if it is known to be complete."""

    def rows(source: Source, kinds: str | None = None) -> Rows:
        plan = _plain(source)
        logged = f"(SELECT * FROM {feed} WHERE _change_type IN ({kinds}))"
        unshared = rows_sql(plan, plan.candidate, logged) if feed and kinds else None
        return Rows(source.schema, rows_sql(plan, plan.candidate, source.relation), unshared)

    return OpenChange(
        SPARK,
        HASHER,
        rows(base, "'delete', 'update_preimage'") if base else None,
        rows(candidate, "'insert', 'update_postimage'"),
        {name: rows(source) for name, source in related.items()},
        partial(_run, runner, _plain(candidate)),
    )


def _plain(source: Source) -> DiffPlan:
    """Plan to read all of a table. The assertions' queries apply its `where` themselves."""
    return plan_profile(source.schema, DiffOptions(), DIALECT)


def _run(runner: Runner, plan: DiffPlan, statement: Statement) -> Sections:
    tables = {**statement.views, **statement.tables}
    try:
        return engine.run_sections(runner, plan, tables, statement.sections, statement.parameters)
    except StatementError as error:
        if error.is_a(*_BEFORE_ANY_ROW):
            raise ConfigError(f"it does not fit the table: {error}") from None
        if error.denied or error.is_a(*_NOT_OF_THE_SQL):
            raise
        # Any other message may quote the value on which a function failed.
        raise (MisfitError if error.error_class else ReadError)(
            f"the statement failed ({error.error_class or 'no error class'}). The query history "
            "has the cause. Check the assertion's constants, and use TRY_CAST."
        ) from None
