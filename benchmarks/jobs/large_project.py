"""A project of 1,000 assets, of which 300 write protected Delta tables.

`wide` reads every table. Each of the 699 others reads three tables, and all but the first of every
four also read the one before. `ordinary` is the last of four, so twelve tables are upstream of it.
"""

import dagster as dg

TABLES, ASSETS = 300, 1000


def table_keys(number=TABLES):
    return [dg.AssetKey(["main", "sales", f"t{n}"]) for n in range(number)]


def definitions(config=None):
    """The definitions, which are protected if there is a sentry.yml."""
    tables = table_keys()
    names = [f"a{n}" for n in range(ASSETS - TABLES - 1)]
    names[3] = "ordinary"
    deps = {key: [] for key in tables} | {"wide": tables}
    for n, name in enumerate(names):
        deps[name] = [tables[(3 * n + i) % TABLES] for i in range(3)] + names[n - 1 : n] * (
            n % 4 > 0
        )
    defs = dg.Definitions(
        [dg.asset(key=key, deps=above)(lambda: None) for key, above in deps.items()]
    )
    if config is None:
        return defs
    from sentry_dagster import protect

    return protect(defs, config)


def job(config, asset):
    """Load the job of one asset, as the process of each step does."""
    repository = definitions(config).get_repository_def()
    return repository.get_job("__ASSET_JOB").get_subset(asset_selection={dg.AssetKey(asset)})
