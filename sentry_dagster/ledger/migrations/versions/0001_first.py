"""Create the ledger."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "sentry_assessments",
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("fingerprint", sa.Text, unique=True),
        sa.Column("baseline", sa.Text),
        sa.Column("failed", sa.Boolean, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("profile", sa.JSON),
        sa.Index("sentry_assessments_by_table", "table_name", "place", "seq"),
        sa.Index("sentry_assessments_by_baseline", "table_name", "baseline", "seq"),
    )
    op.create_table(
        "sentry_groups",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("members", sa.JSON, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_table(
        "sentry_baselines",
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("identity", sa.Text),
        sa.Column("version", sa.BigInteger),
        sa.Column("assessment", sa.Text),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Index("sentry_baselines_by_table", "table_name", "place", "seq"),
    )
    op.create_table(
        "sentry_approvals",
        sa.Column("assessment", sa.Text, primary_key=True),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("subject", sa.Text),
        sa.Column("rules", sa.JSON, nullable=False),
        sa.Column("schema_changes", sa.Text),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Index("sentry_approvals_by_table", "table_name", "place"),
    )
    op.create_table(
        "sentry_leases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
    )
    op.create_table(
        "sentry_graphs",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_table(
        "sentry_bypasses",
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("table_name", sa.Text),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("declared_by", sa.Text, nullable=False),
    )
    op.create_table(
        "sentry_alerts",
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("held", sa.Boolean, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due", sa.Double),
        sa.Index("sentry_alerts_by_table", "table_name", "channel", "seq"),
        sa.Index("sentry_alerts_by_due", "due"),
    )
