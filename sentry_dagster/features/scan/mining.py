"""Keys, assertions and policy rules suggested by what the code already asserts."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from sentry_dagster.code_analysis.facts import Assertion, TableUse
from sentry_dagster.config.yaml_text import inline_yaml
from sentry_dagster.features.scan.inventory import Inventory
from sentry_dagster.features.scan.judge import Protected
from sentry_dagster.features.scan.model import Suggestion

_CONDITIONS = {
    "has_column": "column_removed: true",
    "expectation": "expectation_failures_gt: 0",
}
_STOPS_THE_RUN = ("assert", "raise")
_NOT_A_NAME = re.compile(r"[{}*?\[\]]")


def mine(
    inventory: Inventory, protected: Protected, clean: Callable[[str], str]
) -> Iterator[Suggestion]:
    """Yield a suggestion for each assertion that the code makes about a table.

    If the table's name is partly unknown, the assertion is used only when exactly one protected
    table matches it.
    """
    for script in inventory.scripts.values():
        for assertion in (assertion for code in script.readings for assertion in code.assertions):
            fits = protected(TableUse(assertion.table, assertion.line))
            table = fits[0] if len(fits) == 1 else assertion.table
            names = " ".join([table, *assertion.columns])
            values = str(assertion.settings)
            if not _NOT_A_NAME.search(clean(names)) and clean(values) == values:
                source = assertion.origin, clean(script.name), assertion.line
                yield Suggestion(
                    table, assertion.kind, assertion.columns, *source, _entry(assertion)
                )


def _entry(assertion: Assertion) -> dict[str, Any] | None:
    """Return the entry of `assert:` that says the same, unless it is a key or a policy rule."""
    settings = {k: list(v) if isinstance(v, tuple) else v for k, v in assertion.settings}
    match assertion.kind:
        case "not_null":
            return {"column": assertion.columns[0], "not_null": True}
        case "one_of" | "range":
            return {"column": assertion.columns[0], **settings}
        case "condition":
            return settings
        case "not_empty" | "row_count":
            return {"row_count": settings}
        case "rows_added":
            return {"rows_added": settings}
    return None


def distinct(suggestions: Iterable[Suggestion]) -> tuple[Suggestion, ...]:
    """Remove duplicate suggestions, preferring one from a check that stops the run."""
    found: dict[object, Suggestion] = {}
    for each in sorted(suggestions, key=lambda s: (s.table, s.origin not in _STOPS_THE_RUN)):
        found.setdefault(
            (each.table, each.kind, frozenset(each.columns), str(each.assertion)), each
        )
    return tuple(found.values())


def as_yaml(suggestions: Sequence[Suggestion]) -> str:
    """Format suggestions as sentry.yml's `tables:` and `policy:`, with each one's source in a
    comment.
    """
    lines = ["tables:"] if suggestions else []
    for table in dict.fromkeys(each.table for each in suggestions):
        keys = [each for each in suggestions if each.table == table and each.kind == "unique"]
        asserted = [each for each in suggestions if each.table == table and each.assertion]
        lines.append(f"  {inline_yaml(table)}:{'' if keys or asserted else ' {}'}")
        for index, key in enumerate(keys):
            columns = ", ".join(map(inline_yaml, key.columns))
            lines.append(f"    {'# or ' if index else ''}keys: [{columns}]  {_evidence(key)}")
        lines += ["    assert:"] if asserted else []
        for each in asserted:
            then = {} if each.origin in _STOPS_THE_RUN else {"then": "warn"}
            lines.append(
                f"      - {inline_yaml({**(each.assertion or {}), **then})}  {_evidence(each)}"
            )
    if rules := [each for each in suggestions if each.kind in _CONDITIONS]:
        lines += ["policy:", "  include_default: true"]
        lines += ["  rules:", *(line for rule in rules for line in _rule(rule))]
    return "\n".join(lines)


def _rule(each: Suggestion) -> list[str]:
    name = f"{'.'.join([each.table, *each.columns])} {each.kind.replace('_', ' ')}"
    column = "".join(f"column: {inline_yaml(column)}, " for column in each.columns)
    return [
        f"    - name: {inline_yaml(name)}  {_evidence(each)}",
        f"      when: {{table: {inline_yaml(each.table)}, {column}{_CONDITIONS[each.kind]}}}",
        f"      then: {'needs_human' if each.origin in _STOPS_THE_RUN else 'warn'}",
    ]


def _evidence(each: Suggestion) -> str:
    file = each.file if each.file.isprintable() else json.dumps(each.file)
    return f"# {each.origin} at {file}:{each.line}"
