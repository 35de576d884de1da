"""Generates pods, with their containers, resources, labels, owners and priority."""

from labctl.conform.generate import placement
from labctl.conform.generate.choices import (
    APPS,
    BATTERIES,
    DIGEST,
    FPGA,
    GPU,
    HUGEPAGES,
    IMAGES,
    NAMESPACES,
    ZONE,
    ZONES,
    Choices,
    make,
    present,
)
from labctl.kube.objects.kinds import KINDS, Object

CPUS = ("0", "0.0005", "50m", "100m", "100m", "0.25", 0.3, "333m", "500m", "500m", 1, "1500m", 2)
MEMORIES = ("0", "1500500m", "64Mi", "128M", "200Mi", "200Mi", 268435456, "0.5Gi", "1e9", "1Gi", "3Gi")
OWNERS = ("ReplicaSet", "StatefulSet", "ReplicationController")


def _resources(dice: Choices) -> Object | None:
    if dice.feature("best effort", 0.15):
        return None
    amounts = present(cpu=dice.maybe(0.85, dice.choice(CPUS)), memory=dice.maybe(0.8, dice.choice(MEMORIES)))
    if dice.feature("ephemeral storage", 0.1):
        amounts["ephemeral-storage"] = dice.pick("1Gi", "6G", "15Gi")
    requests, limits = dice.pick((amounts, {}), (amounts, {}), ({}, amounts), (amounts, {"cpu": 4, "memory": "4Gi"}))
    if dice.feature("extended resources", 0.1):
        limits = limits | {dice.pick(GPU, GPU, GPU, FPGA, BATTERIES): dice.pick(0, 1, 1, "2", 3)}
    if amounts.keys() & {"cpu", "memory"} and dice.feature("hugepages", 0.03):
        limits = limits | {HUGEPAGES: dice.pick("2Mi", "100Mi")}
    return present(requests=requests or None, limits=limits or None)


def _container(dice: Choices, name: str, *, sidecar: bool = False) -> Object:
    image = dice.pick(*IMAGES, *IMAGES, DIGEST)
    return present(
        name=name,
        image=image.removesuffix(":latest") if dice.chance(0.5) else image,
        resources=_resources(dice),
        restartPolicy="Always" if sidecar else None,
    )


def _add_ports(dice: Choices, spec: Object) -> None:
    port = dice.pick(80, 80, 443)
    entry = present(containerPort=port, protocol=dice.maybe(0.3, dice.pick("UDP", "TCP", "SCTP")))
    if dice.chance(0.2):
        spec["hostNetwork"] = True  # which makes each container port a host port
    elif dice.chance(0.9):
        entry |= present(hostPort=port, hostIP=dice.maybe(0.4, dice.pick("127.0.0.1", "127.0.0.2", "0.0.0.0")))
    dice.choice(spec["containers"] + spec.get("initContainers", []))["ports"] = [entry]


def _add_pod_resources(dice: Choices, spec: Object) -> None:
    """Add pod-level resources. The containers get small requests, since their sum may not exceed the pod's."""
    for container in spec["containers"] + spec.get("initContainers", []):
        container["resources"] = dice.pick({}, {"requests": {"cpu": "50m"}}, {"limits": {"memory": "64Mi"}})
    amounts = dict(dice.some([("cpu", dice.pick("500m", 2)), ("memory", dice.pick("512Mi", "3Gi"))]))
    spec["resources"] = {dice.pick("requests", "requests", "limits"): amounts}
    if dice.chance(0.2):
        spec["resources"].setdefault("limits", {})[HUGEPAGES] = "100Mi"
    if dice.chance(0.2):
        spec["containers"][0]["resources"] = {"limits": {GPU: 1, "ephemeral-storage": "6G"}}


def _workload(dice: Choices, namespace: str) -> Object:
    spec: Object = {"containers": [_container(dice, f"c{index}") for index in range(dice.pick(1, 1, 1, 2, 3))]}
    if dice.feature("init containers", 0.2):
        count = dice.randint(1, 3)
        spec["initContainers"] = [_container(dice, f"i{index}", sidecar=dice.chance(0.4)) for index in range(count)]
    if dice.feature("ports", 0.15):
        _add_ports(dice, spec)
    if dice.feature("pod-level resources", 0.05) and namespace != "limited":
        _add_pod_resources(dice, spec)
    if dice.feature_since(35, "restart rules", 0.1):
        action = dice.pick("Restart", *["RestartAllContainers"] * 3 * (dice.minor > 35))
        container = dice.choice(spec["containers"] + spec.get("initContainers", []))
        if container.setdefault("restartPolicy", "Never") == "Never":
            container["restartPolicyRules"] = [{"action": action, "exitCodes": {"operator": "In", "values": [42]}}]
    if dice.feature_since(35, "image volumes", 0.15):
        images = dice.some((*IMAGES, "example.test/tool"))
        spec["volumes"] = [{"name": f"image{index}", "image": {"reference": each}} for index, each in enumerate(images)]
    return spec


def _placement_rules(dice: Choices, app: str) -> Object:
    def selector() -> Object | None:
        return {"matchLabels": {"app": app}} if dice.chance(0.5) else placement.pod_selector(dice)

    spec = present(affinity=placement.affinity(dice))
    if dice.feature("nodeSelector", 0.1):
        spec["nodeSelector"] = dict(dice.some([("disk", dice.pick("ssd", "hdd", "nvme")), (ZONE, dice.choice(ZONES))]))
    if dice.feature("tolerations", 0.4):
        spec["tolerations"] = dice.several(placement.toleration, 4)
    if dice.feature("spreading", 0.28):
        spec["topologySpreadConstraints"] = placement.spread_constraints(dice, selector)
    if dice.feature("runtime class", 0.08):
        spec["runtimeClassName"] = dice.pick("heavy", "heavy", "sandboxed")
    return spec


def pod(dice: Choices, name: str, priority_class: str | None) -> Object:
    app, namespace = dice.choice(APPS), dice.choice(NAMESPACES)
    labels = present(app=app, rev=dice.maybe(0.85, dice.pick("1", "2")), tier=dice.maybe(0.3, "front"))
    metadata = present(labels=dice.maybe(0.95, labels))
    if dice.feature("owners", 0.25):
        kind = dice.choice(OWNERS)
        owner = {"apiVersion": KINDS[kind].api_version, "kind": kind, "name": app, "uid": f"{kind}-{app}"}
        metadata["ownerReferences"] = [owner | {"controller": dice.chance(0.9)}]
    # With no kubelet, only a pod with no grace period goes away when it is preempted.
    spec = _workload(dice, namespace) | _placement_rules(dice, app) | present(priorityClassName=priority_class)
    return make("Pod", name, namespace, metadata, spec=spec | {"terminationGracePeriodSeconds": 0})


def bind(dice: Choices, bound: Object, node: str, minute: int | None) -> Object:
    """Put a pod on a node, ignoring its requests and rules.

    Start times differ, so that preemption has no random ties.
    """
    bound["spec"]["nodeName"] = node if dice.chance(0.98) else "gone"
    started = None if minute is None else f"2026-01-01T{minute // 60:02}:{minute % 60:02}:00Z"
    bound["status"] = present(phase=dice.pick("Succeeded", "Failed", "Pending", *["Running"] * 25), startTime=started)
    if dice.feature("terminating", 0.06):
        bound["metadata"] |= {"deletionTimestamp": "2026-01-02T00:00:00Z", "finalizers": ["example.test/hold"]}
        preempted = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        bound["status"] |= present(conditions=dice.maybe(0.6, [preempted]))
    if dice.feature("resizing", 0.05):
        _resize(dice, bound)
    if "resources" in bound["spec"] and dice.feature_since(35, "pod-level resizing", 0.7):
        running, allocated = (
            present(cpu=dice.maybe(0.8, dice.choice(CPUS)), memory=dice.choice(MEMORIES)) for _ in "ra"
        )
        bound["status"] |= present(resources=dice.maybe(0.9, {"requests": running}), allocatedResources=allocated)
    return bound


def _resize(dice: Choices, bound: Object) -> None:
    """Give a container a resize in progress, so that the resources in its status differ from those in its spec."""
    field = dice.choice([field for field in ("containers", "initContainers") if field in bound["spec"]])
    first = bound["spec"][field][0]
    running = {"cpu": dice.choice(CPUS), "memory": dice.choice(MEMORIES)}
    status = {"name": first["name"], "image": first["image"], "imageID": "", "ready": True, "restartCount": 0}
    allocated = dice.pick(running, {"cpu": dice.choice(CPUS)}, None)
    status |= present(resources=dice.maybe(0.9, {"requests": running}), allocatedResources=allocated)
    bound["status"][f"{field.removesuffix('s')}Statuses"] = [status]
    if dice.chance(0.3):
        bound["status"]["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
