"""The engines that store tables. Each driver is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from sentry_dagster.backends.base import Backend

if TYPE_CHECKING:
    from sentry_dagster.config.backends import BackendSettings


def open_backend(settings: "BackendSettings") -> Backend:
    """The backend for `type: x`, made by `from_settings` in the module `backends.x`."""
    backend: Backend = import_module(f"{__name__}.{settings.type}").from_settings(settings)
    return backend
