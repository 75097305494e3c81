"""A scratch project around a Delta table of two versions."""

import atexit
import json
import shutil
import tempfile
from pathlib import Path

from tpch import KEYS

from sentry_dagster import Sentry

TABLE = "main.tpch.lineitem"


def project(table, accepted):
    """Its sentry.yml. With `accepted`, version 0 is checked before 1 appears."""
    scratch = tempfile.mkdtemp(dir=Path(table).parent)
    atexit.register(shutil.rmtree, scratch)
    config = Path(scratch, "sentry.yml")
    config.write_text(json.dumps({"tables": {TABLE: {"keys": KEYS}}}))
    linked = Path(scratch, "lake", *TABLE.split("."))
    shutil.copytree(table, linked, copy_function=lambda old, new: Path(new).hardlink_to(old))
    if accepted:
        commit = linked / "_delta_log" / f"{1:020}.json"
        held = commit.rename(config.with_name("held"))
        with Sentry(config) as sentry:
            sentry.check()
        held.rename(commit)
    return config
