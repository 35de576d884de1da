"""Clusters to schedule, of any size. `python -m benchmarks.workloads basic > basic.json` writes one."""

import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import typer

from labctl.kube.objects.kinds import Object

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


class Shape(NamedTuple):
    nodes: int
    pods: int
    apps: int = 1  # the pods are of this many templates, taking turns
    zones: int = 3
    controllers: bool = False  # Deployments in place of bare pods
    seed: int = 0


def _node(index: int, shape: Shape, cpu: int, memory: int, labels: Object | None = None) -> Object:
    name = f"node-{index:05}"
    room = {"cpu": str(cpu), "memory": f"{memory}Gi", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name, ZONE: f"zone-{index % shape.zones}", **(labels or {})}},
        "status": {"capacity": room, "allocatable": room},
    }


def _three_sizes(shape: Shape) -> Iterator[Object]:
    sizes = random.Random(shape.seed).choices((8, 16, 32), k=shape.nodes)
    return (_node(index, shape, cpu, cpu * 4) for index, cpu in enumerate(sizes))


def _spec(milli_cpu: int, mebibytes: int, **more: Any) -> Object:
    requests = {"cpu": f"{milli_cpu}m", "memory": f"{mebibytes}Mi"}
    return {"containers": [{"name": "app", "image": "pause:3.10", "resources": {"requests": requests}}], **more}


def _pod(name: str, app: str, spec: Object) -> Object:
    metadata = {"name": name, "namespace": "default", "labels": {"app": app}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _deployment(app: str, replicas: int, spec: Object) -> Object:
    template = {"metadata": {"labels": {"app": app}}, "spec": spec}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": app, "namespace": "default"},
        "spec": {"replicas": replicas, "selector": _selector(app), "template": template},
    }


def _selector(app: str) -> Object:
    return {"matchLabels": {"app": app}}


def _pods(shape: Shape, spec_of: Callable[[int, str], Object]) -> Iterator[Object]:
    apps = [(f"app-{number}", spec_of(number, f"app-{number}")) for number in range(min(shape.apps, shape.pods))]
    if shape.controllers:
        return (_deployment(app, len(range(at, shape.pods, len(apps))), spec) for at, (app, spec) in enumerate(apps))
    return (_pod(f"pod-{index:06}", *apps[index % len(apps)]) for index in range(shape.pods))


def _small(number: int, **more: Any) -> Object:
    return _spec(100 + 10 * (number % 20), 128 + 32 * (number % 7), **more)


def _spread(app: str, key: str, when: str) -> Object:
    return {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": _selector(app)}


def _apart(app: str) -> Object:
    term = {"topologyKey": HOST, "labelSelector": _selector(app)}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def _together(app: str) -> Object:
    term = {"weight": 50, "podAffinityTerm": {"topologyKey": ZONE, "labelSelector": _selector(app)}}
    return {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}


def basic(shape: Shape) -> list[Object]:
    """Nodes of three sizes, and pods that only ask for room."""
    return [*_three_sizes(shape), *_pods(shape, lambda number, app: _small(number))]


def spread(shape: Shape) -> list[Object]:
    """A hard constraint over zones and a soft one over hosts."""

    def spec(number: int, app: str) -> Object:
        constraints = [_spread(app, ZONE, "DoNotSchedule"), _spread(app, HOST, "ScheduleAnyway")]
        return _small(number, topologySpreadConstraints=constraints)

    return [*_three_sizes(shape), *_pods(shape, spec)]


def affinity(shape: Shape) -> list[Object]:
    """Required anti-affinity by host, and preferred affinity by zone."""
    pods = _pods(shape, lambda number, app: _small(number, affinity=_apart(app) | _together(app)))
    return [*_three_sizes(shape), *pods]


def mixed(shape: Shape) -> list[Object]:
    """Unlike nodes, no two pods alike, and a tenth of them unschedulable."""
    rng = random.Random(shape.seed)
    nodes = [_unlike_node(index, shape, rng) for index in range(shape.nodes)]
    return [*nodes, *_pods(shape._replace(apps=shape.pods), lambda number, app: _unlike_spec(number, app, rng))]


def _unlike_node(index: int, shape: Shape, rng: random.Random) -> Object:
    labels = {"disk": rng.choice(("ssd", "hdd")), "rack": f"rack-{rng.randrange(40)}"}
    node = _node(index, shape, rng.randint(4, 64), rng.randint(16, 256), labels)
    if rng.random() < 0.2:
        effect = rng.choice(("NoSchedule", "PreferNoSchedule"))
        node["spec"] = {"taints": [{"key": "team", "value": f"team-{rng.randrange(5)}", "effect": effect}]}
    return node


def _unlike_spec(number: int, app: str, rng: random.Random) -> Object:
    racks = {"key": "rack", "operator": "In", "values": [f"rack-{rack}" for rack in rng.sample(range(40), 5)]}
    preferred = [{"weight": rng.randint(1, 100), "preference": {"matchExpressions": [racks]}}]
    extras: list[Object] = [
        {"nodeSelector": {"disk": rng.choice(("ssd", "hdd"))}},
        {"tolerations": [{"key": "team", "value": f"team-{rng.randrange(5)}"}]},
        {"topologySpreadConstraints": [_spread(app, ZONE, rng.choice(("DoNotSchedule", "ScheduleAnyway")))]},
        {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}},
        {"affinity": _apart(f"app-{rng.randrange(number + 1)}")},
    ]
    chosen = {field: value for extra in rng.sample(extras, rng.randrange(3)) for field, value in extra.items()}
    too_big = 100_000 if number % 10 == 9 else 0
    return _spec(too_big + rng.randint(50, 2000), 64 + number, **chosen)


def preemption(shape: Shape) -> list[Object]:
    """Nodes that are full, and pods of a higher priority that each need two victims."""
    nodes = [_node(index, shape, 4, 16) for index in range(shape.nodes)]
    names = [node["metadata"]["name"] for node in nodes]
    victim = _spec(1000, 512, terminationGracePeriodSeconds=0)  # no kubelet is there to end it
    low = [_pod(f"low-{name}-{slot}", "low", victim | {"nodeName": name}) for name in names for slot in range(4)]
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000}
    pods = _pods(shape, lambda number, app: _spec(2000, 512 + number, priorityClassName="high"))
    return [high, *nodes, *low, *pods]


WORKLOADS: dict[str, tuple[Callable[[Shape], list[Object]], Shape]] = {
    "basic": (basic, Shape(5000, 10_000)),
    "spread": (spread, Shape(5000, 5000)),
    "affinity": (affinity, Shape(5000, 3000)),
    "mixed": (mixed, Shape(2000, 2000)),
    "preemption": (preemption, Shape(500, 500)),
}


def as_list(objects: list[Object]) -> Object:
    return {"apiVersion": "v1", "kind": "List", "items": objects}


def _write(name: str, nodes: int = 0, pods: int = 0, apps: int = 1, zones: int = 3, controllers: bool = False) -> None:
    """Print a workload as JSON. A size of 0 means the workload's own."""
    make, usual = WORKLOADS[name]
    shape = Shape(nodes or usual.nodes, pods or usual.pods, apps, zones, controllers)
    sys.stdout.buffer.write(msgspec.json.encode(as_list(make(shape))))


if __name__ == "__main__":
    typer.run(_write)
