"""Devices in simulate, capacity, explain and snapshots."""

import json

import pytest

import labctl
from labctl.common.errors import InputError
from labctl.kube.objects.claims import consumers
from labctl.kube.objects.redact import redact
from labctl.kube.versions.releases import DEFAULT, named
from labctl.targets.fakes import topology
from labctl.targets.sim import SimTarget
from tests.analysis.objects import saved
from tests.devices.objects import DRIVER, MINE, claim, device, device_class, gpus, request, template, user, workload
from tests.scheduler.build import container, make, node, pod

CLUSTER = [node("a"), node("b"), node("plain"), device_class(), gpus("a", 2), gpus("b", 1), template()]


def placed(result):
    return sorted(each.node or "" for each in result.pods.values())


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_each_pod_gets_a_claim_from_the_template(kind):
    result = labctl.simulate(CLUSTER, workload(4, kind))
    assert placed(result) == ["", "a", "a", "b"]
    assert result.after.total.requested["gpu.example.test/devices"] == 3


@pytest.mark.parametrize(("strategy", "verdict"), [("Recreate", "pass"), ("RollingUpdate", "fail")])
def test_a_rollout_needs_a_spare_device_unless_old_pods_go_first(strategy, verdict):
    old, new = workload(3, strategy={"type": strategy}), workload(3, strategy={"type": strategy})
    new["spec"]["template"]["spec"]["containers"][0]["image"] = "next"
    assert labctl.simulate(CLUSTER, old, new).verdict == verdict


def test_a_statefulsets_pod_gets_new_devices_after_a_drain():
    assert placed(labctl.simulate(CLUSTER, workload(1, "StatefulSet"), drain=["a"])) == ["b"]
    assert placed(labctl.simulate(CLUSTER, workload(1, "StatefulSet"), drain=["b"])) == ["a"]


def test_capacity_counts_devices():
    assert labctl.capacity(CLUSTER, workload(1), pod="train").fits == 3
    assert labctl.capacity(CLUSTER, workload(6), nodes_like="a").nodes == 2
    losses = labctl.capacity(CLUSTER, workload(2), survive="node").losses
    assert {name: each.survives for name, each in losses.items()} == {"a": False, "b": True, "plain": True}


def test_a_quota_limits_the_devices_of_a_class():
    quota = make("ResourceQuota", "gpus", spec={"hard": {"gpu.deviceclass.resource.k8s.io/devices": 1}})
    result = labctl.simulate(CLUSTER, quota, workload(2))
    assert (placed(result).count(""), result.verdict) == (1, "fail")
    assert "exceeded quota: gpus" in str(result.problems)


@pytest.mark.parametrize("kind", ["DeviceClass", "ResourceSlice", "ResourceClaimTemplate"])
def test_files_without_a_kind_give_no_answer(kind):
    result = labctl.simulate([each for each in CLUSTER if each["kind"] != kind], workload(1))
    assert result.verdict == "unknown"
    assert f"hold no {kind}" in str(result.not_modelled)


def test_a_running_pod_whose_claim_is_left_out_may_hold_any_device():
    running = user("old", nodeName="a", metadata={"uid": "1"})
    assert "running pod default/old" in str(labctl.simulate(CLUSTER, running, workload(1)).not_modelled)


TAINTED = [device(0, taints=[{"key": "hot", "effect": "NoSchedule"}])]
SAME_MODEL = {"constraints": [{"matchAttribute": "gpu.example.test/model"}]}


@pytest.mark.parametrize(
    ("devices", "asked", "found", "cure"),
    [
        (1, claim("p", request(count=2)), "the node has 1 device of that class", "with a count of 1"),
        (2, claim("p", request(f"{MINE}.index > 5")), "index > 5` excludes 2", "without the selector"),
        (TAINTED, claim("p"), "has the taint hot:NoSchedule", "with a toleration of hot"),
        (
            [device(0), device(1, "t4")],
            claim("p", request(count=2), **SAME_MODEL),
            "the same",
            "without the constraint",
        ),
    ],
)
def test_explain_names_the_failing_request_and_proves_a_cure(devices, asked, found, cure):
    objects = [node("a"), device_class(), gpus("a", devices), asked, user("p")]
    answer = labctl.explain(objects, kube_version="1.36").pods["default/p"]
    [cause] = answer.rejected["a"].causes
    assert cause.rule.startswith("claim gpu, request main: ")
    assert found in cause.found
    assert cure in answer.cures[0].changes[0]


def test_explain_names_the_pod_that_holds_the_device(request):
    dump = request.config.rootpath / "tests/data/cases/dra-claim-pending/cluster.json"
    [answer] = labctl.explain(dump).pods.values()
    assert "default/train-5fd5c8bccd-rt5hs holds gpu-0" in answer.rejected["g1"].causes[0].found
    changes = [each.changes for each in answer.cures]
    assert changes == [["add one node like g1"], ["remove default/train-5fd5c8bccd-rt5hs permanently"]]


def test_replicas_with_claims_of_their_own_are_explained_once(labctl):
    file = saved("c", [node("a"), device_class(), gpus("a"), template(request(count=2)), workload(3)])
    assert "and 2 pods like it are Pending" in labctl("explain", file).stdout


def test_a_cure_edits_the_template_that_a_claim_was_made_from():
    objects = [node("a"), device_class(), gpus("a"), template(request(count=2)), workload(1)]
    [answer] = labctl.explain(objects).pods.values()
    assert list(answer.cures[0].other_patches) == ["ResourceClaimTemplate/default/gpus"]


def test_a_snapshot_keeps_no_opaque_config():
    config = [{"opaque": {"driver": "gpu.example.test", "parameters": {"token": "secret"}}}]
    held = claim("p", config=config) | {"status": {"allocation": {"devices": {"results": [], "config": config}}}}
    made_from = make("ResourceClaimTemplate", "t", spec={"spec": held["spec"]})
    kept = [redact(each) for each in (device_class(config=config), held, made_from)]
    assert "secret" not in json.dumps(kept)
    assert kept[1]["spec"] == kept[2]["spec"]["spec"] == claim("p")["spec"]


def test_a_claim_template_cannot_be_edited():
    stored = template(request(count=1, allocationMode="ExactCount")) | {"metadata": {"name": "gpus", "uid": "1"}}
    assert labctl.simulate(CLUSTER[:-1], stored, template(), workload(1)).verdict == "pass"
    with pytest.raises(InputError, match=r"requests.*immutable"):
        labctl.simulate(CLUSTER[:-1], stored, template(request(count=2)), workload(1))


TOPOLOGY = """
nodes:
  - {name: plain, cpu: 4, memory: 8Gi}
  - name: gpu-#
    count: 2
    cpu: 4
    memory: 8Gi
    devices:
      - {driver: gpu.example.test, attributes: {model: t4}}
      - {driver: gpu.example.test, attributes: {model: a100, cores: 8, ecc: true}, capacity: {memory: 40Gi}}
"""


def test_on_sim_an_extended_resources_claim_goes_with_its_pod():
    target, asks = SimTarget(named("1.36")), container(resources={"limits": {"example.test/gpu": 1}})
    target.set_nodes([node("a"), device_class(extendedResourceName="example.test/gpu"), gpus("a")])
    for name in "pq":
        target.api.create(pod(name, containers=[asks]))
    target.api.delete("Pod", "p", "default")
    target.clock.sleep(60)
    assert [consumers(each) for each in target.api.list("ResourceClaim")] == [["default/q"]]


def test_on_sim_a_topologys_devices_are_allocated_released_and_replaced(tmp_path):
    (tmp_path / "gpus.yaml").write_text(TOPOLOGY)
    target = SimTarget(DEFAULT)
    target.set_nodes(topology.load("gpus", [tmp_path]).objects())
    api = target.api
    api.create(template(request(f"{MINE}.?cores.orValue(0) == 8 && {MINE}.ecc", deviceClassName=DRIVER)))
    api.create(workload(3))

    def state():
        target.clock.sleep(60)
        nodes = sorted(pod["spec"].get("nodeName", "") for pod in api.list("Pod"))
        return nodes, sorted(len(consumers(each)) for each in api.list("ResourceClaim"))

    assert state() == (["", "gpu-1", "gpu-2"], [0, 1, 1])
    api.patch("Deployment", "train", "default", {"spec": {"replicas": 4}})
    running = next(pod for pod in api.list("Pod") if pod["spec"].get("nodeName"))
    api.delete("Pod", running["metadata"]["name"], "default")
    assert state() == (["", "", "gpu-1", "gpu-2"], [0, 0, 1, 1])
    api.delete("Deployment", "train", "default")
    assert state() == ([], [])
    target.set_nodes(topology.load("pair").objects())
    assert api.list("ResourceSlice") == api.list("DeviceClass") == []
