"""Quotas and limit ranges. The messages are the API server's."""

import pytest

from labctl.errors import InputError
from tests.cluster.test_apply import result_of
from tests.scheduler.build import container, controller, make, node, pod

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}
BY_CLASS = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}


def web(*policies, pod_spec=None):
    result = result_of([node("n"), *policies, controller("Deployment", "web", pod_spec, replicas=3)])
    return result.workloads["Deployment/default/web"]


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
