"""Reads one file of code."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

from sentry_dagster.code_analysis.cells import is_notebook, split_cells
from sentry_dagster.code_analysis.facts import Code, Note
from sentry_dagster.code_analysis.handover import Handover
from sentry_dagster.code_analysis.python import Python
from sentry_dagster.code_analysis.session import Session
from sentry_dagster.code_analysis.sql import read_sql
from sentry_dagster.code_analysis.sql_words import SqlDialect

T = TypeVar("T", bound=Hashable)

_NAMED = {"scala": "Scala", "r": "R", "java": "Java", "javascript": "JavaScript"}
_WITHOUT_TABLES = (
    *("markdown", "skip", "sh", "fs", "pip", "uv", "conda", "environment", "env"),
    *("load_ext", "reload_ext", "autoreload", "restart_python", "matplotlib", "tensorboard"),
    *("writefile", "configure", "config"),
)


def read_code(
    path: str,
    text: str,
    *,
    parameters: Mapping[str, str] | None = None,
    catalog: str | None = None,
    schema: str | None = None,
    language: str | None = None,
    dialect: SqlDialect = "databricks",
    handover: Handover | None = None,
) -> Code:
    """Analyse a notebook, Python file or SQL file. `path` is used only to tell its format.

    `parameters` are the values of widgets, Spark configuration, `--options` and SQL parameters. A
    `${...}` or `{{...}}` left in one of them, or in `catalog` or `schema`, counts as unknown.
    `handover` has what other files do with this one's functions and variables.

    Only a broken .ipynb raises (`ConfigError`). A cell that does not parse is listed in `unparsed`.
    """
    cells = split_cells(path, text, language)
    session = Session(parameters or {}, catalog, schema)
    python = Python(session)
    for cell in cells:
        if cell.language == "python":
            python.read(cell)
        elif cell.language == "sql":
            read_sql(cell.text, session, cell.lines.__getitem__, dialect)
        elif cell.language == "run":
            session.run_magic(cell.text, cell.lines[0])
        elif cell.language not in _WITHOUT_TABLES:
            name = _NAMED.get(cell.language, "this kind of code")
            session.unparsed.append(Note(cell.lines[0], f"{name} is not parsed"))
    python.finish(handover or Handover())
    return Code(
        cells=cells,
        notebook=is_notebook(path, text),
        reads=_distinct(session.reads),
        writes=_distinct(session.writes),
        saves=_distinct(session.saves),
        runs=_distinct(session.runs),
        imports=_distinct(session.imports),
        functions=frozenset(python.called),
        defined=frozenset(python.functions()),
        calls=tuple(python.external_calls),
        aliases=frozenset(python.aliases),
        variables_set=frozenset(python.variables_set),
        attributes_set=frozenset(python.attributes_set),
        external_names=frozenset(python.external_names),
        stars=_distinct(sorted(session.stars)),
        assertions=_distinct(session.assertions()),
        unparsed=_distinct(session.unparsed),
        opaque=_distinct(session.opaque),
    )


def _distinct(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
