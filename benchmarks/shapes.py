"""Clusters in which one thing is far larger than usual, to show whether time or memory grows faster than the job."""

from collections.abc import Callable

from benchmarks.objects import Shape, apart, asking, controller, made, node, node_name, pod, selector, service
from benchmarks.workloads import preemption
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
    """Without, the same pods share one namespace and its Service."""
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


FEATURES: dict[str, tuple[Callable[[int, bool], list[Object]], int, str]] = {
    "budgets": (budgets, 1200, "preemption on {:,} nodes, with one for every four pods"),
    "namespaces": (namespaces, 6000, "{:,}, each with a Service and a pod of the same label"),
    "namespaceSelector": (namespace_selector, 3000, "anti-affinity across {:,} namespaces"),
}
"""Each is made with its feature and without, at a size."""

GROWING: dict[str, tuple[Callable[[int], list[Object]], int, str]] = {
    "adoption": (bare_pods, 4000, "{:,} ReplicaSets beside as many bare pods"),
}
"""Each is made at its size and at a tenth of that."""
