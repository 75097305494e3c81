"""`check` of version 1, with a ledger that has accepted version 0."""

import json
import shutil
import tempfile
from pathlib import Path

from tpch import KEYS

from sentry_dagster import Sentry

TABLE = "main.tpch.lineitem"


def prepare(root):
    """The files are linked into a scratch lake, where the last commit can be held back."""
    scratch = tempfile.TemporaryDirectory(dir=Path(root).parent)
    folder = Path(scratch.name)
    shutil.copytree(
        root, folder / "lake", copy_function=lambda old, new: Path(new).hardlink_to(old)
    )
    config = folder / "sentry.yml"
    config.write_text(json.dumps({"tables": {TABLE: {"keys": KEYS}}}))
    commit = folder.joinpath("lake", *TABLE.split("."), "_delta_log", f"{1:020}.json")
    held = commit.rename(folder / "held")
    with Sentry(config) as sentry:
        sentry.check()
    held.rename(commit)

    def work():
        with scratch, Sentry(config) as sentry:
            (table,) = sentry.check().tables
            return [table.verdict, table.diff.rows.added]

    return work
