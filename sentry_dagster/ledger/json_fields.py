"""Selects fields inside a stored JSON body, on either database."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class Fields(FunctionElement[Any]):
    """A JSON column that can be indexed, as in `Fields(body)["context"]`.

    PostgreSQL stores a body with a NUL character, which a sampled row may have, but refuses to look
    inside it. So that character is replaced first.
    """

    type = sa.JSON()
    inherit_cache = True

    def __getitem__(self, path: Any) -> Any:
        return sa.type_coerce(self, sa.JSON())[path]


@compiles(Fields)
def _as_stored(fields: Fields, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(fields.clauses, **options)


@compiles(Fields, "postgresql")
def _without_nul(fields: Fields, compiler: SQLCompiler, **options: Any) -> str:
    text = f"CAST({compiler.process(fields.clauses, **options)} AS text)"
    return f"CAST(replace({text}, chr(92) || 'u0000', chr(92) || 'ufffd') AS json)"
