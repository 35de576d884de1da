"""Tests of the volume plugins that recordings cannot cover: what is not modelled, bad input, and controllers."""

import pytest

from labctl.common.errors import InputError, NotModelled
from labctl.conform.generate.choices import HOST, make, requirement
from labctl.kube import config
from labctl.kube.cluster import Cluster
from labctl.kube.versions.releases import DEFAULT
from tests.scheduler.build import Model

ROOM = {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}}
NODES = [make("Node", name, metadata={"labels": {HOST: name}}, status=ROOM) for name in ("a", "b", "c")]
LATE = {"volumeBindingMode": "WaitForFirstConsumer"}
MANUAL = make("StorageClass", "manual", provisioner="kubernetes.io/no-provisioner", **LATE)
WANTS = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": "manual"}
DATA = {"persistentVolumeClaim": {"claimName": "data"}}
EBS = {"awsElasticBlockStore": {"volumeID": "vol-1"}}


def scheduler(*objects):
    return Model(Cluster.of([*NODES, *objects], DEFAULT, "lab.yaml"), config.default(DEFAULT), DEFAULT)


def pod(name, source, **spec):
    return make("Pod", name, spec={"containers": [{"name": "c"}], "volumes": [{"name": "v", **source}], **spec})


def claim(name="data", **spec):
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}} if "volumeName" in spec else None
    return make("PersistentVolumeClaim", name, metadata=bound, spec=WANTS | spec)


def volume(name, **spec):
    given = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": "manual"}
    return make("PersistentVolume", name, spec=given | spec)


def on(node, operator="In"):
    terms = [{"matchExpressions": [requirement(HOST, operator, node.split())]}]
    return volume(f"on-{node[0]}", nodeAffinity={"required": {"nodeSelectorTerms": terms}})


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"azureDisk": {"diskName": "d", "diskURI": "https://blob"}}, "cannot be migrated"),
        ({"awsElasticBlockStore": {"volumeID": "aws://zone/disk"}}, "cannot be migrated"),
        ({"azureDisk": {}}, "old snapshot"),
    ],
)
def test_a_disk_that_the_real_scheduler_fails_on_is_not_modelled(source, cause):
    with pytest.raises(NotModelled, match=cause):
        scheduler(pod("p", source), make("CSINode", "a", spec={"drivers": []})).explain("default/p")


def test_a_cloud_volume_that_cannot_matter_is_no_obstacle():
    objects = (pod("old", EBS, nodeName="a"), pod("p", DATA), claim(), MANUAL, on("a"))
    assert scheduler(*objects).explain("default/p").feasible == ["a"]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([claim(resources={"requests": {"storage": "1 GB"}})], 'default/data: spec.resources: "1 GB" is not a quant'),
        ([claim(resources={"requests": {}})], "default/data: spec.resources: storage is missing"),
        ([claim(accessModes=["RWO"])], r"default/data: spec.accessModes\[0\]"),
        ([claim(), volume("pv", capacity={"storage": "big"})], 'PersistentVolume pv: spec: "big" is not a quantity'),
        ([claim(), on("1 2", "Gt")], "spec.nodeAffinity: Gt and Lt take exactly one value"),
        ([claim(), MANUAL | {"volumeBindingMode": "Wait"}], "StorageClass manual: volumeBindingMode"),
        ([pod("q", {"persistentVolumeClam": {}})], 'did you mean "persistentVolumeClaim"'),
    ],
)
def test_a_bad_object_is_named_with_its_file_and_field(objects, message):
    with pytest.raises(InputError, match=f"^lab.yaml: .*{message}"):
        scheduler(pod("p", DATA), *objects).explain("default/p")


def test_each_replica_of_a_stateful_set_takes_a_volume_of_its_own():
    template = {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "c"}]}}
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "db"}}, "template": template}
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": WANTS}]}
    model = scheduler(MANUAL, on("a"), on("c"))
    model.update(make("StatefulSet", "db", spec=spec | claims))
    attempts = model.run()
    assert {attempt.node for attempt in attempts[:2]} == {"a", "c"}
    assert "3 node(s) didn't find available persistent volumes to bind" in attempts[2].message


def test_a_new_volume_wakes_a_refused_pod_and_earlier_promises_stand():
    other = pod("q", {"persistentVolumeClaim": {"claimName": "more"}})
    model = scheduler(pod("p", DATA), other, claim(), claim("more"), MANUAL, on("a"))
    assert {attempt.pod: attempt.node for attempt in model.run()} == {"default/p": "a", "default/q": None}
    model.update(make("CSIDriver", "unrelated.test"))
    assert [attempt.node for attempt in model.run()] == [None]
    model.update(on("b"))
    assert [attempt.node for attempt in model.run()] == ["b"]


def test_explain_promises_nothing():
    other = pod("q", {"persistentVolumeClaim": {"claimName": "more"}})
    model = scheduler(pod("p", DATA), other, claim(), claim("more"), MANUAL, on("a"))
    assert model.explain("default/p").feasible == model.explain("default/q").feasible == ["a"]
