"""The engine as sim's clients see it: whole objects, statuses, and time that passes only in a sleep."""

from contextlib import closing

from labctl.kube.objects.kinds import KINDS, amended
from labctl.kube.versions.releases import DEFAULT
from labctl.targets.fake_nodes import condition
from labctl.targets.sim import open_sim
from labctl.targets.sim.twin import twin
from tests.targets.helpers import Space, obj, pod_spec
from tests.targets.test_sim import cluster

WANTS = {"accessModes": ["ReadWriteOnce"], "storageClassName": "disk", "resources": {"requests": {"storage": "1Gi"}}}


def workload(kind, name, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(tolerations=[{"operator": "Exists"}])}
    template["spec"]["restartPolicy"] = "Never" if kind == "Job" else "Always"
    selector = {} if kind == "Job" else {"selector": {"matchLabels": {"app": name}}}
    return obj(kind, name, "a", spec={**selector, "template": template, **spec})


def images(space):
    pods = [pod for pod in space.pods("Running") if "deletionTimestamp" not in pod["metadata"]]
    return sorted(pod["spec"]["containers"][0]["image"] for pod in pods)


def set_image(space, kind, name):
    template = {"spec": {"containers": [{"name": "c", "image": "v2"}]}}
    space.api.patch(kind, name, "a", {"spec": {"template": template}})


def test_a_stateful_set_gets_volumes_and_rolls_one_pod_in_each_grace_period():
    space = Space(cluster(), "a")
    space.api.create(obj("StorageClass", "disk", provisioner="disk.test", volumeBindingMode="WaitForFirstConsumer"))
    space.api.create(
        workload("StatefulSet", "db", replicas=3, volumeClaimTemplates=[{"metadata": {"name": "d"}, "spec": WANTS}])
    )
    assert [claim["status"]["phase"] for claim in space.api.list("PersistentVolumeClaim", "a")] == ["Bound"] * 3
    set_image(space, "StatefulSet", "db")
    space.target.clock.sleep(31)
    assert images(space) == ["pause", "v2"]
    space.target.clock.sleep(60)
    assert (images(space), space.get("db", "StatefulSet")["status"]["readyReplicas"]) == (["v2"] * 3, 3)


def test_a_daemon_set_follows_the_nodes_and_a_job_runs():
    space = Space(cluster(), "a")
    space.api.create(workload("DaemonSet", "agent"))
    space.api.create(workload("Job", "batch", parallelism=2))
    assert len(space.pods("Running")) == 4
    space.api.create(obj("Node", "w2", status={"capacity": {"cpu": "1", "pods": "9"}}))
    assert space.get("agent", "DaemonSet")["status"]["numberReady"] == 3


def test_a_rolling_update_keeps_its_pods_available():
    space = Space(cluster(), "a")
    space.deployment("web", 2)
    template = {"spec": pod_spec("64")}
    space.api.patch("Deployment", "web", "a", {"spec": {"template": template}})
    space.target.clock.sleep(100)
    assert (len(space.pods("Running")), len(space.pods("Pending"))) == (2, 1)


def test_a_quota_shows_as_a_replica_failure_until_it_is_raised():
    space = Space(cluster(), "a")
    space.api.create(obj("ResourceQuota", "q", "a", spec={"hard": {"pods": "1"}}))
    space.deployment("web", 2)
    assert "exceeded quota" in condition(space.get("web", "Deployment"), "ReplicaFailure")["message"]
    space.api.patch("ResourceQuota", "q", "a", {"spec": {"hard": {"pods": "2"}}})
    assert len(space.pods()) == 1  # the ReplicaSet is backing off
    space.target.clock.sleep(1)
    assert (len(space.pods()), condition(space.get("web", "Deployment"), "ReplicaFailure")) == (2, {})


def test_one_volume_serves_one_claim_across_restarts():
    def claiming(api, name):
        api.create(obj("PersistentVolumeClaim", name, "a", spec=WANTS))
        volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]
        api.create(obj("Pod", name, "a", spec=pod_spec(volumes=volumes)))
        return api.get("Pod", name, "a")["spec"].get("nodeName")

    with closing(cluster(target=open_sim(DEFAULT))) as first:
        Space(first, "a")
        by_hand = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
        first.api.create(obj("StorageClass", "disk", **by_hand))
        has = {"accessModes": ["ReadWriteOnce"], "storageClassName": "disk", "capacity": {"storage": "1Gi"}}
        first.api.create(obj("PersistentVolume", "only", spec=has | {"hostPath": {"path": "/data"}}))
        assert claiming(first.api, "p") == "w1"
    with closing(open_sim(DEFAULT)) as second:
        assert claiming(second.api, "q") is None


def test_a_copy_of_a_cluster_injects_the_sidecars_that_the_original_pods_have():
    space = Space(cluster(), "a")
    space.api.create(workload("Deployment", "web", replicas=1))
    (pod,) = space.pods("Running")
    meshed = amended(pod, spec={"containers": [*pod["spec"]["containers"], {"name": "proxy", "image": "proxy"}]})
    copy = twin(space.target, [meshed if each == pod else each for kind in KINDS for each in space.api.list(kind)])
    copy.api.patch(
        "Deployment", "web", "a", {"spec": {"template": {"spec": {"containers": [{"name": "c", "image": "v2"}]}}}}
    )
    copy.clock.sleep(60)
    (new,) = copy.api.list("Pod", "a")
    assert [each["image"] for each in new["spec"]["containers"]] == ["v2", "proxy"]
    assert all("labctl/injected" in each["metadata"]["annotations"] for each in copy.api.list("ReplicaSet", "a"))
