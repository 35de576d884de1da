"""The pod and node objects that users' plugins are given. CPU is in millicores, and other resources in whole units."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import msgspec
from msgspec.structs import asdict

from labctl.kube.objects.kinds import Object
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.types import Taint
from labctl.scheduler.cache.view import View


class PodInfo(Template, frozen=True, eq=False, kw_only=True):
    """A pod as a user's plugin sees it: its template, plus its own name and annotations."""

    annotations: dict[str, str]

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def pod_info(pod: Pod) -> PodInfo:
    annotations = msgspec.json.decode(pod.annotations) if pod.annotations else {}
    fields: Object = asdict(pod.template) | {"name": pod.key.partition("/")[2]}
    return PodInfo(**fields, annotations=annotations)


class _Columns:
    """Per-node values that are computed for the whole view when the first NodeInfo asks for them."""

    def __init__(self, nodes: View) -> None:
        self._nodes = nodes
        self._requested: dict[str, list[int]] = {}

    @cached_property
    def pods(self) -> list[list[Template]]:
        return self._nodes.pods()

    def requested(self, resource: str) -> list[int]:
        if resource not in self._requested:
            self._requested[resource] = self._nodes.requested(resource).tolist()
        return self._requested[resource]


class NodeInfo:
    """A node and its pods, as a user's plugin sees them. During preemption, the victims are left out.

    A resource that the node does not have counts as 0.
    """

    __slots__ = ("_columns", "_node", "_place", "annotations", "labels", "name")

    def __init__(self, node: Node, columns: _Columns, place: int) -> None:
        self._node, self._columns, self._place = node, columns, place
        self.name, self.labels, self.annotations = node.name, node.labels, node.annotations

    def __repr__(self) -> str:
        return f"<node {self.name}>"

    @property
    def taints(self) -> tuple[Taint, ...]:
        return self._node.taints

    @property
    def pods(self) -> list[Template]:
        return self._columns.pods[self._place]

    @property
    def allocatable(self) -> Counter[str]:
        return Counter(self._node.allocatable)

    @property
    def requested(self) -> Counter[str]:
        columns, place = self._columns, self._place
        return Counter({resource: columns.requested(resource)[place] for resource in self._node.allocatable})


def node_infos(nodes: View) -> Iterator[NodeInfo]:
    columns, every = _Columns(nodes), nodes.table.nodes
    return (NodeInfo(every[row], columns, place) for place, row in enumerate(nodes.rows.tolist()))
