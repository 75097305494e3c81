"""What one file hands to the code of another: the arguments of its calls, and its variables."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sentry_dagster.code_analysis.session import Frame
from sentry_dagster.code_analysis.values import Call, DeltaTable, Unknown, Value

MAX_VALUES = 2_000
"""The most values that are copied for one call. A list or dict that does not fit is unknown."""
MAX_NESTING = 8

Defaults = tuple[str | None, str | None]
"""A default catalog and schema."""


@dataclass(frozen=True)
class ExternalCall:
    """A call of a function that the calling file does not define."""

    module: str
    """The module that it was imported from. It is empty after `%run` or `import *`."""
    name: str
    defaults: Defaults | None
    """The caller's default catalog and schema, if it had changed them."""
    spelling: str
    """The arguments as text, by which two calls are compared."""
    call: Call = field(compare=False)

    @classmethod
    def of(cls, module: str, call: Call, defaults: Defaults | None) -> "ExternalCall":
        copy = detached(call)
        return cls(module, call.name, defaults, repr((copy.args, copy.keywords)), copy)


@dataclass(frozen=True)
class Handover:
    """Everything that the other files of a program do with one file's functions and variables."""

    calls: tuple[ExternalCall, ...] = ()
    mentioned: frozenset[str] = frozenset()
    """The functions that may also be called with arguments that are not known."""
    assigned: frozenset[tuple[str, str]] = frozenset()
    """The variables that may be given another value, each with that value as text."""


def detached(call: Call) -> Call:
    """Copy a call, so that its arguments share no state or line numbers with the caller."""
    budget = iter(range(MAX_VALUES))
    args = [_copy(value, budget) for value in call.args]
    keywords = {name: _copy(value, budget) for name, value in call.keywords.items()}
    return Call(None, call.name, 0, args, keywords)


def _copy(value: Value, budget: Iterator[int], depth: int = 0) -> Value:
    fits = next(budget, None) is not None and depth < MAX_NESTING
    match value:
        case str():
            return str(value)
        case int() if value.bit_length() < 128:
            return value
        case None | float() | Unknown():
            return value
        case DeltaTable():
            return DeltaTable(value.sources, name=value.name)
        case Frame():
            return Frame(value.sources)
        case list() if fits:
            return [_copy(item, budget, depth + 1) for item in value]
        case dict() if fits:
            return {key: _copy(item, budget, depth + 1) for key, item in value.items()}
    return Unknown()
