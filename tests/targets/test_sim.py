"""What only sim has: several hosts, state between processes, twins, and limits of the model."""

import json
import socket
import subprocess
import sys

import pytest

from labctl.common import paths
from labctl.common.errors import NotModelled, TargetError
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.versions.releases import DEFAULT, RELEASES
from labctl.targets.fake_nodes import condition
from labctl.targets.fakes import topology
from labctl.targets.intercept import intercepted
from labctl.targets.sim import SimTarget, open_sim, statefile
from labctl.targets.sim.apiserver.etcd import Etcd
from labctl.targets.sim.twin import twin
from tests.targets.helpers import CONFIG, Space, config, configure, manifest, obj, path_of, percentage, pod_spec


def cluster(name="pair", target=None, **options):
    target = target or SimTarget(DEFAULT, **options)
    target.set_nodes(topology.load(name).nodes())
    return target


def placements(space):
    return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in space.pods()}


def holder(target):
    return target.api.get("Lease", "kube-scheduler", "kube-system")["spec"]["holderIdentity"].partition("_")[0]


def test_no_socket_is_opened(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    space = Space(cluster(), "a")
    space.deployment("web", 2)
    assert set(placements(space).values()) == {"w1"}


def test_the_seed_decides_ties():
    def run(seed):
        space = Space(cluster("fleet", seed=seed), "a")
        space.deployment("web", 6)
        return placements(space)

    assert run(1) == run(1) != run(2)


def test_one_of_three_schedulers_leads_and_another_takes_over():
    target = cluster("ha")
    assert [(host.name, host.node_name()) for host in target.hosts] == [(name, name) for name in ("cp", "cp2", "cp3")]
    assert holder(target) == "cp"
    for host in target.hosts:
        configure(target, host, "-v=2")
    assert holder(target) == "cp"  # it went to cp2, and came back when cp2 restarted
    configure(target, target.hosts[0], revision="2", percentageOfNodesToScore=101)
    Space(target, "a").pod("p")
    assert holder(target) == "cp2"
    assert ["Successfully bound" in host.log(SCHEDULER) for host in target.hosts] == [False, True, False]


def test_the_api_answers_while_any_apiserver_runs():
    target = cluster("ha")
    for host in target.hosts:
        assert len(target.api.list("Node")) == 3
        host.replace(path_of(APISERVER), manifest(target, "--bogus", component=APISERVER))
    with pytest.raises(TargetError, match="no answer"):
        target.api.list("Node")


def test_the_first_host_keeps_its_files_across_topologies():
    target = cluster()
    configure(target, target.hosts[0], percentageOfNodesToScore=7)
    assert [percentage(host) for host in cluster("ha", target).hosts] == [7, 0, 0]
    assert [percentage(host) for host in cluster("fleet:5", target).hosts] == [7]


def test_a_pod_outside_the_model_is_refused_once_and_blocks_nothing():
    space = Space(cluster(), "a")
    space.pod("odd", tolerations=[{"key": "k", "operator": "Gt", "value": "1"}])
    assert condition(space.get("odd"), "PodScheduled")["message"].startswith("not modelled")
    space.pod("plain")
    assert placements(space) == {"odd": None, "plain": "w1"}


def test_too_many_replicas_are_refused_at_once():
    space = Space(cluster(), "a")
    with pytest.raises(NotModelled, match="replicas"):
        space.deployment("huge", 10**9)


def test_objects_that_own_each_other_are_deleted():
    space = Space(cluster(), "a")
    uids = {name: space.pod(name)["metadata"]["uid"] for name in "xy"}
    for name, owner in ("xy", "yx"):
        reference = {"apiVersion": "v1", "kind": "Pod", "name": owner, "uid": uids[owner]}
        space.api.patch("Pod", name, "a", {"metadata": {"ownerReferences": [reference]}})
    space.api.delete("Pod", "x", "a")
    assert space.pods() == []


@pytest.mark.parametrize("operation", ["put", "remove"])
def test_after_ctrl_c_at_any_write_a_deletion_leaves_nothing(monkeypatch, operation):
    real = getattr(Etcd, operation)
    for allowed in range(12):
        space, calls = Space(cluster(), "a"), iter(range(allowed, -999, -1))

        def interrupted(store, each, calls=calls):
            if next(calls) == 0:
                raise KeyboardInterrupt
            return real(store, each)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Etcd, operation, interrupted)
            space.deployment("web", 12)
            space.api.delete("Deployment", "web", "a")
        space.api.delete("Deployment", "web", "a")
        space.pod("next")
        assert placements(space) == {"next": "w1"}


class TestSaving:
    @pytest.fixture
    def path(self):
        target = cluster(target=open_sim(DEFAULT))
        configure(target, target.hosts[0], "--vmodule=schedule_one=2", percentageOfNodesToScore=7)
        target.hosts[0].replace(CONFIG, config(percentageOfNodesToScore=8))
        space = Space(target, "a")
        space.pod("first", "1500m")
        space.pod("second", "1500m")
        target.close()
        return paths.state_dir() / "sim" / f"{DEFAULT.name}.json"

    def test_the_next_process_goes_on_where_the_last_stopped(self, path):
        target = open_sim(DEFAULT)
        assert percentage(target.hosts[0]) == 7
        target.api.delete("Pod", "first", "a")
        assert target.api.get("Pod", "second", "a")["status"]["phase"] == "Running"
        assert target.hosts[0].log(SCHEDULER).count("Successfully bound") == 2
        target.close()
        assert path.stat().st_mode & 0o777 == 0o600
        assert open_sim(RELEASES["1.30"], read_only=True).api.list("Node") == []

    def test_a_reader_stores_nothing(self):
        cluster(target=open_sim(DEFAULT, read_only=True)).close()
        assert not paths.state_dir().exists()

    def test_a_second_writer_is_refused_but_a_reader_is_not(self, path, monkeypatch):
        monkeypatch.setattr(statefile, "PATIENCE", 0)
        first = open_sim(DEFAULT)
        first.api.delete("Namespace", "a")
        with pytest.raises(TargetError, match="Another labctl is changing the simulated cluster"):
            open_sim(DEFAULT)
        assert open_sim(DEFAULT, read_only=True).api.get("Namespace", "a")
        first.close()
        assert open_sim(DEFAULT, read_only=True).api.get("Namespace", "a") is None

    def test_a_killed_writer_leaves_the_earlier_state_and_no_lock(self, path):
        script = (
            "import os; from labctl.kube.versions.releases import DEFAULT; from labctl.targets.sim import open_sim\n"
            "open_sim(DEFAULT).api.delete('Namespace', 'a'); os.kill(os.getpid(), 9)"
        )
        assert subprocess.run([sys.executable, "-c", script]).returncode == -9
        target = open_sim(DEFAULT)
        assert target.api.get("Namespace", "a")
        target.close()

    def test_events_expire(self, path):
        target = open_sim(DEFAULT)
        assert target.api.list("Event")
        target.api.delete("Pod", "second", "a")
        target.clock.sleep(statefile.EVENT_LIFE + 1)
        target.close()
        assert open_sim(DEFAULT, read_only=True).api.list("Event") == []

    @pytest.mark.parametrize(
        ("damage", "words"),
        [
            (lambda data: data[:100], "is damaged"),
            (lambda data: b"", "is damaged"),
            (lambda data: data.replace(b'"Pod"', b'"\xff"'), "is damaged"),
            (lambda data: json.dumps(json.loads(data) | {"objects": [{"kind": "Pod"}]}).encode(), "is damaged"),
            (lambda data: b'{"version": 99, "objects": 1}', "has format 99"),
        ],
    )
    def test_a_damaged_file_is_named_and_kept(self, path, damage, words):
        path.write_bytes(damaged := damage(path.read_bytes()))
        for _ in range(2):  # the first failure must not keep the lock
            with pytest.raises(TargetError, match=f"{path} {words}.* Delete it"):
                open_sim(DEFAULT)
        assert path.read_bytes() == damaged


def foreign_objects():
    """As a kubeadm cluster's snapshot has them: a mirror pod, a DaemonSet, and a Deployment that lacks pods."""

    def owned(child, owner):
        reference = {"kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["kind"], "controller": True}
        owner["metadata"]["uid"] = owner["kind"]
        child["metadata"]["ownerReferences"] = [reference]
        return child

    nodes = topology.load("pair").nodes()
    labels = {"app": "theirs"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec()}}
    daemon = obj("DaemonSet", "proxy", "kube-system", spec=spec)
    deployment = obj("Deployment", "theirs", "default", spec=spec | {"replicas": 5})
    replica_set = owned(obj("ReplicaSet", "theirs-1", "default", spec=spec | {"replicas": 5}), deployment)
    mirror = obj("Pod", "etcd-cp", "kube-system", spec=pod_spec("1", nodeName="cp"), status={"phase": "Running"})
    pending = obj("Pod", "theirs-1-a", "default", labels, spec=pod_spec(), status={"phase": "Pending"})
    return [*nodes, daemon, deployment, replica_set, owned(mirror, nodes[0]), owned(pending, replica_set)]


class TestTwin:
    def test_it_only_reads_its_original(self):
        original, operations = cluster("ha"), set()
        original.name, original.version, original.disposable = "homelab", "1.35.1", False
        original.hosts[0].replace("/var/doomed", b"x")

        def note(call, perform):
            operations.add(call.operation)
            return perform()

        copy = twin(intercepted(original, note), original.api.list("Node"))
        host = copy.hosts[0]
        configure(copy, host, percentageOfNodesToScore=7)
        host.remove("/var/doomed")
        Space(copy, "a").pod("p")
        assert (copy.name, copy.version, copy.disposable, len(copy.hosts)) == ("homelab", "1.35.1", False, 3)
        assert (percentage(host), host.list("/var"), host.read("/var/doomed")) == (7, [], None)
        assert copy.api.get("Pod", "p", "a")["status"]["phase"] == "Running"
        assert operations == {"node_name", "list", "read", "stat", "component", "configz"}

    def test_it_runs_what_the_original_runs_and_not_what_its_files_say(self):
        original = cluster()
        configure(original, original.hosts[0], "--feature-gates=PodLevelResources=false", percentageOfNodesToScore=7)
        original.hosts[0].replace(CONFIG, config(percentageOfNodesToScore=8))
        host = twin(original, []).hosts[0]
        host.replace("/var/unrelated", b"")
        assert (host.component(SCHEDULER), percentage(host)) == (original.hosts[0].component(SCHEDULER), 7)
        assert host.runtime.alive(SCHEDULER).config.feature_gates == {"PodLevelResources": False}

    def test_other_peoples_objects_count_and_are_left_alone(self):
        copy = twin(cluster(), foreign_objects())

        def theirs():
            kinds = ("Pod", "Deployment", "ReplicaSet", "DaemonSet")
            return [each for kind in kinds for name in ("default", "kube-system") for each in copy.api.list(kind, name)]

        before, space = theirs(), Space(copy, "a")
        space.deployment("web", 4, "1", tolerations=[{"operator": "Exists"}])
        copy.clock.sleep(60)
        assert sorted(placements(space).values(), key=str) == [None, "cp", "w1", "w1"]
        assert theirs() == before
        assert len(before) == 5

    def test_flags_of_an_unmodelled_release_survive_a_restart(self, monkeypatch):
        original, newer = cluster(), ("--from-the-future=1", "--feature-gates=Future=true")
        with monkeypatch.context() as patch:
            patch.setattr("labctl.targets.sim.apiflags.check", lambda *_: None)
            original.hosts[0].replace(path_of(APISERVER), manifest(original, *newer, component=APISERVER))
        host = twin(original, []).hosts[0]
        for added, state in (("--profiling=false", "running"), ("--bogus", "crashed")):
            host.replace(path_of(APISERVER), manifest(original, *newer, added, component=APISERVER))
            assert host.component(APISERVER).state == state

    def test_a_namespace_holds_what_no_snapshot_has(self):
        original = cluster()
        Space(original, "a").api.create(obj("ServiceAccount", "theirs", "a"))
        assert "ServiceAccount/theirs" in twin(original, original.api.list("Namespace")).api.contents("a")
