"""The objects and amounts behind a refusal, which the scheduler's own words leave out.

A plugin gives them from a method `causes`, which only `explain` calls.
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

MOST_OBJECTS = 10  # in one cause, since each of thousands of nodes can have it


class Cause(Struct, frozen=True, gc=False):
    """One rule that a node fails. `rule` is the same for all nodes that fail it, and `found` is what this one has."""

    kind: str
    rule: str
    found: str = ""
    objects: tuple[str, ...] = ()  # as Kind/name or Kind/namespace/name
    facts: dict[str, Any] = {}
    plugin: str = ""

    @property
    def room(self) -> int:
        """Of the nodes that are short of one resource, that with the most comes closest."""
        return int(self.facts["free"]) if self.kind == "resource" else 0


Causes = Iterator[tuple[Sequence[int], Cause]]
"""Each with the table's rows that it holds for."""


@runtime_checkable
class HasCauses(Protocol):
    def causes(self, pod: Template, nodes: View) -> Causes:
        """Every rule that these nodes fail, not only the first. The plugin has refused each of them."""


def alike(nodes: View, chosen: Mask, *columns: NDArray[Any]) -> Iterable[tuple[tuple[Any, ...], list[int]]]:
    """The chosen nodes' rows, grouped by their values in the columns."""
    groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for row, *values in zip(*(column[chosen].tolist() for column in (nodes.rows, *columns)), strict=True):
        groups[tuple(values)].append(row)
    return groups.items()


def occupants(tally: Tally, nodes: View, chosen: Mask | None = None) -> Iterator[tuple[list[int], list[Pod]]]:
    """The rows of each node or domain in which the tally counts any pod, with those pods."""
    if (chosen := nodes.any(tally) if chosen is None else chosen).any():
        pods = tally.pods()
        for (cell,), rows in alike(nodes, chosen, nodes.rows if tally.codes is None else nodes.of(tally.codes)):
            yield rows, pods.get(cell, [])


def listed(words: Sequence[str], most: int = 3) -> str:
    return ", ".join(words[:most]) + f" and {len(words) - most:,} more" * (len(words) > most)


def named(pods: Sequence[Pod], *, with_node: bool = False) -> str:
    """With no placed pod to name, what counted was one for which the node is kept."""
    words = [pod.key + f" on {pod.node}" * with_node + " (terminating)" * pod.template.terminating for pod in pods]
    return listed(words) or "a nominated pod"


def references(pods: Sequence[Pod]) -> tuple[str, ...]:
    return tuple(f"Pod/{pod.key}" for pod in pods[:MOST_OBJECTS])


def label_of(key: str, value: str | None) -> str:
    return f"no label {key}" if value is None else f"{key}={value}"


def having(nodes: View, key: str, value: str | None) -> str:
    """What a node has of a label that a rule asks about."""
    return f"the node has {label_of(key, value)}" if nodes.table.label(key).numbers else f"no node has the label {key}"
