"""The jobs and pipelines of the Asset Bundles in a scanned folder."""

import posixpath
from collections import defaultdict
from functools import cache

from sentry_dagster.code_analysis.bundle import Resource, find_bundles, read_bundle
from sentry_dagster.code_analysis.bundle_settings import read_settings, targets_of
from sentry_dagster.code_analysis.files import Files
from sentry_dagster.code_analysis.tasks import Context
from sentry_dagster.features.scan.inventory import Inventory, Job
from sentry_dagster.features.scan.model import Gap
from sentry_dagster.features.scan.schedules import anywhere, exactly
from sentry_dagster.features.scan.sources.budget import Budget
from sentry_dagster.features.scan.sources.folder import Folder


def collect_bundles(folder: Folder, budget: Budget) -> dict[str, list[Context]]:
    """Add the bundles' jobs and pipelines to the inventory, and return each file's run contexts."""
    files, inventory = Files(dict.fromkeys(folder.paths), cache(folder.read)), budget.inventory
    contexts: dict[str, list[Context]] = defaultdict(list)
    with budget.collection("jobs"):
        for path in (path for path in find_bundles(files) if not budget.excludes(path)):
            with budget.item("jobs", path):
                for resource in _add_bundle(files, path, inventory):
                    for task in resource.tasks:
                        for file in task.files:
                            contexts[file].append(task.context)
    return contexts


def _add_bundle(files: Files, path: str, inventory: Inventory) -> list[Resource]:
    """Add one bundle's jobs and pipelines to the inventory, with their production settings.

    The files that its other targets run are noted too, so that they are not reported as orphans.
    """
    bundle = read_bundle(files, path)
    resources = [*bundle.jobs, *bundle.pipelines]
    inventory.jobs += [Job(r.kind, r.name, r.settings, _runs(r), r.file, r.line) for r in resources]
    for target in targets_of(read_settings(files, path)).keys() - {bundle.target}:
        other = read_bundle(files, path, target)
        inventory.also_run += [run for r in (*other.jobs, *other.pipelines) for run in _runs(r)]
    inventory.job_folders.append(posixpath.dirname(path))
    if bundle.generated:
        inventory.gaps.append(
            Gap("jobs", "Python code adds resources to this bundle", path, unparsed=True)
        )
    return resources


def _runs(resource: Resource) -> tuple[str, ...]:
    found = [exactly(file) for task in resource.tasks for file in task.files]
    return (*found, *(anywhere(path) for task in resource.tasks for path in task.missing))
