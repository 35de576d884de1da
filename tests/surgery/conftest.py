import tempfile

import pytest

from tests.surgery.world import cluster


@pytest.fixture(autouse=True)
def private_witnesses(tmp_path, monkeypatch):
    """A killed holder leaves its lock's witness in the temporary folder."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def sim():
    return cluster("pair")


@pytest.fixture
def ha():
    return cluster("ha")


@pytest.fixture
def host(sim):
    return sim.hosts[0]
