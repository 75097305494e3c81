"""Change safety for Databricks and Delta tables, as a Dagster integration.

Each name is imported on first use, so that the command line does not wait for Dagster.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sentry_dagster.api import Sentry as Sentry
    from sentry_dagster.errors import *  # noqa: F403
    from sentry_dagster.model.assessment import Assessment as Assessment
    from sentry_dagster.model.assessment import TableAssessment as TableAssessment
    from sentry_dagster.model.diff import Diff as Diff
    from sentry_dagster.model.verdict import Verdict as Verdict
    from sentry_dagster.orchestration import *  # noqa: F403

_HOMES = {
    "Sentry": "api",
    "Assessment": "model.assessment",
    "TableAssessment": "model.assessment",
    "Diff": "model.diff",
    "Verdict": "model.verdict",
    **dict.fromkeys(("SentryError", "ConfigError", "ReadError", "LedgerError"), "errors"),
    **dict.fromkeys(("RefusedError", "TableHeldError", "VersionUnavailableError"), "errors"),
}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if not name.startswith("_") and find_spec(f"{__name__}.{name}") is None:
        orchestration = import_module(f"{__name__}.orchestration")
        if name in orchestration.__all__:
            return getattr(orchestration, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """`dg` finds the component here."""
    return sorted([*_HOMES, *import_module(f"{__name__}.orchestration").__all__])
