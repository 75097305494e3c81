"""Where the parts of a `Series` go in its picture. Heights are percentages from the top."""

import math
from dataclasses import dataclass

from sentry_dagster.reports.document import Series

_MARGIN = 8
_LOGARITHMIC_FROM = 20
"""Above this ratio of the largest value to the smallest, a linear scale flattens the history."""


@dataclass(frozen=True)
class Plot:
    points: list[tuple[float, float]]
    band_top: float
    band_bottom: float
    labels: list[tuple[float, str]]
    logarithmic: bool


def plot(series: Series) -> Plot:
    limits = [limit for limit in (series.low, series.high) if limit is not None]
    least, most = min([*series.values, *limits]), max([*series.values, *limits])
    logarithmic = least > 0 and most / least > _LOGARITHMIC_FROM
    scale = math.log if logarithmic else float
    span = (scale(most) - scale(least)) or 1

    def height(value: float) -> float:
        return round(_MARGIN + (100 - 2 * _MARGIN) * (scale(most) - scale(value)) / span, 1)

    step = 96 / max(len(series.values) - 1, 1)
    labels: list[tuple[float, str]] = []
    # Where labels would overlap, the limit that the last value is nearest to keeps its own.
    limits.sort(key=lambda limit: abs(limit - series.values[-1]))
    for value in (series.values[-1], *limits, *series.values[-2:-1]):
        if all(abs(height(value) - taken) > 12 for taken, _ in labels):
            labels.append((height(value), series.spell(value)))
    return Plot(
        [(round(2 + at * step, 1), height(value)) for at, value in enumerate(series.values)],
        0 if series.high is None else height(series.high),
        100 if series.low is None else height(series.low),
        labels,
        logarithmic,
    )
