import os

import pytest

from sentry_dagster.errors import ConfigError
from sentry_dagster.features.scan.workflow import scan
from tests.support.scanning import found, write

STAR = "SELECT * FROM t"


def test_what_cannot_be_read_is_listed_and_the_rest_is_scanned(tmp_path):
    folder = write(tmp_path / "code", {"n.ipynb": "{", "bad.py": "def (", "ok.sql": STAR})
    write(folder, dict.fromkeys([".git/a.sql", "env/a.sql", "env/pyvenv.cfg"], STAR))
    write(tmp_path, {"outside/a.sql": STAR})
    (folder / "wide.sql").write_text(f"\r\n{STAR}", encoding="utf-16")
    (folder / "binary.sql").write_bytes(b"ab\xff")
    (folder / "link.sql").symlink_to(tmp_path / "outside/a.sql")
    (folder / "linked").symlink_to(tmp_path / "outside")
    (folder / "loop.sql").symlink_to("loop.sql")
    os.mkfifo(folder / "pipe.sql")
    result = scan(None, folder)
    assert found(result) == {"select_star": ["ok.sql", "wide.sql"]}
    unread = "bad.py binary.sql link.sql linked loop.sql n.ipynb pipe.sql"
    assert " ".join(sorted(gap.name for gap in result.sources[0].partial)) == unread


def test_one_file_can_be_scanned_and_a_missing_path_is_an_error(tmp_path):
    write(tmp_path, {"a.sql": STAR, "b.sql": STAR})
    assert found(scan(None, tmp_path / "a.sql")) == {"select_star": ["a.sql"]}
    with pytest.raises(ConfigError, match="There is no"):
        scan(None, tmp_path / "c")


@pytest.mark.parametrize("path", [".", "notes.txt"])
def test_a_scan_that_finds_nothing_to_read_does_not_pass(tmp_path, path):
    result = scan(None, write(tmp_path, {"notes.txt": STAR}) / path)
    assert result.verdict.value == "warn"
    assert "no code" in result.sources[0].partial[0].reason
