"""A project of 1,000 assets that do nothing. 300 of them stand for protected Delta tables.

`wide` reads every table. Each of the 699 others reads three tables, and all but the first of every
four also read the one before. `ordinary` is the last of four, so twelve tables are upstream of it.
"""

import dagster as dg

import sentry_dagster

TABLES, ASSETS = 300, 1000


def dependencies():
    tables = [dg.AssetKey(["main", "sales", f"t{number}"]) for number in range(TABLES)]
    names = ["ordinary" if n == 3 else f"a{n}" for n in range(ASSETS - TABLES - 1)]
    found = {key: [] for key in tables} | {"wide": tables}
    for n, name in enumerate(names):
        found[name] = [tables[(3 * n + i) % TABLES] for i in range(3)]
        found[name] += [names[n - 1]] if n % 4 else []
    return found


def load(graph, asset, config=None):
    """Define the assets and get the job of one, as the process of each step does."""
    assets = [dg.asset(key=key, deps=deps)(lambda: None) for key, deps in graph.items()]
    defs = (
        sentry_dagster.protect(dg.Definitions(assets), config) if config else dg.Definitions(assets)
    )
    job = defs.get_repository_def().get_implicit_global_asset_job_def()
    return job.get_subset(asset_selection={dg.AssetKey(asset)})


def load_small(config=None):
    """Load a project of one table and one reader, so that no import is left to be timed."""
    return load({"reader": [dg.AssetKey(["main", "sales", "t0"])]}, "reader", config)
