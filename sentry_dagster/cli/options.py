"""The options that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sentry_dagster.errors import ConfigError
from sentry_dagster.model.verdict import Verdict


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"


def _writable(paths: list[Path] | None) -> list[Path] | None:
    """Refuse an output path that lies under a file, before the command does any work."""
    for path in paths or ():
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir():
            raise typer.BadParameter(f"{folder} is a file, not a folder.")
    return paths


def partition_values(texts: list[str] | None) -> dict[str, list[str]]:
    """Gather the values that `--partition` gives for each column."""
    values: dict[str, list[str]] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise ConfigError(f"--partition takes COLUMN=VALUE, like day=2026-03-01, not '{text}'.")
        values.setdefault(name, []).append(value)
    return values


TableArgument = Annotated[str, typer.Argument(help="catalog.schema.table")]
TablesArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[TABLE]...", help="Default: every protected table.")
]
IdArgument = Annotated[str, typer.Argument(help="The assessment id.")]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="Default: SENTRY_DAGSTER_CONFIG, or sentry.yml in this folder or a parent.",
    ),
]
FormatOption = Annotated[
    Format,
    typer.Option(
        "--format",
        "-f",
        metavar="FORMAT",
        case_sensitive=False,
        help="text, json, markdown or html.",
    ),
]
OutputOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        dir_okay=False,
        callback=_writable,
        help="Write the report to a file: .json, .md or .html, else as --format. Repeatable.",
    ),
]
RowsOption = Annotated[
    Path | None,
    typer.Option(
        "--rows",
        metavar="FILE",
        help="Write every differing row to a .parquet, .csv or .jsonl file.",
    ),
]
FailOnOption = Annotated[
    Verdict,
    typer.Option(
        "--fail-on",
        metavar="VERDICT",
        case_sensitive=False,
        help="Exit 1 at this verdict or a worse one: warn, needs_human or block.",
    ),
]
