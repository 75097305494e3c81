"""Add the summaries of loads, which later loads are judged against."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "sentry_loads",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("place", sa.Text, primary_key=True),
        sa.Column("awaits", sa.Text, primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("base_digest", sa.Text),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
