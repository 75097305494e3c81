"""The end of a plan's approval."""

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import approvals


def retire(database: Database, assessment: str) -> None:
    """The approval stays on record, and covers no subject from now on."""
    with database.write() as connection:
        where = approvals.c.assessment == assessment
        connection.execute(approvals.update().where(where).values(subject=None))
