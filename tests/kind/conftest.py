"""The tests here share one lab, and most share one cluster. So they run one after another."""

import fcntl

import pytest

from tests.kind import lab
from tests.kind.laptop import Cluster, labctl


@pytest.fixture(scope="session")
def laptop():
    """Brings the lab up, and down at the end. One that is already up is used, and left up."""
    if reason := lab.lacking():
        pytest.skip(reason)
    lab.STATE.parent.mkdir(parents=True, exist_ok=True)
    with (lab.STATE.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        borrowed = lab.is_up()
        try:
            if not borrowed:
                lab.down()
                lab.up()
            yield
        finally:
            if not borrowed:
                lab.down()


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
