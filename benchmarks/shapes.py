"""Clusters with one unusually large dimension, to detect time or memory that grows faster than the input."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.objects import (
    HOST,
    ZONE,
    Shape,
    apart,
    asking,
    controller,
    made,
    node,
    node_name,
    owned,
    pod,
    selector,
    service,
    spreading,
)
from benchmarks.workloads import devices, preemption
from labctl.kube.objects.kinds import Object, amended

SMALL = asking(100, 128)


def _nodes(count: int) -> list[Object]:
    return [node(index, 16, 64) for index in range(count)]


def budgets(nodes: int, has: bool) -> list[Object]:
    objects = preemption(Shape(nodes, nodes))
    names = [node_name(index) for index in range(nodes)]
    for place, obj in enumerate(objects):
        if on := obj.get("spec", {}).get("nodeName"):
            objects[place] = amended(obj, metadata={"labels": {"app": on}})
    limits = [made("PodDisruptionBudget", name, spec={"minAvailable": 2, "selector": selector(name)}) for name in names]
    return objects + limits * has


def namespaces(count: int, has: bool) -> list[Object]:
    """Give each pod its own namespace and Service. Without `has`, the pods share one namespace and Service."""
    spaces = [f"team-{number * has}" for number in range(count)]
    pods = [pod(f"web-{number}", "web", SMALL, space) for number, space in enumerate(spaces)]
    return [*_nodes(count // 6 + 1), *(service("web", space) for space in dict.fromkeys(spaces)), *pods]


def namespace_selector(count: int, has: bool) -> list[Object]:
    scope = {"namespaceSelector": {"matchLabels": {"tier": "tenant"}}} if has else {}
    spaces, spec = [f"team-{number}" for number in range(count)], SMALL | {"affinity": apart("web", **scope)}
    pods = [pod("web", "web", spec, space) for space in spaces]
    return [*_nodes(count), *(made("Namespace", space, labels={"tier": "tenant"}) for space in spaces), *pods]


def bare_pods(count: int) -> list[Object]:
    sets = [controller("ReplicaSet", f"app-{number}", SMALL, replicas=1) for number in range(count)]
    return [*_nodes(count // 8 + 1), *sets, *(pod(f"bare-{n}", f"bare-{n}", SMALL) for n in range(count))]


def _changed(kind: str, app: str, **fields: Any) -> list[Object]:
    """Return two versions of a controller, so that applying both in order causes a rollout."""
    return [controller(kind, app, spec, **fields) for spec in (SMALL, asking(110, 128))]


def surge(count: int) -> list[Object]:
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    return [*_nodes(count // 10 + 1), *_changed("Deployment", "web", replicas=count, strategy=strategy)]


def daemons(nodes: int, has: bool = False) -> list[Object]:
    """Roll a DaemonSet over busy nodes. With `has`, add 100 pending pods that would fit only on an empty node."""
    busy = [pod(f"busy-{n}", "busy", asking(8000, 128, nodeName=node_name(n))) for n in range(nodes)]
    stuck = [pod(f"stuck-{n}", f"stuck-{n % 10}", asking(9000 + n % 10, 128)) for n in range(100 * has)]
    return [*_nodes(nodes), *busy, *stuck, *_changed("DaemonSet", "agent")]


def drain(count: int) -> list[Object]:
    """Put all pods on the half of the nodes that are labelled as old, which the benchmark then drains."""
    old = count // 10 + 1
    nodes = [node(index, 16, 64, {"old": "yes"} if index < old else {}) for index in range(2 * old)]
    replica_set = controller("ReplicaSet", "web", SMALL, replicas=count)
    pods = (pod(f"web-{n}", "web", SMALL | {"nodeName": node_name(n % old)}) for n in range(count))
    budget = made("PodDisruptionBudget", "web", spec={"maxUnavailable": 1, "selector": selector("web")})
    return [*nodes, replica_set, budget, *(owned(each, replica_set) for each in pods)]


def _claim(storage_class: str) -> Object:
    requests = {"requests": {"storage": "1Gi"}}
    return {"accessModes": ["ReadWriteOnce"], "storageClassName": storage_class, "resources": requests}


def _storage(nodes: int, provisioner: str, binding: str = "WaitForFirstConsumer") -> list[Object]:
    drivers = [{"name": "disk.example", "nodeID": "any", "allocatable": {"count": 25}}]
    limits = [made("CSINode", node_name(index), spec={"drivers": drivers}) for index in range(nodes)]
    return [made("StorageClass", "disk", provisioner=provisioner, volumeBindingMode=binding), *limits]


def _with_claims(count: int) -> Object:
    claims = [{"metadata": {"name": "data"}, "spec": _claim("disk")}]
    return controller("StatefulSet", "db", SMALL, replicas=count, volumeClaimTemplates=claims)


def claims(count: int) -> list[Object]:
    return [*_nodes(count // 10 + 1), *_storage(count // 10 + 1, "disk.example"), _with_claims(count)]


def ordinals(count: int) -> list[Object]:
    return [*stateful_roll(count), controller("StatefulSet", "db", SMALL, replicas=0)]


def _unplaceable(count: int) -> list[Object]:
    """Return pods that all differ, and that stay Pending for one of several reasons."""
    reasons = (
        lambda cpu: asking(16_000 + cpu, 128),
        lambda cpu: asking(15_999, 128 + cpu),  # this would fit on an empty node
        lambda cpu: asking(cpu, 128, nodeSelector={"pool": "retired"}),
        lambda cpu: asking(cpu, 128, affinity=apart("resident")),
        lambda cpu: asking(cpu, 128, topologySpreadConstraints=[spreading("stuck", "rack", "DoNotSchedule")]),
    )
    return [pod(f"stuck-{n}", "stuck", reasons[n % len(reasons)](1 + n)) for n in range(count)]


def beside_pending(make: Callable[[int], list[Object]], count: int) -> list[Object]:
    """Add a Pending pod for every five of `count`, and on each node a pod that some of those avoid."""
    objects = make(count)
    nodes = [each["metadata"]["name"] for each in objects if each["kind"] == "Node"]
    residents = [pod(f"resident-{name}", "resident", SMALL | {"nodeName": name}) for name in nodes]
    return [*residents, *_unplaceable(count // 5), *objects]


def stateful_roll(count: int) -> list[Object]:
    return [*_nodes(count // 10 + 1), *_changed("StatefulSet", "db", replicas=count)]


def long_grace(seconds: int) -> list[Object]:
    """Roll a Deployment whose pods take this long to end, beside a Pending pod."""
    specs = (asking(cpu, 128, terminationGracePeriodSeconds=seconds) for cpu in (100, 110))
    return [*_nodes(1), *_unplaceable(1), *(controller("Deployment", "web", spec, replicas=12) for spec in specs)]


def outgrown(count: int) -> list[Object]:
    """Build one node, and Deployments of ten pods that all differ and need many more nodes."""
    specs = (asking(100 + number * 37 % 1900, 128 + number * 101 % 4000) for number in range(count))
    return [*_nodes(1), *(controller("Deployment", f"app-{n}", spec, replicas=10) for n, spec in enumerate(specs))]


def volumes(binding: str, count: int) -> list[Object]:
    def local(number: int) -> Object:
        term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [node_name(number // 10)]}]}
        spec = {"capacity": {"storage": f"{1 + number % 3}Gi"}, "local": {"path": f"/disks/{number}"}}
        usable = {"accessModes": ["ReadWriteOnce"], "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
        return made("PersistentVolume", f"disk-{number}", spec=spec | usable | {"storageClassName": "disk"})

    storage = _storage(0, "kubernetes.io/no-provisioner", binding)
    return [*_nodes(count // 10 + 1), *storage, *map(local, range(count)), _with_claims(count)]


def indexed(count: int) -> list[Object]:
    spec = {"parallelism": count, "completions": count, "completionMode": "Indexed"}
    job = made("Job", "work", spec=spec | {"template": {"spec": SMALL | {"restartPolicy": "Never"}}})
    return [*_nodes(count // 10 + 1), job]


def taints(count: int) -> list[Object]:
    tainted = [
        each | {"spec": {"taints": [{"key": "team", "value": f"team-{number}", "effect": "NoSchedule"}]}}
        for number, each in enumerate(_nodes(count))
    ]
    specs = (SMALL | {"tolerations": [{"key": "team", "value": f"team-{number}"}]} for number in range(count))
    return [*tainted, *(pod(f"pod-{number}", "web", spec) for number, spec in enumerate(specs))]


def releases(count: int) -> list[Object]:
    """Build many applications whose selectors all begin with a label that every pod has."""
    objects = _nodes(count // 10 + 1)
    for name in (f"release-{number}" for number in range(count)):
        labels = {"app": "web", "release": name}
        own = {"matchLabels": labels}
        objects += [
            made("Service", name, spec={"selector": labels}),
            made("PodDisruptionBudget", name, spec={"minAvailable": 1, "selector": own}),
            made("Pod", name, labels=labels, spec=SMALL | {"affinity": apart("web", labelSelector=own)}),
        ]
    return objects


def tenants(count: int) -> list[Object]:
    objects = _nodes(count // 10 + 1)
    for space in (f"team-{number}" for number in range(count)):
        objects += [
            made("ResourceQuota", "pods", space, spec={"hard": {"pods": "1"}}),
            made("LimitRange", "usual", space, spec={"limits": [{"type": "Container", "default": {"cpu": "1"}}]}),
            controller("Deployment", "web", SMALL | {"affinity": apart("web")}, space, replicas=2),
        ]
    return objects


def _having(key: str) -> Object:
    return {"matchExpressions": [{"key": key, "operator": "Exists"}]}


def label_keys(count: int) -> list[Object]:
    keys = [f"group-{number}" for number in range(count)]
    specs = {key: SMALL | {"affinity": apart("", labelSelector=_having(key))} for key in keys}
    return [*_nodes(count // 10 + 1), *(made("Pod", key, labels={key: "yes"}, spec=specs[key]) for key in keys)]


def mismatches(count: int) -> list[Object]:
    """Build tenants whose pods must be together and apart from other tenants. The tenants alternate in the queue."""
    others = apart("", labelSelector=_having("tenant"), mismatchLabelKeys=["tenant"])
    own = apart("", labelSelector={}, matchLabelKeys=["tenant"])["podAntiAffinity"]
    spec, tenants = SMALL | {"affinity": others | {"podAffinity": own}}, count // 4 + 1
    pods = (made("Pod", f"pod-{n}", labels={"tenant": f"t-{n % tenants}"}, spec=spec) for n in range(count))
    return [*_nodes(tenants), *pods]


def quota(count: int) -> list[Object]:
    """Roll many Deployments, each with different requests, under a quota that allows only one more pod."""
    hard = {"pods": str(count + 1), "cpu": str(count)}
    versions = (
        controller("Deployment", f"app-{number}", asking(cpu, 128 + number), replicas=1)
        for cpu in (100, 110)
        for number in range(count)
    )
    return [*_nodes(count // 10 + 1), made("ResourceQuota", "team", spec={"hard": hard}), *versions]


def resources(count: int) -> list[Object]:
    def device(number: int) -> Object:
        return {f"example.com/device-{number}": "1"}

    nodes = [
        amended(each, status={"allocatable": each["status"]["capacity"] | device(number)})
        for number, each in enumerate(_nodes(count))
    ]
    containers = ({"name": "app", "image": "pause:3.10", "resources": {"limits": device(n)}} for n in range(count))
    return [*nodes, *(pod(f"pod-{n}", "web", {"containers": [each]}) for n, each in enumerate(containers))]


def _preemption(nodes: int, low: Callable[[int], Object], high: Callable[[int], Object]) -> list[Object]:
    """Build the preemption workload, with extra spec fields for the victims (`low`) and the preemptors (`high`)."""
    objects = preemption(Shape(nodes, nodes))
    for number, obj in enumerate(objects):
        if obj["kind"] == "Pod":
            objects[number] = amended(obj, spec=(low if "nodeName" in obj["spec"] else high)(number))
    return objects


def grace(nodes: int, has: bool) -> list[Object]:
    return _preemption(nodes, lambda _: {"terminationGracePeriodSeconds": 30 * has}, lambda _: {})


def priorities(nodes: int, has: bool) -> list[Object]:
    classes = [made("PriorityClass", f"class-{number}", value=number) for number in range(6 * nodes + 1)]

    def ranked(number: int) -> Object:
        return {"priorityClassName": f"class-{number}"} if has else {}

    return [*classes, *_preemption(nodes, ranked, ranked)]


def constraints(nodes: int, has: bool) -> list[Object]:
    spread = [spreading("app-0", ZONE, "DoNotSchedule") | {"maxSkew": 3}]
    rules = {"affinity": apart("app-0"), "topologySpreadConstraints": spread}
    return _preemption(nodes, lambda _: {}, lambda _: rules if has else {})


def victims_claims(nodes: int, has: bool) -> list[Object]:
    def mounting(number: int) -> Object:
        return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{number}"}}]} if has else {}

    claims = [made("PersistentVolumeClaim", f"data-{number}", spec=_claim("disk")) for number in range(6 * nodes + 1)]
    return [*_storage(nodes, "disk.example"), *claims, *_preemption(nodes, mounting, mounting)]


FEATURES: dict[str, tuple[Callable[[int, bool], list[Object]], int, str]] = {
    "budgets": (budgets, 1200, "preemption on {:,} nodes, with one for every four pods"),
    "namespaces": (namespaces, 6000, "{:,}, each with a Service and a pod of the same label"),
    "namespaceSelector": (namespace_selector, 3000, "anti-affinity across {:,} namespaces"),
    "grace": (grace, 1200, "preemption on {:,} nodes, with victims that take 30 s to go"),
    "priorities": (priorities, 1200, "preemption on {:,} nodes, with a class for each pod"),
    "constraints": (constraints, 1200, "preemption on {:,} nodes, with spreading and anti-affinity"),
    "victims' claims": (victims_claims, 1200, "preemption on {:,} nodes, with a claim for each pod"),
    "stuck pods": (daemons, 2000, "a DaemonSet rolls over {:,} nodes while 100 pods are pending"),
}
"""Clusters that are timed with and without one feature: the builder, the size and a description."""

_BESIDE = "beside a fifth as many unlike Pending pods"
GROWING: dict[str, tuple[Callable[[int], list[Object]], int, str]] = {
    "adoption": (bare_pods, 4000, "{:,} ReplicaSets beside as many bare pods"),
    "surge": (surge, 4000, "a Deployment of {:,} rolls with maxSurge 1"),
    "daemons": (daemons, 4000, "a DaemonSet rolls over {:,} nodes"),
    "drain": (drain, 4000, "{:,} pods under a budget that lets one go at a time"),
    "ordinals": (ordinals, 2000, "an ordered StatefulSet of {:,} is made, rolled and scaled away"),
    "Pending, StatefulSet": (partial(beside_pending, stateful_roll), 1000, f"{{:,}} pods roll {_BESIDE}"),
    "Pending, surge": (partial(beside_pending, surge), 1000, f"{{:,}} pods roll with maxSurge 1 {_BESIDE}"),
    "Pending, drain": (partial(beside_pending, drain), 1000, f"{{:,}} pods are evicted one at a time {_BESIDE}"),
    "claims": (claims, 4000, "an ordered StatefulSet of {:,} with provisioned volumes"),
    "local volumes": (partial(volumes, "WaitForFirstConsumer"), 4000, "the same with {:,} local ones"),
    "static volumes": (partial(volumes, "Immediate"), 4000, "the same with {:,} that are bound at once"),
    "indexed": (indexed, 4000, "an indexed Job of {:,}"),
    "taints": (taints, 4000, "{:,} nodes, each with a taint that one pod tolerates"),
    "releases": (releases, 4000, "{:,} Services, budgets and terms that share a label"),
    "tenants": (tenants, 4000, "{:,} namespaces, each with a full quota and anti-affinity"),
    "Exists": (label_keys, 4000, "{:,} anti-affinity terms, each with only a key of its own"),
    "mismatchLabelKeys": (mismatches, 4000, "{:,} pods that share a node with no other tenant's"),
    "quota": (quota, 2000, "{:,} Deployments roll under one full quota"),
    "resources": (resources, 4000, "{:,} extended resources"),
    "device claims": (lambda pods: devices(Shape(pods // 4 + 1, pods)), 20_000, "{:,} pods that each claim GPUs"),
}
"""Clusters that are timed at full size and at a tenth of it: the builder, the size and a description."""

OPTIONS = dict.fromkeys(("drain", "Pending, drain"), ("--drain", "old=yes"))
"""Extra options of `simulate` for some of these clusters."""
