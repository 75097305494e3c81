"""The types that a declaration may name, read from their SQL spelling."""

from typing import TYPE_CHECKING

from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.model.schema import FLOATS, INTEGERS, Column, DataType
from sentry_dagster.schema.postgres_types import split_sizes

if TYPE_CHECKING:
    from sqlglot import exp

_PLAIN = (
    *INTEGERS,
    *FLOATS,
    *("boolean", "string", "binary", "date", "timestamp", "timestamp_ntz", "variant"),
)
_ALIASES = {
    "byte": "tinyint",
    "short": "smallint",
    "integer": "int",
    "long": "bigint",
    "real": "float",
    "numeric": "decimal",
    "timestamp_ltz": "timestamp",
}


def delta_type(text: str) -> DataType:
    """Parse a type such as `bigint`, `decimal(10,2)` or `array<struct<sku:string>>`, in any
    case.
    """
    if "<" in text:
        return _nested(text)
    name, precision, scale = split_sizes("".join(text.lower().split()))
    name = _ALIASES.get(name, name)
    if name == "decimal":
        precision, scale = 10 if precision is None else precision, scale or 0
        if not (0 <= scale <= precision <= 38 and precision):
            raise ConfigError(f"'{text}' needs a precision of 1 to 38, and a scale within it.")
    elif name in ("char", "varchar"):
        raise ConfigError(f"'{text}' is read back as string, so declare it as string.")
    elif name not in _PLAIN or precision is not None:
        raise ConfigError(f"'{text}' is not a Delta type. {suggest(name, [*_PLAIN, 'decimal'])}")
    return DataType(name, precision, scale)


def _nested(text: str) -> DataType:
    from sqlglot.errors import SqlglotError

    from sentry_dagster.config.sql_parser import parse_expression

    try:
        cast = parse_expression(f"CAST(NULL AS {text}\n)", "databricks")
        if cast.key != "cast" or cast.this.key != "null":
            raise ValueError(text)
        return _convert(cast.args["to"])
    except (SqlglotError, ValueError, RecursionError):
        raise ConfigError(
            f"'{text}' is not a type. Write it like array<string>, map<string,int> or "
            "struct<zip:string>. For a field with a comment or NOT NULL, use Struct(Column(...))."
        ) from None


def _convert(node: "exp.Expression") -> DataType:
    if node.key != "datatype":
        raise ValueError(node)
    name = node.sql("databricks").partition("<")[0].lower()
    if name == "array":
        (element,) = node.expressions
        return DataType(name, element=_convert(element))
    if name == "map":
        key, value = node.expressions
        return DataType(name, key=_convert(key), value=_convert(value))
    if name != "struct":
        return delta_type(name)
    if not node.expressions or any(f.key != "columndef" or f.constraints for f in node.expressions):
        raise ValueError(node)
    return DataType(name, fields=tuple(Column(f.name, _convert(f.kind)) for f in node.expressions))
