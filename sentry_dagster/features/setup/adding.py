"""Inserts entries under `tables:` in a sentry.yml, and leaves every other byte as it is."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from sentry_dagster.config.yaml_file import parse_yaml
from sentry_dagster.errors import ConfigError

_BLOCK_START = re.compile(r"""\ufeff?["']?tables["']?\s*:\s*(#.*)?\s*""")


def add_entries(path: Path, entries: Sequence[str]) -> None:
    """Add one line for each entry. If that cannot be done safely, the error has them to paste."""
    try:
        text = path.read_bytes().decode()
        edited = _with_entries(text, entries, path)
        _replace(path.resolve(), edited.encode())
    except (OSError, UnicodeError, ConfigError) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
        lines = "".join(f"\n  {entry}" for entry in entries)
        raise ConfigError(
            f"{path} was left as it is: {cause}. Add these under `tables:` yourself:{lines}"
        ) from None


def _with_entries(text: str, entries: Sequence[str], path: Path) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = (text if text.endswith("\n") or not text else text + newline).split("\n")[:-1]
    before, added = parse_yaml(text, path), parse_yaml("\n".join(entries), path).value
    if (tables := before.children.get("tables")) is None:
        end, indent, new = len(lines), "  ", ["tables:"]
    elif _BLOCK_START.fullmatch(lines[tables.line - 1]):
        later = (node.line - 1 for node in before.children.values() if node.line > tables.line)
        end = min(later, default=len(lines))
        # Blank lines and comments at the margin belong to what follows.
        while end > tables.line and (not lines[end - 1].strip() or lines[end - 1][0] == "#"):
            end -= 1
        first = next((lines[node.line - 1] for node in tables.children.values()), "  ")
        indent, new = first[: len(first) - len(first.lstrip())], []
    else:
        raise ConfigError("its `tables` is not written as one entry under another.")
    inserted = (line + newline for line in (*new, *(indent + entry for entry in entries)))
    kept = [line + "\n" for line in lines]
    edited = "".join([*kept[:end], *inserted, *kept[end:]])
    expected = {**(before.value or {}), "tables": {**((tables and tables.value) or {}), **added}}
    if parse_yaml(edited, path).value != expected:
        raise ConfigError("new lines there would change the meaning of others.")
    return edited


def _replace(path: Path, data: bytes) -> None:
    """Replace a file in one step, so that no reader and no kill finds half of it."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(data)
        shutil.copymode(path, draft)
        draft.replace(path)
