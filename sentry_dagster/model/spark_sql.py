"""Names, text and types as Databricks SQL spells them. A table's is `TableName.sql`."""

from collections.abc import Iterable

from sentry_dagster.model.schema import DataType

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\0": "\\u0000"})


def identifier(name: str) -> str:
    """A column's or a field's name, or one part of a table's, quoted."""
    return "`" + name.replace("`", "``") + "`"


def literal(text: str) -> str:
    """Text as a literal, for the places where a parameter cannot be bound.

    Databricks reads `'a''b'` as `ab`, so a quote is never doubled. Spark replaces `${name}` with a
    setting's value before it parses, even inside quotes, so that brace is escaped too.
    """
    return "'" + text.translate(_ESCAPES).replace("${", "$\\u007B") + "'"


def literals(texts: Iterable[str]) -> str:
    """The inside of an `IN (...)`."""
    return ", ".join(map(literal, texts))


def type_sql(type: DataType) -> str:
    """A type, with the names of its fields quoted."""
    if type.element:
        return f"array<{type_sql(type.element)}>"
    if type.key and type.value:
        return f"map<{type_sql(type.key)}, {type_sql(type.value)}>"
    if type.name == "struct":
        fields = (f"{identifier(field.name)}: {type_sql(field.type)}" for field in type.fields)
        return f"struct<{', '.join(fields)}>"
    return str(type)
