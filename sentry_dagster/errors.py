"""Errors that stop a call. Each message names the cause and the remedy, and contains no secret."""

import difflib
import re
from collections.abc import Iterable

_MOST_QUOTED = 400


class SentryError(Exception):
    """The root of every error raised on purpose. The command line prints it and exits 2."""

    def __str__(self) -> str:
        """Shorten any absurdly long word, such as the value at fault, so that the rest is seen."""
        return re.sub(r"\S+", lambda word: abridged(word[0]), super().__str__())


class ConfigError(SentryError):
    """A file, argument or setting is wrong."""


class MisfitError(ConfigError):
    """`keys` or `where` cannot be applied to a version's columns or values.

    If they fitted the accepted version, it is the data that changed, not the setting that is wrong.
    """


class ReadError(SentryError):
    """A table or service could not be read. That is not the same as absent or empty."""


class VersionUnavailableError(ReadError):
    """An old version has been removed by retention or VACUUM, so only its stored profile can be
    compared.
    """


class LedgerError(SentryError):
    """The ledger could not be read or written, so nothing can be called accepted."""


class RefusedError(SentryError):
    """The action was understood, and not carried out because it is unsafe or unsupported."""


class TableHeldError(SentryError):
    """The gate is shut: the table's live version is not accepted."""


def missing_extra(extra: str, purpose: str) -> ConfigError:
    """The error for an optional dependency that is not installed."""
    return ConfigError(
        f'{purpose} needs the `{extra}` extra. Install it: pip install "sentry-dagster[{extra}]"'
    )


def abridged(text: str) -> str:
    """Cut the middle out of a text that is too long to quote in a message."""
    return text if len(text) <= _MOST_QUOTED else f"{text[:200]}...{text[-60:]}"


def redacted(text: str, *secrets: str | None) -> str:
    """Replace each secret in a service's message with `***`.

    The longest secret is replaced first, because it may contain a shorter one.
    """
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence offering the valid name nearest to a mistyped one."""
    by_lower = {candidate.lower(): candidate for candidate in valid}
    if not by_lower:
        return ""
    completions = [full for lower, full in by_lower.items() if lower[:-3] == name.lower()]
    if len(completions) > 1:  # Such as `_gt` and `_lt`, where a guess could be the opposite.
        return f"Did you mean {' or '.join(map(repr, sorted(completions)))}?"
    nearest = by_lower[difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0)[0]]
    if difflib.SequenceMatcher(None, name.lower(), nearest.lower()).ratio() >= 0.6:
        return f"Did you mean '{nearest}'?"
    choices = f" Choose from: {', '.join(by_lower.values())}." if 1 < len(by_lower) <= 25 else ""
    return f"The nearest is '{nearest}'.{choices}"
