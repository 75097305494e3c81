"""Keeps the last configuration that was loaded, for as long as nothing that it came from changes.

A step's process has read sentry.yml once already, when it loaded its code location.
"""

import os
from contextlib import suppress
from pathlib import Path

from sentry_dagster.config.load import Config, find_config, load_config
from sentry_dagster.config.yaml_file import read_text
from sentry_dagster.errors import ConfigError

_last: list[tuple[Config, dict[Path, str], object]] = []
"""The configuration, the text of each file that it was parsed from, and its `_other_sources`."""


def current_config(path: str | os.PathLike[str] | None = None) -> Config:
    """Return what `load_config` would. It is the same object as last time if that is up to date."""
    for config, texts, others in _last:
        with suppress(ConfigError):
            same = config.path == find_config(path) and others == _other_sources(config, texts)
            if same and all(read_text(file) == text for file, text in texts.items()):
                return config
    texts = {}
    config = load_config(path, read=lambda file: texts.setdefault(file, read_text(file)))
    _last[:] = [(config, texts, _other_sources(config, texts))]
    return config


def _other_sources(config: Config, texts: dict[Path, str]) -> object:
    """The variables that the files may name, and the state of the files that are read on demand.

    Contracts are not among them, because a `Config` follows edits to those by itself.
    """
    text = "".join(text for text in texts.values() if "${" in text)
    variables = {name: os.environ[name] for name in os.environ if name in text} if text else {}
    lists = filter(None, [config.settings.table_list, config.settings.dbt_manifest])
    return variables, list(map(_state, lists))


def _state(file: Path) -> object:
    with suppress(OSError):
        found = file.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None
