"""Unity Catalog privileges: whether the caller has one, and the statements that would give it."""

from sentry_dagster.backends.spark.runner import Runner
from sentry_dagster.model.names import TableName
from sentry_dagster.model.spark_sql import identifier, literal

# For a schema and for a table: (its view and owner there, its view of grants, its name's columns).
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
    """As owner, or by a grant to the caller or a group. To try it out would be to write."""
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
    """A privilege, after the USE grants without which it does nothing."""
    catalog, schema = (TableName.of(*name.parts[:length]) for length in (1, 2))
    needed = [("USE CATALOG", catalog), ("USE SCHEMA", schema), (privilege, name)]
    return tuple(grant(what, on, user) for what, on in needed)
