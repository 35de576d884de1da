"""The tests here share one cluster, so they run one after another, and each leaves it as it found it."""

import pytest

from tests.kubeadm import lab
from tests.kubeadm.observe import fingerprint
from tests.kubeadm.user import User
from tests.labs import exclusive


@pytest.fixture(scope="session")
def cluster():
    with exclusive(lab):
        yield {"clean": True}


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
