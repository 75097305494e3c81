"""Matches the calls that a program's files make with the files that define the functions."""

from collections.abc import Callable, Collection, Sequence

from sentry_dagster.code_analysis.facts import Code
from sentry_dagster.code_analysis.handover import ExternalCall, Handover

_BY_NAME = frozenset({"getattr", "globals", "locals", "vars"})
"""The built-ins with which code can call a function without spelling its name."""


def handovers(
    files: Sequence[tuple[str, Code]], modules: Callable[[str, str], Collection[str]]
) -> list[Handover]:
    """Return what each file is handed by the others.

    `modules` takes a module's name and the file that imports it, and gives the files it may be.
    """
    defined = {path: code.defined for path, code in files}
    anywhere = {name for names in defined.values() for name in names}
    calls: dict[str, list[ExternalCall]] = {path: [] for path in defined}
    unmatched: dict[str, set[str]] = {path: set() for path in defined}
    for caller, code in files:
        for call in code.calls:
            if call.name not in anywhere:
                unmatched[caller].add(call.name)
                continue
            owners = [p for p, names in defined.items() if call.name in names and p != caller]
            named = modules(call.module, caller) if call.module else owners
            exact = [path for path in owners if path in named]
            # A module of the repository that lacks the function may have imported it.
            for path in exact or (owners if named else []):
                calls[path].append(call)
            if not named:
                unmatched[caller].add(call.name)
    used = [(path, code.external_names | {c.name for c in code.calls}) for path, code in files]
    for path, code in files:
        unmatched[path] |= code.external_names
        unmatched[path] |= {
            name
            for alias, name in code.aliases
            if any(alias in names for other, names in used if other != path)
        }
    by_name = {path for path, names in used if names & _BY_NAME}
    found = []
    for path, code in files:
        own = code.defined | code.functions
        mentioned = {call.name for call in calls[path] if by_name - {path}}
        assigned: set[tuple[str, str]] = set()
        for elsewhere, other in files:
            if elsewhere != path:
                mentioned |= own & unmatched[elsewhere]
                assigned |= other.attributes_set
                if code.notebook and other.runs:
                    assigned |= other.variables_set
        variables = {name for name, _ in code.variables_set} if own else set()
        overrides = frozenset(pair for pair in assigned if pair[0] in variables)
        found.append(Handover(tuple(dict.fromkeys(calls[path])), frozenset(mentioned), overrides))
    return found
