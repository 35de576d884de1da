"""The tests here share one cluster, so they run one after another, and each leaves it as it found it."""

import fcntl

import pytest

from tests.kubeadm import lab
from tests.kubeadm.observe import fingerprint
from tests.kubeadm.user import User


@pytest.fixture(scope="session")
def cluster():
    """Brings the lab up, and down at the end. One that is already up is used, and left up."""
    if reason := lab.lacking():
        pytest.skip(reason)
    lab.STATE.parent.mkdir(parents=True, exist_ok=True)
    with (lab.STATE.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        borrowed = lab.is_up()
        try:
            if not borrowed:
                lab.up()
            yield {"clean": True}
        finally:
            if not borrowed:
                lab.down()


@pytest.fixture
def user(cluster, tmp_path):
    """Afterwards, the files, nodes and objects must be as they began. If not, the next test gets a new lab."""
    if not cluster["clean"]:
        lab.up()
    cluster["clean"] = False
    before = fingerprint()
    yield User(tmp_path)
    assert fingerprint() == before
    cluster["clean"] = True
