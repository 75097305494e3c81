import pytest
from hypothesis import given

from tests.support import diff_reference
from tests.support.backend_contract import BackendContract, DiffCases, VersionedContract, put
from tests.support.sites import DeltaSite


@pytest.fixture
def site(tmp_path):
    return DeltaSite(tmp_path)


class TestCases(DiffCases):
    pass


class TestContract(BackendContract, VersionedContract):
    pass


@pytest.mark.slow
@diff_reference.seeded(60)
@given(edit=diff_reference.edits())
def test_random_edits_agree_with_the_reference(site, edit):
    base, candidate = put(site, edit.base), put(site, edit.candidate)
    comparison = site.backend.compare(base, candidate, edit.options)
    diff_reference.check(comparison.diff, edit.base, edit.candidate, edit.options)
    assert comparison.candidate == site.backend.profile(candidate, edit.options)
