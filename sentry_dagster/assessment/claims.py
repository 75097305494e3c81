"""Gathers what is asserted of a table: its own assertions, and other tables' references to it."""

from sentry_dagster.assertions.claim import Claim
from sentry_dagster.config.assertions import Assertion
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName
from sentry_dagster.project import Project


def assertions_of(project: Project, table: TableName) -> tuple[Assertion, ...]:
    """Return a table's own assertions. Every source of assertions is added here, and only here."""
    return project.config.table(table).assertions


def claims_on(project: Project, table: TableName) -> list[Claim]:
    """Return all that a change of this table must keep true."""
    dialect = "databricks" if project.config.backend(table).runs_spark_sql else "duckdb"
    claims = [Claim(assertion, dialect) for assertion in assertions_of(project, table)]
    for child in project.tables() if _may_refer(project) else ():
        referring = (a for a in assertions_of(project, child) if a.parent == table)
        where = project.config.table(child).where
        claims += [Claim(assertion, dialect, child, where) for assertion in referring]
    return claims


def related_state(project: Project, table: TableName) -> list[object]:
    """Describe what a table's claims depend on outside its own settings and rows.

    A verdict is reused only while this stays the same, so loading a missing parent ends the hold on
    its child. It is empty for a table without claims.
    """
    try:
        claims = claims_on(project, table)
        state: list[object] = [
            claim.assertion.model_dump(exclude_defaults=True) for claim in claims
        ]
        for other in dict.fromkeys(c.related for c in claims if c.related and c.related != table):
            backend = project.backend(other)
            snapshot = backend.snapshot(other)
            unversioned = snapshot and snapshot.version is None
            state.append(
                backend.profile(snapshot, DiffOptions()).digest
                if snapshot and unversioned
                else snapshot
            )
    except (ConfigError, ReadError) as error:
        return [type(error).__name__]  # The assessment meets the same error, and reports it.
    return state


def _may_refer(project: Project) -> bool:
    """Whether any table may have a `references`. Listing the tables can cost a ledger query."""
    settings = project.config.settings
    entries = (settings.defaults, *settings.tables.values())
    return any(e.contract or any(a.references for a in e.assertions) for e in entries)
