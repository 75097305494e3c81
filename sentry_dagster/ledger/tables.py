"""The ledger's tables as they are today. Changing one takes a migration.

`place` tells apart backends that have a table of the same name. Times are seconds since 1970.
"""

import sqlalchemy as sa

metadata = sa.MetaData()

assessments = sa.Table(
    "sentry_assessments",
    metadata,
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

groups = sa.Table(
    "sentry_groups",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("members", sa.JSON, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
)

baselines = sa.Table(
    "sentry_baselines",
    metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("place", sa.Text, nullable=False),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("identity", sa.Text),
    sa.Column("version", sa.BigInteger),
    sa.Column("assessment", sa.Text),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Index("sentry_baselines_by_table", "table_name", "place", "seq"),
)

approvals = sa.Table(
    "sentry_approvals",
    metadata,
    sa.Column("assessment", sa.Text, primary_key=True),
    sa.Column("place", sa.Text, nullable=False),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("subject", sa.Text),
    sa.Column("rules", sa.JSON, nullable=False),
    sa.Column("schema_changes", sa.Text),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Index("sentry_approvals_by_table", "table_name", "place"),
)

leases = sa.Table(
    "sentry_leases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("until", sa.Double, nullable=False),
)

graphs = sa.Table(
    "sentry_graphs",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
)

bypasses = sa.Table(
    "sentry_bypasses",
    metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("table_name", sa.Text),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("until", sa.Double, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("declared_by", sa.Text, nullable=False),
)

alerts = sa.Table(
    "sentry_alerts",
    metadata,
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

findings = sa.Table(
    "sentry_findings",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("heuristic", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
)

scans = sa.Table(
    "sentry_scans",
    metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Index("sentry_scans_by_source", "source", "seq"),
)

notices = sa.Table(
    "sentry_notices",
    metadata,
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

arrivals = sa.Table(
    "sentry_arrivals",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("place", sa.Text, primary_key=True),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Column("times", sa.JSON, nullable=False),
)

LATEST_SCANS = sa.select(sa.func.max(scans.c.seq)).group_by(scans.c.source).correlate(None)
"""Selects the `seq` of each source's latest scan."""

loads = sa.Table(
    "sentry_loads",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("place", sa.Text, primary_key=True),
    sa.Column("awaits", sa.Text, primary_key=True),
    sa.Column("position", sa.BigInteger, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("terms", sa.Text, nullable=False),
    sa.Column("base_digest", sa.Text),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
