"""Loading the declarations that `MODULE:ATTR` names. This runs the module's code."""

import runpy
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from sentry_dagster.errors import ConfigError, SentryError, suggest
from sentry_dagster.features.declared.declaration import Table

_IMPORTING = threading.RLock()
_PACKAGE = Path(__file__).parents[1]


def is_reference(text: str) -> bool:
    module, _, attribute = text.rpartition(":")
    return bool(module) and attribute.isidentifier()


def load_declarations(reference: str, *folders: Path) -> list[Table]:
    """The tables at `package.module:ATTR` or `path/file.py:ATTR`, looked for in those folders."""
    if not is_reference(reference):
        raise ConfigError(f"'{reference}' is not MODULE:ATTR. Write it like tables:TABLES.")
    module, _, attribute = reference.rpartition(":")
    names = _run(module, folders)
    if attribute not in names:
        offered = [
            k for k, v in names.items() if isinstance(v, Table | list | tuple) and k[0] != "_"
        ]
        raise ConfigError(f"{module} has no '{attribute}'. {suggest(attribute, offered)}")
    return as_tables(names[attribute], reference)


def as_tables(value: object, source: str) -> list[Table]:
    """Return one table or many as a list. Raise if any is not a `Table`, or is declared twice."""
    tables = list(value) if isinstance(value, Iterable) else [value]
    if not tables or not all(isinstance(table, Table) for table in tables):
        raise ConfigError(
            f"{source} must be a Table from sentry_dagster.declare, or a list of them."
        )
    name, times = Counter(table.name for table in tables).most_common(1)[0]
    if times > 1:
        raise ConfigError(f"{source} declares {name} more than once. Keep one.")
    return tables


def _run(module: str, folders: tuple[Path, ...]) -> Mapping[str, Any]:
    """Run a module and return its names.

    A single file is run again on every call, so edits are seen. A module in a package is imported,
    and so cached, as usual.
    """
    name = module if module.endswith(".py") else f"{module}.py"
    file = next((folder / name for folder in folders if (folder / name).is_file()), None)
    if name == module and file is None:
        raise ConfigError(f"There is no {module} in {folders[0]}. Check the path.")
    added = [str(folder) for folder in (*folders, *([file.parent] if file else []))]
    with _IMPORTING:
        sys.path[:0] = added
        try:
            return runpy.run_path(str(file)) if file else vars(import_module(module))
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, SentryError) else f"{type(error).__name__}: {error}"
            if "null bytes" in str(error):
                cause = "it is not UTF-8. Save it as UTF-8."
            raise ConfigError(f"Cannot load {_where(error) or module}: {cause}") from error
        finally:
            for folder in added:
                sys.path.remove(folder)


def _where(error: BaseException) -> str | None:
    """Return the last `file:line` of the user's own code in an error's traceback."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(_PACKAGE)
        and not any(part in frame.filename for part in ("<frozen", "importlib", "runpy"))
    ]
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else None
