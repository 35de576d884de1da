import json
from contextlib import closing
from pathlib import Path

import pytest

from labctl.analysis.inputs import snapshot, snapshot_file
from labctl.common.errors import InputError, NotModelled, TargetError
from labctl.conform import generate
from labctl.kube.cluster import Cluster
from labctl.kube.config import default, from_document
from labctl.kube.config.loader import build
from labctl.kube.config.registry import Binary
from labctl.kube.objects.kinds import KINDS
from labctl.kube.objects.redact import redact
from labctl.kube.versions.releases import DEFAULT, named
from labctl.scheduler.scheduler import Scheduler
from labctl.surgery import session
from labctl.surgery.editing.change import SettingsChange
from labctl.targets.base import MANIFESTS
from labctl.targets.sim import SimTarget, open_sim
from tests.analysis.objects import PACKING, config, deployment, node, pod, pods, saved

SECRET = "hunter2"


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_snapshot_brings_its_objects_config_and_release(run, ask, form):
    with closing(open_sim(named("1.30"))) as target:
        target.set_nodes([node("a"), node("b"), node("c", taints=[{"key": "gpu", "effect": "NoSchedule"}])])
        with session.begin(target) as changing:
            changing.scheduler(SettingsChange(fields={"profiles": [PACKING]}))
        target.api.create(deployment("old", 1))
        [home] = [each["spec"]["nodeName"] for each in target.api.list("Pod", "default")]
    Path("snapshot").write_text(run("snapshot", "--kube-version", "1.30", "-o", form).stdout)

    assert ask("simulate", "snapshot")["pods"] == {}
    new = saved("new", [*pods(2), pod("huge", "99")])
    *placed, huge = ask("simulate", "snapshot", new)["pods"].values()
    assert {each["node"] for each in placed} == {home}
    assert "{gpu: }" in huge["message"]  # 1.30's wording
    plain = saved("plain", config())
    assert home not in ask("explain", "snapshot", new, "--config", plain)["pods"]["default/web-0"]["best"]
    assert ask("compare", "snapshot", new, "--config", plain)["moreThanTies"] is True
    with pytest.raises(InputError, match=r"config is for 1\.30\.3"):
        run("simulate", "snapshot", "--kube-version", "1.34")


def test_feature_gates_come_along_and_can_put_a_cluster_beyond_the_model(run):
    target = SimTarget(DEFAULT)
    target.set_nodes([node("a")])
    with session.begin(target) as changing:
        changing.scheduler(SettingsChange(flags={"feature-gates": "StorageCapacityScoring=true"}))
    taken = snapshot.take(target)
    file = saved("snapshot", snapshot_file.saved([*taken.objects, pod("p")], taken.config, target.version))
    with pytest.raises(NotModelled, match="StorageCapacityScoring"):
        run("simulate", file, "--config", saved("plain", config()))


def test_with_no_scheduler_there_is_no_config_to_take():
    target = SimTarget(DEFAULT)
    target.hosts[0].remove(f"{MANIFESTS}/kube-scheduler.yaml")
    with pytest.raises(TargetError, match="No scheduler answers"):
        snapshot.take(target)


def test_another_release_says_so_and_a_default_config_carries_over(run):
    file = saved("s", snapshot_file.saved([node("a"), pod("p")], default(DEFAULT), "1.34.1"))
    assert "simulates the nearest" in run("simulate", file).stderr
    assert "Placed 1 of 1" in run("simulate", file, "--kube-version", "1.25").stdout


def test_snapshots_that_cannot_be_used(run):
    plain = snapshot_file.saved([], default(DEFAULT), DEFAULT.version)
    packing = snapshot_file.saved([], from_document(config(PACKING), DEFAULT), DEFAULT.version)
    with pytest.raises(InputError, match="different schedulers"):
        run("simulate", saved("a", plain), saved("b", packing))
    with pytest.raises(InputError, match="format 99"):
        run("simulate", saved("a", plain | {"labctl": {"version": 99}}))


def leaky_pod():
    obj = pod("p", imagePullSecrets=[{"name": SECRET}], ephemeralContainers=[{"command": [SECRET]}])
    obj["metadata"] |= {"annotations": {"note": SECRET}, "managedFields": [{"manager": SECRET}]}
    obj["spec"]["containers"][0] |= {
        "env": [{"name": "PASSWORD", "value": SECRET}],
        "args": [SECRET],
        "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "Authorization", "value": SECRET}]}},
    }
    obj["spec"]["initContainers"] = [{"name": "init", "command": [SECRET]}]
    obj["spec"]["volumes"] = [
        {"name": "a", "gitRepo": {"repository": f"https://me:{SECRET}@example.com"}},
        {"name": "b", "csi": {"driver": "smb", "volumeAttributes": {"password": SECRET}}},
    ]
    return obj | {"status": {"containerStatuses": [{"name": "app", "state": {"terminated": {"message": SECRET}}}]}}


def test_no_secret_gets_into_a_snapshot():
    applied = {"name": "x", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": SECRET}}
    volume = {"mountOptions": [f"password={SECRET}"], "flexVolume": {"driver": "x", "options": {"key": SECRET}}}
    objects = [
        leaky_pod(),
        {"kind": "Job", "metadata": applied, "spec": {"template": leaky_pod()}},
        {"kind": "PersistentVolume", "metadata": applied, "spec": volume},
        {"kind": "StorageClass", "metadata": applied, "parameters": {"restuserkey": SECRET}},
        *({"kind": kind, "metadata": applied} for kind in KINDS),
    ]
    foreign = {
        "plugins": {"score": {"enabled": [{"name": "Load"}]}},
        "pluginConfig": [{"name": "Load", "args": {"token": SECRET}}],
    }
    extenders = [{"urlPrefix": f"http://me:{SECRET}@127.0.0.1:1"}]
    settings = build(config(foreign, extenders=extenders), Binary(DEFAULT, custom=True), "config")
    assert SECRET not in json.dumps(snapshot_file.saved(list(map(redact, objects)), settings, DEFAULT.version))
    assert SECRET in json.dumps(settings.document)


def answers(case, objects):
    release = named(case.kube_version)
    scheduler = Scheduler(Cluster.of(objects, release), from_document(case.config, release), release)
    unmodelled = scheduler.unmodelled()
    return {key: unmodelled.get(key) or scheduler.explain(key) for key in scheduler.pending()}


@pytest.mark.parametrize(
    "numbers", [range(8), pytest.param(range(8, 100), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_what_a_snapshot_leaves_out_changes_no_decision(numbers):
    for case in (generate.case(DEFAULT, 0, number) for number in numbers):
        objects = [*case.objects, *case.pods]
        assert answers(case, map(redact, objects)) == answers(case, objects), case.name
