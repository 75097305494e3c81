"""A write that has passed the guard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from sentry_dagster.features.preview.parse import Language, quietly, refused, too_deep
from sentry_dagster.model.names import TableName

READ = "sentry_read"
"""The key in a sqlglot table node's `meta` under which its name and version are stored."""


@dataclass(frozen=True)
class Read:
    """A table that a write reads, at the version that it asks for."""

    table: TableName
    version: int | None = None


@dataclass(frozen=True)
class Write:
    """A checked write. Engines are sent only SQL generated from `tree`, never the original text."""

    tree: exp.Expr
    target: TableName
    language: Language
    reads: tuple[Read, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def replaces(self) -> bool:
        """Whether it is a CREATE OR REPLACE, the only write that can change the schema."""
        return isinstance(self.tree, exp.Create)

    @property
    def moves_values(self) -> bool:
        """Whether the write can copy values from one column into another, which all but
        DELETE can.
        """
        return not isinstance(self.tree, exp.Delete)

    @property
    def partition_by(self) -> tuple[str, ...]:
        found = self.tree.find(exp.PartitionedByProperty)
        return tuple(column.name for column in found.this.expressions) if found else ()

    def redirected(self, sandbox: TableName, source: Callable[[Read], Read]) -> exp.Expr:
        """Return a copy of the tree that writes to `sandbox`, with each table read replaced by
        `source`.
        """
        tree = self.tree.copy()
        written = written_table(tree)
        for table in list(tree.find_all(exp.Table)):
            if table is written:
                _rename(table, sandbox.parts, alias=not isinstance(tree, exp.Insert | exp.Create))
            elif read := table.meta.get(READ):
                found = source(Read(TableName(read[0]), read[1]))
                _rename(table, found.table.parts, alias=table.arg_key != "source")
                table.set("version", None if found.version is None else _as_of(found.version))
        return tree


def written_table(tree: exp.Expr) -> exp.Expr | None:
    """What a write names as its target, which need not be a table."""
    target = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    return target if isinstance(target, exp.Expr) else None


def to_sql(tree: exp.Expr, language: Language) -> str:
    """Generate SQL without comments. Anything that the dialect cannot express is refused, not
    dropped.
    """
    try:
        with quietly():
            return tree.sql(language, comments=False, unsupported_level=ErrorLevel.RAISE)
    except RecursionError:
        raise too_deep() from None
    except (SqlglotError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise refused(f"this backend cannot run it ({cause}). Write it another way.") from None


def _rename(table: exp.Table, parts: Sequence[str], *, alias: bool) -> None:
    """Rename a table node. With `alias`, the old name stays as an alias, for columns qualified by
    it.
    """
    if alias and not table.alias:
        table.set("alias", exp.TableAlias(this=table.this.copy()))
    names = [None, None, *(exp.to_identifier(part, quoted=True) for part in parts)][-3:]
    for key, name in zip(("catalog", "db", "this"), names, strict=True):
        table.set(key, name)


def _as_of(version: int) -> exp.Version:
    return exp.Version(this="VERSION", expression=exp.Literal.number(version), kind="AS OF")
