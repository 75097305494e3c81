"""The guard: one statement, whose only write goes to the target, and which reads only tables."""

from collections.abc import Collection, Iterator

from sqlglot import exp

from sentry_dagster.errors import RefusedError
from sentry_dagster.features.preview.functions import check_function
from sentry_dagster.features.preview.parse import WRITES, Language, parse_write, refused, too_deep
from sentry_dagster.features.preview.write import READ, Read, Write, written_table
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import listing

_WRITES = (exp.Insert, exp.Merge, exp.Update, exp.Delete, exp.Create)
_NEVER: dict[type[exp.Expr], str] = {
    exp.Into: "SELECT ... INTO writes a second table. Leave it out.",
    exp.QueryTransform: "TRANSFORM ... USING runs a program. Use SQL functions.",
    exp.Clone: "a CLONE needs no preview. Run `sentry-dagster assess` with it as the candidate.",
    exp.Reference: "a foreign key binds another table. Leave it out.",
    exp.Stream: "a STREAM has no pinned version. Read the table itself.",
    exp.Returning: "RETURNING would give out rows. Leave it out.",
    **dict.fromkeys(
        (exp.Placeholder, exp.Parameter, exp.SessionParameter),
        "it has a parameter, a variable or `@v`. Write values out, and a version as "
        "VERSION AS OF n. The only placeholder is {{target}}.",
    ),
}
_FORMATS = ("parquet", "delta", "csv", "json", "text", "orc", "avro", "xml", "binaryfile", "jdbc")
_LAYOUT = (exp.PartitionedByProperty, exp.ClusterProperty, exp.SchemaCommentProperty)
_SHAPING_PROPERTIES = ("delta.columnMapping.mode", "delta.feature.", "delta.min")


def guard(
    sql: str,
    target: TableName,
    language: Language = "databricks",
    *,
    locked: bool = False,
    allow_functions: Collection[str] = (),
    columns: Collection[str] = (),
) -> Write:
    """Check a write, or raise `RefusedError` with the reason.

    `locked` says that it will run on the embedded engine, which can open no file and no socket.
    There, double quotes may also enclose one of the `columns`, which are in lower case.
    """
    tree, quoted = parse_write(sql, target, language, names=columns if locked else None)
    try:
        written = _check_shape(tree)
        allowed = {name.lower() for name in allow_functions}
        for hint in list(tree.find_all(exp.Hint)):
            hint.pop()
        for node in tree.walk():
            _check_node(node, tree)
            if isinstance(node, exp.Func):
                check_function(node, allowed, locked=locked)
        _check_target(written, target)
        if isinstance(tree, exp.Create):
            _check_properties(tree)
        reads, completed = _mark_reads(tree, written, target)
        _shorten_columns(tree, target, {target, *(read.table for read in reads)})
    except RecursionError:
        raise too_deep() from None
    notes = [f"Short names were read as {listing(completed)}."] if completed else []
    if quoted:
        names = listing([f'"{name}"' for name in dict.fromkeys(quoted)])
        notes.append(
            f"Double quotes were read as quoting a name in {names}. Spark reads text there."
        )
    return Write(tree, target, language, reads, tuple(notes))


def _check_shape(tree: exp.Expr) -> exp.Table:
    if not isinstance(tree, _WRITES):
        raise refused(f"the statement is not a write. Give one {WRITES}.")
    if isinstance(tree, exp.Create) and not (tree.kind == "TABLE" and tree.args.get("replace")):
        raise refused("of all CREATE statements, only CREATE OR REPLACE TABLE can be previewed.")
    written = written_table(tree)
    if not isinstance(written, exp.Table) or tree.args.get("tables"):
        raise refused("it does not write to one named table. Write to {{target}}.")
    if isinstance(tree, exp.Update) and not tree.expressions:
        raise refused("the UPDATE sets nothing. Add SET column = value.")
    return written


def _check_node(node: exp.Expr, root: exp.Expr) -> None:
    for kind, reason in _NEVER.items():
        if isinstance(node, kind):
            raise refused(reason)
    action = isinstance(node.parent, exp.When) and isinstance(node, exp.Insert | exp.Update)
    if isinstance(node, _WRITES) and node is not root and not action:
        raise refused("it contains a second write. Preview one write at a time.")
    inner = isinstance(node, exp.Subquery | exp.CTE)
    if inner and not isinstance(node.this, exp.Query | exp.Values | exp.Table | exp.Pivot):
        raise refused(
            f"it contains a {node.this.key.upper()} statement. Only queries may be nested."
        )
    if isinstance(node, exp.Pivot) and node.this:
        raise refused("a PIVOT statement makes columns out of values. List them with FOR ... IN.")


def _check_target(written: exp.Table, target: TableName) -> None:
    if (name := _full_name(written, target)) != target:
        raise refused(
            f"it writes to {name}, and the target is {target}. Write to {{{{target}}}}, "
            "or preview that other table."
        )
    if any(written.args.get(key) for key in ("version", "when", "joins", "pivots", "sample")):
        raise refused("the table that it writes to has a version, a join or a sample. Remove it.")


def _check_properties(tree: exp.Create) -> None:
    """Check the clauses of a CREATE TABLE, and remove the properties that do not affect its
    contents.

    A location is refused, because it would write outside the sandbox.
    """
    properties = tree.args.get("properties")
    for item in list(properties.expressions) if properties else ():
        plain = type(item) is exp.Property
        if isinstance(item, exp.LocationProperty) or (
            plain and item.name.lower() in ("path", "location")
        ):
            raise refused("a LOCATION or path would write outside the sandbox. Leave it out.")
        if isinstance(item, exp.FileFormatProperty):
            if item.name.lower() != "delta":
                raise refused(f"a sandbox is a Delta table, not USING {item.name}. Leave it out.")
            item.pop()
        elif plain and not item.name.startswith(_SHAPING_PROPERTIES):
            item.pop()
        elif not (plain or isinstance(item, _LAYOUT)):
            clause = item.key.removesuffix("property").upper()
            raise refused(f"the clause {clause} cannot be previewed. Leave it out.")


def _mark_reads(
    tree: exp.Expr, written: exp.Table, target: TableName
) -> tuple[tuple[Read, ...], list[str]]:
    reads, completed = [], []
    for table in tree.find_all(exp.Table):
        if table is written or isinstance(table.this, exp.Func):
            continue
        if len(table.parts) == 1 and table.name.lower() in _visible_queries(table):
            continue
        read = Read(_full_name(table, target), _version(table))
        table.meta[READ] = str(read.table), read.version
        reads.append(read)
        if len(table.parts) < len(read.table.parts):
            completed.append(str(read.table))
    return tuple(dict.fromkeys(reads)), list(dict.fromkeys(completed))


def _full_name(table: exp.Table, target: TableName) -> TableName:
    parts = [part.name for part in table.parts]
    named = all(isinstance(part, exp.Identifier) and part.name for part in table.parts)
    if not (named and 1 <= len(parts) <= 3):
        raise refused("a table is not named plainly. Write catalog.schema.table.")
    name = _completed(parts, target)
    by_format = len(parts) == 2 and parts[0].lower() in _FORMATS and table.this.quoted
    if name != target and (by_format or set("".join(parts)) & set("./\\:*?")):
        raise _path(parts[-1])
    return name


def _path(text: str) -> RefusedError:
    return refused(
        f"{text[:200]!r} is a path, and files are neither read nor written. "
        "Name a table as catalog.schema.table, without quotes around the whole."
    )


def _completed(parts: list[str], target: TableName) -> TableName:
    """Complete a short table name with the target's catalog and schema."""
    return TableName.of(*target.parts[: -len(parts)], *parts)


def _version(table: exp.Table) -> int | None:
    asked = table.args.get("version") or table.args.get("when")
    if asked is None:
        return None
    number = asked.expression
    if isinstance(asked, exp.Version) and asked.name == "VERSION" and number and number.is_int:
        return int(number.to_py())
    raise refused("only VERSION AS OF a number can pin a table. Look the version up.")


def _visible_queries(table: exp.Table) -> Iterator[str]:
    """The names of the WITH clauses in scope at a table."""
    child: exp.Expr = table
    while (parent := child.parent) is not None:
        if isinstance(parent, exp.With):
            seen = None if parent.args.get("recursive") else child.index
            yield from (query.alias.lower() for query in parent.expressions[:seen])
        elif (clause := parent.args.get("with_")) and clause is not child:
            yield from (query.alias.lower() for query in clause.expressions)
        child = parent


def _shorten_columns(tree: exp.Expr, target: TableName, tables: set[TableName]) -> None:
    """Shorten `catalog.schema.table.column` to `table.column`, which stays valid once tables are
    aliased.
    """
    for column in tree.find_all(exp.Column):
        parts = [part.name for part in column.parts[:-1]]
        if len(parts) > 1 and all(parts) and _completed(parts, target) in tables:
            column.set("catalog", None)
            column.set("db", None)
