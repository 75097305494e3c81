"""Keys and policy rules suggested by what the code already asserts."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from sentry_dagster.code_analysis.facts import TableUse
from sentry_dagster.features.scan.inventory import Inventory
from sentry_dagster.features.scan.judge import Protected
from sentry_dagster.features.scan.model import Suggestion

_CONDITIONS = {
    "not_null": "null_increase_gt: 0",
    "has_column": "column_removed: true",
    "not_empty": "row_count_drop_pct_gt: 99.99",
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
            if not _NOT_A_NAME.search(clean(names)):
                file = clean(script.name)
                yield Suggestion(
                    table, assertion.kind, assertion.columns, assertion.origin, file, assertion.line
                )


def distinct(suggestions: Iterable[Suggestion]) -> tuple[Suggestion, ...]:
    """Remove duplicate suggestions, preferring one from a check that stops the run."""
    found: dict[object, Suggestion] = {}
    for each in sorted(suggestions, key=lambda s: (s.table, s.origin not in _STOPS_THE_RUN)):
        found.setdefault((each.table, each.kind, frozenset(each.columns)), each)
    return tuple(found.values())


def as_yaml(suggestions: Sequence[Suggestion]) -> str:
    """Format suggestions as sentry.yml's `tables:` and `policy:`, with each one's source in a
    comment.
    """
    lines = ["tables:"] if suggestions else []
    for table in dict.fromkeys(each.table for each in suggestions):
        keys = [each for each in suggestions if each.table == table and each.kind == "unique"]
        lines.append(f"  {_scalar(table)}:{'' if keys else ' {}'}")
        for index, key in enumerate(keys):
            columns = ", ".join(map(_scalar, key.columns))
            lines.append(f"    {'# or ' if index else ''}keys: [{columns}]  {_evidence(key)}")
    if rules := [each for each in suggestions if each.kind in _CONDITIONS]:
        lines += ["policy:", "  include_default: true"]
        lines += ["  rules:", *(line for rule in rules for line in _rule(rule))]
    return "\n".join(lines)


def _rule(each: Suggestion) -> list[str]:
    name = f"{'.'.join([each.table, *each.columns])} {each.kind.replace('_', ' ')}"
    column = "".join(f"column: {_scalar(column)}, " for column in each.columns)
    return [
        f"    - name: {_scalar(name)}  {_evidence(each)}",
        f"      when: {{table: {_scalar(each.table)}, {column}{_CONDITIONS[each.kind]}}}",
        f"      then: {'needs_human' if each.origin in _STOPS_THE_RUN else 'warn'}",
    ]


def _evidence(each: Suggestion) -> str:
    file = each.file if each.file.isprintable() else json.dumps(each.file)
    return f"# {each.origin} at {file}:{each.line}"


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[a-z_]([a-z0-9_. ]*[a-z0-9_])?", text)
    special = text in ("null", "true", "false", "yes", "no", "on", "off")
    return text if plain and not special else json.dumps(text, ensure_ascii=not text.isprintable())
