"""Generates cases in which pods claim devices. They are sequences, so that earlier pods hold devices."""

from labctl.conform.cases import Case
from labctl.conform.generate import cluster, pods
from labctl.conform.generate.choices import HOST, ZONE, Choices, make, present, requirement
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release

PODS = 20
GPU, NIC = "gpu.example.test", "nic.example.test"
ADMINS = "device-admins"  # a namespace whose claims may ask for admin access
_OWN, _MEMORY = f'device.attributes["{GPU}"]', f'device.capacity["{GPU}"].memory'
SELECTORS = (
    *(f'{_OWN}.model == "a100"', f'{_OWN}.model in ["t4", "h100"]', f"{_OWN}.index % 2 == 0", f"{_OWN}.ecc"),
    f'{_MEMORY}.compareTo(quantity("40Gi")) >= 0',
    f'{_MEMORY}.add(1).isGreaterThan(quantity("16Gi")) && sign({_MEMORY}) == 1',
    f"{_MEMORY}.asInteger() < 50000000000",
    f'{_OWN}.version.isLessThan(semver("2.0.0"))',
    f'{_OWN}.version == semver("v2", true)',
    f"{_OWN}.?link.orValue(0) == 0",
    f'cel.bind(own, {_OWN}, own.model.upperAscii().startsWith("A") || own.index > 1)',
    '"other.test" in device.attributes && device.attributes["other.test"].rack == 1',
    'has(device.attributes["other.test"].rack)',
    "device.attributes[device.driver].exists(name, name == 'link')",
)
FAILING_SELECTORS = (
    *(f"{_OWN}.link == 1", f'{_OWN}["link"] == 1 || {_OWN}.ecc', 'device.attributes["other.test"].rack == 1'),
    *(f"{_OWN}.model > 1", f"{_OWN}.model", f"{_OWN}.index"),
)
CLASSES = {
    "gpu": [f'device.driver == "{GPU}"'],
    "large-gpu": [f'device.driver == "{GPU}"', f'{_MEMORY}.isGreaterThan(quantity("16Gi"))'],
    "linked-gpu": [f'device.driver == "{GPU}"', f"{_OWN}.link >= 0"],  # it fails on a GPU without that attribute
    "nic": [f'device.driver == "{NIC}"'],
}
_TAINT = {"key": "example.test/hot", "effect": "NoSchedule"}


def selectors(expressions: list[str]) -> list[Object]:
    return [{"cel": {"expression": each}} for each in expressions]


def case(release: Release, seed: int, number: int) -> Case:
    dice = Choices(f"claims {release.name}/{seed}/{number}", release.minor)
    dice.nodes = [f"n{index}" for index in range(dice.randint(3, 7))]
    admins = make("Namespace", ADMINS, metadata={"labels": {"resource.kubernetes.io/admin-access": "true"}})
    objects = [*cluster.LASTING, admins, *cluster.priority_classes(dice)]
    objects += [make("DeviceClass", name, spec={"selectors": selectors(each)}) for name, each in CLASSES.items()]
    for name in dice.nodes:
        objects += [_node(dice, name), *(_gpus(dice, name) if dice.chance(0.85) else ())]
    if dice.chance(0.6):
        objects.append(_network_devices(dice))
    for minute, name in enumerate(dice.some(dice.nodes, 3)):
        objects.append(pods.bind(dice, _pod(f"b{minute}", "default", "1", priorityClassName="idle"), name, minute))
    claims: list[Object] = []
    asked = [_claiming_pod(dice, f"p{index:02}", claims) for index in range(PODS)]
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    profiles = {"profiles": [{"schedulerName": "default-scheduler"}]}
    return Case(
        f"{release.name}-{seed}-{number}-claims", release.name, config | profiles, objects + claims, asked, True
    )


def _node(dice: Choices, name: str) -> Object:
    size = {"cpu": str(dice.pick(1, 2, 4, 8)), "memory": "16Gi", "pods": "110"}
    labels = {HOST: name, ZONE: dice.pick("a", "b")}
    return make("Node", name, metadata={"labels": labels}, status={"capacity": size, "allocatable": size})


def _slice(name: str, driver: str, pool: str, count: int, generation: int = 2, **spec: object) -> Object:
    about = {"name": pool, "generation": generation, "resourceSliceCount": count}
    return make("ResourceSlice", name, spec={"driver": driver, "pool": about, **spec})


def _gpus(dice: Choices, node: str) -> list[Object]:
    """Generate a node's pool, which may be split, incomplete, invalid or partitioned, or have a stale slice."""
    model, partitioned = dice.pick("t4", "a100", "h100"), dice.feature_since(36, "partitions", 0.25)
    devices = [_gpu(dice, index, model, partitioned) for index in range(dice.randint(1, 6))]
    parts: list[Object] = [{"devices": devices}]
    if len(devices) > 1 and dice.feature("split pools", 0.15):
        parts = [{"devices": devices[: 1 + dice.feature("invalid pools", 0.1)]}, {"devices": devices[1:]}]
    if partitioned:
        parts.append({"sharedCounters": [{"name": "board", "counters": {"memory": {"value": "80Gi"}}}]})
    count = len(parts) + dice.feature("incomplete pools", 0.05)
    made = [_slice(f"{node}-{index}", GPU, node, count, nodeName=node, **part) for index, part in enumerate(parts)]
    if dice.feature("stale slices", 0.1):
        made.append(_slice(f"{node}-stale", GPU, node, 1, 1, nodeName=node, devices=[_gpu(dice, 9, model, False)]))
    return made


def _gpu(dice: Choices, index: int, model: str, partitioned: bool) -> Object:
    attributes = {
        "model": {"string": model if dice.chance(0.85) else "t4"},
        "index": {"int": index},
        "ecc": {"bool": dice.chance(0.7)},
        "version": {"version": dice.pick("1.10.0", "2.0.0", "2.0.0-rc.1", "2.0.0+build")},
        "link": dice.maybe(0.7, {"int": index // 2}),
        "other.test/rack": dice.maybe(0.5, {"int": dice.pick(1, 2)}),
    }
    counters = [{"counterSet": "board", "counters": {"memory": {"value": dice.pick("20Gi", "40Gi", "80Gi")}}}]
    return present(
        name=f"gpu-{index}",
        attributes=present(**attributes),
        capacity={"memory": {"value": dice.pick("16Gi", "40Gi", "80Gi")}},
        taints=[_TAINT] if dice.feature_since(36, "device taints", 0.15) else None,
        consumesCounters=counters if partitioned else None,
    )


def _network_devices(dice: Choices) -> Object:
    shared = {"allowMultipleAllocations": True} if dice.feature_since(36, "shared devices", 0.5) else {}
    devices = [
        {"name": f"nic-{n}", "capacity": {"speed": {"value": "10G"}}, **shared} for n in range(dice.randint(1, 4))
    ]
    zone = {"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, "In", ["a"])]}]}
    reach: Object = dice.pick({"allNodes": True}, {"nodeSelector": zone})
    return _slice("fabric", NIC, "fabric", 1, devices=devices, **reach)


def _pod(name: str, namespace: str, cpu: str, **spec: object) -> Object:
    container = {"name": "main", "image": "example.test/train:1", "resources": {"requests": {"cpu": cpu}}}
    return make("Pod", name, namespace, spec={"containers": [container], "terminationGracePeriodSeconds": 0, **spec})


def _claiming_pod(dice: Choices, name: str, claims: list[Object]) -> Object:
    """Generate a pod, and add its new claims to `claims`. It may also use an earlier claim, or a missing one."""
    namespace = ADMINS if dice.feature("admin access", 0.1) else "default"
    earlier = [each for each in claims if each["metadata"]["namespace"] == namespace and "status" not in each]
    own = [_claim(dice, f"{name}-{index}", namespace) for index in range(dice.pick(1, 1, 1, 2))]
    claims += own
    if earlier and dice.feature("shared claims", 0.15):
        own[0] = dice.choice(earlier)
    names = [each["metadata"]["name"] for each in own] + ["missing"] * dice.chance(0.02)
    entries = [{"name": f"c{index}", "resourceClaimName": each} for index, each in enumerate(names)]
    where = {"nodeSelector": {ZONE: dice.pick("a", "b")}} if dice.chance(0.15) else {}
    return _pod(name, namespace, dice.pick("100m", "100m", "500m", "1"), resourceClaims=entries, **where)


def _claim(dice: Choices, name: str, namespace: str) -> Object:
    requests: list[Object] = []
    for index in range(dice.pick(1, 1, 1, 2)):
        if dice.feature("firstAvailable", 0.25):
            options = [_query(dice) | {"name": f"s{rank}"} for rank in range(dice.randint(1, 3))]
            requests.append({"name": f"r{index}", "firstAvailable": options})
        else:
            admin = {"adminAccess": True} if namespace == ADMINS and dice.chance(0.8) else {}
            requests.append({"name": f"r{index}", "exactly": _query(dice) | admin})
    devices: Object = {"requests": requests}
    if dice.feature("constraints", 0.2):
        kind = "distinctAttribute" if dice.feature_since(36, "distinct", 0.4) else "matchAttribute"
        attribute = dice.pick(f"{GPU}/model", f"{GPU}/link", f"{GPU}/version", "other.test/rack")
        devices["constraints"] = [present(**{kind: attribute}, requests=dice.maybe(0.3, ["r0"]))]
    is_stranded = "exactly" in requests[0] and dice.chance(0.04)
    return make("ResourceClaim", name, namespace, spec={"devices": devices}, status=_STRANDED if is_stranded else None)


# The status of a claim that no pod uses, and that is allocated on a node which no longer exists.
_STRANDED = {
    "allocation": {
        "devices": {"results": [{"request": "r0", "driver": GPU, "pool": "gone", "device": "gpu-0"}]},
        "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [requirement("metadata.name", "In", ["gone"])]}]},
    }
}


def _query(dice: Choices) -> Object:
    device_class = dice.pick(*("gpu",) * 5, "large-gpu", "nic")
    if dice.feature("errors", 0.03):
        device_class = dice.pick("linked-gpu", "missing")
    chosen = dice.some(SELECTORS) if dice.chance(0.4) else []
    chosen += [dice.choice(FAILING_SELECTORS)] * dice.feature("errors", 0.06)
    amount = {"allocationMode": "All"} if dice.feature("All", 0.12) else {"count": dice.pick(*(1,) * 30, *(2,) * 9, 33)}
    speed = {"requests": {"speed": dice.pick("3G", "6G")}}
    return amount | present(
        deviceClassName=device_class,
        selectors=selectors(chosen) if chosen and device_class != "nic" else None,
        tolerations=[_TAINT | {"operator": "Exists"}] if dice.feature_since(36, "device tolerations", 0.3) else None,
        capacity=speed if device_class == "nic" and dice.feature_since(36, "capacity requests", 0.7) else None,
    )
