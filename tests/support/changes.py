"""A change between two sets of files, traced with no git."""

from pathlib import Path
from textwrap import dedent

import yaml

from sentry_dagster.code_analysis.files import Change, Files
from sentry_dagster.config.load import load_config
from sentry_dagster.features.review.changes.touched import touched_tables


def files(texts):
    return Files(set(texts), lambda path: dedent(texts[path]))


def change(before, edits):
    """An edit of None deletes the file."""
    after = {path: text for path, text in (before | edits).items() if text is not None}
    return Change("base", "head", frozenset(edits), files(before), files(after))


def touched(before, edits, tables, folder="", **settings):
    tables = tables if isinstance(tables, dict) else dict.fromkeys(tables)
    text = yaml.safe_dump({"tables": tables, **settings})
    config = load_config(Path("sentry.yml"), read=lambda _: text)
    return touched_tables(config, config.protected(), change(before, edits), folder)
