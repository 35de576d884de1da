"""The proof, the rollback and the ownership rules, judged by the real binaries."""

from contextlib import closing

import pytest

from labctl.common.errors import TargetError
from labctl.kube.versions.releases import DEFAULT
from labctl.surgery.editing.change import SettingsChange
from labctl.surgery.session import begin
from labctl.targets.fakes import topology
from labctl.targets.local.cluster import LocalCluster
from labctl.targets.local.target import open_local
from tests.surgery import world as w

pytestmark = pytest.mark.binaries

NO_CERTIFICATE = {"urlPrefix": "https://127.0.0.1:1", "tlsConfig": {"caFile": "/no/such/ca.crt"}}


@pytest.fixture(scope="module")
def running(tmp_path_factory, request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABCTL_STATE_DIR", str(tmp_path_factory.mktemp("state")))
        request.addfinalizer(LocalCluster(DEFAULT).down)
        target = open_local(LocalCluster(DEFAULT))
    with closing(target):
        target.set_nodes(topology.load("pair", []).nodes())
        yield target


@pytest.fixture
def local(running):
    """Each test ends with a restore, which must give back the files and the default config."""
    before = w.files(running)
    yield running
    w.restore(running)
    assert (w.files(running), w.running_knob(running)) == (before, [0])


def test_configz_agrees_with_a_plan_and_a_second_apply_restarts_nothing(local):
    strategy = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    change = SettingsChange(
        fields={w.KNOB: 50, "leaderElection.leaseDuration": "1m", "clientConnection.qps": 33.3},
        profiles=[{"schedulerName": "packer", "pluginConfig": [strategy]}],
    )
    assert [w.apply(local, change).restarted for _ in range(2)] == [True, False]


def test_a_crash_is_rolled_back_with_the_binarys_own_words(local):
    with pytest.raises(TargetError, match=r"(?s)crashed: .*/no/such/ca.crt.*rolled back"):
        w.apply(local, SettingsChange(fields={"extenders": [NO_CERTIFICATE]}))


def test_an_apiserver_that_crashes_is_rolled_back(local):
    with begin(local) as session, pytest.raises(TargetError, match=r'(?s)invalid argument "many".*rolled back'):
        session.apiserver({"max-requests-inflight": "many"})


def test_objects_and_node_changes_go_and_a_users_config_map_keeps_the_namespace(local):
    node, maps = local.api.get("Node", "w1"), "/api/v1/namespaces/sched-lab/configmaps"
    with begin(local) as session:
        session.create(w.deployment("web"))
        session.create(w.pod("bare"))
        session.change_node(
            "w1", labels={"a": "b"}, add_taints=[{"key": "a", "effect": "NoSchedule"}], unschedulable=True
        )
        local.api.request("POST", maps, {"metadata": {"name": "theirs"}})
        session.restore()
        assert local.api.request("GET", f"{maps}/theirs")
        assert local.api.list("Pod", "sched-lab") == []
        restored = local.api.get("Node", "w1")
        assert (restored["spec"], restored["metadata"]["labels"]) == (node["spec"], node["metadata"]["labels"])

        local.api.request("DELETE", f"{maps}/theirs")
        session.create(w.pod("bare"))
        session.restore()
    assert local.api.get("Namespace", "sched-lab") is None
