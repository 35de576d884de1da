"""The `target` fixture is sim and then local, so that the real binaries judge each test that sim passes."""

import itertools
import os

import pytest

from labctl.kube.versions import releases
from labctl.targets.base import MANIFESTS
from labctl.targets.fakes import manifests, topology
from labctl.targets.sim import SimTarget
from tests.targets.helpers import CONFIG, Space

RELEASES = os.environ.get("LABCTL_TEST_RELEASES", "1.25 1.34").split()
_numbers = itertools.count()


@pytest.fixture(
    scope="module",
    params=[
        *(pytest.param(("sim", name), id=f"sim-{name}") for name in RELEASES),
        *(pytest.param(("local", name), id=f"local-{name}", marks=pytest.mark.binaries) for name in RELEASES),
    ],
)
def opened(request, tmp_path_factory):
    kind, release = request.param[0], releases.named(request.param[1])
    if kind == "sim":
        yield lambda: SimTarget(release)
        return
    from labctl.targets.local.cluster import LocalCluster
    from labctl.targets.local.target import open_local

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABCTL_STATE_DIR", str(tmp_path_factory.mktemp("state")))
        cluster = LocalCluster(release)
        request.addfinalizer(cluster.down)
        local = open_local(cluster)
    yield lambda: local
    local.close()


@pytest.fixture
def target(opened):
    """With the nodes of `workhorse`. The host's stock files are put back afterwards."""
    target = opened()
    target.set_nodes(topology.load("workhorse").nodes())
    yield target
    host, stock = target.hosts[0], manifests.stock(target.release)
    for path in {f"{MANIFESTS}/{name}" for name in host.list(MANIFESTS)} - stock.keys():
        host.remove(path)
    for path, data in stock.items():
        host.replace(path, data)
    host.remove(CONFIG)


@pytest.fixture
def host(target):
    return target.hosts[0]


@pytest.fixture
def space(target):
    """A namespace of the test's own, emptied afterwards."""
    made = Space(target, f"test-{next(_numbers)}")
    yield made
    made.empty()
