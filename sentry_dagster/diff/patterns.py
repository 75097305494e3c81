"""Finds what the changes to one column have in common, such as a constant factor.

Each engine groups a column's changed rows by their old and new value, and runs `evidence_sql` on
those groups. They must have these columns, each NULL where it does not apply:

- `old_number` and `new_number`: a number as a double, or a time in microseconds since 1970.
- `old_text` and `new_text`: a text of at most `LONGEST_TEXT` characters.
- `rounding`: the most by which storing a new number can have moved it.
"""

import math
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal

from sentry_dagster.diff.plan import DiffPlan, Pair
from sentry_dagster.diff.types import is_numeric, is_time
from sentry_dagster.model.diff import Pattern
from sentry_dagster.model.schema import FLOATS

MOST_FREQUENT = 3
LONGEST_TEXT = 1000
"""A warehouse cuts longer texts before it groups them, so they cannot prove a pattern."""
RANKING = ", ".join(
    ["row_count DESC"]
    + [f"{name} NULLS LAST" for name in ("old_number", "new_number", "old_text", "new_text")]
)
"""The order of a column's changes, most frequent first."""

_PADDING = " \t\r\n\u00a0"
_FLOAT_EPSILON = 2.0**-23
_WIDEST_FACTOR_RANGE = 0.01
"""Rounded values prove a factor only if they fix it to within this share of itself."""


def described(plan: DiffPlan) -> list[tuple[int, Pair]]:
    """The compared columns whose changes a report may show, each with its place among them all."""
    if not (plan.keys and plan.options.max_samples):
        return []
    return [
        (place, pair)
        for place, pair in enumerate(plan.values)
        if not (plan.base.is_masked(pair.base) or plan.candidate.is_masked(pair.candidate))
    ]


def rounding(pair: Pair) -> float:
    """Half of the candidate's last decimal place, or 0 for a float."""
    kind = pair.candidate.type
    return 0.0 if kind.name in FLOATS else 0.5 / 10 ** (kind.scale or 0)


def evidence_sql(trim: str) -> str:
    """Return the aggregates that `find_pattern` reads.

    `trim` names the engine's function that takes some characters off both ends of a text.
    """
    old, new = (f"{trim}({side}_text, '{_PADDING}')" for side in ("old", "new"))
    divisor = "nullif(old_number, 0)"
    aggregates = {
        "changes": "count(*)",
        "same_but_case": "count_if(lower(old_text) = lower(new_text))",
        "same_but_padding": f"count_if({old} = {new})",
        "same_but_both": f"count_if(lower({old}) = lower({new}))",
        "offsets": "count(new_number - old_number)",
        "least_offset": "min(new_number - old_number)",
        "greatest_offset": "max(new_number - old_number)",
        "magnitude": "max(greatest(abs(old_number), abs(new_number)))",
        "factors": f"count(new_number / {divisor})",
        "least_factor": f"min(new_number / {divisor})",
        "greatest_factor": f"max(new_number / {divisor})",
        "factor_from": f"max(new_number / {divisor} - rounding / abs({divisor}))",
        "factor_to": f"min(new_number / {divisor} + rounding / abs({divisor}))",
    }
    return ", ".join(f"{sql} AS {name}" for name, sql in aggregates.items())


def find_pattern(pair: Pair, evidence: Mapping[str, Any]) -> Pattern | None:
    """Return the pattern that every changed row of a column follows, if there is one.

    Any single change of a number is both an offset and a factor, so it takes two different ones.
    """
    facts = {name: float(evidence[name] or 0) for name in evidence}
    changes = facts["changes"]
    texts: dict[Literal["case", "padding", "case_and_padding"], str] = {
        "case": "same_but_case",
        "padding": "same_but_padding",
        "case_and_padding": "same_but_both",
    }
    for kind, name in texts.items():
        if changes and facts[name] == changes:
            return Pattern(kind)
    if changes < 2 or facts["offsets"] < changes or not math.isfinite(facts["magnitude"]):
        return None
    if is_time(pair.type) and facts["least_offset"] == facts["greatest_offset"]:
        seconds = Decimal(facts["least_offset"]).scaleb(-6).normalize()
        return Pattern("time_shift", f"{seconds:f}")
    if not is_numeric(pair.type):
        return None
    single = "float" in (pair.base.type.name, pair.candidate.type.name)
    error = 2 * (_FLOAT_EPSILON if single else sys.float_info.epsilon)
    return _offset(facts, error) or _factor(facts, error)


def _offset(facts: Mapping[str, float], error: float) -> Pattern | None:
    noise = error * facts["magnitude"]
    offset = _simplest(facts["greatest_offset"] - noise, facts["least_offset"] + noise)
    # An offset near the size of the noise is what rounding looks like.
    return Pattern("offset", offset) if offset and abs(float(offset)) > 100 * noise else None


def _factor(facts: Mapping[str, float], error: float) -> Pattern | None:
    if facts["factors"] < facts["changes"]:
        return None
    noise = error * abs(facts["greatest_factor"])
    factor = _simplest(facts["greatest_factor"] - noise, facts["least_factor"] + noise)
    least, most = facts["factor_from"] - noise, facts["factor_to"] + noise
    if not factor and facts["changes"] > 2 and most - least <= _WIDEST_FACTOR_RANGE * abs(most):
        factor = _simplest(least, most)
    return Pattern("factor", factor) if factor and float(factor) not in (0, 1) else None


def _simplest(least: float, most: float) -> str | None:
    """Return the number with the fewest digits in a range, or None if the range is empty."""
    if not (math.isfinite(least + most) and least <= most):
        return None
    middles = (f"{(least + most) / 2:.{places}e}" for places in range(17))
    return f"{Decimal(next(text for text in middles if least <= float(text) <= most)):f}"
