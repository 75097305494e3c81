"""Reports risky changes to table properties as schema changes, so that the policy can judge
them.
"""

from collections.abc import Iterator

from sentry_dagster.features.declared.steps import Transition
from sentry_dagster.features.declared.validity import CHANGE_FEED, COLUMN_MAPPING, TYPE_WIDENING
from sentry_dagster.model.schema import SchemaChange, Severity

_OLDER_CLIENTS = "older readers and writers may be shut out"
_TURNED_ON = {
    "delta.appendOnly": "updates, deletes and overwrites will fail",
    "delta.enableDeletionVectors": _OLDER_CLIENTS,
    COLUMN_MAPPING: _OLDER_CLIENTS,
    TYPE_WIDENING: _OLDER_CLIENTS,
}
_PROTOCOL = ("delta.feature.", "delta.minReaderVersion", "delta.minWriterVersion")
_RETENTION = ("delta.deletedFileRetentionDuration", "delta.logRetentionDuration")
_OFF = ("", "false", "none")


def risky_properties(change: Transition) -> Iterator[SchemaChange]:
    for step in change.steps:
        if step.kind not in ("enable_feature", "set_property", "unset_property"):
            continue
        key = step.key or ""
        before, after = change.start.properties.get(key), step.value
        if risk := _risk(key, (before or "").lower(), (after or "").lower()):
            text = f"{key} was {before or 'unset'} and is now {after or 'unset'}: {risk}."
            yield SchemaChange("property_changed", None, Severity.WARNING, before, after, text)


def _risk(key: str, before: str, after: str) -> str | None:
    if key in _RETENTION:
        return "this sets how far back the table can be restored"
    if key == CHANGE_FEED and before == "true" and after in _OFF:
        return "readers of the change data feed will fail"
    if key.startswith(_PROTOCOL) and after:
        return _OLDER_CLIENTS
    return _TURNED_ON.get(key) if before in _OFF and after not in _OFF else None
