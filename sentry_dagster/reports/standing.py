"""How reports say that a hold has ended, and that a table has moved on since an assessment."""

from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.standing import EndedBy, Ending, Latest
from sentry_dagster.reports.words import moment

_ENDINGS: dict[EndedBy, tuple[str, str]] = {
    "approval": ("a later approval", "{version} was approved"),
    "rollback": ("a rollback", "the table was rolled back, as {version}"),
    "revert": ("a revert", "the bad rows were reverted, in {version}"),
    "repair": ("a repair", "{version} repaired the table"),
    "recheck": ("a new check", "{version} was checked again, and passed"),
    "observe": ("observe mode", "{version} was let through in observe mode"),
    "reading": ("a new reading", "the table could be read again, at {version}"),
    "publish": ("a published load", "a staged load was published, as {version}"),
}


def standing_words(table: TableAssessment) -> str:
    """The words that follow a table's name in a headline, such as `held`."""
    ending, latest = table.ending, table.standing and table.standing.latest
    if ending and table.staged:
        published = f"published as {_version(ending.version)}"
        return published if ending.how == "publish" else "replaced by a later staged load"
    if ending:
        own = f"the hold was ended by {_ENDINGS[ending.how][0]}"
    elif table.would_hold:
        own = "would have held (observe mode)"
    elif table.staged:
        own = "staged load held, production untouched" if table.held else "ready to publish"
    elif table.context == "review":
        own = "waits for a fix or an approval" if table.held else "may go ahead"
    else:
        own = "held" if table.held else "accepted"
    if latest and latest.held and not table.held:
        return f"{own}, but {_version(latest.version)} is held"
    return own


def ending_sentence(table: TableAssessment, ending: Ending) -> str:
    """Say how and when a hold ended, or what became of a staged load."""
    when, version = moment(ending.at), _version(ending.version)
    if not table.staged:
        what = _ENDINGS[ending.how][1].format(version=version)
        ended = f"ended at {when}," if ending.at else "ended"
        return f"This hold {ended} when {what} (assessment {ending.assessment})."
    if ending.how == "publish":
        return f"This load was published at {when}, as {version} of {table.table}."
    return f"This load was not published. A later one was audited at {when}."


def latest_sentence(latest: Latest) -> str:
    """Say where the table stands, according to a later assessment."""
    version = _version(latest.version)
    if latest.held:
        return f"The table is still held, at {version} ({latest.verdict}), as {latest.assessment}."
    return f"The table is now at {version}, which is accepted."


def _version(number: int | None) -> str:
    return "its later data" if number is None else f"v{number}"
