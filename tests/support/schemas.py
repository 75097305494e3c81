"""Short ways to write schemas, and to change a PostgreSQL database."""

from sentry_dagster.features.declared.delta_types import delta_type
from sentry_dagster.model.schema import Column, TableSchema
from sentry_dagster.schema.postgres_types import postgres_type


def schema(*columns, dialect="delta", **declared):
    """`schema("id bigint not null", "tags array<string>")`."""
    parse = postgres_type if dialect == "postgresql" else delta_type

    def column(text):
        name, kind = text.removesuffix(" not null").split(" ", 1)
        return Column(name, parse(kind), nullable=not text.endswith(" not null"))

    made = tuple(column(c) if isinstance(c, str) else c for c in columns)
    return TableSchema(made, dialect=dialect, **declared)


def brief(changes):
    return [(change.kind, change.column, change.severity.value) for change in changes]


def migrate(url, sql):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(sql)
