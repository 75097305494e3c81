"""Tells a mistake in a table's settings, which is an error, from a fault in its data."""

from collections.abc import Iterable

from sentry_dagster.errors import ConfigError, MisfitError
from sentry_dagster.model.diff import DiffOptions, Profile
from sentry_dagster.project import Project


def raise_if_mistake(
    project: Project, table: str, error: Exception, options: DiffOptions, base: Profile | None
) -> None:
    """Raise a `ConfigError` that names the table, if its settings caused an error in reading it.

    They did not if the same `keys` and `where` worked on the rows of the base, whose stored profile
    is `base`. It is then the data that has changed.
    """
    proven = base is not None and base.scope == options.scope and bool(base.rows)
    if isinstance(error, ConfigError) and not (proven and isinstance(error, MisfitError)):
        raise ConfigError(
            f"{error}\nThis is a mistake in the settings of {table} in "
            f"{project.config.path.name}. Its data was not judged."
        ) from None


def mistaken_assertions(table: str, errors: Iterable[str]) -> ConfigError:
    """The error for assertions that cannot be evaluated, through no fault of the change."""
    said = f"This is a mistake in the assertions that bear on {table}. Its data was not judged."
    return ConfigError("\n".join([*errors, said]))
