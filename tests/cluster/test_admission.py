"""Quotas and limit ranges. The messages are the API server's."""

import pytest

from benchmarks import shapes
from labctl.analysis.run import Run
from labctl.cluster.api.quota import Quotas
from labctl.cluster.files.read import read_files
from labctl.common.errors import InputError
from labctl.kube import config
from labctl.kube.objects.kinds import amended
from labctl.kube.versions.releases import DEFAULT
from tests.cluster.test_apply import dumped, result_of
from tests.scheduler.build import container, controller, make, node, pod

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}
DEFAULTS = config.default(DEFAULT)
BY_CLASS = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}


def web(*policies, pod_spec=None):
    result = result_of([node("n"), *policies, controller("Deployment", "web", pod_spec, replicas=3)])
    return result.workloads["Deployment/default/web"]


def test_a_parallel_stateful_set_deletes_no_pod_while_a_quota_refuses_it_one():
    first = controller("StatefulSet", "db", replicas=2, podManagementPolicy="Parallel")
    moved = amended(first, spec={"replicas": 3, "ordinals": {"start": 2}})
    result = result_of([node("n"), make("ResourceQuota", "q", spec={"hard": {"pods": 4}}), first, moved])
    assert {"default/db-0", "default/db-1"} <= result.pods.keys()
    assert "exceeded quota" in result.workloads["StatefulSet/default/db"].why


@pytest.mark.parametrize(
    ("spec", "running", "why"),
    [
        ({"hard": {"pods": 3}}, 3, None),
        ({"hard": {"cpu": "250m"}}, 2, "exceeded quota: q, requested: cpu=100m, used: cpu=200m, limited: cpu=250m"),
        ({"hard": {"limits.memory": "1Gi"}}, 0, "failed quota: q: must specify limits.memory for: c"),
        ({"hard": {"count/replicasets.apps": 0}}, 0, 'replicasets.apps "web-'),
        ({"hard": {"pods": 1}, "scopes": ["BestEffort"]}, 3, None),
        ({"hard": {"pods": 1}, "scopes": ["NotBestEffort", "NotTerminating"]}, 1, "limited: pods=1"),
        ({"hard": {"pods": 1}, "scopeSelector": BY_CLASS}, 3, None),
    ],
)
def test_a_quota(spec, running, why):
    found = web(make("ResourceQuota", "q", spec=spec))
    assert found.running == running
    assert why in found.why if why else found.why is None


def test_a_quota_of_another_namespace_is_none():
    assert web(make("ResourceQuota", "q", {"namespace": "other"}, spec={"hard": {"pods": 0}})).running == 3


def test_a_full_quota_lets_a_rollout_go_on_as_old_pods_end():
    strategy = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    first, second = (
        controller("Deployment", "web", {"containers": [container(cpu)]}, replicas=3, strategy=strategy)
        for cpu in ("100m", "200m")
    )
    result = result_of([node("n"), make("ResourceQuota", "q", spec={"hard": {"pods": 3}}), first], [second])
    assert result.workloads["Deployment/default/web"].updated == 3


def test_freed_room_wakes_only_as_many_controllers_as_it_admits(monkeypatch):
    tries, admit = [], Quotas.admit_pod
    monkeypatch.setattr(Quotas, "admit_pod", lambda *args: tries.append(1) or admit(*args))
    result = result_of(shapes.quota(60))
    assert [each.updated for each in result.workloads.values()] == [1] * 60
    assert len(tries) < 5 * 60


def test_freed_room_goes_past_a_pod_that_is_too_large_and_one_that_lacks_something_else():
    def asking(name, cpu, memory, replicas=1):
        resources = {"requests": {"cpu": cpu, "memory": memory}}
        return controller(
            "Deployment", name, {"containers": [container() | {"resources": resources}]}, replicas=replicas
        )

    quota = make("ResourceQuota", "q", spec={"hard": {"cpu": "1", "memory": "1Gi"}})
    waiting = [asking("large", "2", "1Mi"), asking("hungry", "100m", "2Gi"), asking("small", "1", "1Mi")]
    result = result_of([node("n"), quota, asking("first", "1", "1Mi"), *waiting], [asking("first", "1", "1Mi", 0)])
    assert {name for name, each in result.workloads.items() if each.running} == {"Deployment/default/small"}


@pytest.mark.parametrize("resource", ["pods", "count/replicasets.apps"])
def test_freed_room_is_noticed_after_a_change_to_a_quota_elsewhere(resource):
    quota = make("ResourceQuota", "q", spec={"hard": {resource: 1}})
    given = [node("n"), quota, controller("ReplicaSet", "first", replicas=1)]
    run = Run(read_files([("", given)], DEFAULT), DEFAULTS).answer()
    store = run.engine.store
    store.create(controller("Deployment", "second", replicas=1))
    run.schedule()
    assert run.failures().keys() == {"Deployment/default/second"}
    store.create(make("ResourceQuota", "q", {"namespace": "other"}, spec={"hard": {"pods": 1}}))
    store.delete(("ReplicaSet", "default/first"))
    for each in list(run.cluster.pods.values()):
        store.delete_pod(each)
    run.schedule()
    assert not run.failures()


def test_a_waiter_whose_quota_no_longer_limits_that_resource_goes_on():
    quota = make("ResourceQuota", "q", spec={"hard": {"pods": 1}})
    run = Run(read_files([("", [node("n"), quota, controller("ReplicaSet", "web", replicas=3)])], DEFAULT), DEFAULTS)
    run.settle().engine.store.put(amended(quota, spec={"hard": {"pods": None, "cpu": "200m"}}))
    run.schedule()
    assert len(run.cluster.pods) == 2


def reporting(used, **hard):
    return make("ResourceQuota", "q", {"uid": "q"}, spec={"hard": hard}, status={"hard": hard, "used": used})


@pytest.mark.parametrize("applied_again", [False, True])
def test_a_quota_counts_the_pods_that_a_dump_lacks(applied_again):
    again = [make("ResourceQuota", "q", spec={"hard": {"cpu": "1100m"}})] * applied_again
    found = web(reporting({"cpu": "900m"}, cpu="1"), *again)
    assert found.running == 1 + applied_again
    assert f"used: cpu={'1100m' if applied_again else '1'}," in found.why


@pytest.mark.parametrize("kinds", [("Deployment", "Pod"), ("Deployment",), ("Pod",), ()])
def test_no_pod_is_counted_twice_whatever_a_dump_has_of_it(kinds):
    """The engine makes the pods of a Deployment that comes without them."""
    first, stored, running = dumped(controller("Deployment", "web", replicas=1))
    given = [each for each in (stored | {"status": {"replicas": 1}}, running) if each["kind"] in kinds]
    quota = reporting({"pods": "2", "count/deployments.apps": "1"}, pods="4", **{"count/deployments.apps": "2"})
    result = result_of([first, quota, *given], [controller("Deployment", "new", replicas=3)])
    assert result.workloads["Deployment/default/new"].running == 2


def test_the_claims_of_a_stateful_set_that_a_dump_lacks_count_once():
    claims = [{"metadata": {"name": "d"}, "spec": CLAIM | {"storageClassName": "c"}}]
    wanting = controller("StatefulSet", "db", replicas=5, volumeClaimTemplates=claims)
    stored = amended(wanting, metadata={"uid": "s"}, status={"replicas": 2})
    quota = reporting({"requests.storage": "6Gi"}, **{"requests.storage": "8Gi"})
    result = result_of([node("n"), quota, make("StorageClass", "c", provisioner="disk.test"), stored])
    assert result.workloads["StatefulSet/default/db"].running == 3


def test_a_quota_on_storage_stops_a_stateful_set():
    quota = make("ResourceQuota", "q", spec={"hard": {"requests.storage": "3Gi"}})
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    stateful = controller(
        "StatefulSet", "db", replicas=2, volumeClaimTemplates=[{"metadata": {"name": "d"}, "spec": CLAIM}]
    )
    result = result_of([node("n"), quota, make("StorageClass", "c", default, provisioner="disk.test"), stateful])
    found = result.workloads["StatefulSet/default/db"]
    assert (found.running, found.why[-31:]) == (1, ", limited: requests.storage=3Gi")


def test_a_bare_pod_past_its_quota_is_refused_by_name():
    with pytest.raises(InputError, match=r'0\.yaml: Pod default/b: pods "b" is forbidden: exceeded quota'):
        result_of([node("n"), make("ResourceQuota", "q", spec={"hard": {"pods": 1}}), pod("a"), pod("b")])


@pytest.mark.parametrize(
    ("limit", "why"),
    [
        ({"type": "Container", "min": {"cpu": "200m"}}, "minimum cpu usage per Container is 200m, but request is 100m"),
        ({"type": "Pod", "max": {"cpu": "1"}}, "maximum cpu usage per Pod is 1.  No limit is specified"),
        (
            {"type": "Container", "default": {"cpu": "1"}, "maxLimitRequestRatio": {"cpu": 2}},
            "cpu max limit to request ratio per Container is 2, but provided ratio is 10.000000",
        ),
    ],
)
def test_a_limit_range(limit, why):
    assert web(make("LimitRange", "l", spec={"limits": [limit]})).why.endswith(f"is forbidden: {why}")


def test_a_priority_class_that_is_not_among_the_others():
    found = web(make("PriorityClass", "high", value=1), pod_spec={"priorityClassName": "hihg"})
    assert 'no PriorityClass with name hihg was found (did you mean "high"?)' in found.why
