"""A lake for previews, and proof that they leave it alone."""

import hashlib
import tempfile

import pytest

from tests.support.lake import orders

UPDATES = "main.sales.updates"
MERGE = """MERGE INTO {{target}} t USING updates u ON t.order_id = u.order_id
    WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""


def files(folder):
    """The digest of every file below a folder."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in found}


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    """The temporary folder, of this process and of those that it starts."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def shop(lake, scratch):
    """1,000 orders, and updates to 5 of them with 5 new ones, in another column order."""
    lake.write(orders())
    changed = f"select amount + 1 as amount, region, order_id from ({orders(995, 1005)})"
    lake.write(changed, UPDATES)
    return lake


@pytest.fixture
def untouched(shop, scratch):
    """The shop, of which no file may change, and of which no copy may be left."""
    before = files(shop.folder / "lake")
    yield shop
    assert files(shop.folder / "lake") == before
    assert shop.delta().version() == 0
    assert not list(scratch.iterdir())
