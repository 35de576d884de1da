"""Cases that no recording covers. The expected results follow from the source of kube-scheduler 1.34 to 1.36."""

import pytest

import labctl
from labctl.common.errors import InputError
from labctl.kube.devices.types import ClaimState
from labctl.kube.objects.claims import ENTRY_ANNOTATION, EXTENDED_ANNOTATION
from labctl.kube.objects.fields import convert
from labctl.scheduler.devices.binder import deallocation
from tests.devices.objects import DRIVER, MINE, allocated, claim, device, device_class, gpus, request, template, user
from tests.devices.test_allocation import BASE, settled
from tests.scheduler.build import container, node, pod, scheduler


def on_a(pool, devices, **spec):
    return gpus(pool, devices, **spec, nodeName="a")


def shared(**policy):
    return device(0, allowMultipleAllocations=True, capacity={"memory": {"value": "8", "requestPolicy": policy}})


def holding(name, **result):
    result = {"request": "main", "driver": DRIVER, "pool": "a", "device": "gpu-0", **result}
    return claim(name) | {"status": {"allocation": {"devices": {"results": [result]}}}}


@pytest.mark.parametrize("large", ["a", "b"])
def test_a_request_for_capacity_tells_nodes_apart_by_the_size_of_their_devices(large):
    slices = [gpus(name, [device(0, capacity={"memory": {"value": 80 if name == large else 20}})]) for name in "ab"]
    asking = claim("p", request(capacity={"requests": {"memory": 40}}))
    _, last = settled([*BASE, node("b"), *slices, asking, user("p")], "1.36")
    assert (last["p"].node, last["p"].feasible) == (large, 1)


@pytest.mark.parametrize(("step", "asked", "granted"), [("2", "2", "3"), ("500m", "1200m", "2"), ("2", "500m", "1")])
def test_capacity_is_rounded_up_in_whole_units(step, asked, granted):
    slice_ = gpus("a", [shared(default="1", validRange={"min": "1", "step": step})])
    model, _ = settled(
        [*BASE, slice_, claim("p", request(capacity={"requests": {"memory": asked}})), user("p")], "1.36"
    )
    [result] = model.cluster.objects["ResourceClaim"]["default/p"]["status"]["allocation"]["devices"]["results"]
    assert result["consumedCapacity"] == {"memory": granted}


@pytest.mark.parametrize(
    ("models", "requests", "chosen"),
    [
        ("xxy", [request(name="one"), request(name="two")], [0, 2]),
        ("xx", [request(name="one"), request(name="two")], []),
        ("xyx", [request(name=name) for name in ("one", "two", "three")], []),
        ("xyx", [request(count=3)], [0, 1, 2]),  # within a request, a device is compared only with the one before
    ],
)
def test_distinct_attribute(models, requests, chosen):
    slice_ = gpus("a", [device(index, model) for index, model in enumerate(models)])
    asking = claim("p", *requests, constraints=[{"distinctAttribute": f"{DRIVER}/model"}])
    model, _ = settled([*BASE, slice_, asking, user("p")], "1.36")
    assert allocated(model.cluster).get("p", []) == [f"a/gpu-{index}" for index in chosen]


@pytest.mark.parametrize(("release", "is_modelled"), [("1.34", False), ("1.35", False), ("1.36", True)])
@pytest.mark.parametrize(
    "objects",
    [
        [gpus("a"), on_a("z", [{"name": "bare"}]), claim("p", request(f"{MINE}.index == 0"))],
        [gpus("a"), claim("p", request("!device.allowMultipleAllocations"))],
    ],
    ids=["an error in one of two pools", "a selector on a field that is alpha"],
)
def test_what_is_modelled_only_from_1_36(objects, release, is_modelled):
    assert (not scheduler([*BASE, *objects, user("p")], release).unmodelled()) == is_modelled


@pytest.mark.parametrize(("pool", "is_modelled"), [("a", False), ("other", True)])
def test_counters_of_two_pools_with_one_name_are_not_modelled(pool, is_modelled):
    counters, slices = {"slots": {"value": 1}}, []
    partition = device(0, consumesCounters=[{"counterSet": "card", "counters": counters}])
    for driver, name in ((DRIVER, "a"), ("nic.example.test", pool)):
        sets = [{"name": "card", "counters": counters}]
        slices += [
            on_a(name, [partition], name=driver, slices=2, driver=driver),
            on_a(name, [], name=f"{driver}-counters", slices=2, driver=driver, sharedCounters=sets),
        ]
    objects = [node("a"), device_class(selectors=[]), *slices, claim("p", request(count=2)), user("p")]
    assert (not scheduler(objects, "1.36").unmodelled()) == is_modelled


@pytest.mark.parametrize(("effect", "placed"), [("None", "a"), ("NoSchedule", None), ("NoExecute", None)])
def test_a_taint_without_an_effect_does_not_keep_pods_off_a_device(effect, placed):
    slice_ = gpus("a", [device(0, taints=[{"key": "hot", "effect": effect}])])
    assert settled([*BASE, slice_, claim("p"), user("p")], "1.36")[1]["p"].node == placed


def test_pods_whose_binding_times_out_give_up_their_shared_claim():
    stuck = holding("p", bindingConditions=["Attached"], bindingFailureConditions=["Failed"])
    stuck["status"]["devices"] = [{"driver": DRIVER, "pool": "a", "device": "gpu-0"}]
    model = scheduler([*BASE, gpus("a"), stuck, user("p"), user("q", "p")], "1.36")
    messages = " ".join(each.message or "" for each in model.run(1000))
    assert "device binding timeout" in messages
    assert "deallocation of ResourceClaim completed" in messages
    assert [each.node for each in model.cluster.pods.values()] == ["a", "a"]


def test_a_claim_that_has_just_got_a_consumer_is_not_deallocated():
    unused = holding("p")
    patch = deallocation("default/p", convert(unused, ClaimState))
    assert patch.applies_to(unused)
    assert not patch.applies_to(unused | {"status": {"reservedFor": [{"resource": "pods", "name": "q"}]}})


def test_a_pending_pod_that_already_has_a_claim_for_its_extended_resource_is_not_modelled():
    left = holding("p-extended-resources-x7k2p")
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "p", "controller": True}
    left["metadata"] |= {"annotations": {EXTENDED_ANNOTATION: "true"}, "ownerReferences": [owner]}
    asking = pod("p", containers=[container(resources={"limits": {"example.test/gpu": 1}})])
    objects = [node("a"), device_class(extendedResourceName="example.test/gpu"), gpus("a"), left, asking]
    assert "failed binding" in scheduler(objects, "1.36").unmodelled()["default/p"]


def test_a_saved_cluster_keeps_its_allocations(tmp_path):
    file = tmp_path / "after.json"
    labctl.simulate([*BASE, gpus("a", 2), claim("p"), user("p")], save=file)
    result = labctl.simulate(file, [claim("q"), user("q"), claim("r"), user("r")])
    assert [result.pods[f"default/{name}"].node for name in "qr"] == ["a", None]


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (claim("c") | {"metadata": {"name": "c", "annotations": {ENTRY_ANNOTATION: ["gpu"]}}}, "metadata.annotations"),
        (template() | {"spec": {"metadata": {"annotations": ["x"]}}}, "spec.metadata.annotations"),
        (claim("c", config=[{"requests": ["other"]}]), '"other" is not the name of a request'),
        (claim("c", request(tolerations=[{"key": "k", "operator": "Gt", "value": "1"}])), "Equal or Exists"),
        (claim("c", request(tolerations=[{"operator": "Exists", "value": "v"}])), "must be empty"),
        (holding("c", consumedCapacity={"memory": "lots"}), "status.allocation"),
        (gpus("a", sharedCounters=[{"name": "card", "counters": {"slots": {"value": 1}}}]), "only one of"),
        (gpus("a", [device(0, nodeName="b")]), "perDeviceNodeSelection"),
        (gpus("a", [device(0, bindingConditions=["Attached"])]), "given together"),
        (gpus("a", [device(0, consumesCounters=[{"counterSet": "card"}])]), "must have counters"),
        (gpus("a", [shared(default="1") | {"allowMultipleAllocations": False}]), "must be true"),
        (gpus("a", [shared(default="lots")]), "requestPolicy"),
        (gpus("a", [shared(validValues=["1"])]), "default: is required"),
        (gpus("a", [shared(default="1", validValues=["2", "1"])]), "ascending"),
    ],
)
def test_what_the_api_server_refuses_is_refused(obj, words):
    with pytest.raises(InputError, match=words):
        labctl.simulate(node("a"), obj, kube_version="1.36")
