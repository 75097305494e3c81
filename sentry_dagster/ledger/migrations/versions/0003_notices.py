"""Add the warnings that are written back to catalogs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "sentry_notices",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("place", sa.Text, primary_key=True),
        sa.Column("cause", sa.Text, primary_key=True),
        sa.Column("outlet", sa.Text, primary_key=True),
        sa.Column("entity", sa.Text, primary_key=True),
        sa.Column("impact", sa.Text),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("due", sa.Double),
        sa.Index("sentry_notices_by_entity", "outlet", "entity"),
    )
