"""The objects and amounts that explain why a node was rejected, which kube-scheduler's messages leave out.

A plugin yields them from its `causes` method, which only `labctl explain` calls.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct
from numpy.typing import NDArray

from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.running_totals import Tally
from labctl.scheduler.cache.table import Mask
from labctl.scheduler.cache.view import View

MOST_OBJECTS = 10  # the limit on the objects listed in one cause, since thousands of nodes can each have it


class Cause(Struct, frozen=True, gc=False):
    """One rule that a node fails. `rule` is the same for all nodes that fail it, and `found` describes this node."""

    kind: str
    rule: str
    found: str = ""
    objects: tuple[str, ...] = ()  # as Kind/name or Kind/namespace/name
    facts: dict[str, Any] = {}
    plugin: str = ""

    @property
    def free_amount(self) -> int:
        """The free amount of the resource that the node is short of, for ranking near misses. Other causes give 0."""
        return int(self.facts["free"]) if self.kind == "resource" else 0


Causes = Iterator[tuple[Sequence[int], Cause]]
"""Pairs of node rows and the cause that applies to those nodes."""


@runtime_checkable
class HasCauses(Protocol):
    def causes(self, pod: Template, nodes: View) -> Causes:
        """Yield every rule that these nodes fail, not only the first. The plugin has rejected all of these nodes."""


def grouped_rows(nodes: View, chosen: Mask, *columns: NDArray[Any]) -> Iterable[tuple[tuple[Any, ...], list[int]]]:
    """Group the rows of the `chosen` nodes by their values in the given arrays. Return (values, rows) pairs."""
    groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for row, *values in zip(*(column[chosen].tolist() for column in (nodes.rows, *columns)), strict=True):
        groups[tuple(values)].append(row)
    return groups.items()


def occupants(tally: Tally, nodes: View, chosen: Mask | None = None) -> Iterator[tuple[list[int], list[Pod]]]:
    """For each node or domain in which the tally counts a pod, yield its node rows and the counted pods."""
    if (chosen := nodes.any(tally) if chosen is None else chosen).any():
        pods = tally.pods()
        for (cell,), rows in grouped_rows(nodes, chosen, nodes.rows if tally.codes is None else nodes.of(tally.codes)):
            yield rows, pods.get(cell, [])


def listed(words: Sequence[str], most: int = 3) -> str:
    """Join the first `most` words with commas, and say how many more there are."""
    return ", ".join(words[:most]) + f" and {len(words) - most:,} more" * (len(words) > most)


def named(pods: Sequence[Pod], *, with_node: bool = False) -> str:
    """List these pods for a message. An empty list means that the only pod counted was a nominated pod."""
    words = [pod.key + f" on {pod.node}" * with_node + " (terminating)" * pod.template.terminating for pod in pods]
    return listed(words) or "a nominated pod"


def references(pods: Sequence[Pod]) -> tuple[str, ...]:
    return tuple(f"Pod/{pod.key}" for pod in pods[:MOST_OBJECTS])


def label_of(key: str, value: str | None) -> str:
    return f"no label {key}" if value is None else f"{key}={value}"


def having(nodes: View, key: str, value: str | None) -> str:
    """Describe a node's value for a label, or say that no node in the cluster has the label."""
    return f"the node has {label_of(key, value)}" if nodes.table.label(key).numbers else f"no node has the label {key}"
