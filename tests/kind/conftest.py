"""The tests here share one lab, and most share one cluster. So they run one after another."""

import pytest

from tests.kind import lab
from tests.kind.laptop import Cluster, labctl
from tests.labs import exclusive


@pytest.fixture(scope="session")
def laptop():
    with exclusive(lab):
        yield


@pytest.fixture
def cluster(laptop):
    """labctl's own cluster, created if need be. Each test must leave the control plane's files as it found them."""
    found = Cluster(labctl("kind", "up", "-o", "json").stdout)
    before = found.files()
    restored = False
    try:
        yield found
        assert found.files() == before
        restored = True
    finally:
        if not restored:
            labctl("kind", "down")
