"""The rule that Elementary, DQX and Deequ use, on the statistics that our summaries hold.

Each metric is held against three standard deviations of its last 14 values, from 7 values on.
"""

from statistics import fmean, stdev

from sentry_dagster.model.load import LoadFinding

WINDOW, LEAST, SIGMAS = 14, 7, 3


def metrics(load):
    """The row count, the share of twins, and each column's shares, size and variety."""
    found = {("rows", None): load.added, ("twins", None): load.twins / max(load.added, 1)}
    for name, column in load.new.items():
        found["nulls", name] = column.nulls / column.rows
        if column.present:
            found["top", name] = column.top / column.present
            for trait in ("zero", "negative", "empty"):
                found[trait, name] = column.traits.get(trait, 0) / column.present
        if column.size:
            found["size", name] = column.size.mean
    return found


def findings(load, history):
    past, found = [metrics(earlier.summary) for earlier in history[-WINDOW:]], []
    for (metric, column), value in metrics(load).items():
        values = [earlier[metric, column] for earlier in past if (metric, column) in earlier]
        if len(values) >= LEAST and abs(value - fmean(values)) > SIGMAS * stdev(values) + 1e-9:
            found.append(LoadFinding("values", column, None, "extreme", str(value), "", metric))
    return found
