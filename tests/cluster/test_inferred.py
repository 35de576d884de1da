"""What was inferred about a dump's controllers survives in stored objects, as annotations."""

import json

import pytest

from labctl.analysis.run import Run
from labctl.cluster import workload_status
from labctl.cluster.files.read import read_files
from labctl.common.errors import InputError
from labctl.kube import config
from labctl.kube.objects.kinds import Ref, amended
from labctl.kube.objects.redact import redact
from labctl.kube.versions.releases import DEFAULT
from tests.scheduler.build import controller, node

PROXY = json.dumps({"containers": [{"name": "proxy", "image": "proxy"}]}, separators=(",", ":"))


def stored(kind, annotations):
    return redact(amended(controller(kind, "web", replicas=1), metadata={"uid": "u", "annotations": annotations}))


def settled(*objects):
    return Run(read_files([("snapshot.json", [node("n"), *objects])], DEFAULT), config.default(DEFAULT)).answer()


def test_a_stored_deployment_passes_its_injected_containers_to_new_pods():
    (pod,) = settled(stored("Deployment", {"labctl/injected": PROXY})).cluster.pods.values()
    assert [each.name for each in pod.template.spec.containers][1:] == ["proxy"]


def test_a_stored_refusal_stops_new_pods():
    run = settled(stored("ReplicaSet", {"labctl/refused": "a webhook says no"}))
    assert not run.cluster.pods
    assert "a webhook says no" in workload_status.status(run.engine.store, Ref("ReplicaSet", "default/web"), {}).why


def test_a_deployment_that_was_assumed_makes_no_replica_set():
    assert not settled(stored("Deployment", {"labctl/inferred": "true"})).cluster.objects["ReplicaSet"]
    assert settled(stored("Deployment", {})).cluster.objects["ReplicaSet"]


def test_inferences_are_stored_as_they_were_read():
    annotations = {"labctl/inferred": "true", "labctl/refused": "no", "labctl/injected": PROXY}
    cluster = read_files([("snapshot.json", [stored("ReplicaSet", annotations)])], DEFAULT).cluster
    held = cluster.objects["ReplicaSet"]["default/web"]
    assert "annotations" not in held["metadata"]
    assert cluster.inferred.annotated(held)["metadata"]["annotations"] == annotations


def test_a_damaged_annotation_is_named():
    with pytest.raises(InputError, match="labctl/injected"):
        settled(stored("ReplicaSet", {"labctl/injected": "[1"}))
