"""A scratch project around a Delta table of two versions."""

import atexit
import json
import shutil
import tempfile
from pathlib import Path

from deltalake import write_deltalake
from tpch import KEYS

from sentry_dagster import Sentry

TABLE = "main.tpch.lineitem"


def project(table, accepted, settings=None, others=None):
    """Its sentry.yml. With `accepted`, version 0 is checked before 1 appears.

    `settings` are added to the table's, and `others` maps the names of more tables to their rows.
    """
    scratch = tempfile.mkdtemp(dir=Path(table).parent)
    atexit.register(shutil.rmtree, scratch)
    config = Path(scratch, "sentry.yml")
    config.write_text(json.dumps({"tables": {TABLE: {"keys": KEYS, **(settings or {})}}}))
    linked = Path(scratch, "lake", *TABLE.split("."))
    shutil.copytree(table, linked, copy_function=lambda old, new: Path(new).hardlink_to(old))
    for name, rows in (others or {}).items():
        write_deltalake(Path(scratch, "lake", *name.split(".")), rows)
    if accepted:
        commit = linked / "_delta_log" / f"{1:020}.json"
        held = commit.rename(config.with_name("held"))
        with Sentry(config) as sentry:
            sentry.check()
        held.rename(commit)
    return config
