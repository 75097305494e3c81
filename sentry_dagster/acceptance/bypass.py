"""The emergency override. It opens the gate for a time, and accepts nothing."""

import getpass
import os
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from sentry_dagster.errors import ConfigError, LedgerError, RefusedError
from sentry_dagster.model.acceptance import Bypass
from sentry_dagster.model.names import TableName
from sentry_dagster.project import Project

VARIABLE = "SENTRY_DAGSTER_BYPASS"
LONGEST = timedelta(days=7)


def start_bypass(
    project: Project, table: str | None, *, duration: timedelta, reason: str, by: str | None = None
) -> Bypass:
    """Record a bypass of one table, or with None of all of them."""
    bypass = new_bypass(project, table, duration=duration, reason=reason, by=by)
    try:
        project.ledger.bypasses.add(bypass)
    except LedgerError as error:
        raise LedgerError(
            f"{error}\nTo bypass without the ledger, set the run tag sentry/bypass, "
            f"or the variable {VARIABLE}, to:\n{bypass.text}"
        ) from None
    return bypass


def new_bypass(
    project: Project, table: str | None, *, duration: timedelta, reason: str, by: str | None = None
) -> Bypass:
    if not reason.strip():
        raise ConfigError("A bypass needs a reason. Give one with --reason.")
    if not timedelta(0) < duration <= LONGEST:
        raise ConfigError(
            f"A bypass lasts up to {LONGEST.days} days. Give --for a time within that."
        )
    name = str(project.protected(table)) if table else None
    return Bypass(name, reason.strip(), by or _login(), datetime.now(UTC) + duration)


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        raise ConfigError("A bypass needs a name. Say who you are with --by.") from None


def end_bypass(project: Project, table: str | None) -> list[Bypass]:
    """End a table's recorded bypasses, or with None all of them."""
    name = project.protected(table) if table else None
    if name and any(bypass.table is None for bypass in project.ledger.bypasses.active()):
        raise RefusedError(f"A bypass of every table covers {name}. End it with --all --end.")
    return project.ledger.bypasses.end(name)


def parse_bypass(text: str, by: str) -> list[Bypass]:
    """Parse the text of a run tag or of the environment variable. Expired bypasses are included.

    `by` names where the text came from. It is shown in errors, and as the author of each bypass.
    """
    fields = {name.lower(): value.strip() for name, value in _fields(text)}
    if not all(fields.values()) or set(fields) != {"table", "until", "reason"}:
        raise _malformed(by, "needs a table, an end and a reason")
    try:
        until = datetime.fromisoformat(fields["until"])
    except ValueError:
        raise _malformed(by, "has an end that is not a time") from None
    until = until if until.tzinfo else until.replace(tzinfo=UTC)
    if until > datetime.now(UTC) + LONGEST:
        raise _malformed(by, f"must end within {LONGEST.days} days")
    tables = [name.strip() for name in re.findall(r"(?:`[^`]*`|[^,])+", fields["table"])]
    if not (tables and all(tables)):
        raise _malformed(by, "has a comma in place of a table")
    if re.search("[\0\ud800-\udfff]", text):
        raise ConfigError(f"The bypass in {by} has a NUL, or is not valid text. Retype it.")
    return [
        Bypass(None if t == "*" else str(TableName(t)), fields["reason"], by, until) for t in tables
    ]


def _malformed(by: str, fault: str) -> ConfigError:
    """Build an error whose example, which lasts an hour from now, would itself be accepted."""
    example = Bypass("main.sales.orders", "why", by, datetime.now(UTC) + timedelta(hours=1))
    return ConfigError(
        f"The bypass in {by} {fault}. Write it like this, with table=* for all: {example.text}"
    )


def _fields(text: str) -> Iterator[tuple[str, str]]:
    """Split `name=value; name=value` into pairs.

    A semicolon inside backticks does not end a field. Nor does one in `reason`, which comes last
    and takes the rest of the text.
    """
    for part in re.finditer(r"(?:`[^`]*`|[^;])+", text):
        name, equals, value = part[0].partition("=")
        if name.strip().lower() == "reason":
            yield "reason", text[part.start() + len(name + equals) :]
            return
        if part[0].strip():
            yield name.strip(), value


def unrecorded_bypasses() -> list[Bypass]:
    text = os.environ.get(VARIABLE, "").strip()
    return parse_bypass(text, VARIABLE) if text else []


def covering(bypasses: Iterable[Bypass], table: str) -> Bypass | None:
    return next((b for b in bypasses if b.table in (None, table) and b.in_force), None)


def active_bypass(project: Project, table: str, given: Iterable[Bypass] = ()) -> Bypass | None:
    """Return the bypass that covers the table now, if any.

    Those in `given` and in the environment are tried before the ledger, so they still work while
    the ledger is down.
    """
    return covering([*given, *unrecorded_bypasses()], table) or covering(
        project.ledger.bypasses.active(), table
    )
