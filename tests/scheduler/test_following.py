"""A scheduler that has followed many changes must give the same answers as a new scheduler."""

import random

import pytest

from labctl.kube import config
from labctl.kube.objects.storage import BIND_COMPLETED, NO_PROVISIONER
from labctl.kube.objects.types import HOSTNAME
from labctl.scheduler.plugins.node_volume_limits import _Attached
from labctl.scheduler.plugins.volumes.index import VolumeIndex
from labctl.scheduler.scheduler import Scheduler
from tests.scheduler.build import REQUIRED, cluster, make, node, pod, term

NODES = ["n0", "n1", "n2", "n3"]
MODES = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}


def volume(rng):
    here = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": rng.sample(NODES, 2)}]}
    spec = MODES | {
        "capacity": {"storage": f"{rng.randint(1, 3)}Gi"},
        "csi": {"driver": rng.choice(["limited", "other"]), "volumeHandle": f"disk-{rng.randrange(6)}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
    }
    held = {"claimRef": {"namespace": "default", "name": f"c{rng.randrange(6)}"}} if rng.random() < 0.7 else {}
    return make("PersistentVolume", f"v{rng.randrange(6)}", spec=spec | held)


def claim(rng, number):
    spec = MODES | {"resources": {"requests": {"storage": f"{rng.randint(1, 2)}Gi"}}}
    if rng.random() < 0.4:
        return make("PersistentVolumeClaim", f"c{number}", spec=spec)
    bound = {"annotations": {BIND_COMPLETED: "yes"}}
    return make("PersistentVolumeClaim", f"c{number}", bound, spec=spec | {"volumeName": f"v{rng.randrange(6)}"})


def mounting(name, number, **spec):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": f"c{number}"}}]
    return pod(name, "100m", volumes=volumes, **spec)


def differs_after_storage_changes(seed):
    rng = random.Random(seed)
    drivers = [{"name": "limited", "allocatable": {"count": 1}}]
    given = cluster(
        [
            *map(node, NODES),
            *(make("CSINode", name, spec={"drivers": drivers}) for name in NODES),
            make("StorageClass", "local", provisioner=NO_PROVISIONER, volumeBindingMode="WaitForFirstConsumer"),
            *(claim(rng, number) for number in range(6)),
            *(mounting(f"p{number}", number, priority=1) for number in range(6)),
        ]
    )
    settings = config.default(given.release)
    follower = Scheduler(given, settings, given.release)
    follower.watch()
    for _ in range(40):
        running = mounting(f"r{rng.randrange(5)}", rng.randrange(6), nodeName=rng.choice(NODES))
        obj = rng.choice([volume(rng), volume(rng), claim(rng, rng.randrange(6)), running])
        if obj["kind"] == "PersistentVolume" and rng.random() < 0.1:
            given.remove(obj["kind"], obj["metadata"]["name"])
        else:
            given.update(obj)
        fresh, key = Scheduler(given, settings, given.release), f"default/p{rng.randrange(6)}"
        if follower.explain(key) != fresh.explain(key):
            return True
    return False


def test_the_volume_plugins_follow_claims_and_volumes():
    assert not any(map(differs_after_storage_changes, range(8)))


@pytest.mark.parametrize(("follower", "method"), [(VolumeIndex, "catch_up"), (_Attached, "_follow_objects")])
def test_a_change_that_was_missed_would_show(monkeypatch, follower, method):
    monkeypatch.setattr(follower, method, lambda self: True)
    assert any(map(differs_after_storage_changes, range(8)))


def test_a_namespace_selector_follows_the_namespaces_labels():
    avoided = term("web", namespaceSelector={"matchLabels": {"tier": "tenant"}})
    other = pod("other", app="web", metadata={"namespace": "team"}, nodeName="n")
    shy = pod("shy", affinity={"podAntiAffinity": {REQUIRED: [avoided]}})
    given = cluster([node("n"), make("Namespace", "team"), other, shy])
    follower = Scheduler(given, config.default(given.release), given.release)
    follower.watch()
    assert follower.explain("default/shy").feasible == ["n"]
    given.update(make("Namespace", "team", {"labels": {"tier": "tenant"}}))
    assert follower.explain("default/shy").feasible == []
