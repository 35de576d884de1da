"""A workload that is edited inside a dump rolls, or cannot be judged. What a webhook did to its pods is no edit."""

import copy
import json

import pytest

import labctl
from labctl.analysis.inputs import snapshot_file
from labctl.kube.objects.fields import convert, plain
from labctl.kube.objects.kinds import LAST_APPLIED
from labctl.kube.objects.types import PodAffinityTerm
from tests.analysis.objects import deployment, node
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
    assert "counts as edited" in caplog.text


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
        container(image="127.0.0.1:31999/app:1-zarf-3793515731"),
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
@pytest.mark.parametrize("sign", ["annotation", "last applied", "generation"])
def test_an_autoscaler_of_requests_rolls_nothing(kind, sign):
    dump = Dump(kind, applied=sign == "last applied")
    for pod in dump.pods:
        container(resources={"requests": {"cpu": "7m"}})(pod["spec"])
        pod["metadata"]["annotations"] = {"vpaUpdates": "Pod resources updated"} if sign == "annotation" else {}
        pod["metadata"]["generation"] = 2 if sign == "generation" else 1
    assert dump.made() == (0, "")


@KINDS
def test_a_template_that_is_as_last_applied_is_not_edited(kind):
    dump = Dump(kind, applied=True)
    for pod in dump.pods:
        container(image="example.com/app:1-fips")(pod["spec"])
    assert dump.made() == (0, "")


def test_a_last_applied_file_without_requests_explains_none():
    dump = Dump("StatefulSet")
    container(resources={})(dump.spec)
    dump.workload["metadata"]["annotations"][LAST_APPLIED] = json.dumps({"spec": dump.workload["spec"]})
    container(resources=HUGE)(dump.spec)  # by `kubectl set resources`, and a webhook cuts them down
    for pod in dump.pods:
        container(resources={"requests": {"cpu": "7m"}})(pod["spec"])
    assert not dump.made()[0]


def test_an_image_that_was_set_on_the_pods_rolls_nothing():
    dump = Dump("StatefulSet")
    for pod in dump.pods:
        container(image="example.com/app:2")(pod["spec"])
        pod["metadata"]["generation"] = 2
    assert not dump.made()[0]


def test_a_toleration_that_admission_has_merged_into_a_wider_one():
    dump = Dump("StatefulSet")
    dump.spec["tolerations"] = [{"key": "spot", "value": "yes", "effect": "NoSchedule"}]
    for pod in dump.pods:
        pod["spec"]["tolerations"].append({"key": "spot", "operator": "Exists"})
    assert dump.made() == (0, "")


def test_a_deployment_whose_rollout_has_made_no_pod_is_not_edited():
    dump = Dump("Deployment")
    container(image="example.com/app:2")(dump.spec)
    del dump.workload["status"]["updatedReplicas"]
    assert dump.made() == (0, "")


@pytest.mark.parametrize(("resources", "matters"), [(HUGE, True), ({"requests": {"cpu": "7m"}}, False)])
def test_a_doubt_counts_in_another_change_only_if_the_edit_would_get_stuck(resources, matters, caplog):
    dump = Dump("DaemonSet")
    dump.objects = [obj for obj in dump.objects if obj["kind"] != "ControllerRevision"]
    container(resources=resources)(dump.spec)
    assert dump.name in labctl.simulate(dump.objects).problems
    snapshot = snapshot_file.saved_without_config(dump.objects, "1.34", {})
    for sources, change in (
        ([dump.objects, deployment("other", 0)], {}),
        ([dump.objects, node("spare")], {"lose": "spare"}),
        ([snapshot], {}),
    ):
        caplog.clear()
        assert ("may have edited it" in labctl.simulate(*sources, **change).problems.get(dump.name, "")) == matters
        assert "differ in requests" in caplog.text


@KINDS
def test_the_new_pods_get_the_injected_sidecar(kind):
    dump = Dump(kind)
    container(image="example.com/app:2")(dump.spec)
    for pod in dump.pods:
        pod["spec"]["containers"].append(SIDECAR | {"resources": HUGE})
    assert "Insufficient cpu" in dump.made()[1]


def test_a_template_from_a_pod_loses_only_what_was_merged_into_its_selector():
    own, merged = {"key": "tenant", "operator": "Exists"}, {"key": "tenant", "operator": "NotIn", "values": ["a"]}
    term = {"topologyKey": "zone", "mismatchLabelKeys": ["tenant"]}
    stored = convert(term | {"labelSelector": {"matchExpressions": [own, merged]}}, PodAffinityTerm)
    assert plain(stored) == term | {"labelSelector": {"matchExpressions": [own]}}
