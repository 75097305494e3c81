"""Results go to stdout and to files. Everything else goes to stderr."""

import json
import logging
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sentry_dagster.cli.options import Format
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.codec import FORMAT, dump
from sentry_dagster.reports.document import Document, visible

_SUFFIXES = {
    ".json": Format.JSON,
    ".md": Format.MARKDOWN,
    ".markdown": Format.MARKDOWN,
    ".html": Format.HTML,
    ".htm": Format.HTML,
}
_DATA_SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")


def show(
    result: object,
    document: Document,
    format: Format = Format.TEXT,
    output: Sequence[Path] | None = None,
) -> None:
    """Print a result, unless it goes to a file in that same format.

    JSON is the result's `to_dict()`, or else its fields, with `format`. Wrap a list in a mapping.
    """
    files = {path: _SUFFIXES.get(path.suffix.lower(), format) for path in output or ()}
    if format not in files.values():
        _print(_render(result, document, format, on_screen=sys.stdout.isatty()), format)
    for path, kind in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_render(result, document, kind), encoding="utf-8")
        except OSError as error:
            raise ConfigError(
                f"Cannot write {path}: {error.strerror}. Give --output another path."
            ) from None
        progress(f"Wrote {path}")
        if path.suffix.lower() in _DATA_SUFFIXES:
            progress(
                f"{path} has the report, and no rows. For those, give `diff` or `show` --rows."
            )


def print_text(text: str) -> None:
    """Print the contents of a file, in UTF-8 whatever the terminal's encoding."""
    _print(text, Format.MARKDOWN)


def progress(message: str) -> None:
    """Print a message to stderr, escaping control characters and GitHub Actions commands."""
    lines = "\n".join(map(visible, message.split("\n")))
    print(_escape_workflow_commands(lines), file=sys.stderr, flush=True)


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        progress(self.format(record))


@contextmanager
def logged_as_progress() -> Iterator[None]:
    """Send logged warnings that have no handler through `progress`.

    Python would print them unescaped, and they can contain names from a table or a repository.
    """
    usual, logging.lastResort = logging.lastResort, _Progress(logging.WARNING)
    try:
        yield
    finally:
        logging.lastResort = usual


def _render(result: object, document: Document, format: Format, on_screen: bool = False) -> str:
    if format is Format.JSON:
        # GitHub Actions runs `##[` as a command anywhere in a line. In JSON it can occur only
        # inside a string, where it is safe to escape.
        return json.dumps(_fields(result), indent=2).replace("##[", r"##\u005b") + "\n"
    if format is Format.MARKDOWN:
        from sentry_dagster.reports.markdown import to_markdown

        return to_markdown(document)
    if format is Format.HTML:
        from sentry_dagster.reports.html import to_html

        return to_html(document)
    from sentry_dagster.reports.terminal import to_terminal

    if not on_screen:
        return to_terminal(document)
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return to_terminal(document, width=shutil.get_terminal_size().columns, colour=colour)


def _fields(result: Any) -> Mapping[str, Any]:
    return {"format": FORMAT, **dump(result.to_dict() if hasattr(result, "to_dict") else result)}


def _print(text: str, format: Format) -> None:
    encoding = sys.stdout.encoding if format is Format.TEXT else None
    data = _escape_workflow_commands(text).encode(encoding or "utf-8", "backslashreplace")
    try:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. The exit code must still be the verdict's.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _escape_workflow_commands(text: str) -> str:
    """On GitHub Actions, break up `##[` and a leading `::`, which the runner takes as commands."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return text
    lines = text.replace("##[", "## [").split("\n")
    return "\n".join(
        line.replace("::", ": :", 1) if line.lstrip().startswith("::") else line for line in lines
    )
