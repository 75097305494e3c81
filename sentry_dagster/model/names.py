"""Table names: parsed, compared and spelled in one place."""

import re
from functools import lru_cache
from typing import Self

from sentry_dagster.errors import ConfigError
from sentry_dagster.model.spark_sql import identifier

_PART = r"`(?:[^`]|``)+`|[^.`]+"
_NAME = re.compile(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}")
_ODD = re.compile(r"[.`]|^[-\s]|\s$")


class TableName(str):
    """`catalog.schema.table`, or a shorter name, in its one canonical spelling.

    Names are lower-cased as Unity Catalog does it. A part is written in backticks if it has a
    dot or a backtick, has space around it, or starts like a command's option.
    """

    __slots__ = ("parts",)
    parts: tuple[str, ...]

    def __new__(cls, text: str) -> Self:
        if isinstance(text, cls):
            return text
        return cls._parse(text)

    @classmethod
    @lru_cache(maxsize=16_384)
    def _parse(cls, text: str) -> Self:
        if not _NAME.fullmatch(text.strip()):
            raise ConfigError(
                f"{text!r} is not a table name. Write catalog.schema.table, "
                "with backticks around a part that has a dot."
            )
        parts = tuple(_unquote(part).lower() for part in re.findall(_PART, text.strip()))
        name = str.__new__(cls, ".".join(identifier(p) if _ODD.search(p) else p for p in parts))
        name.parts = parts
        return name

    @classmethod
    def of(cls, *parts: str) -> Self:
        """The name made of these unquoted parts."""
        return cls(".".join(map(identifier, parts)))

    @property
    def sql(self) -> str:
        """The name in Databricks SQL, every part quoted."""
        return ".".join(map(identifier, self.parts))


def _unquote(part: str) -> str:
    return part[1:-1].replace("``", "`") if part.startswith("`") else part
