"""Conditions on where a change happens and who reads it."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from sentry_dagster.config.policy import Tag, When
from sentry_dagster.model.lineage import Downstream, Tags, has_tag
from sentry_dagster.model.text import count, listing
from sentry_dagster.policy.facts import Facts, Finding


def matching_tag(tags: Tags, wanted: Sequence[Tag] | None) -> str | None:
    """Return the first of the `wanted` tags that is in `tags`, as text for a report, or None."""
    lowered = {name.lower(): value.lower() for name, value in tags.items()}
    for tag in wanted or ():
        if isinstance(tag, str):
            if has_tag(tags, tag):
                return tag
        elif all(_has_value(lowered.get(n.lower()), str(v).lower()) for n, v in tag.items()):
            return ", ".join(f"{name}={value}" for name, value in tag.items())
    return None


def _has_value(actual: str | None, wanted: str) -> bool:
    return actual == wanted or (actual, wanted) == ("", "true")


def covers(when: When, table: str) -> bool:
    """Whether the table matches the rule's `table` globs. A rule with none covers every table."""
    return not when.table or any(fnmatchcase(table, glob.lower()) for glob in when.table)


def context(facts: Facts, when: When) -> Finding:
    return Finding(facts.context == when.context)


def table(facts: Facts, when: When) -> Finding:
    return Finding(covers(when, facts.table))


def tag(facts: Facts, when: When) -> Finding:
    if found := matching_tag(facts.radius.entity.tags, when.tag):
        return Finding(True, f"the table is tagged {found}")
    return Finding(None if facts.radius.tags_unknown else False, "the table's tags are unknown")


def downstream_tag(facts: Facts, when: When) -> Finding:
    tags = {d.id: matching_tag(d.tags, when.downstream_tag) for d in facts.radius.downstream}
    found = [consumer for consumer in facts.radius.downstream if tags[consumer.id]]
    return _feeds(facts, found, f"tagged {tags[found[0].id]}" if found else "")


def downstream_kind(facts: Facts, when: When) -> Finding:
    kinds = {kind.lower() for kind in when.downstream_kind or ()}
    found = [consumer for consumer in facts.radius.downstream if consumer.kind in kinds]
    return _feeds(facts, found, ", ".join(sorted({consumer.kind for consumer in found})))


def downstream_count_gt(facts: Facts, when: When) -> Finding:
    found = len(facts.radius.downstream)
    if found > (when.downstream_count_gt or 0):
        return Finding(True, f"it feeds {count(found, 'asset')}", "lineage")
    return _none_found(facts)


def lineage_error(facts: Facts, when: When) -> Finding:
    error = facts.radius.error
    return Finding(bool(error), f"what is downstream is unknown: {error}", "lineage")


def diff_error(facts: Facts, when: When) -> Finding:
    return Finding(facts.diff is None, f"the diff failed: {facts.error}", "error")


def _feeds(facts: Facts, found: list[Downstream], what: str) -> Finding:
    if not found:
        return _none_found(facts)
    return Finding(True, f"it feeds {listing([d.name for d in found], 3)} ({what})", "lineage")


def _none_found(facts: Facts) -> Finding:
    unknown = facts.radius.error or facts.radius.overflowed
    return Finding(None if unknown else False, "not all consumers are known", "lineage")
