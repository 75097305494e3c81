"""Unity Catalog privileges: whether the caller has one, and the statements that would give it."""

from sentry_dagster.backends.spark.runner import Runner
from sentry_dagster.model.names import TableName
from sentry_dagster.model.spark_sql import identifier, literal

# Where `information_schema` describes a schema (a name of 2 parts) and a table (3 parts): the view
# that lists them, its owner column, the view of their grants, and the columns of their name.
_VIEWS = {
    2: ("schemata", "schema_owner", "schema_privileges", ("catalog_name", "schema_name")),
    3: (
        "tables",
        "table_owner",
        "table_privileges",
        ("table_catalog", "table_schema", "table_name"),
    ),
}


def has_privilege(runner: Runner, privilege: str, name: TableName) -> bool:
    """Say whether the caller has a privilege, as owner or by a grant to them or their group.

    It reads `information_schema`, because trying the privilege out would write to the table.
    """
    objects, owner, grants, columns = _VIEWS[len(name.parts)]
    views = f"{identifier(name.parts[0])}.information_schema"
    named = " AND ".join(f"{c} = {literal(p)}" for c, p in zip(columns, name.parts, strict=True))
    statement = f"""
        SELECT count(*) AS found FROM (
          SELECT {owner} AS who FROM {views}.{objects} WHERE {named}
          UNION ALL
          SELECT grantee FROM {views}.{grants}
          WHERE {named} AND replace(privilege_type, '_', ' ') IN (:privilege, 'ALL PRIVILEGES')
        ) WHERE who = current_user() OR is_account_group_member(who)"""
    return bool(runner.rows(statement, {"privilege": privilege})[0]["found"])


def grant(privilege: str, name: TableName, user: str) -> str:
    kind = ("CATALOG", "SCHEMA", "TABLE")[len(name.parts) - 1]
    return f"GRANT {privilege} ON {kind} {name.sql} TO {identifier(user)}"


def grants_with_use(privilege: str, name: TableName, user: str) -> tuple[str, ...]:
    """Return the GRANT for a privilege, after the USE grants that it needs in order to work."""
    catalog, schema = (TableName.of(*name.parts[:length]) for length in (1, 2))
    needed = [("USE CATALOG", catalog), ("USE SCHEMA", schema), (privilege, name)]
    return tuple(grant(what, on, user) for what, on in needed)
