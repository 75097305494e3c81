"""Stores approvals, and finds an earlier approval that covers a later build of the same change."""

from collections.abc import Sequence

import sqlalchemy as sa

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import approvals
from sentry_dagster.model.assessment import Approval, TableAssessment
from sentry_dagster.model.codec import dump, fingerprint, load
from sentry_dagster.model.schema import SchemaChange
from sentry_dagster.model.verdict import FiredRule

WHOLE_CHANGE = "*"
"""Used as the table name of an approval whose rules are about a whole change, not about one table.
"""


def subject_of(assessment: TableAssessment) -> str:
    """Identify what an approval of a review covers: its git commit, or else its two snapshots."""
    return assessment.commit or fingerprint(assessment.base, assessment.candidate)


class Approvals:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(
        self,
        table: str,
        approval: Approval,
        rules: Sequence[FiredRule],
        subject: str | None = None,
        schema: Sequence[SchemaChange] = (),
    ) -> None:
        """Record an approval.

        For a review, `subject` identifies the change (see `subject_of`), and `schema` lists the
        schema changes that may then reach production without a second approval.
        """
        row = {
            **self._db.key(table),
            "assessment": approval.assessment,
            "subject": subject,
            "rules": _holding(rules),
            "schema_changes": _identify(schema) if schema else None,
            "body": dump(approval),
        }
        with self._db.write() as connection:
            connection.execute(self._db.insert(approvals).values(row).on_conflict_do_nothing())

    def covering(self, table: str, subject: str, rules: Sequence[FiredRule]) -> Approval | None:
        """Return an approval of this subject that covers all of the `rules` that hold it, with the
        same verdicts.
        """
        query = sa.select(approvals).where(
            self._db.of(approvals, table), approvals.c.subject == subject
        )
        covering = (row for row in self._db.read(query) if set(_holding(rules)) <= set(row.rules))
        return next((load(Approval, row.body) for row in covering), None)

    def of_schema(self, table: str, schema: Sequence[SchemaChange]) -> Approval | None:
        """Return the approval of a review with exactly these schema changes, unless they have
        reached production already.
        """
        rows = self._db.read(sa.select(approvals.c.body).where(self._same_schema(table, schema)))
        return load(Approval, rows[0].body) if rows else None

    def reviews_pending(self, table: str) -> list[str]:
        """The approved reviews whose schema changes have not reached production yet."""
        where = (self._db.of(approvals, table), approvals.c.schema_changes.is_not(None))
        return sorted(
            row[0] for row in self._db.read(sa.select(approvals.c.assessment).where(*where))
        )

    def use_up(self, table: str, schema: Sequence[SchemaChange]) -> None:
        """Record that these schema changes have reached production, so that their approval cannot
        be used again.
        """
        with self._db.write() as connection:
            where = self._same_schema(table, schema)
            connection.execute(approvals.update().where(where).values(schema_changes=None))

    def retire(self, assessment: str) -> None:
        """Stop the approval of a plan from covering anything more, once the plan has run.

        It stays in the history.
        """
        with self._db.write() as connection:
            where = approvals.c.assessment == assessment
            connection.execute(approvals.update().where(where).values(subject=None))

    def of(self, table: str) -> list[Approval]:
        query = sa.select(approvals.c.body).where(self._db.of(approvals, table))
        return [load(Approval, row.body) for row in self._db.read(query)]

    def _same_schema(self, table: str, schema: Sequence[SchemaChange]) -> sa.ColumnElement[bool]:
        return self._db.of(approvals, table) & (approvals.c.schema_changes == _identify(schema))


def _holding(rules: Sequence[FiredRule]) -> list[str]:
    return [f"{rule.name}: {rule.verdict}" for rule in rules if rule.verdict.holds]


def _identify(schema: Sequence[SchemaChange]) -> str:
    return fingerprint(
        sorted(str((c.kind, str(c.column).lower(), c.before, c.after)) for c in schema)
    )
