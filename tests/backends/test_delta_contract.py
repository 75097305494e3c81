import pytest

from sentry_dagster.errors import ReadError, VersionUnavailableError
from sentry_dagster.model.names import TableName
from tests.support.backend_contract import (
    BY_ID,
    FANNED_OUT,
    BackendContract,
    DiffCases,
    VersionedContract,
    put,
)
from tests.support.lake import orders
from tests.support.object_store import SECRET, object_store
from tests.support.sites import DeltaSite


@pytest.fixture
def site(tmp_path):
    return DeltaSite(tmp_path / "a lake of 'data'")


@pytest.mark.slow
class TestCases(DiffCases):
    pass


class TestInAFolder(BackendContract, VersionedContract):
    pass


@pytest.mark.slow
class TestInAnObjectStore(VersionedContract):
    @pytest.fixture
    def site(self, tmp_path):
        with object_store(tmp_path) as options:
            yield DeltaSite("s3://bucket/lake", storage_options=options)

    def test_absent_and_denied_are_told_apart_and_no_secret_is_shown(self, site, tmp_path):
        table = TableName(put(site, orders()).table)
        assert site.backend.tables(TableName("main.sales")) == [table]
        assert site.backend.snapshot(TableName("main.sales.other")) is None
        (tmp_path / "denied").touch()
        with pytest.raises(ReadError, match="403") as raised:
            site.backend.snapshot(table)
        assert SECRET not in str(raised.value)

    def test_a_vacuumed_base_is_unavailable(self, site, tmp_path):
        base = put(site, orders())
        (file,) = tmp_path.rglob("*.parquet")
        candidate = put(site, FANNED_OUT, base.table)
        file.unlink()
        with pytest.raises(VersionUnavailableError):
            site.backend.compare(base, candidate, BY_ID)
