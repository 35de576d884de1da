"""Applying a file over a real cluster's dump, in each form that users have one."""

import copy
import gzip
import json
from functools import cache
from pathlib import Path

import pytest

from labctl.analysis.run import NodeChanges, Run
from labctl.analysis.simulate.simulation import simulate_once
from labctl.cluster.files.fingerprints import redact_all
from labctl.cluster.files.read import read_files
from labctl.common.errors import InputError
from labctl.kube import config
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.kinds import LAST_APPLIED
from labctl.kube.versions.releases import DEFAULT, named
from tests.scheduler.build import container, controller, make, node, pod, spread, term

RECORDED = Path(__file__).parents[1] / "data" / "changes" / "1.34.jsonl.gz"
FORMS = {
    "kubectl": lambda objects: objects,
    "snapshot": redact_all,
    "no Deployments": lambda objects: [obj for obj in objects if obj["kind"] != "Deployment"],
    "no controllers": lambda objects: [obj for obj in objects if obj["kind"] not in CONTROLLERS],
}


@cache
def recorded(*changes):
    cases = map(json.loads, gzip.decompress(RECORDED.read_bytes()).splitlines())
    return [case for case in cases if case["name"].endswith(changes)]


def result_of(*files, release=DEFAULT, **change):
    given = read_files([(f"{number}.yaml", objects) for number, objects in enumerate(files)], release)
    return simulate_once(Run(given, config.default(release)), NodeChanges(**change))


def made(result, objects):
    return result.pods.keys() - {f"default/{obj['metadata']['name']}" for obj in objects}


def at_rest(case):
    """Without its controllers, a dump cannot show that one of them lacks pods."""
    result = result_of(case["objects"])
    return all(each.wanted == each.running + each.pending for each in result.workloads.values())


@pytest.mark.parametrize("form", FORMS)
def test_an_unchanged_file_rolls_nothing(form):
    cases = [case for case in recorded("same") if at_rest(case)]
    assert len(cases) > 5
    for case in cases:
        result = result_of(FORMS[form](case["objects"]), case["files"])
        assert (case["name"], made(result, case["objects"])) == (case["name"], set())


@pytest.mark.parametrize("form", FORMS)
def test_a_changed_request_rolls_in_every_form(form):
    for case in (case for case in recorded("same") if at_rest(case)):
        [changed] = copy.deepcopy(case["files"])
        changed["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "333m"}}
        name = f"{changed['kind']}/default/{changed['metadata']['name']}"
        whole, ours = (result_of(FORMS[each](case["objects"]), [changed]).workloads[name] for each in ("kubectl", form))
        assert (case["name"], ours.running + ours.pending) == (case["name"], whole.running + whole.pending)
        assert (case["name"], ours.updated > 0) == (case["name"], whole.updated > 0)


def dumped(workload, **template_spec):
    """A Deployment with one running pod, as the API would give them."""
    stored = copy.deepcopy(workload)
    stored["metadata"]["uid"] = "d"
    stored["spec"]["template"]["spec"] |= {"dnsPolicy": "ClusterFirst", **template_spec}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-abc", "controller": True}
    metadata = {"uid": "p", "ownerReferences": [owner], "labels": {"app": "web", "pod-template-hash": "abc"}}
    running = make("Pod", "web-abc-1", metadata, spec=stored["spec"]["template"]["spec"] | {"nodeName": "n"})
    return [node("n"), stored, running]


def web(**fields):
    return controller("Deployment", "web", {"containers": [container("100m", **fields)]})


def cores(divisor):
    return {"env": [{"name": "N", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": divisor}}}]}


PROBE = {"httpGet": {"port": 80}}
FILLED_PROBE = {"httpGet": {"port": 80, "path": "/", "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1}


@pytest.mark.parametrize(
    ("stored", "given", "rolls"),
    [
        ({"readinessProbe": FILLED_PROBE}, {"readinessProbe": PROBE}, False),
        ({"readinessProbe": FILLED_PROBE}, {"readinessProbe": PROBE | {"periodSeconds": 5}}, True),
        ({"imagePullPolicy": "Always"}, {}, False),
        ({"imagePullPolicy": "Never"}, {}, True),
        ({}, {"resources": {"requests": {"cpu": 0.1}}}, False),
        ({"env": [{"name": "A", "value": "1"}]}, {"env": [{"name": "A", "value": "2"}]}, True),
        ({"env": [{"name": "A", "value": "1"}]}, {}, True),
        (cores("1"), cores(1), False),
        (cores("0"), cores(None), False),
        (cores("1"), cores("1m"), True),
    ],
)
def test_only_a_real_difference_rolls(stored, given, rolls):
    assert bool(result_of(dumped(web(**stored)), [web(**given)]).pods) == rolls


@pytest.mark.parametrize(("given", "rolls"), [(None, False), ("then", False), ("now", True)])
def test_a_restart_rolls_only_if_the_file_has_a_new_one(given, rolls):
    before, after = web(), web()
    for obj, when in ((before, "then"), (after, given)):
        obj["spec"]["template"]["metadata"]["annotations"] = {"kubectl.kubernetes.io/restartedAt": when} if when else {}
    assert bool(result_of(dumped(before), [after]).pods) == rolls


@pytest.mark.parametrize(("key", "rolls"), [("dedicated", True), ("node.kubernetes.io/memory-pressure", False)])
def test_a_toleration_that_only_the_pods_have(key, rolls):
    host, _, running = dumped(web(), tolerations=[{"key": key, "operator": "Exists"}])
    assert bool(result_of([host, running], [web()]).pods) == rolls


def test_what_others_added_since_the_last_apply_is_no_difference():
    objects = dumped(web(env=[{"name": "SET_BY_HAND", "value": "1"}]))
    objects[1]["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(web())}
    assert result_of(objects, [web()]).pods == {}


def keyed(**keys):
    rule = {"weight": 1, "podAffinityTerm": term("web", **keys)}
    return {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [rule]}}}


@pytest.mark.parametrize(
    ("lacking", "rule"),
    [("1.25", lambda **keys: {"topologySpreadConstraints": [spread("web", **keys)]}), ("1.30", keyed)],
)
def test_a_field_that_the_release_drops_is_no_difference(lacking, rule):
    stored, given = (controller("Deployment", "web", rule(**keys)) for keys in ({}, {"matchLabelKeys": ["tier"]}))
    assert not result_of(dumped(stored), [given], release=named(lacking)).pods
    assert result_of(dumped(stored), [given]).pods


def rolling(**fields):
    return {"type": "RollingUpdate"} | ({"rollingUpdate": fields} if fields else {})


@pytest.mark.parametrize(
    ("kind", "former", "stored", "given", "applied"),
    [
        ("StatefulSet", None, rolling(partition=2), None, rolling(partition=2)),
        ("StatefulSet", rolling(), rolling(partition=2), rolling(), rolling(partition=2)),
        ("StatefulSet", rolling(partition=2), rolling(partition=2), rolling(), rolling()),
        ("StatefulSet", None, rolling(partition=2), rolling() | {"rollingUpdate": None}, rolling()),
        ("Deployment", None, {"type": "Recreate"}, {}, {"type": "Recreate"}),
        ("Deployment", None, rolling(maxSurge=0), {"type": "Recreate"}, {"type": "Recreate"}),
        ("Deployment", None, rolling(maxSurge=0), rolling(maxUnavailable=2), rolling(maxSurge=0, maxUnavailable=2)),
        ("Deployment", {"type": "Recreate"}, {"type": "Recreate"}, None, None),
    ],
)
@pytest.mark.parametrize("times", [1, 2])
def test_a_strategy_that_was_patched_in_outlasts_a_file_without_it(kind, former, stored, given, applied, times):
    """As kubectl 1.34 leaves each, but for the API's defaults."""
    assert strategy_after(kind, former, stored, given, times) == applied


@pytest.mark.parametrize(
    ("kind", "stored", "given", "words"),
    [
        ("StatefulSet", rolling(partition=0), {"type": "OnDelete"}, "only allowed for updateStrategy 'RollingUpdate'"),
        ("Deployment", rolling(maxSurge=0), rolling(maxUnavailable=0), "may not be 0 when `maxSurge` is 0"),
    ],
)
def test_a_strategy_is_judged_once_it_is_merged(kind, stored, given, words):
    with pytest.raises(InputError, match=words):
        strategy_after(kind, None, stored, given)


def strategy_after(kind, former, stored, given, times=1):
    field = "strategy" if kind == "Deployment" else "updateStrategy"
    last, live, new = (
        controller(kind, "web", **({} if each is None else {field: each})) for each in (former, stored, given)
    )
    live["metadata"] |= {"uid": "u", "annotations": {LAST_APPLIED: json.dumps(last)}}
    run = Run(read_files([("dump", [live]), ("file", [new] * times)], DEFAULT), config.default(DEFAULT)).answer()
    return run.cluster.objects[kind]["default/web"]["spec"].get(field)


def patched(**fields):
    """A dump whose Deployment has got these fields and a larger request since its last file, which has neither."""
    last = controller("Deployment", "web", {"containers": [container()]})
    objects = dumped(controller("Deployment", "web", {"containers": [container(3)]}), **fields)
    objects[1]["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(last)}
    return objects


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({}, "node affinity/selector"),
        ({"nodeSelector": None}, "Insufficient cpu"),
        ({"nodeSelector": None, "containers": [container(1)]}, None),
    ],
)
def test_what_was_patched_into_a_template_is_in_the_new_pods_too(given, why):
    changed = controller("Deployment", "web", {"containers": [container(image="other")]} | given)
    found = result_of(patched(nodeSelector={"disk": "ssd"}), [changed]).workloads["Deployment/default/web"]
    assert why in found.why if why else found.updated == 1


def test_a_new_service_account_rolls_although_its_old_alias_is_kept():
    first, second = (controller("Deployment", "web", {"serviceAccountName": name}) for name in "ab")
    objects = dumped(first, serviceAccount="a")
    objects[1]["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(first)}
    assert result_of(objects, [second]).pods
    assert not result_of(objects, [first]).pods


def test_a_label_may_be_named_like_a_list_that_is_merged():
    given = controller("Deployment", "web", {"containers": [container(1)], "nodeSelector": {"containers": "yes"}})
    result = result_of([node("m", labels={"containers": "yes"}), *patched(nodeSelector={"containers": "no"})], [given])
    assert [each.node for each in result.pods.values()] == ["m"]


def test_what_an_edited_copy_leaves_out_is_gone():
    objects = patched(nodeSelector={"disk": "ssd"})
    edited = copy.deepcopy(objects[1])
    edited["spec"]["template"]["spec"] = {"containers": [container(1)]}
    assert result_of(objects, [edited]).workloads["Deployment/default/web"].updated == 1


def test_a_second_version_without_replicas_has_one():
    versions = controller("Deployment", "web", replicas=3), controller("Deployment", "web")
    assert result_of([node("n"), *versions]).workloads["Deployment/default/web"].running == 1


def test_new_workloads_make_their_pods_in_the_order_of_the_files():
    kinds = ("Deployment", "Job", "ReplicaSet", "DaemonSet", "StatefulSet")
    result = result_of([node("n"), *(controller(kind, f"w{place}") for place, kind in enumerate(kinds))])
    assert [key.partition("-")[0] for key in result.pods] == [f"default/w{place}" for place in range(5)]


def test_a_file_without_replicas_leaves_the_autoscalers():
    objects = dumped(web())
    objects[1]["spec"]["replicas"] = 3
    assert result_of(objects, [web()]).workloads["Deployment/default/web"].wanted == 3


def test_an_injected_sidecar_is_in_the_new_pods_too():
    objects = dumped(web())
    objects[2]["spec"] = objects[2]["spec"] | {"containers": [container("100m"), container("3", "proxy")]}
    stuck = result_of(objects, [web(image="v2")]).workloads["Deployment/default/web"]
    assert "Insufficient cpu" in stuck.why


def test_a_priority_class_is_learned_from_the_pods():
    objects = dumped(web(), priorityClassName="high")
    objects[2]["spec"]["priority"] = 100
    result = result_of([*objects, node("m", 1), pod("low", nodeName="m")], lose=["n"])
    assert result.evicted["default/low"].reason == "preemption"


def test_a_second_version_rolls_over_the_first():
    huge = controller("Deployment", "web", {"containers": [container("64")]})
    found = result_of([node("n")], [web()], [huge]).workloads["Deployment/default/web"]
    assert (found.running, found.updated, found.pending) == (1, 0, 1)


def test_a_new_taint_evicts_but_one_that_was_there_does_not():
    taints = [{"key": "k", "effect": "NoExecute"}]
    stored = node("n")
    stored["metadata"]["uid"] = "n"
    running = pod("p", nodeName="n")
    assert result_of([stored, running], [node("n", taints=taints)]).evicted["default/p"].by == "k"
    assert result_of([node("n", taints=taints), running]).evicted == {}


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        (
            web()
            | {"spec": web()["spec"] | {"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}},
            "Deployment default/web: spec.selector: field is immutable",
        ),
        (pod("web-abc-1", 2), "Pod default/web-abc-1: spec: Forbidden: pod updates may not change"),
    ],
)
def test_what_cannot_change_is_refused(changed, words):
    with pytest.raises(InputError, match=rf"^1\.yaml: {words}"):
        result_of(dumped(web()), [changed])


def test_a_gated_pod_may_get_a_node_selector_but_no_other_requests():
    gated = pod("p", 1, schedulingGates=[{"name": "wait"}])
    gated["metadata"]["uid"] = "p"
    dump = [node("n"), gated]
    assert result_of(dump, [pod("p", 1, nodeSelector={"kubernetes.io/hostname": "n"})]).pods["default/p"].node == "n"
    with pytest.raises(InputError, match="pod updates may not change"):
        result_of(dump, [pod("p", 2)])
