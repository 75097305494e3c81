"""What a user can say about a CSV file when its contents leave that open."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, fields

from sentry_dagster.errors import ConfigError, suggest

_CHOICES = {"decimal": (".", ","), "dates": ("dmy", "mdy")}


@dataclass(frozen=True)
class CsvStyle:
    """Whatever is None is found from the file."""

    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    null: str | None = None
    """The text that stands for NULL, besides an empty cell."""


def csv_style(given: Mapping[str, str]) -> CsvStyle:
    names = [field.name for field in fields(CsvStyle)]
    for name, value in given.items():
        if name not in names:
            raise ConfigError(f"--csv has no setting '{name}'. {suggest(name, names)}")
        if value not in _CHOICES.get(name, [value]):
            choices = " or ".join(f"{name}={choice}" for choice in _CHOICES[name])
            raise ConfigError(f"--csv {name}={value}: write {choices}")
    separator = {"tab": "\t", r"\t": "\t"}.get(text := given.get("separator", ""), text)
    if len(separator) > 1 or separator in ('"', "\n", "\r"):
        raise ConfigError(f"--csv separator={text}: give one character but a quote, or `tab`.")
    try:
        "".encode(codecs.lookup(given.get("encoding", "utf-8")).name)
    except LookupError:
        raise ConfigError(
            f"--csv encoding={given['encoding']}: give a name like cp1250, latin-1 or shift_jis."
        ) from None
    return CsvStyle(**{**given, "separator": separator or None})
