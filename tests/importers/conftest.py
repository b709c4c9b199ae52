import pytest

from tests.importers.models import Net


@pytest.fixture
def net(tmp_path):
    return Net(tmp_path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """For Hypothesis tests, which share their fixtures between examples."""
    return tmp_path_factory.mktemp("models")
