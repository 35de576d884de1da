from collections import Counter

import pytest

from labctl.cluster.controllers import base, deployment
from labctl.common.errors import InputError
from tests.scheduler.build import cluster, controller, make, node, outcome, pod, scheduler


def pending(objects):
    return [key for key, each in cluster(objects).pods.items() if not each.node]


def named(obj, name):
    return obj | {"metadata": obj["metadata"] | {"name": name}}


def running(owner, count):
    pods = [named(base.pod_of(owner), f"old-{index}") for index in range(count)]
    return [each | {"spec": each["spec"] | {"nodeName": "n"}} for each in pods]


DEPLOYMENT = controller("Deployment", "web", replicas=5)
REPLICA_SET = deployment.replica_set_of(DEPLOYMENT, 5, "7d4b9c")
SCALED_DOWN = controller("Deployment", "web", replicas=1)
JOB = controller("Job", "batch", parallelism=3, completions=10)
TERMINATING = [each | {"metadata": each["metadata"] | {"deletionTimestamp": "now"}} for each in running(REPLICA_SET, 2)]


@pytest.mark.parametrize(
    ("objects", "count"),
    [
        pytest.param([DEPLOYMENT], 5, id="a Deployment alone"),
        pytest.param([DEPLOYMENT, REPLICA_SET], 5, id="with its ReplicaSet"),
        pytest.param([DEPLOYMENT, REPLICA_SET, *running(REPLICA_SET, 3)], 2, id="with its ReplicaSet and pods"),
        pytest.param([*running(REPLICA_SET, 3), DEPLOYMENT], 2, id="with its pods alone"),
        pytest.param([REPLICA_SET, *running(REPLICA_SET, 3)], 2, id="a ReplicaSet without its Deployment"),
        pytest.param([DEPLOYMENT, REPLICA_SET, SCALED_DOWN, *running(REPLICA_SET, 3)], 0, id="the later file wins"),
        pytest.param([DEPLOYMENT, *TERMINATING], 5, id="terminating pods are replaced"),
        pytest.param(
            [controller("ReplicaSet", "web", replicas=3), pod("a", app="web", nodeName="n")], 2, id="adoption"
        ),
        pytest.param([controller("Deployment", "web", replicas=0)], 0, id="no replicas"),
        pytest.param([JOB, *running(JOB, 1)], 2, id="a Job's parallelism"),
        pytest.param([JOB | {"status": {"succeeded": 9}}], 1, id="a Job's last completion"),
        pytest.param([JOB | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}], 0, id="a failed Job"),
        pytest.param([controller("Job", "batch", suspend=True)], 0, id="a suspended Job"),
    ],
)
def test_no_pod_is_counted_twice(objects, count):
    assert len(pending(objects)) == count


def test_a_stateful_set_fills_its_gaps_and_makes_their_claims():
    claim = {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    stateful = controller("StatefulSet", "db", replicas=3, volumeClaimTemplates=[claim], podManagementPolicy="Parallel")
    objects = [stateful, running(stateful, 1)[0] | {"metadata": named(base.pod_of(stateful), "db-1")["metadata"]}]
    assert pending(objects) == ["default/db-0", "default/db-2"]
    assert list(cluster(objects).objects["PersistentVolumeClaim"]) == ["default/data-db-0", "default/data-db-2"]


def test_a_daemon_set_serves_each_suitable_node_once():
    daemons = controller("DaemonSet", "agent", {"nodeSelector": {"os": "linux"}})
    linux = {"os": "linux"}
    nodes = [
        node("n", labels=linux),
        node("plain", labels=linux),
        node("cordoned", labels=linux, unschedulable=True),
        node("tainted", labels=linux, taints=[{"key": "k", "effect": "NoSchedule"}]),
        node("windows"),
    ]
    attempts = scheduler([daemons, *nodes, *running(daemons, 1)]).run()
    assert [attempt.node for attempt in attempts] == ["plain", "cordoned"]


def test_a_deployments_pods_are_spread_by_default_and_bare_ones_are_not():
    def counts(workload):
        return Counter(on for _, on in outcome(scheduler([node("big", 64), node("small", 4), *workload]).run()))

    assert counts([controller("Deployment", "web", replicas=6)]) == {"big": 3, "small": 3}
    assert counts([pod(f"p{index}", "100m") for index in range(6)])["big"] > 3


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (controller("Deployment", "web", replicas=10**9), "spec.replicas: this makes more than 500,000 pods"),
        (controller("Deployment", "web", replica=3), 'spec: unknown field "replica" (did you mean "replicas"?)'),
        (controller("Deployment", "web", tolerations=[]), 'spec: unknown field "tolerations"'),
        (controller("Deployment", "web", selector={"matchLabels": {"app": "db"}}), "spec.selector"),
        (controller("Deployment", "web", {"nodeSelecter": {}}), 'spec.template.spec: unknown field "nodeSelecter"'),
    ],
)
def test_a_bad_controller_is_named(obj, words):
    with pytest.raises(InputError, match=r"^test\.yaml: .*Deployment default/web: ") as caught:
        cluster([obj])
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("spec", "allowed"),
    [
        ({"minAvailable": 1}, 2),
        ({"minAvailable": "30%"}, 1),
        ({"maxUnavailable": 1}, 0),
        ({"maxUnavailable": "30%"}, 1),
    ],
)
def test_a_budget_without_a_status_gets_one(spec, allowed):
    budget = make("PodDisruptionBudget", "b", spec={"selector": {"matchLabels": {"app": "web"}}, **spec})
    owner = controller("ReplicaSet", "web", replicas=4)
    assert cluster([budget, owner, *running(owner, 3), pod("other", nodeName="n")]).disruptions_allowed == {
        "default/b": allowed
    }


def test_max_unavailable_allows_nothing_of_bare_pods():
    budget = make("PodDisruptionBudget", "b", spec={"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1})
    assert cluster([budget, pod("a", app="web", nodeName="n")]).disruptions_allowed == {"default/b": 0}
