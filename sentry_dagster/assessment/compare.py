"""Chooses how to compare two snapshots: by all rows, by a sample of rows, or by their profiles."""

from dataclasses import dataclass, replace

from sentry_dagster.assessment.commits import last_with_same_data
from sentry_dagster.backends.base import Backend
from sentry_dagster.config.tables import TableSettings
from sentry_dagster.diff.profiles import compare_profiles
from sentry_dagster.errors import VersionUnavailableError
from sentry_dagster.model.diff import Comparison, DiffOptions, Profile
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.text import percent

_LEAST_SAMPLE_PCT = 0.1
_PURGE_UNKNOWN = (
    "The removed rows cannot be read, so those that `purge` covers count as lost like any others."
)


@dataclass(frozen=True)
class ProfiledSnapshot:
    """A snapshot, with its profile if that is already known.

    `gone` marks a base whose rows no longer exist: a dropped table, or one without versions.
    """

    snapshot: Snapshot
    profile: Profile | None = None
    gone: bool = False

    @classmethod
    def of(cls, snapshot: Snapshot, profile: Profile | None) -> "ProfiledSnapshot":
        """Pair a snapshot with its profile.

        A snapshot with no version takes the profile's digest to identify its data.
        """
        if snapshot.version is None and profile and not snapshot.digest:
            snapshot = replace(snapshot, digest=profile.digest)
        return cls(snapshot, profile)


def compare(
    backend: Backend,
    base: ProfiledSnapshot | None,
    candidate: ProfiledSnapshot,
    settings: TableSettings,
    options: DiffOptions,
) -> Comparison:
    """Compare by rows if the base's rows can still be read, and otherwise with its stored profile.

    Raise `VersionUnavailableError` if neither is possible.
    """
    if base is None:
        return backend.compare(None, candidate.snapshot, options)
    known = base.profile if base.profile and base.profile.scope == options.scope else None
    why = f"{base.snapshot.label} has been replaced"
    if not base.gone:
        try:
            return _read_both(backend, base.snapshot, known, candidate, settings, options)
        except VersionUnavailableError as error:
            later = last_with_same_data(backend, base.snapshot, candidate.snapshot, base.profile)
            if later:
                return compare(backend, replace(base, snapshot=later), candidate, settings, options)
            why = str(error).rstrip(".")
    if base.profile is None:
        raise VersionUnavailableError(f"{why}, and no profile of it is stored.")
    if known is None:
        raise VersionUnavailableError(
            f"{why}, and its stored profile was made with other `keys`, `ignore` or `where`. "
            "Approve this version to make it the base, or put those settings back."
        )
    comparison = _by_profile(backend, base.snapshot, known, candidate, options)
    if settings.purge and comparison.diff.rows and comparison.diff.rows.removed:
        comparison = _noted(comparison, _PURGE_UNKNOWN)
    if base.snapshot.identity != candidate.snapshot.identity:
        why = "The table was dropped and created again"
    elif base.snapshot.version is None:
        return comparison
    return _noted(comparison, f"{why}. It is compared with the stored profile.")


def _read_both(
    backend: Backend,
    base: Snapshot,
    known: Profile | None,
    candidate: ProfiledSnapshot,
    settings: TableSettings,
    options: DiffOptions,
) -> Comparison:
    ceiling = settings.size_ceiling
    size = backend.size(candidate.snapshot) if ceiling is not None else None
    if ceiling is None or size is None or size <= ceiling:
        return backend.compare(base, candidate.snapshot, options, known)
    above = f"At {size:,} bytes the table is above its size_ceiling, so"
    if settings.above_ceiling == "profile":
        known = known or backend.profile(base, options)
        comparison = _by_profile(backend, base, known, candidate, options)
        return _noted(comparison, f"{above} only profiles are compared.")
    share = min(max(round(100 * ceiling / size, 1), _LEAST_SAMPLE_PCT), options.sample_pct or 99.9)
    comparison = backend.compare(
        base, candidate.snapshot, replace(options, sample_pct=share), known
    )
    if comparison.diff.sample_pct is None:
        return comparison
    return _noted(comparison, f"{above} a {percent(share)} sample is compared.")


def _by_profile(
    backend: Backend,
    base: Snapshot,
    known: Profile,
    candidate: ProfiledSnapshot,
    options: DiffOptions,
) -> Comparison:
    profile = candidate.profile or backend.profile(candidate.snapshot, options)
    diff = compare_profiles(base, known, candidate.snapshot, profile, options)
    return Comparison(diff, known, profile)


def _noted(comparison: Comparison, note: str) -> Comparison:
    return replace(comparison, diff=replace(comparison.diff, notes=(*comparison.diff.notes, note)))
