"""Why a workload is stuck, where it has all the pods that it wants."""

from labctl.cluster import workload_status
from labctl.cluster.api.store import Store
from labctl.kube.objects.kinds import Ref, amended
from tests.cluster.test_apply import result_of
from tests.scheduler.build import cluster, controller, make, node


def test_a_budget_holds_a_drain():
    budget = make("PodDisruptionBudget", "b", spec={"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}})
    web = controller("Deployment", "web", replicas=1)
    found = result_of([node("n"), budget, web], [web], drain=["n"]).workloads["Deployment/default/web"]
    assert found.running == 1
    assert "cannot be evicted from n" in found.why


def test_a_job_has_failed():
    failed = {"conditions": [{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]}
    job = controller("Job", "once", {"restartPolicy": "Never"})
    store = Store.of(cluster([node("n"), amended(job, metadata={"uid": "u"}, status=failed)]))
    assert (
        workload_status.status(store, Ref("Job", "default/once"), {}).why == "the Job has failed: BackoffLimitExceeded"
    )


def test_a_quota_refuses_the_replica_set_of_a_deployment_without_replicas():
    quota = make("ResourceQuota", "q", spec={"hard": {"count/replicasets.apps": 0}})
    result = result_of([node("n"), quota, controller("Deployment", "web", replicas=0)])
    assert "exceeded quota" in result.workloads["Deployment/default/web"].why
