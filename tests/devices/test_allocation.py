"""What the recorded decisions leave out: the chosen devices, errors, waits and extended resources."""

import pytest

from tests.devices.objects import MINE, allocated, claim, device, device_class, gpus, request, user
from tests.scheduler.build import container, node, outcome, pod, scheduler

BASE = [node("a"), device_class()]


def settled(objects, release=None, **settings):
    model = scheduler(objects, release, **settings)
    return model, {attempt.pod.partition("/")[2]: attempt for attempt in model.run()}


def test_pods_get_the_first_free_devices_and_reserve_their_claims():
    claims = [claim("p", request(f"{MINE}.index > 0")), claim("q", request(count=2)), claim("r")]
    model, last = settled([*BASE, gpus("a", 3), *claims, user("p"), user("q"), user("r"), user("s", "q")])
    assert allocated(model.cluster) == {"p": ["a/gpu-1"], "q": ["a/gpu-0", "a/gpu-2"]}
    assert "1 cannot allocate all claims. still not schedulable" in last["r"].message
    shared = model.cluster.objects["ResourceClaim"]["default/q"]
    assert [each["name"] for each in shared["status"]["reservedFor"]] == ["q", "s"]


def test_freed_devices_wake_a_waiting_pod():
    model, _ = settled([*BASE, gpus("a"), claim("p"), claim("q"), user("p"), user("q")])
    model.remove(user("p"))
    assert outcome(model.run(20)) == [("q", "a")]
    assert allocated(model.cluster) == {"q": ["a/gpu-0"]}


def test_a_pod_is_not_attempted_until_its_claim_exists():
    model, last = settled([*BASE, gpus("a"), user("p")])
    assert (last, model.held()) == ({}, {"default/p": 'could not find ResourceClaim "default/p"'})
    model.update(claim("p"))
    assert outcome(model.run(1)) == [("p", "a")]


def test_admin_access_ignores_other_claims_and_holds_nothing():
    claims = [claim("p", request(adminAccess=True)), claim("q"), claim("r", request(adminAccess=True))]
    model, _ = settled([*BASE, gpus("a"), *claims, user("p"), user("q"), user("r")])
    assert allocated(model.cluster) == {name: ["a/gpu-0"] for name in "pqr"}


@pytest.mark.parametrize(("selector", "placed"), [({}, None), ({"kubernetes.io/hostname": "a"}, "a")])
def test_a_selectors_error_fails_the_attempt_only_on_a_node_that_gets_to_the_plugin(selector, placed):
    slices = [gpus("a"), gpus("b", [{"name": "bare"}])]
    asking = [claim("p", request(f"{MINE}.index == 0")), user("p", nodeSelector=selector)]
    _, last = settled([*BASE, node("b"), *slices, *asking])
    failure = (
        'running "DynamicResources" filter plugin: claim default/p: selector #0: CEL runtime error: no such key: index'
    )
    assert (last["p"].node, last["p"].message, last["p"].error) == (placed, None if placed else failure, not placed)


def test_an_unused_claim_that_is_allocated_elsewhere_is_deallocated():
    result = {"request": "main", "driver": "gpu.example.test", "pool": "gone", "device": "gpu-0"}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gone"]}]}
    status = {"allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}}}
    first, second = scheduler([*BASE, gpus("a"), claim("p") | {"status": status}, user("p")]).run()
    assert "resourceclaim not available on the node. deallocation of ResourceClaim completed" in first.message
    assert second.node == "a"


@pytest.mark.parametrize(("release", "is_modelled"), [("1.34", False), ("1.36", True)])
def test_a_search_that_the_real_scheduler_may_give_up_is_not_modelled(release, is_modelled):
    model = scheduler([*BASE, gpus("a", 15), claim("p", request(count=16)), user("p")], release)
    assert (not model.unmodelled()) == is_modelled


@pytest.mark.parametrize(
    "objects",
    [
        [gpus("a", [device(0, taints=[{"key": "k", "effect": "NoSchedule"}])])],
        [gpus("a") | {"apiVersion": "resource.k8s.io/v1beta1"}],
    ],
)
def test_alpha_fields_and_earlier_api_versions_are_not_modelled(objects):
    assert list(scheduler([*BASE, *objects, claim("p"), user("p"), pod("plain")], "1.35").unmodelled()) == ["default/p"]


@pytest.mark.parametrize(("toleration", "left"), [({"key": "other"}, 0), ({"tolerationSeconds": 60}, 0), ({}, 1)])
def test_a_new_no_execute_taint_evicts_the_devices_pod(toleration, left):
    tolerant = claim(
        "p", request(tolerations=[{"key": "hot", "operator": "Exists", "effect": "NoExecute"} | toleration])
    )
    model, _ = settled([*BASE, gpus("a"), tolerant, user("p")], "1.36")
    model.update(gpus("a", [device(0, taints=[{"key": "hot", "effect": "NoExecute"}])]))
    model.run()
    assert len(model.cluster.pods) == len(allocated(model.cluster)) == left


def test_a_device_that_must_be_attached_is_taken_last_and_waited_for():
    slow = gpus("a", [device(0, bindingConditions=["Attached"], bindingFailureConditions=["Failed"])])
    ready = gpus("z")
    ready["spec"]["nodeName"] = "a"
    model, last = settled([*BASE, slow, ready, claim("p"), claim("q"), user("p"), user("q")], "1.36")
    assert allocated(model.cluster) == {"p": ["z/gpu-0"], "q": ["a/gpu-0"]}
    assert last["q"].node == "a"
    assert model.cluster.objects["ResourceClaim"]["default/q"]["status"]["devices"][0]["device"] == "gpu-0"


@pytest.mark.parametrize(("release", "nodes"), [("1.35", ["plugin"]), ("1.36", ["a", "plugin"])])
def test_a_class_backs_an_extended_resource_on_the_nodes_that_lack_it(release, nodes):
    with_plugin, asks = node("plugin"), container(resources={"limits": {"example.test/gpu": 2}})
    with_plugin["status"]["allocatable"]["example.test/gpu"] = 2
    backing = device_class(extendedResourceName="example.test/gpu")
    pods = [pod(name, containers=[asks]) for name in "pqr"]
    model, last = settled([node("a"), with_plugin, backing, gpus("a", 3), *pods], release)
    assert sorted(each.node for each in last.values() if each.node) == nodes
    assert list(allocated(model.cluster).values()) == [["a/gpu-0", "a/gpu-1"]] * (len(nodes) - 1)
