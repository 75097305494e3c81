"""Splits a file into cells that each have one language, and keeps the file's line numbers."""

import json
import json.scanner
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from sentry_dagster.errors import ConfigError

LANGUAGES = {".py": "python", ".sql": "sql", ".scala": "scala", ".r": "r", ".ipynb": "python"}
"""The language of each file extension that counts as code."""

_HEADER = re.compile(r"\s*(#|--|//)\s*Databricks\snotebook\ssource", re.I)
_DIVIDER = re.compile(r"^(#|--|//)\sCOMMAND\s-{5,}\s*$", re.M)
_BY_COMMENT = {"#": "python", "--": "sql", "//": "scala"}
_MAGIC = re.compile(r"\s*(%%?)([A-Za-z][\w-]*) ?")
_MAGICS = {
    **{name: name for name in ("python", "sql", "scala", "r", "run", "sh", "fs", "skip")},
    **{"py": "python", "pyspark": "python", "sparksql": "sql", "bash": "sh"},
    **{"md": "markdown", "md-sandbox": "markdown", "markdown": "markdown", "html": "markdown"},
}
_TIMERS = ("time", "timeit", "capture", "prun", "profile", "oprofile", "memit")

Row = tuple[int, str]


@dataclass(frozen=True)
class Cell:
    """A piece of a file in one language, without its `# MAGIC` prefixes or `%sql` marker.

    `lines[n]` is the line number in the file of line `n` of `text`.
    """

    language: str
    text: str
    lines: tuple[int, ...]

    @property
    def rows(self) -> Iterator[Row]:
        return zip(self.lines, self.text.split("\n"), strict=True)


def is_code(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in LANGUAGES


def is_notebook(path: str, text: str) -> bool:
    return path.lower().endswith(".ipynb") or bool(_HEADER.match(text))


def split_cells(path: str, text: str, language: str | None = None) -> tuple[Cell, ...]:
    """The cells of a source notebook or .ipynb, or one cell for any other file."""
    if path.lower().endswith(".ipynb") and not _HEADER.match(text):
        return tuple(_jupyter_cells(path, text))
    language = language or LANGUAGES.get(PurePosixPath(path).suffix.lower())
    rows = list(enumerate(text.split("\n"), 1))
    if mark := _HEADER.match(text) or _DIVIDER.search(text):
        return tuple(_source_cells(rows, mark[1], language or _BY_COMMENT[mark[1]]))
    return (_plain(language or "text", rows),)


def _source_cells(rows: list[Row], comment: str, language: str) -> Iterator[Cell]:
    title = re.compile(rf"{comment}\sDBTITLE\s\d")
    magic = re.compile(rf"{comment}\sMAGIC(\s|$)")
    groups: list[list[Row]] = [[]]
    for line, text in rows:
        if _DIVIDER.match(text):
            groups.append([])
        elif not (title.match(text) or _HEADER.match(text)):
            groups[-1].append((line, text))
    for group in groups:
        behind = [(line, text[m.end() :]) for line, text in group if (m := magic.match(text))]
        yield from _cell(language, behind)
        yield from _cell(language, [row for row in group if not magic.match(row[1])])


def _cell(language: str, rows: list[Row]) -> Iterator[Cell]:
    """Yield the cell made of these lines, unless they are all blank.

    A magic command on the first line, such as `%sql`, overrides `language`.
    """
    filled = [index for index, (_, text) in enumerate(rows) if text.strip()]
    if not filled:
        return
    (line, first), *rest = rows[filled[0] : filled[-1] + 1]
    if magic := _MAGIC.match(first):
        name = magic[2].lower()
        if name in _TIMERS and magic[1] == "%%":
            first = ""
        elif (
            name == "run"
            and language == "python"
            and _has_code_after_run(first[magic.end() :], rest)
        ):
            pass
        elif name in _MAGICS or magic[1] == "%%" or language != "python":
            language, first = _MAGICS.get(name, name), first[magic.end() :]
    yield _plain(language, [(line, first), *rest])


def _has_code_after_run(path: str, rest: list[Row]) -> bool:
    """Return whether Python code follows a `%run` line in the same cell, as Jupyter allows.

    Following lines that start with `$` are more arguments of the `%run`, and not code.
    """
    return bool(path.strip()) and any(text.lstrip()[:1] not in ("", "$") for _, text in rest)


def _plain(language: str, rows: list[Row]) -> Cell:
    return Cell(language, "\n".join(text for _, text in rows), tuple(line for line, _ in rows))


class _JsonString(str):
    line: int


def _load_json_with_lines(text: str) -> Any:
    """Parse JSON so that each string value has a `line` attribute with its line number."""
    decoder: Any = json.JSONDecoder()
    scan_string = decoder.parse_string
    line, offset = 1, 0

    def placed(source: str, start: int, strict: bool) -> tuple[str, int]:
        nonlocal line, offset
        line, offset = line + source.count("\n", offset, start), start
        value, end = scan_string(source, start, strict)
        value = _JsonString(value)
        value.line = line
        return value, end

    decoder.parse_string = placed
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder.decode(text)


def _jupyter_cells(path: str, text: str) -> list[Cell]:
    try:
        notebook = _load_json_with_lines(text)
        language = _kernel_language(notebook.get("metadata") or {})
        return [
            found
            for cell in notebook["cells"]
            for found in _cell(
                "markdown" if cell["cell_type"] in ("markdown", "raw") else language,
                _jupyter_rows(cell.get("source") or []),
            )
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ConfigError(
            f"{path}:{getattr(error, 'lineno', 1)}: not a Jupyter notebook of format 4. "
            "Open it and save it again."
        ) from None


def _kernel_language(metadata: dict[str, Any]) -> str:
    places = (
        ("application/vnd.databricks.v1+notebook", "language"),
        ("kernelspec", "language"),
        ("language_info", "name"),
    )
    named = ((metadata.get(section) or {}).get(key) for section, key in places)
    return _MAGICS.get(next(filter(None, named), "python").lower(), "python")


def _jupyter_rows(source: Any) -> list[Row]:
    rows: list[Row] = []
    pieces: Any = [source] if isinstance(source, str) else source
    for piece in pieces:
        first, *others = re.split(r"\r\n|\r|\n", piece)
        line, begun = rows.pop() if rows else (piece.line, "")
        rows.append((line if begun else piece.line, begun + first))
        rows.extend((piece.line, text) for text in others)
    return rows
