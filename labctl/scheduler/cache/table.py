"""The nodes as columns, and a log of the pods that came and went, from which all counts are kept up to date."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import zip_longest
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template, Term
from labctl.kube.objects.selectors import Anchor, Requirement, Selector, anchors
from labctl.kube.objects.types import ZONE

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Change = tuple[int, Template, int]  # the row, and a pod that came (1) or went (-1)

K = TypeVar("K")
T = TypeVar("T")

CELLS_IN_A_CACHE = 15_000_000


class Bounded(dict[K, T]):
    """A cache whose values are about as big as a column. When it is full, the oldest goes."""

    def __init__(self, nodes: int) -> None:
        self._most = CELLS_IN_A_CACHE // max(nodes, 2000)

    def keep(self, key: K, value: T) -> T:
        if len(self) >= self._most:
            del self[next(iter(self))]
        self[key] = value
        return value


class Label(NamedTuple):
    """One label key over all nodes. Its values are numbered, and the last number stands for "missing"."""

    codes: Ints
    numbers: dict[str, int]
    present: Mask


class Table:
    """The set of nodes is fixed. When a node changes, the scheduler makes a new table."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = _zones_in_turn(nodes)
        self.names = [node.name for node in self.nodes]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.size = len(self.nodes)
        self.lost: set[int] = set()  # the rows of nodes that are gone, under `Scheduler.keep_lost_nodes`
        self.pods: list[dict[str, Pod]] = [{} for _ in self.nodes]
        self.changes: list[Change] = []
        self.changed_rows = array("q")  # of those changes
        # The same changes again by topic, so that a count reads only those that can matter to it.
        # A topic is a label (key, value), a choice of labels, a host port's number, or an affinity term.
        self.topics: dict[Hashable, list[Change]] = defaultdict(list)
        # The affinity terms of all pods, under a label that they need of the pods that they select.
        self.terms: dict[Anchor, dict[Term, None]] = defaultdict(dict)
        self.templates: list[Template] = []  # a template's number is its place here, from 1
        self.numbers: dict[Template, int] = {}
        self.namespaces: set[str] = set()
        self._unions: dict[tuple[str, str], list[list[Change]]] = defaultdict(list)  # the choices that a label is in
        self._logs: dict[Template, list[list[Change]]] = {}  # those that a template's pods are written to
        self._cache: Bounded[Hashable, Any] = Bounded(self.size)

    def enrol(self, template: Template) -> bool:
        """Make a template known before any pod of it is placed. True if it brings a new affinity term or namespace."""
        if template in self.numbers:
            return False
        self.templates.append(template)
        self.numbers[template] = len(self.templates)
        novel = template.namespace not in self.namespaces or any(term not in self.topics for term in template.terms)
        self.namespaces.add(template.namespace)
        for term in template.terms:
            self.topics.setdefault(term, [])
            for label in anchors(term.selector):
                self.terms[label][term] = None
        return novel

    def add(self, pod: Pod, row: int) -> None:
        self.pods[row][pod.key] = pod
        self._record(row, pod.template, 1)

    def remove(self, key: str, row: int) -> None:
        self._record(row, self.pods[row].pop(key).template, -1)

    def _record(self, row: int, template: Template, sign: int) -> None:
        if (logs := self._logs.get(template)) is None:
            labels, ports = template.labels.items(), {port.host_port for port in template.demand.host_ports}
            logs = self._logs[template] = [self.changes, *(self.topics[t] for t in (*labels, *ports, *template.terms))]
            logs += [union for label in labels for union in self._unions.get(label, ())]
        change = (row, template, sign)
        for log in logs:
            log.append(change)
        self.changed_rows.append(row)

    def log_for(self, selector: Selector | None) -> list[Change]:
        """The shortest log that has every pod that the selector matches."""
        logs = [self._log_of(each) for each in selector or () if each.operator == "In"]
        return min(logs, key=len, default=self.changes)

    def _log_of(self, choice: Requirement) -> list[Change]:
        labels = [(choice.key, value) for value in dict.fromkeys(choice.values)]
        if len(labels) == 1:
            return self.topics[labels[0]]
        if choice not in self.topics:
            self.topics[choice] = [change for label in labels for change in self.topics[label]]
            for label in labels:
                self._unions[label].append(self.topics[choice])
            self._logs.clear()
        return self.topics[choice]

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something worked out from the nodes, shared by all pods that ask with the same key."""
        found: T | None = self._cache.get(key)
        if found is None:
            found = make()
            self._cache.keep(key, found)
        return found

    def remaining(self) -> Mask:
        """The nodes that are not lost."""
        result = np.ones(self.size, np.bool_)
        if self.lost:
            result[list(self.lost)] = False
        return result

    def allocatable(self, resource: str) -> Ints:
        return self.cached(
            ("allocatable", resource),
            lambda: np.array([node.allocatable.get(resource, 0) for node in self.nodes], np.int64),
        )

    def label(self, key: str) -> Label:
        def make() -> Label:
            numbers: dict[str, int] = {}
            found = [numbers.setdefault(n.labels[key], len(numbers)) if key in n.labels else -1 for n in self.nodes]
            codes = np.array(found, np.int64)
            return Label(np.where(codes < 0, len(numbers), codes), numbers, codes >= 0)

        return self.cached(("label", key), make)

    def matching(self, selector: Selector) -> Mask:
        """The nodes whose labels match."""
        result = np.ones(self.size, np.bool_)
        for requirement in selector:
            result &= self._holding(requirement)
        return result

    def _holding(self, requirement: Requirement) -> Mask:
        label = self.label(requirement.key)
        # Values that a list does not name all fare as a missing label does, so only the named ones are tried.
        values = requirement.values if requirement.operator in ("In", "NotIn") else label.numbers
        verdicts = np.full(len(label.numbers) + 1, requirement.holds(None))
        for value in values:
            if value in label.numbers:
                verdicts[label.numbers[value]] = requirement.holds(value)
        return verdicts[label.codes]


def _zones_in_turn(nodes: Iterable[Node]) -> list[Node]:
    """The order in which the scheduler looks at nodes: one from each zone, round and round."""
    zones: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in nodes:
        label = node.labels.get
        region = label("failure-domain.beta.kubernetes.io/region", label("topology.kubernetes.io/region", ""))
        zones[region, label("failure-domain.beta.kubernetes.io/zone", label(ZONE, ""))].append(node)
    return [node for turn in zip_longest(*zones.values()) for node in turn if node is not None]
