"""Common mistakes in pods and workloads. The real API server, `sim` and `simulate` must refuse them in like words."""

import pytest

import labctl
from labctl.common.errors import ApiError, InputError
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import KINDS, amended
from tests.analysis.objects import node

CONTAINER = {"name": "app", "image": "pause"}
EXEC = {"exec": {"command": ["true"]}}
DATA = {"name": "data", "emptyDir": {}}
MOUNT = {"name": "data", "mountPath": "/data"}


def pod(spec=None, **container):
    return made("Pod", spec={"containers": [CONTAINER | container]} | (spec or {}))


def made(kind, name="x", **fields):
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": {"name": name}, **fields}


def workload(kind, pod_spec=None, name="x", **spec):
    template = {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": [CONTAINER]}}
    usual = {"template": {"spec": {"restartPolicy": "Never"}}} if kind == "Job" else {"selector": SELECTOR}
    spec = merge(merge({"template": template}, usual), {"template": {"spec": pod_spec or {}}}) | spec
    return made(kind, name, spec=spec)


def rolling(**limits):
    return {"rollingUpdate": limits}


SELECTOR = {"matchLabels": {"app": "x"}}
ONLY_ALWAYS = 'spec.template.spec.restartPolicy: Unsupported value: "Never": supported values: "Always"'
JOB_POLICIES = '"OnFailure", "Never"'
FAILURE_POLICY = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]}

# What bears on an outcome, and so is an error in a file.
RULES = [
    *((workload(kind, {"restartPolicy": "Never"}), ONLY_ALWAYS) for kind in ("Deployment", "ReplicaSet")),
    *((workload(kind, {"restartPolicy": "Never"}), ONLY_ALWAYS) for kind in ("StatefulSet", "DaemonSet")),
    (workload("Deployment", {"activeDeadlineSeconds": 5}), "activeDeadlineSeconds in ReplicaSet is not Supported"),
    (workload("Deployment", selector={}), "empty selector is invalid for deployment"),
    (
        workload("Deployment", strategy=rolling(maxUnavailable="200%")),
        "must not be greater than 100%",
    ),
    (workload("Deployment", strategy={"type": "OnDelete"}), 'supported values: "Recreate", "RollingUpdate"'),
    (workload("DaemonSet", updateStrategy=rolling(maxUnavailable="101%")), "must not be greater than 100%"),
    (workload("DaemonSet", updateStrategy=rolling(maxUnavailable=0, maxSurge="200%")), "not be greater than 100%"),
    (workload("DaemonSet", updateStrategy={"type": "Recreate"}), 'supported values: "RollingUpdate", "OnDelete"'),
    (workload("StatefulSet", updateStrategy={"type": "Recreate"}), "spec.updateStrategy"),
    (workload("StatefulSet", updateStrategy={"type": "OnDelete"} | rolling(partition=1)), "only allowed for update"),
    (workload("Job", {"restartPolicy": "Always"}), JOB_POLICIES),
    (workload("Job", {"restartPolicy": "never"}), 'restartPolicy: Unsupported value: "never"'),
    (workload("Job", completionMode="Indexed", parallelism=2), "Required value: when completion mode is Indexed"),
    (workload("Job", completionMode="indexed"), 'spec.completionMode: Unsupported value: "indexed"'),
    (made("PodDisruptionBudget", spec={"minAvailable": "150%"}), "must not be greater than 100%"),
]
# What does not, and so gets a warning there and fails the check.
FORM = [
    (workload("Job", {"restartPolicy": None}), JOB_POLICIES),
    (workload("Job", name="x" * 64), "must be no more than 63"),
    (workload("Deployment", name="My_App"), 'metadata.name: Invalid value: "My_App": a lowercase RFC 1123 subdomain'),
    (workload("Deployment", minReadySeconds=600), "must be greater than minReadySeconds"),
    (workload("DaemonSet", {"containers": [CONTAINER | {"volumeMounts": [MOUNT]}]}), 'name: Not found: "data"'),
    (pod(name="App"), 'containers[0].name: Invalid value: "App": a lowercase RFC 1123 label must consist of lower'),
    (pod({"hostname": "Bad_Name"}), 'spec.hostname: Invalid value: "Bad_Name": a lowercase RFC 1123 label must'),
    (pod(image=""), "spec.containers[0].image: Required value"),
    (pod(imagePullPolicy="always"), 'imagePullPolicy: Unsupported value: "always": supported values: "Always", "If'),
    (pod({"initContainers": [CONTAINER]}), 'spec.initContainers[0].name: Duplicate value: "app"'),
    (pod({"restartPolicy": "never"}), 'spec.restartPolicy: Unsupported value: "never"'),
    (pod({"dnsPolicy": "Cluster"}), 'spec.dnsPolicy: Unsupported value: "Cluster"'),
    (pod(env=[{"name": "PORT", "value": 80}]), "env"),
    (pod(args=["sleep", 5]), "args"),
    (amended(pod(), metadata={"annotations": {"scrape": True}}), "annotations"),
    (pod(env=[{"value": "a"}]), "env[0].name: Required value"),
    (
        pod(env=[{"name": "A", "value": "a", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]),
        'env[0].valueFrom: Invalid value: "": may not be specified when `value` is not empty',
    ),
    (pod(ports=[{"containerPort": 80, "name": "prometheus-metrics"}]), "must be no more than 15 characters"),
    (pod(ports=[{"containerPort": port, "name": "http"} for port in (80, 81)]), 'name: Duplicate value: "http"'),
    (pod(ports=[{"containerPort": port, "hostPort": 80} for port in (80, 81)]), 'Duplicate value: "TCP//80"'),
    (pod({"hostNetwork": True}, ports=[{"containerPort": 80, "hostPort": 81}]), "when `hostNetwork` is true"),
    (pod({"volumes": [DATA, DATA]}), 'spec.volumes[1].name: Duplicate value: "data"'),
    (pod({"volumes": [DATA | {"secret": {"secretName": "s"}}]}), "may not specify more than 1 volume type"),
    (pod({"volumes": [DATA]}, volumeMounts=[MOUNT, MOUNT]), 'mountPath: Invalid value: "/data": must be unique'),
    (pod(readinessProbe={"periodSeconds": 5}), "readinessProbe: Required value: must specify a handler type"),
    (pod(readinessProbe=EXEC | {"tcpSocket": {"port": 80}}), "may not specify more than 1 handler type"),
    (pod(readinessProbe={"httpGet": {"port": "80"}}), 'port: Invalid value: "80": must contain at least one letter'),
    (pod(livenessProbe=EXEC | {"successThreshold": 2}), "successThreshold: Invalid value: 2: must be 1"),
    (pod({"initContainers": [CONTAINER | {"name": "i", "livenessProbe": EXEC}]}), "be set for init containers"),
    (pod(resources={"limits": {"example.com/gpu": "500m"}}), "must be an integer"),
    (
        pod({"tolerations": [{"key": "k", "effect": "NoSchedule", "tolerationSeconds": 5}]}),
        "effect must be 'NoExecute' when `tolerationSeconds` is set",
    ),
]
ALLOWED = [
    workload("Deployment", {"restartPolicy": "Always"}, strategy=rolling(maxSurge="200%", maxUnavailable="100%")),
    workload("Job", {"restartPolicy": "OnFailure", "activeDeadlineSeconds": 5}, completionMode="Indexed", suspend=True),
    workload("Job", name="x" * 64, manualSelector=True, selector=SELECTOR, suspend=True),
    workload("StatefulSet", name="unlimited", replicas=0, revisionHistoryLimit=-1),
    made("PodDisruptionBudget", "Any:Name", spec={"minAvailable": 1}),
    workload(
        "StatefulSet",
        {"containers": [CONTAINER | {"volumeMounts": [MOUNT]}]},
        replicas=0,
        volumeClaimTemplates=[
            {
                "metadata": {"name": "data"},
                "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
            }
        ],
    ),
    pod(
        {"volumes": [DATA | {"secret": None}]},
        env=[{"name": "A", "value": None}],
        ports=[{"containerPort": 80}, {"containerPort": 81, "name": "h2c"}],
        readinessProbe={"httpGet": {"port": "h2c"}, "successThreshold": 2},
    ),
]


def test_the_api_server_refuses_them(space):
    answers = []
    for obj, words in (*RULES, *FORM):
        with pytest.raises(ApiError) as refusal:
            space.api.create(amended(obj, metadata={"namespace": space.name}))
        answers += [] if words in str(refusal.value) else [(words, str(refusal.value))]
    assert answers == []


def test_what_comes_close_is_allowed(space, caplog):
    for obj in ALLOWED:
        if obj["kind"] in ("Pod", "PodDisruptionBudget") or space.target.name != "sim":
            space.api.create(amended(obj, metadata={"namespace": space.name}))
        assert not labctl.simulate([node("a"), obj]).problems
    assert "refuse" not in caplog.text


@pytest.mark.parametrize(
    ("obj", "words"),
    [*RULES, (workload("Job", {"restartPolicy": "OnFailure"}, podFailurePolicy=FAILURE_POLICY), 'only "Never" is')],
)
def test_a_broken_rule_is_an_error(obj, words):
    with pytest.raises(InputError) as error:
        labctl.simulate([node("a"), obj])
    assert words in str(error.value)


def cron_job(name="x", job=None, **spec):
    spec = {"schedule": "0 * * * *", "jobTemplate": {"spec": (job or workload("Job"))["spec"]}} | spec
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        *FORM,
        (cron_job(schedule="0 0 * * * *"), "expected exactly 5 fields, found 6"),
        (cron_job("x" * 53), "must be no more than 52 characters"),
        (cron_job(concurrencyPolicy="forbid"), "spec.concurrencyPolicy: Unsupported value"),
        (cron_job(job=FORM[0][0]), "spec.jobTemplate.spec.template.spec.restartPolicy: Required value"),
    ],
)
def test_a_wrong_form_is_answered_but_fails_the_check(obj, words, caplog):
    [why] = (why for why in labctl.simulate([node("a"), obj]).problems.values() if "Pending" not in why)
    assert "the API server would refuse it" in why
    assert words in why
    assert words not in caplog.text  # simulate says it once, as a problem. Other commands have only the warning.
    labctl.explain([node("a"), obj])
    assert words in caplog.text


def test_what_a_server_has_stored_is_not_judged():
    stored = [amended(obj, metadata={"uid": "u"}) for obj in (RULES[0][0], pod(name="App"))]
    assert not labctl.simulate([node("a"), *stored, cron_job(schedule="@daily")]).problems


@pytest.mark.parametrize("obj", [pod(), workload("Deployment"), made("Service", spec={}), cron_job()])
def test_nothing_new_in_a_terminating_namespace(obj):
    namespace = made("Namespace", status={"phase": "Terminating"})
    cluster, obj = [node("a"), amended(namespace, metadata={"uid": "u"})], amended(obj, metadata={"namespace": "x"})
    with pytest.raises(InputError, match=r"^the given objects: .* in namespace x because it is being terminated"):
        labctl.simulate(cluster, obj)
    labctl.simulate(cluster, amended(obj, metadata={"uid": "v"}))
