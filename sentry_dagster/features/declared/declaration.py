"""The classes with which users declare tables. Each validates its arguments and does no I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.features.declared.delta_types import delta_type
from sentry_dagster.features.declared.model import TableState
from sentry_dagster.features.declared.validity import UNSTATED, faults
from sentry_dagster.model import schema as model
from sentry_dagster.model.names import TableName
from sentry_dagster.schema.fields import walk
from sentry_dagster.schema.renames import pair_columns

SCOPES = ("full", "tags", "comments", "keys")


class Nested:
    """The base of struct, array and map types. `renames` maps renamed fields' paths to their old
    names.
    """

    type: model.DataType
    renames: dict[tuple[str, ...], str]


class Column:
    """A column, or a field of a `Struct`.

    `type` is its SQL name, such as `decimal(10,2)`, and may be left out under a narrow scope.
    `renamed_from` keeps the column's data through a rename, and may stay afterwards.
    """

    def __init__(
        self,
        name: str,
        type: str | Nested | None = None,
        *,
        nullable: bool = True,
        comment: str | None = None,
        tags: Mapping[str, str] | None = None,
        renamed_from: str | None = None,
    ) -> None:
        _require_text(name, "A column's name")
        if not isinstance(nullable, bool):
            raise ConfigError(f"`nullable` of {name} is {nullable!r}. Give True or False.")
        kind = UNSTATED if type is None else _type(type)
        self.column = model.Column(name, kind, nullable, comment=_comment(comment))
        self.tags = _tags(tags)
        self.renames = _renames(name, type)
        if renamed_from is not None:
            self.renames[(name,)] = _require_text(renamed_from, "`renamed_from`")


class Struct(Nested):
    def __init__(self, *fields: Column) -> None:
        if any(field.tags for field in _columns(fields, "A Struct")):
            raise ConfigError("A field of a Struct cannot have tags. Put them on its column.")
        self.type = model.DataType("struct", fields=tuple(field.column for field in fields))
        self.renames = {path: old for field in fields for path, old in field.renames.items()}


class Array(Nested):
    def __init__(self, element: str | Nested) -> None:
        self.type = model.DataType("array", element=_type(element))
        self.renames = _renames("element", element)


class Map(Nested):
    def __init__(self, key: str | Nested, value: str | Nested) -> None:
        self.type = model.DataType("map", key=_type(key), value=_type(value))
        self.renames = _renames("key", key) | _renames("value", value)


class ForeignKey:
    """`columns` refer to the primary key of `parent`, in its order. `parent` may be a name."""

    def __init__(self, columns: str | Sequence[str], parent: "Table | str") -> None:
        name = parent.name if isinstance(parent, Table) else _require_text(parent, "A key's parent")
        self.key = model.ForeignKey(_names(columns), TableName(name), ())


class Table:
    """A Delta table as it should be.

    `scope` is `full`, or any of `tags`, `comments` and `keys` for a team that owns only those.
    Properties that are not named are left alone, and None removes one.
    """

    def __init__(
        self,
        name: str,
        columns: Sequence[Column] = (),
        *,
        comment: str | None = None,
        tags: Mapping[str, str] | None = None,
        properties: Mapping[str, str | int | bool | None] | None = None,
        partition_by: str | Sequence[str] = (),
        cluster_by: str | Sequence[str] = (),
        primary_key: str | Sequence[str] = (),
        foreign_keys: ForeignKey | Iterable[ForeignKey] = (),
        scope: str | Sequence[str] = "full",
    ) -> None:
        self.name = TableName(_require_text(name, "A table's name"))
        self.scope = _scope(scope)
        columns = _columns(columns, self.name) if columns or self.owns("full") else ()
        keys = list(foreign_keys) if isinstance(foreign_keys, Iterable) else [foreign_keys]
        if not all(isinstance(key, ForeignKey) for key in keys):
            raise ConfigError(f"Give {self.name} its keys as ForeignKey(columns, parent).")
        self.state = TableState(
            self.name,
            model.TableSchema(
                tuple(column.column for column in columns),
                primary_key=_names(primary_key),
                partition_by=_names(partition_by),
                foreign_keys=tuple(key.key for key in keys),
            ),
            comment=_comment(comment),
            tags=_tags(tags),
            column_tags={column.column.name: column.tags for column in columns if column.tags},
            properties={key: _property(value) for key, value in (properties or {}).items()},
            cluster_by=_names(cluster_by),
        )
        self.renames = {
            ".".join((*path[:-1], old)): ".".join(path)
            for column in columns
            for path, old in column.renames.items()
        }
        """Maps each renamed column's old path to its new one, in the form that `compare_schemas`
        takes.
        """
        old_names = [old for column in columns for old in column.renames.values()]
        if found := [*self._faults(len(old_names)), *faults(self.state, self.renames)]:
            raise ConfigError("\n".join(f"{self.name}: {fault}" for fault in found))

    def __repr__(self) -> str:
        return f"Table({str(self.name)!r})"

    def owns(self, aspect: str) -> bool:
        return bool({"full", aspect} & self.scope)

    def _faults(self, renamed: int) -> Iterator[str]:
        if renamed > len(self.renames):
            yield "two columns are renamed from the same one. Keep one."
        if self.owns("full") and (untyped := _untyped(self.state.schema)):
            yield f"{untyped} has no type. Give it one, or narrow the table's `scope`."


def promised_schema(table: Table, live: model.TableSchema) -> model.TableSchema:
    """Return the schema that a declaration requires when it is used as a contract.

    The columns and partitioning come from the declaration, and the rest from the live schema. That
    includes the order of columns, since `apply` can only add a column at the end.
    """
    declared = table.state.schema
    if not table.owns("full"):
        raise ConfigError(
            f"The declaration of {table.name} has a narrow scope, so it promises no columns. "
            "Give it the scope `full`, or use a lock file as the contract."
        )
    columns = _arranged(declared.columns, live.columns)
    return replace(live, columns=columns, partition_by=declared.partition_by, dialect="delta")


def _arranged(
    declared: Sequence[model.Column], live: Sequence[model.Column]
) -> tuple[model.Column, ...]:
    """The declared columns, in the live order and with the live defaults."""
    pairs = pair_columns(declared, live, {})
    kept = [replace(mine, default=theirs.default) for mine, theirs in pairs]
    names = {column.name for column in kept}
    for position, column in enumerate(declared):
        if column.name not in names:
            kept.insert(position, column)
    return tuple(kept)


def _untyped(schema: model.TableSchema) -> str | None:
    return next((".".join(path) for path, c in walk(schema.columns) if c.type is UNSTATED), None)


def _type(type: object) -> model.DataType:
    return type.type if isinstance(type, Nested) else delta_type(_require_text(type, "A type"))


def _renames(name: str, type: object) -> dict[tuple[str, ...], str]:
    inner = type.renames if isinstance(type, Nested) else {}
    return {(name, *path): old for path, old in inner.items()}


def _require_text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value:
        raise ConfigError(f"{what} must be text, and not {value!r}.")
    return value


def _comment(comment: object) -> str | None:
    return None if comment in (None, "") else _require_text(comment, "A comment")


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    listed = [names] if isinstance(names, str) else names
    return tuple(_require_text(name, "A column's name") for name in listed)


def _columns(columns: Sequence[Column], owner: str) -> Sequence[Column]:
    listed = list(columns)
    if not listed or not all(isinstance(column, Column) for column in listed):
        raise ConfigError(f'{owner} needs one or more columns, such as Column("id", "bigint").')
    return listed


def _tags(tags: Mapping[str, str] | None) -> dict[str, str]:
    if tags and not (
        isinstance(tags, Mapping) and all(isinstance(t, str) for t in (*tags, *tags.values()))
    ):
        raise ConfigError(f'Tags map text to text, like {{"pii": "true"}}, unlike {tags!r}.')
    return dict(tags or {})


def _property(value: str | int | bool | None) -> str | None:
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _scope(scope: str | Sequence[str]) -> frozenset[str]:
    names = [scope] if isinstance(scope, str) else list(scope)
    for name in names or [""]:
        if name not in SCOPES:
            raise ConfigError(f"'{name}' is not a scope. {suggest(name, SCOPES)}")
    return frozenset(names)
