"""Add the engineering scan's findings and scan records."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "sentry_findings",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("heuristic", sa.Text, primary_key=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_table(
        "sentry_scans",
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Index("sentry_scans_by_source", "source", "seq"),
    )
