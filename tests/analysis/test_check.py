"""`simulate --check` must not pass what it could not judge, and has to see all that a chart brings."""

import copy
from pathlib import Path

import pytest

import labctl
from labctl.common.errors import InputError
from tests.analysis.objects import deployment, node, pod, saved
from tests.cluster.test_apply import recorded

NODES = [node("a"), node("b")]
WEB = "Deployment/default/web"
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}


def made(api_version, kind, name="x", uid=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": uid}, **fields}


def job_spec(**options):
    return {"template": deployment("job", 1, restartPolicy="Never", **options)["spec"]["template"]}


def cron_job(name, uid=None, suspend=False, **options):
    spec = {"schedule": "@daily", "suspend": suspend, "jobTemplate": {"spec": job_spec(**options)}}
    return made("batch/v1", "CronJob", name, uid, spec=spec)


def autoscaler(least, most, uid=None):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return made("autoscaling/v2", "HorizontalPodAutoscaler", uid=uid, spec=spec)


def test_an_empty_file_fails_the_check(labctl):
    Path("out.yaml").write_text("")
    done = labctl("simulate", saved("c.json", NODES), "out.yaml", "--check", code=1)
    assert "out.yaml\n    cannot be judged: it is empty" in done.stdout


@pytest.mark.parametrize(
    ("objects", "subject"),
    [
        ([*NODES, deployment("web", 1) | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}], "default/web"),
        ([*NODES, made("kustomize.config.k8s.io/v1beta1", "Kustomization")], "default/x"),
        ([*NODES, made("apps/v1", "Deployment", spec={"selector": {"matchLabels": {"a": "b"}}})], "default/x"),
        ([made("apps/v1", "DaemonSet", spec=deployment("web", 1)["spec"] | {"replicas": None})], "Node"),
    ],
)
def test_what_cannot_be_judged(objects, subject):
    [(found, why)] = labctl.simulate(objects).problems.items()
    assert found.endswith(subject)
    assert why.startswith("cannot be judged")


def test_a_custom_resource_in_a_dump_is_no_problem():
    assert not labctl.simulate(NODES, made("argoproj.io/v1alpha1", "Rollout", uid="u", spec=job_spec())).problems


def test_each_applied_cron_job_is_tried_alone():
    fitting = [cron_job(f"fits-{number}", cpu="3") for number in range(3)]
    others = [cron_job("big", cpu="5"), cron_job("old", "u", cpu="5"), cron_job("off", suspend=True, cpu="5")]
    result = labctl.simulate(NODES, fitting, others, namespace="shop")
    assert list(result.problems) == ["CronJob/shop/big"]
    assert "2 Insufficient cpu" in result.problems["CronJob/shop/big"]
    assert not result.pods


@pytest.mark.parametrize(("spec", "why"), [({}, "no pod template"), (job_spec() | {"parallelism": 2**30}, "limit")])
def test_a_cron_job_that_cannot_be_tried(spec, why):
    found = labctl.simulate(NODES, made("batch/v1", "CronJob", spec={"jobTemplate": {"spec": spec}}))
    assert why in found.problems["CronJob/default/x"]


@pytest.mark.parametrize(("replicas", "wanted"), [(1, 3), (4, 4), (9, 5), (0, 0)])
@pytest.mark.parametrize("uid", [None, "u"])
def test_an_autoscaler_holds_the_replicas_within_its_bounds(replicas, wanted, uid):
    found = labctl.simulate(NODES, autoscaler(3, 5, uid), deployment("web", replicas), namespace="shop")
    assert found.workloads["Deployment/shop/web"].running == wanted


def test_a_cron_job_whose_pod_runs_at_its_second_attempt_passes():
    urgent = made("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=9)
    found = labctl.simulate(
        node("a"), pod("p", "3", nodeName="a"), urgent, cron_job("c", cpu="3", priorityClassName="urgent")
    )
    assert found.problems == {}


def test_an_autoscaler_gives_its_workload_no_earlier_turn():
    found = labctl.simulate(node("a"), deployment("first", 4, cpu="1"), deployment("web", 1, cpu="1"), autoscaler(3, 5))
    assert found.workloads[WEB].pending == 3


def test_a_null_in_a_template_is_an_absent_field():
    assert labctl.simulate(NODES, deployment("web", 2, affinity=None)).workloads[WEB].updated == 2


def test_a_null_in_a_budget_is_an_absent_field():
    spec = {"minAvailable": 1, "maxUnavailable": None, "selector": {}}
    budget = made("policy/v1", "PodDisruptionBudget", spec=spec)
    assert (
        "cannot be evicted" in labctl.simulate(NODES, budget, pod("p", nodeName="a"), drain="a").problems["default/p"]
    )


def test_a_file_without_a_template_keeps_the_one_that_runs():
    scaled = deployment("web", 20)
    del scaled["spec"]["template"]
    assert labctl.simulate(NODES, deployment("web", 1), scaled).workloads[WEB].pending == 4


@pytest.mark.parametrize(("options", "why"), [({"cpu": "5"}, "has no room"), ({"nodeName": "c"}, "is not there")])
def test_a_template_that_names_its_node(options, why):
    assert not labctl.simulate(NODES, deployment("web", 1, nodeName="a")).problems
    [found] = labctl.simulate(NODES, deployment("web", 1, **{"nodeName": "a"} | options)).problems.values()
    assert why in found


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_an_edited_copy_from_the_cluster_is_applied(kind, caplog):
    objects, original = next(
        (case["objects"], obj) for case in recorded("same") for obj in case["objects"] if obj["kind"] == kind
    )
    name, edited = f"{kind}/default/{original['metadata']['name']}", copy.deepcopy(original)
    edited["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "64"}}
    assert labctl.simulate(objects, original).workloads[name].updated > 0
    assert labctl.simulate(objects, edited).workloads[name].updated == 0
    assert "remove its uid" not in caplog.text
    labctl.simulate([edited if obj is original else obj for obj in objects])
    assert f"{name}: its template and its pods differ in requests" in caplog.text


def test_a_file_that_is_applied_again_has_the_last_word():
    one, two = (saved(f"{count}.json", deployment("web", count)) for count in (1, 2))
    assert labctl.simulate(NODES, one, two, one).workloads[WEB].wanted == 1


@pytest.mark.parametrize(
    ("taints", "change", "subjects"),
    [
        (["unreachable"], "drain", ["StatefulSet/default/owner", "default/owner-0"]),
        (["unreachable"], "lose", []),
        (["unreachable", "out-of-service"], "drain", []),
    ],
)
def test_a_pod_on_an_unreachable_node_never_ends(taints, change, subjects):
    dead = node("dead", taints=[{"key": f"node.kubernetes.io/{name}", "effect": "NoSchedule"} for name in taints])
    stateful_set = made("apps/v1", "StatefulSet", "owner", "u", spec=deployment("owner", 1)["spec"])
    running = pod("owner-0", owner="StatefulSet", nodeName="dead")
    assert list(labctl.simulate(NODES, dead, stateful_set, running, **{change: "dead"}).problems) == subjects


def test_a_cron_jobs_job_that_a_drain_fails_is_reported():
    job, running = (
        made("batch/v1", "Job", "owner", "j", spec=job_spec() | {"backoffLimit": 0}),
        pod("job-1", owner="Job"),
    )
    job["metadata"]["ownerReferences"] = [
        {"apiVersion": "batch/v1", "kind": "CronJob", "name": "c", "controller": True}
    ]
    running["spec"]["nodeName"] = "a"
    assert "has failed" in labctl.simulate(NODES, job, running, drain="a").problems["Job/default/owner"]


@pytest.mark.parametrize(
    ("stored", "applied", "message"),
    [
        (
            made("v1", "ResourceQuota", uid="u", spec={"hard": {"requests.storage": "3Gi"}}),
            [made("v1", "PersistentVolumeClaim", name, spec=CLAIM) for name in "xy"],
            "PersistentVolumeClaim default/y: .* exceeded quota",
        ),
        (
            made(
                "v1",
                "LimitRange",
                uid="u",
                spec={"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "1Gi"}}]},
            ),
            made("v1", "PersistentVolumeClaim", spec=CLAIM),
            "maximum storage usage",
        ),
        (
            made("scheduling.k8s.io/v1", "PriorityClass", uid="u", value=1),
            made("scheduling.k8s.io/v1", "PriorityClass", value=2),
            "value: field is immutable",
        ),
        (
            made("v1", "PersistentVolumeClaim", uid="u", spec=CLAIM),
            made("v1", "PersistentVolumeClaim", spec=CLAIM | {"accessModes": True}),
            "spec.accessModes: expected",
        ),
        (
            [],
            made("batch/v1", "Job", spec={"template": job_spec()["template"] | {"metadata": {"annotations": "a"}}}),
            "spec.template.metadata.annotations: expected object",
        ),
        (
            [],
            deployment("web", 1, volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": "big"}}]),
            r"volumes\[0\].ephemeral.volumeClaimTemplate: expected object",
        ),
    ],
)
def test_what_the_api_refuses(stored, applied, message):
    with pytest.raises(InputError, match=message):
        labctl.simulate(NODES, stored, applied)
