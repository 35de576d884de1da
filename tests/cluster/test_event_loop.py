"""The order of events. Where a test names a real cluster, the expected outcomes are from Kubernetes 1.34.3."""

from random import Random

import pytest

import labctl
from labctl.cluster.api.quota import Exceeded
from labctl.cluster.api.quota_retry import Retries
from labctl.cluster.clock import EventClock
from labctl.common.errors import ApiError
from labctl.conform.changes import generate
from labctl.conform.generate.choices import HOST, ZONE, make
from labctl.kube.objects.kinds import Ref
from tests.scheduler.build import controller, node, pod, scheduler, spread

SEEDS = range(40)


@pytest.fixture(autouse=True)
def _one_seed_for_each_run(monkeypatch):
    monkeypatch.setattr("labctl.analysis.simulate.seeds.MOST_SEEDS", 1)


def nodes(cpu):
    room = {"cpu": str(cpu), "memory": "8Gi", "pods": "110"}
    labels = [{HOST: f"n{number}", ZONE: zone} for number, zone in enumerate("abc")]
    return [make("Node", each[HOST], metadata={"labels": each}, status={"allocatable": room}) for each in labels]


def asking(cpu, image="web:1", **spec):
    return {"containers": [{"name": "main", "image": image, "resources": {"requests": {"cpu": cpu}}}], **spec}


def test_two_jobs_usually_start_in_turn_but_can_both_fall_short():
    """On a real cluster with room for 24 pods, neither Job got all 16 in 2 of 12 runs."""
    spec = {"parallelism": 16, "completions": 16, "template": {"spec": asking("1", restartPolicy="Never")}}
    objects = [*nodes(8), make("Job", "a", spec=spec), make("Job", "b", spec=spec)]
    ends = [[each.running for each in labctl.simulate(objects, seed=seed).workloads.values()] for seed in SEEDS]
    assert ends[0] == [16, 8]
    assert 0 < sum(max(end) < 16 for end in ends) < len(ends) / 2


def test_a_rollout_can_end_with_a_skew_if_old_pods_end_early():
    rule = {"topologySpreadConstraints": [spread("web")]}
    versions = [controller("Deployment", "web", asking("100m", image, **rule), replicas=3) for image in "ab"]
    ends = [sorted(labctl.simulate(nodes(4), *([each] for each in versions), seed=s).by_node().values()) for s in SEEDS]
    assert ends[0] == [1, 1, 1]
    assert [1, 2] in ends


def test_the_files_settle_before_a_drain():
    budget = make("PodDisruptionBudget", "web", spec={"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}})
    result = labctl.simulate([*nodes(4), controller("Deployment", "web", replicas=3), budget], drain="n0")
    assert "cannot be evicted from n0" in result.problems["Deployment/default/web"]


def test_the_files_settle_before_a_node_is_lost():
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": claim}]
    database = controller("StatefulSet", "db", asking("1"), replicas=3, volumeClaimTemplates=claims)
    result = labctl.simulate([*nodes(4), *generate.CLASSES, database], lose=f"{ZONE}=a")
    assert result.workloads["StatefulSet/default/db"].pending == 1


def test_a_pending_pod_is_not_retried_throughout_a_long_grace_period():
    def attempts(seconds):
        first, second = (asking("100m", image, terminationGracePeriodSeconds=seconds) for image in "ab")
        model = scheduler([node("n"), pod("big", "99"), controller("Deployment", "web", first, replicas=1)])
        model.run()
        model.update(controller("Deployment", "web", second, replicas=1))
        found = [each.pod for each in model.run()]
        assert not any(each.template.terminating for each in model.cluster.pods.values())
        return found.count("default/big")

    assert attempts(1000) == attempts(1_000_000) > 0


class FullQuota:
    left = 0

    def room(self, quota, resource):
        return self.left


@pytest.mark.parametrize(
    ("kind", "freed_at", "retried_at"),
    [
        ("ReplicaSet", 0.001, 0.005),
        ("ReplicaSet", 1, 0.005 * 255),
        ("ReplicaSet", 10_000, 0.005 * (2**18 - 1) + 9000),
        ("Job", 4, 7),
        ("Job", 200, 63 + 180),
    ],
)
def test_a_refused_controller_gets_freed_quota_when_its_back_off_ends(kind, freed_at, retried_at):
    """Upstream's delays double from 5 ms up to 1,000 s, and for a Job from 1 s up to a minute."""
    clock, quota, times = EventClock(), FullQuota(), []
    retries = Retries(quota, clock, Random(0), lambda ref: times.append(clock.now))
    retries.refused(Ref(kind, "a/web"), Exceeded(ApiError(403, "full"), "a/team", "pods", 1), in_the_dump=False)
    clock.now, quota.left = freed_at, 1
    retries.quota_freed("a")
    clock.run_next()
    assert times == [pytest.approx(retried_at)]
