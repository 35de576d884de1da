"""Generates nodes, namespaces, priority classes, Services, controllers and PodDisruptionBudgets."""

from labctl.conform.generate.choices import (
    APPS,
    BATTERIES,
    DIGEST,
    FPGA,
    GPU,
    HOST,
    HUGEPAGES,
    IMAGES,
    NAMESPACES,
    OLD_ZONE,
    REGION,
    RESTART_ALL,
    ZONE,
    ZONES,
    Choices,
    make,
    present,
    requirement,
)
from labctl.conform.generate.placement import EFFECTS, TAINT_KEYS, pod_selector
from labctl.conform.generate.pods import OWNERS
from labctl.kube.objects.kinds import Object

IMAGE_SIZES = (310_000_000, 890_000_000, 1_900_000_000, 900_000)
PRIORITIES = {"idle": -10, "low": 10, "mid": 500, "high": 9000}
POLITE = {"polite": 9200, "top": 9500, "summit": 9900}  # these never preempt
CONTAINER_DEFAULTS = {"defaultRequest": {"cpu": "30m"}, "default": {"memory": "3Gi"}}

# The same in every case, since they stay in the API server from one to the next.
LASTING = [
    make("Namespace", "team-a", metadata={"labels": {"tier": "gold"}}),
    make("Namespace", "team-b", metadata={"labels": {"tier": "tin"}}),
    make("Namespace", "limited"),
    make("LimitRange", "floor", "limited", spec={"limits": [{"type": "Container", **CONTAINER_DEFAULTS}]}),
    make("RuntimeClass", "heavy", handler="heavy", overhead={"podFixed": {"cpu": "250m", "memory": "120Mi"}}),
    make(
        "RuntimeClass",
        "sandboxed",
        handler="sandboxed",
        overhead={"podFixed": {"memory": "1Gi"}},
        scheduling={"nodeSelector": {"sandbox": "ready"}, "tolerations": [{"key": "dedicated", "operator": "Exists"}]},
    ),
]


def priority_classes(dice: Choices) -> list[Object]:
    classes = [make("PriorityClass", name, value=value) for name, value in PRIORITIES.items()]
    classes += [make("PriorityClass", name, value=value, preemptionPolicy="Never") for name, value in POLITE.items()]
    if dice.chance(0.2):
        classes.append(make("PriorityClass", "usual", value=100, globalDefault=True))
    return classes


def _labels(dice: Choices, name: str) -> Object:
    host = dice.pick(None, "shared", f"host-{name}") if dice.feature("odd hostnames", 0.06) else name
    zone = None if dice.feature("no zone", 0.12) else dice.pick(*ZONES * 10, "")
    labels = {
        HOST: host,
        ZONE: zone,
        OLD_ZONE: dice.pick(zone, zone, *ZONES) if dice.feature("old zone label", 0.15) else None,
        REGION: dice.pick("east", "west") if dice.feature("regions", 0.4) else None,
        "rack": dice.maybe(0.65, dice.pick("r1", "r1", "r2", "r2", "")),
        "disk": dice.pick("ssd", "hdd"),
        "gen": dice.pick("1", "2", "3", "4", "5", "06", "new", None),
        "sandbox": dice.maybe(0.6, "ready"),
    }
    return present(**labels)


def _drift(dice: Choices) -> int:
    """Return a random offset for an image's size, since nodes can report different sizes for the same image."""
    return dice.randint(0, 10**8) if dice.feature("image sizes", 0.1) else 0


def _status(dice: Choices) -> Object:
    allocatable: Object = {
        "cpu": dice.pick(1, "2", "2", "3900m", "3900m", 8, 64),
        "memory": dice.pick("2Gi", "3891204Ki", "8Gi", "8Gi", "16G", "1Ti"),
        "pods": dice.pick(2, "4") if dice.feature("few pods", 0.12) else "110",
        "ephemeral-storage": dice.maybe(0.9, "20Gi"),
        GPU: dice.maybe(0.5, dice.randint(0, 4)),
        FPGA: dice.maybe(0.3, 2),
        BATTERIES: dice.maybe(0.4, 3),
        HUGEPAGES: dice.maybe(0.4, "128Mi"),
        "attachable-volumes-csi-disk.test": dice.randint(1, 2) if dice.feature("old volume limits", 0.1) else None,
    }
    if dice.feature("roomy nodes", 0.3):
        allocatable |= {"cpu": dice.pick(16, "31850m", "1e2"), "memory": dice.pick("64Gi", "129e9", "3Ti")}
    if dice.feature("tight nodes", 0.1):
        allocatable |= {"cpu": dice.pick(2, "2500m", 3), "memory": dice.pick("6Gi", "8Gi")}
    if dice.feature("missing resources", 0.03):
        del allocatable[dice.pick("cpu", "memory", "pods")]
    allocatable = present(**allocatable)
    images = [
        {"names": dice.pick([image], [image], [DIGEST, image]), "sizeBytes": size + _drift(dice)}
        for image, size in zip(IMAGES, IMAGE_SIZES, strict=True)
        if dice.feature("images", 0.3)
    ]
    sizes = dice.pick(
        {"allocatable": allocatable, "capacity": allocatable | {"cpu": 96}},
        {"allocatable": allocatable},
        {"capacity": allocatable},
    )
    features = dice.some((RESTART_ALL, "ExtendWebSocketsToKubelet")) if dice.feature_since(35, "features", 0.6) else []
    return sizes | present(images=images or None, declaredFeatures=sorted(features) or None)


def node(dice: Choices, name: str) -> Object:
    spec: Object = {}
    if dice.feature("taints", 0.25):
        pairs = {(dice.choice(TAINT_KEYS), dice.choice(EFFECTS)): dice.pick("x", "y", None) for _ in range(3)}
        taints = [present(key=key, effect=effect, value=value) for (key, effect), value in pairs.items()]
        spec["taints"] = taints[: dice.pick(1, 1, 2, 3)]
    if dice.feature("cordons", 0.06):
        spec["unschedulable"] = True
    return make("Node", name, metadata={"labels": _labels(dice, name)}, spec=spec, status=_status(dice))


def services(dice: Choices) -> list[Object]:
    """Generate Services, whose pods get the default topology spreading. A Service without a selector selects no pod."""
    selectors = [
        {"app": "web"},
        {"app": "db"},
        {"tier": "front"},
        {"app": "web", "rev": "1"},
        {"app": "cache"},
        {},
        None,
    ]
    return [
        make("Service", f"s{index}", dice.choice(NAMESPACES), spec=present(selector=selector, ports=[{"port": 80}]))
        for index, selector in enumerate(selectors)
        if dice.feature("services", 0.35)
    ]


def controllers(dice: Choices) -> list[Object]:
    """Generate controllers with 0 replicas, which matter only for their selectors. Some pods' owners are left out."""
    found = []
    for kind in OWNERS:
        for app in APPS:
            if dice.feature("owners", 0.3):
                labels = present(app=app, rev=dice.maybe(0.3, "1"))
                template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": IMAGES[0]}]}}
                selector = labels if kind == "ReplicationController" else {"matchLabels": labels}
                if kind != "ReplicationController" and dice.chance(0.3):
                    selector = {"matchExpressions": [requirement("app", "In", sorted({app, dice.choice(APPS)}))]}
                spec = {"replicas": 0, "selector": selector, "template": template}
                found.append(make(kind, app, "default", spec=spec))
    return found


def budgets(dice: Choices, bound: list[Object]) -> list[Object]:
    found, every_app = [], {"matchExpressions": [requirement("app", "Exists")]}
    for index in range(5):
        if dice.feature("budgets", 0.5):
            disrupted = {pod["metadata"]["name"]: "2026-01-02T00:00:00Z" for pod in bound if dice.chance(0.08)}
            counts = {"currentHealthy": 3, "desiredHealthy": 1, "expectedPods": 3}
            status = counts | present(disruptionsAllowed=dice.pick(0, 0, 1, 2), disruptedPods=disrupted or None)
            spec = present(minAvailable=1, selector=dice.pick(pod_selector(dice), every_app))
            found.append(
                make("PodDisruptionBudget", f"b{index}", dice.choice(NAMESPACES[:5]), spec=spec, status=status)
            )
    return found
