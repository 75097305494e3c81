import pytest

from tests.support.backend_contract import BackendContract, DiffCases, VersionedContract
from tests.support.sites import DeltaSite


@pytest.fixture
def site(tmp_path):
    return DeltaSite(tmp_path / "a lake of 'data'")


@pytest.mark.slow
class TestCases(DiffCases):
    pass


class TestInAFolder(BackendContract, VersionedContract):
    pass
