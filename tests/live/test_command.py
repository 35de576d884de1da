"""`labctl scheduler serve`, as a process of its own on real binaries."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from labctl.cli.scheduler.serve import _refuse_taken
from labctl.common.errors import InputError, TargetError
from labctl.common.progress import SILENT
from labctl.kube.objects.claims import FINALIZER, consumers
from labctl.kube.versions.releases import DEFAULT
from labctl.live.election import ElectionSettings
from labctl.live.settings import EVERY_NODE, ServeSettings
from labctl.surgery.editing.change import SettingsChange
from labctl.targets.base import wait
from labctl.targets.local.cluster import LocalCluster
from labctl.targets.local.control_plane import APISERVER
from labctl.targets.local.target import open_local
from labctl.targets.rest import RealClock
from tests.devices.objects import DRIVER, claim, device_class, gpus
from tests.scheduler.build import make, node, pod
from tests.surgery import world as w

PLUGIN = """
class Obeys:
    def filter_node(self, pod, node):
        return node.name == pod.annotations["wants"]
"""
ON_B = {
    "nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["b"]}]}]
}


def test_what_cannot_be_served_is_refused_before_anything_starts(labctl):
    assert "--on local" in labctl("scheduler", "serve", code=2).stderr
    Path("mine.py").write_text(PLUGIN.replace("filter_node", "filterNode"))
    refused = labctl("scheduler", "serve", "--plugins", "mine.py", "--on", "local", code=2).stderr
    assert 'did you mean "filter_node"' in refused
    assert not Path("state/local").exists()


def test_the_name_of_a_profile_is_refused_also_while_its_scheduler_is_down():
    target = w.cluster("pair")
    w.apply(target, SettingsChange(fields={"profiles[packer].percentageOfNodesToScore": 20}))
    down = w.intercepted(target, lambda call, perform: None if call.operation == "configz" else perform())
    for each in (target, down):
        _refuse_taken(each, ["mine"])
        with pytest.raises(InputError, match="the cluster's own scheduler"):
            _refuse_taken(each, ["packer"])


def test_a_config_cannot_turn_the_lease_off():
    settings = ServeSettings("mine", EVERY_NODE | {"leaderElection": {"leaderElect": False}})
    config = settings.config(DEFAULT, {})
    assert ElectionSettings.of(config) == ("kube-system", 15, 10, 2)
    assert config.document["leaderElection"]["leaderElect"]
    assert any("leaderElect is ignored" in warning for warning in settings.warnings(config))


class Lab:
    def __init__(self, cluster):
        self.cluster, self.api = cluster, cluster.plane.api()

    def until(self, probe):
        def patiently():
            with suppress(TargetError):
                return probe()

        return wait(RealClock(), SILENT, f"a probe; the output is\n{self.said()}", patiently, 90)

    def said(self):
        return Path("said").read_text()

    def add(self, name, wants=None, cpu=1, **spec):
        metadata = {"annotations": {"wants": wants}} if wants else {}
        self.until(lambda: self.api.create(pod(name, cpu, metadata=metadata, **{"schedulerName": "mine", **spec})))

    def node_of(self, name):
        return self.until(lambda: self.api.get("Pod", name)["spec"].get("nodeName"))

    def refusal(self, name):
        (found,) = self.until(lambda: self.api.get("Pod", name)["status"].get("conditions"))
        return found["reason"], found["message"]

    def event(self, name, reason):
        def about():
            return [e for e in self.api.list("Event") if (e["involvedObject"]["name"], e["reason"]) == (name, reason)]

        return self.until(about)[0]


@pytest.fixture
def lab(request):
    cluster = LocalCluster(DEFAULT)
    request.addfinalizer(cluster.down)
    with closing(open_local(cluster)) as target:
        target.set_nodes([node("a"), node("b")])
    Path("mine.py").write_text(PLUGIN)
    command = [sys.executable, "-m", "labctl", "scheduler", "serve", "--plugins", "mine.py", "--name", "mine"]
    with (
        Path("said").open("w") as said,
        subprocess.Popen([*command, "--on", "local"], stdout=said, stderr=said) as process,
    ):
        try:
            yield Lab(cluster)
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert "Traceback" not in Path("said").read_text()


@pytest.mark.binaries
def test_it_allocates_and_reserves_claims(lab):
    config = [{"opaque": {"driver": DRIVER, "parameters": {"mode": "fast"}}}]
    for obj in (device_class(config=config), gpus("b"), claim("shared"), claim("second")):
        lab.api.create(obj)
    for name, claim_name in (("one", "shared"), ("two", "shared"), ("three", "second")):
        lab.add(name, "b", resourceClaims=[{"name": "gpu", "resourceClaimName": claim_name}])
    assert lab.node_of("one") == lab.node_of("two") == "b"
    assert "cannot allocate all claims" in lab.refusal("three")[1]
    shared = lab.api.get("ResourceClaim", "shared")
    assert (consumers(shared), shared["metadata"]["finalizers"]) == (["default/one", "default/two"], [FINALIZER])
    assert shared["status"]["allocation"]["devices"]["config"][0]["opaque"] == config[0]["opaque"]
    for name in ("one", "two"):
        lab.api.delete("Pod", name)
    assert lab.node_of("three") == "b"


@pytest.mark.binaries
def test_it_serves_through_mistakes_reloads_and_a_restart_of_the_api(lab, labctl):
    lab.add("first", "b")
    assert lab.node_of("first") == "b"
    event = lab.event("first", "Scheduled")
    assert (event["message"], event["reportingComponent"]) == ("Successfully assigned default/first to b", "mine")
    taken = labctl("scheduler", "serve", "--name", "default-scheduler", "--on", "local", code=2)
    assert "the cluster's own scheduler" in taken.stderr

    lab.add("careless", nodeSelector={"kubernetes.io/hostname": "b"})
    assert lab.refusal("careless") == (
        "SchedulerError",
        "running \"Obeys\" filter plugin: mine.py:4: KeyError: 'wants'",
    )
    lab.until(lambda: lab.event("careless", "FailedScheduling").get("series"))
    Path("mine.py").write_text("class (")
    lab.until(lambda: "previous plugins stay in use: mine.py:1: SyntaxError" in lab.said())
    Path("mine.py").write_text(PLUGIN.replace('["wants"]', '.get("wants", "b")'))
    assert lab.node_of("careless") == "b"

    os.kill(lab.cluster.plane.process(APISERVER).pid, signal.SIGKILL)
    lab.until(lambda: "lost the API" in lab.said() and not lab.cluster.plane.running(APISERVER))
    with lab.cluster.up():
        lab.add("theirs", cpu=2, nodeName="a", schedulerName="default-scheduler")
    lab.add("ours", "a", cpu=2)
    assert lab.node_of("ours") == "a"

    lab.api.create(make("PriorityClass", "high", value=100))
    lab.add("too-large", "a", cpu=3, priorityClassName="high")
    assert lab.refusal("too-large")[0] == "Unschedulable"
    lab.add("urgent", "a", cpu=2, priorityClassName="high")
    assert (lab.node_of("urgent"), lab.api.get("Pod", "ours")) == ("a", None)
    assert lab.event("ours", "Preempted")["message"].endswith(" on node a")
    assert not lab.api.get("Pod", "theirs")["metadata"].get("deletionTimestamp")

    waits = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    shared = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"]}
    disk = {"capacity": {"storage": "1Gi"}, "local": {"path": "/disk"}, "nodeAffinity": {"required": ON_B}}
    lab.api.create(make("StorageClass", "disks", **waits))
    lab.api.create(make("PersistentVolume", "disk", spec=shared | disk))
    lab.api.create(make("PersistentVolumeClaim", "data", spec=shared | {"resources": {"requests": {"storage": "1Gi"}}}))
    lab.add("stateful", "b", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    assert lab.node_of("stateful") == "b"
    assert lab.api.get("PersistentVolumeClaim", "data")["spec"]["volumeName"] == "disk"
