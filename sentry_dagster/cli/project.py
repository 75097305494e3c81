"""Opening the project that a command works on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sentry_dagster.cli.output import progress

if TYPE_CHECKING:
    from sentry_dagster.api import Sentry


@contextmanager
def opened(config: Path | None) -> Iterator["Sentry"]:
    """A `Sentry` that reports its progress on stderr."""
    from sentry_dagster.api import Sentry
    from sentry_dagster.config.load import load_config
    from sentry_dagster.project import Caller
    from sentry_dagster.wiring import open_project

    with Sentry(open_project(load_config(config), Caller(progress))) as sentry:
        yield sentry
