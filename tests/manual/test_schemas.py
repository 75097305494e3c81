"""The declarations of docs/schemas.md, applied on Spark. Its tags are imitated."""

import pytest

from tests.support.cli import run
from tests.support.manual import DOCS, blocks

pytestmark = [pytest.mark.spark, pytest.mark.slow]


@pytest.mark.exhaustive
def test_the_declarations_are_applied_once_and_the_narrow_one_agrees(warehouse, tmp_path):
    def statuses(command, declarations):
        ran = run(command, declarations, "--format", "json", cwd=tmp_path)
        assert ran.code == 0, ran
        return [table["status"] for table in ran.json["tables"]]

    (tmp_path / "tables.py").write_text("\n".join(blocks(DOCS / "schemas.md", "python")))
    warehouse.configure()
    assert statuses("plan", "tables:governed") == ["deferred"]
    assert statuses("apply", "tables:TABLES") == ["applied", "applied"]
    assert statuses("apply", "tables:TABLES") == ["unchanged", "unchanged"]
    assert statuses("plan", "tables:governed") == ["unchanged"]
