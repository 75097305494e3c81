"""Loading a code location: with `protect`, or with as many empty assets and checks."""

import json
import tempfile
from pathlib import Path

import dagster as dg

from sentry_dagster import protect

CHECKS = ("key_diff", "schema_drift", "duplicate_keys", "policy")


def empty(name):
    key = dg.AssetKey(["main", "sales", name])
    specs = [dg.AssetCheckSpec(check, asset=key, blocking=check == "policy") for check in CHECKS]
    checks = dg.multi_asset_check(name=f"{name}_checks", specs=specs, can_subset=True)
    return dg.asset(key=key)(lambda: None), checks(lambda: None)


def prepare(kind, size):
    names = [f"t{number}" for number in range(int(size))]
    scratch = tempfile.TemporaryDirectory()
    config = Path(scratch.name, "sentry.yml")
    config.write_text(json.dumps({"tables": {f"main.sales.{n}": {"keys": "id"} for n in names}}))

    def work():
        with scratch:
            if kind == "protected":
                defs = protect(dg.Definitions(), config)
            else:
                assets, checks = zip(*map(empty, names), strict=True)
                defs = dg.Definitions(assets=assets, asset_checks=checks)
            repository = defs.get_repository_def()
            repository.load_all_definitions()
            return len(repository.asset_graph.asset_check_keys)

    return work
