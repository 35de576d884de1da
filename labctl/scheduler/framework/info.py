"""One pod and one node, as a user's plugin sees them."""

from collections.abc import Callable, Iterator
from functools import cache

import msgspec
from msgspec.structs import astuple, replace

from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.resources import Totals
from labctl.scheduler.cache.view import View


class PodInfo(Template, frozen=True, eq=False):
    """A pod's template, with what tells it from the other pods that share that."""

    annotations: dict[str, str]

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def pod_info(pod: Pod) -> PodInfo:
    annotations = msgspec.json.decode(pod.annotations) if pod.annotations else {}
    return replace(PodInfo(*astuple(pod.template), annotations), name=pod.key.partition("/")[2])  # type: ignore[call-arg]


class NodeInfo:
    """CPU is in millicores, and all else in whole units."""

    __slots__ = ("_node", "_place", "_pods", "annotations", "labels", "name")

    def __init__(self, node: Node, pods: Callable[[], list[list[Template]]], place: int) -> None:
        self._node, self._pods, self._place = node, pods, place
        self.name, self.labels, self.annotations = node.name, node.labels, node.annotations

    @property
    def allocatable(self) -> Totals:
        return self._node.allocatable

    @property
    def pods(self) -> list[Template]:
        return self._pods()[self._place]


def node_infos(nodes: View) -> Iterator[NodeInfo]:
    pods = cache(nodes.pods)
    return (NodeInfo(nodes.table.nodes[row], pods, place) for place, row in enumerate(nodes.rows.tolist()))
