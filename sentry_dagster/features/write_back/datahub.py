"""Warnings in DataHub: a severity tag, and a line at the end of the description."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from sentry_dagster.errors import RefusedError
from sentry_dagster.features.write_back.model import Notice
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.datahub import MACHINE_LEARNING, TAGS, TYPES, WITH_PROPERTIES, on

if TYPE_CHECKING:
    from sentry_dagster.lineage.datahub_client import DataHub

_LEAD = "> **sentry-dagster warning:**"
_COPIED = "<!-- sentry-dagster: the text above is a copy of the ingested description, {} -->"
_OURS = re.compile(
    rf"(?:\r?\n){{0,2}}^(?:{re.escape(_LEAD)}|<!-- sentry-dagster:)[^\r\n]*", re.MULTILINE
)
_FIELDS = " ".join(
    [
        "__typename",
        on(TYPES, "editableProperties { description } tags { tags { tag { urn } } }"),
        on(WITH_PROPERTIES, "properties { description }"),
        on(MACHINE_LEARNING, "description"),
    ]
)
_ABOUT = {
    "breaking": "A column that this reads is dropped or retyped. Managed by sentry-dagster.",
    "at_risk": "A table upstream is held or about to change. Managed by sentry-dagster.",
}


class DataHubOutlet:
    """Writes warnings to DataHub. `escape` makes text safe for a description, which is Markdown."""

    def __init__(self, hub: "DataHub", escape: Callable[[str], str]) -> None:
        self._hub = hub
        self._escape = escape
        self._tags_exist = False

    def show(self, entity: str, notices: Sequence[Notice]) -> bool:
        """Make an entity show exactly these notices. Return False if DataHub has no such editable
        entity.
        """
        urn = self._hub.urn(entity)
        if not (urn and self._exists(urn)):
            return False
        found = next(self._hub.entities([urn], _FIELDS), {})
        if "editableProperties" not in found:
            return False
        self._tag(urn, found, {_tag_urn(notice.impact) for notice in notices[:1]})
        edited = (found["editableProperties"] or {}).get("description") or ""
        ingested = (found.get("properties") or found).get("description") or ""
        text = _described(edited, ingested, [self._escape(notice.text) for notice in notices])
        if text != edited:
            self._describe(urn, found["__typename"], text)
        return True

    def _describe(self, urn: str, kind: str, text: str) -> None:
        """Set a description. Before February 2026, DataHub's `updateDescription` refuses the types
        in `WITH_PROPERTIES`, and each has a mutation of its own.
        """
        try:
            self._change(
                "updateDescription", "DescriptionUpdate", resourceUrn=urn, description=text
            )
        except RefusedError:
            if kind not in WITH_PROPERTIES:
                raise
            query = (
                f"mutation($urn: String!, $input: {kind}UpdateInput!) "
                f"{{ update{kind}(urn: $urn, input: $input) {{ urn }} }}"
            )
            # It replaces all the edited properties.
            if kind == "Dataset" and self._has_edited_name(urn):
                raise RefusedError(
                    "DataHub refused updateDescription, and updateDataset could erase the name "
                    "that this dataset was given there. Upgrade DataHub, or check its policies."
                ) from None
            self._hub.ask(query, urn=urn, input={"editableProperties": {"description": text}})

    def _has_edited_name(self, urn: str) -> bool:
        try:
            found = next(
                self._hub.entities([urn], on(["Dataset"], "editableProperties { name }")), {}
            )
        except RefusedError:
            return False  # In older releases, a name cannot be edited and the field does not exist.
        return bool((found.get("editableProperties") or {}).get("name"))

    def _tag(self, urn: str, found: dict[str, Any], wanted: set[str]) -> None:
        carried = {item["tag"]["urn"] for item in (found["tags"] or {}).get("tags") or ()}
        resources = [{"resourceUrn": urn}]
        if missing := sorted(wanted - carried):
            self._create_tags()
            self._change("batchAddTags", "BatchAddTags", tagUrns=missing, resources=resources)
        if stale := sorted(carried & set(map(_tag_urn, TAGS)) - wanted):
            self._change("batchRemoveTags", "BatchRemoveTags", tagUrns=stale, resources=resources)

    def _create_tags(self) -> None:
        """Create our tags if they are missing, since DataHub cannot apply a tag that does not
        exist.
        """
        for impact, name in () if self._tags_exist else TAGS.items():
            if not self._exists(_tag_urn(impact)):
                self._change(
                    "createTag", "CreateTag", id=name, name=name, description=_ABOUT[impact]
                )
        self._tags_exist = True

    def _exists(self, urn: str) -> bool:
        query = "query($urn: String!) { entityExists(urn: $urn) }"
        return bool(self._hub.ask(query, urn=urn).get("entityExists"))

    def _change(self, mutation: str, kind: str, **fields: object) -> None:
        query = f"mutation($input: {kind}Input!) {{ {mutation}(input: $input) }}"
        if not self._hub.ask(query, input=fields).get(mutation):
            raise RefusedError(f"DataHub did not carry out {mutation}. Check its policies.")


def _tag_urn(impact: str | None) -> str:
    return f"urn:li:tag:{TAGS[impact or 'at_risk']}"


def _described(edited: str, ingested: str, warnings: Sequence[str]) -> str:
    """Return an entity's new description: the text that people wrote, followed by the warnings.

    In DataHub an edited description hides the ingested one, so the ingested text is copied in above
    the warnings. When the warnings are withdrawn, a copy that nobody has edited is removed too, and
    the ingested description shows again.
    """
    theirs = _OURS.sub("", edited)
    if _COPIED.format(fingerprint(theirs)[:12]) in edited:
        theirs = ""
    if not warnings:
        return theirs
    lines = [f"{_LEAD} {warning}" for warning in warnings]
    if ingested and not theirs:
        theirs = ingested
        lines.append(_COPIED.format(fingerprint(ingested)[:12]))
    return "\n\n".join(filter(None, [theirs, *lines]))
