"""Random workloads, and the edits that people make to them."""

import copy

from labctl.conform.generate.choices import APPS, HOST, ZONE, Choices, make, present
from labctl.kube.objects.kinds import Object

ROLLING = ("Deployment", "StatefulSet", "DaemonSet")
ANY_KIND = ("Deployment",) * 6 + ("StatefulSet",) * 4 + ("DaemonSet",) * 2 + ("Job",)
PRIORITIES = {"low": -10, "high": 1000, "top": 2000, "patient": 1500}  # the last never preempts
STORAGE_CLASSES = ("at-once", "on-demand", "by-hand", "by-hand-at-once")
TAINT = {"key": "dedicated", "value": "infra", "effect": "NoSchedule"}
CPUS = ("100m", "250m", "400m", "500m", "700m", "1", "1", "1300m", "2")
ROLLOUT_LIMITS = ((1, 0), (0, 1), (1, 1), (2, 0), (0, 2), ("25%", "25%"), ("50%", 0), (0, "40%"), ("100%", "10%"))


def workload(dice: Choices, kind: str, name: str) -> Object:
    if kind == "Pod":
        return make(kind, name, metadata={"labels": {"app": name}}, spec=_pod_spec(dice, kind, name))
    spec = {"template": {"metadata": {"labels": {"app": name}}, "spec": _pod_spec(dice, kind, name)}}
    selector = None if kind == "Job" else {"matchLabels": {"app": name}}
    return make(kind, name, spec=spec | present(selector=selector, **_SPECS[kind](dice)))


def _deployment(dice: Choices) -> Object:
    surge, unavailable = dice.choice(ROLLOUT_LIMITS)
    rolling = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    strategy = dice.pick(None, rolling, rolling, rolling, {"type": "Recreate"})
    return {"replicas": dice.maybe(0.95, dice.randint(1, 6)), "strategy": strategy}


def _stateful_set(dice: Choices) -> Object:
    partitioned = {"rollingUpdate": {"partition": dice.randint(1, 3)}}
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec(dice)}]
    modern = dice.minor >= 27
    return {
        "replicas": dice.randint(1, 4),
        "serviceName": "none",
        "podManagementPolicy": dice.maybe(0.5, "Parallel"),
        "updateStrategy": dice.pick(None, None, {"type": "RollingUpdate"}, partitioned, {"type": "OnDelete"}),
        "volumeClaimTemplates": dice.maybe(0.5, claims),
        "ordinals": dice.maybe(0.08, {"start": 2}) if modern else None,
        "persistentVolumeClaimRetentionPolicy": dice.maybe(0.2, {"whenScaled": "Delete"}) if modern else None,
    }


def _daemon_set(dice: Choices) -> Object:
    surge, unavailable = dice.pick((1, 0), (2, 0), ("50%", 0), (0, 2), (0, "50%"))
    rolling = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    return {"updateStrategy": dice.pick(None, None, rolling, rolling, rolling, {"type": "OnDelete"})}


def _job(dice: Choices) -> Object:
    """Return a Job's fields. It is small because each lost pod doubles a back-off that the real run waits for."""
    rule = {"action": dice.pick("Ignore", "FailJob"), "onPodConditions": [{"type": "DisruptionTarget"}]}
    policy: Object = dice.pick({"podFailurePolicy": {"rules": [rule]}}, {"podReplacementPolicy": "Failed"}, {}, {})
    completions: Object = dice.pick(
        {}, {}, {"completions": dice.randint(1, 4)}, {"completions": 3, "completionMode": "Indexed"}
    )
    return {
        **(policy if dice.minor >= 29 else {}),
        **completions,
        "parallelism": dice.randint(1, 2),
        "backoffLimit": dice.maybe(0.4, dice.randint(0, 1)),
        "suspend": dice.maybe(0.1, True),
    }


_SPECS = {"Deployment": _deployment, "StatefulSet": _stateful_set, "DaemonSet": _daemon_set, "Job": _job}


def claim_spec(dice: Choices) -> Object:
    return present(
        accessModes=["ReadWriteOnce"],
        resources={"requests": {"storage": dice.pick("1Gi", "1Gi", "3Gi")}},
        storageClassName=dice.maybe(0.8, dice.pick(*STORAGE_CLASSES, "on-demand")),
    )


def _pod_spec(dice: Choices, kind: str, name: str) -> Object:
    container = present(name="main", image=f"example.test/{name}:1", resources=dice.maybe(0.9, _resources(dice)))
    spec = present(containers=[container], restartPolicy="Never" if kind == "Job" else None)
    for feature, probability in _FEATURES.items():
        if dice.feature(feature.__name__, probability):
            feature(dice, spec, name)
    return spec


def _resources(dice: Choices) -> Object:
    return {dice.pick("requests", "requests", "requests", "limits"): {"cpu": dice.choice(CPUS)}}


def _priority(dice: Choices, spec: Object, name: str) -> None:
    spec["priorityClassName"] = dice.choice(list(PRIORITIES))


def _grace_period(dice: Choices, spec: Object, name: str) -> None:
    spec["terminationGracePeriodSeconds"] = dice.pick(0, 15, 120)


def _node_selector(dice: Choices, spec: Object, name: str) -> None:
    spec["nodeSelector"] = dice.pick({"disk": "ssd"}, {"disk": "ssd"}, {ZONE: "a"}, {ZONE: "b"})


def _toleration(dice: Choices, spec: Object, name: str) -> None:
    spec["tolerations"] = [dice.pick(TAINT, TAINT, {"operator": "Exists"})]


def _host_port(dice: Choices, spec: Object, name: str) -> None:
    spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": dice.pick(80, 443)}]


def _term(dice: Choices, app: str) -> Object:
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": dice.pick(HOST, HOST, ZONE)}
    return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}


def _anti_affinity(dice: Choices, spec: Object, name: str) -> None:
    spec.setdefault("affinity", {})["podAntiAffinity"] = _term(dice, dice.pick(name, name, dice.choice(APPS)))


def _affinity(dice: Choices, spec: Object, name: str) -> None:
    spec.setdefault("affinity", {})["podAffinity"] = _term(dice, dice.pick(name, APPS[0]))


def _spread(dice: Choices, spec: Object, name: str) -> None:
    constraint = present(
        maxSkew=dice.pick(1, 1, 2),
        topologyKey=dice.pick(HOST, ZONE),
        whenUnsatisfiable=dice.pick("DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"),
        labelSelector={"matchLabels": {"app": name}},
        matchLabelKeys=dice.maybe(0.3, ["pod-template-hash"]),
    )
    spec["topologySpreadConstraints"] = [constraint]


def _ephemeral_claim(dice: Choices, spec: Object, name: str) -> None:
    spec["volumes"] = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(dice)}}}]


def _shared_claim(dice: Choices, spec: Object, name: str) -> None:
    spec["volumes"] = [{"name": "shared", "persistentVolumeClaim": {"claimName": "shared"}}]


_FEATURES = {
    _priority: 0.3,
    _grace_period: 0.15,
    _node_selector: 0.12,
    _toleration: 0.2,
    _host_port: 0.08,
    _anti_affinity: 0.15,
    _affinity: 0.07,
    _spread: 0.17,
    _ephemeral_claim: 0.07,
    _shared_claim: 0.04,
}


def pod_spec_of(obj: Object) -> Object:
    spec: Object = obj["spec"] if obj["kind"] == "Pod" else obj["spec"]["template"]["spec"]
    return spec


def edited(dice: Choices, obj: Object) -> Object:
    """Return the workload with a new image, and perhaps other requests or scheduling rules."""
    obj, name = copy.deepcopy(obj), obj["metadata"]["name"]
    spec = pod_spec_of(obj)
    if dice.chance(0.2):
        spec = obj["spec"]["template"]["spec"] = _pod_spec(dice, obj["kind"], name)
    spec["containers"][0]["image"] = f"example.test/{name}:{dice.randint(2, 999)}"
    if dice.chance(0.5):
        spec["containers"][0]["resources"] = {"requests": {"cpu": dice.pick(*CPUS, "2", "3")}}
    if dice.chance(0.35):
        dice.choice(list(_FEATURES))(dice, spec, name)
    return obj


def with_env(dice: Choices, obj: Object) -> Object:
    """Return the workload with only a new value for an environment variable."""
    obj = copy.deepcopy(obj)
    pod_spec_of(obj)["containers"][0]["env"] = [{"name": "LEVEL", "value": str(dice.randint(1, 10**6))}]
    return obj


def sharing_a_claim(dice: Choices, obj: Object) -> Object:
    """Return the workload with pods that all mount one ReadWriteOnce claim."""
    obj = copy.deepcopy(obj)
    _shared_claim(dice, pod_spec_of(obj), obj["metadata"]["name"])
    return obj


def migration(app: str) -> Object:
    """Return a small Job whose pod has an app's label, so that the app's disruption budget selects it."""
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.test/migrate:1"}]}
    return make("Job", "migrate", spec={"template": {"metadata": {"labels": {"app": app}}, "spec": spec}})


def oversized(dice: Choices, obj: Object) -> Object:
    """Return the workload with pods that fit few nodes or none, so that its rollout is likely to get stuck."""
    obj = edited(dice, obj)
    pod_spec_of(obj)["containers"][0]["resources"] = {"requests": {"cpu": dice.pick("3", "64", "64")}}
    return obj


def urgent(dice: Choices, obj: Object) -> Object:
    """Return the workload with large pods of a high priority, which may preempt others."""
    obj = copy.deepcopy(obj)
    spec = pod_spec_of(obj)
    spec["priorityClassName"] = dice.pick("high", "top")
    spec["containers"][0]["resources"] = {"requests": {"cpu": dice.pick("1", "1500m", "2", "2500m")}}
    return obj


def scaled(dice: Choices, obj: Object) -> Object:
    if obj["kind"] == "Job":
        return with_spec(obj, parallelism=dice.randint(0, 3), suspend=dice.chance(0.2))
    return with_spec(obj, replicas=dice.choice([count for count in range(9) if count != obj["spec"].get("replicas")]))


def with_spec(obj: Object, **fields: object) -> Object:
    """Return the object with these fields set in its spec. A value of None removes the field."""
    return obj | {"spec": present(**obj["spec"] | fields)}
