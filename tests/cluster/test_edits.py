"""A workload that is edited inside a dump rolls, or cannot be judged. What a webhook did to its pods is no edit."""

import copy
import json

import pytest

import labctl
from labctl.kube.objects.kinds import LAST_APPLIED
from tests.cluster.test_apply import recorded

KINDS = pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet", "Deployment"])
SIDECAR = {"name": "proxy", "image": "proxy:1", "resources": {"requests": {"cpu": "10m"}}}
HUGE = {"requests": {"cpu": "64"}}


class Dump:
    """From a real cluster. It lacks the ReplicaSets, which would show a Deployment's edit by themselves."""

    def __init__(self, kind, *, applied=False):
        objects, workload = next(
            (case["objects"], obj) for case in recorded("same") for obj in case["objects"] if obj["kind"] == kind
        )
        name = workload["metadata"]["name"]
        self.objects = [copy.deepcopy(obj) for obj in objects if obj["kind"] != "ReplicaSet"]
        self.workload = next(obj for obj in self.objects if obj == workload)
        self.name, self.spec = f"{kind}/default/{name}", self.workload["spec"]["template"]["spec"]
        self.pods = [obj for obj in self.objects if obj["kind"] == "Pod" and obj["metadata"]["name"].startswith(name)]
        for spec in (self.spec, *(pod["spec"] for pod in self.pods)):
            spec["containers"][0]["image"] = "example.com/app:1"
        annotations = self.workload["metadata"].setdefault("annotations", {})
        annotations[LAST_APPLIED] = json.dumps({"spec": self.workload["spec"]} if applied else {})

    def made(self):
        result = labctl.simulate(self.objects)
        return len(result.pods), result.problems.get(self.name, "")


def container(**fields):
    return lambda spec: spec["containers"][0].update(fields)


@KINDS
@pytest.mark.parametrize(
    "edit",
    [
        container(image="example.com/app:2"),
        lambda spec: spec["containers"].append(SIDECAR),
        lambda spec: spec.setdefault("tolerations", []).append({"key": "new", "operator": "Exists"}),
    ],
)
def test_a_clear_edit_rolls_as_if_it_were_applied(kind, edit, caplog):
    dump, untouched = Dump(kind), Dump(kind)
    edit(dump.spec)
    result, applied = labctl.simulate(dump.objects), labctl.simulate(untouched.objects, dump.workload)
    assert result.pods
    assert (len(result.pods), result.workloads) == (len(applied.pods), applied.workloads)
    assert result.problems.keys() == applied.problems.keys()
    assert "counts as edited, and rolls" in caplog.text


@KINDS
def test_an_edit_that_gets_stuck_fails_the_check(kind):
    dump = Dump(kind)
    container(image="example.com/app:2", resources=HUGE)(dump.spec)
    assert "Insufficient cpu" in dump.made()[1]


@KINDS
def test_the_last_applied_file_shows_that_requests_were_edited(kind):
    dump = Dump(kind, applied=True)
    container(resources=HUGE)(dump.spec)
    assert "Insufficient cpu" in dump.made()[1]


@KINDS
@pytest.mark.parametrize("edit", [container(resources=HUGE), container(image="example.com/other:1")])
def test_what_a_webhook_could_have_done_cannot_be_judged(kind, edit):
    dump = Dump(kind)
    edit(dump.spec)
    made, problem = dump.made()
    assert not made
    assert problem.startswith("cannot be judged")
    assert dump.name not in labctl.simulate(dump.objects, as_manifest(dump.workload)).problems


def as_manifest(obj):
    return obj | {"metadata": {"name": obj["metadata"]["name"]}, "status": {}}


@KINDS
@pytest.mark.parametrize(
    "webhook",
    [
        lambda spec: spec["containers"].insert(0, SIDECAR),
        lambda spec: spec.update(initContainers=[SIDECAR]),
        lambda spec: spec["tolerations"].append({"key": "spot", "operator": "Exists"}),
        lambda spec: spec.setdefault("nodeSelector", {}).update({"kubernetes.io/os": "linux"}),
        container(image="mirror.local:5000/example.com/app:1"),
        container(image=f"example.com/app@sha256:{'0' * 64}"),
    ],
)
@pytest.mark.parametrize("applied", [False, True])
def test_a_webhook_rolls_nothing(kind, webhook, applied, caplog):
    dump = Dump(kind, applied=applied)
    for pod in dump.pods:
        webhook(pod["spec"])
    assert dump.made() == (0, "")
    assert "differ" not in caplog.text


@KINDS
@pytest.mark.parametrize("sign", ["annotation", "last applied"])
def test_an_autoscaler_of_requests_rolls_nothing(kind, sign):
    dump = Dump(kind, applied=sign == "last applied")
    for pod in dump.pods:
        container(resources={"requests": {"cpu": "7m"}})(pod["spec"])
        pod["metadata"]["annotations"] = {"vpaUpdates": "Pod resources updated"} if sign == "annotation" else {}
    assert dump.made() == (0, "")


@KINDS
def test_the_new_pods_get_the_injected_sidecar(kind):
    dump = Dump(kind)
    container(image="example.com/app:2")(dump.spec)
    for pod in dump.pods:
        pod["spec"]["containers"].append(SIDECAR | {"resources": HUGE})
    assert "Insufficient cpu" in dump.made()[1]
