"""The nodes as columns, and a log of the pods that came and went, from which all counts are kept up to date."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from itertools import zip_longest
from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template, Term
from labctl.kube.objects.selectors import LabelIndex, Requirement, Selector, without_exclusions
from labctl.kube.objects.types import ZONE

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Change = tuple[int, Template, int]  # the row, and a pod that came (1) or went (-1)

K = TypeVar("K")
T = TypeVar("T")
V = TypeVar("V")

CACHED_CELLS = 2_000_000


class Recent(Generic[K, T]):
    """A cache whose values are about as big as a column. Those that were not asked for lately go."""

    def __init__(self, nodes: int, cells: int) -> None:
        self._most = max(cells // max(nodes, 2000) // 2, 100)
        self._young: dict[K, T] = {}
        self._old: dict[K, T] = {}

    def get(self, key: K) -> T | None:
        found = self._young.get(key)
        if found is None and self._old and (found := self._old.pop(key, None)) is not None:
            self.keep(key, found)
        return found

    def of(self: "Recent[K, Any]", key: K, make: Callable[[], V]) -> V:
        """It is made and kept if it is not there."""
        found: V | None = self.get(key)
        if found is None:
            self.keep(key, found := make())
        return found

    def keep(self, key: K, value: T) -> T:
        if len(self._young) >= self._most:
            self._young, self._old = {}, self._young
        self._young[key] = value
        return value

    def discard(self, key: K) -> None:
        self._young.pop(key, None)
        self._old.pop(key, None)

    def clear(self) -> None:
        self._young, self._old = {}, {}


class Label(Struct, frozen=True):
    """One label key over all nodes. Its values are numbered, and the last number stands for "missing"."""

    codes: Ints
    numbers: dict[str, int]
    present: Mask


class NodeTable:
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
        # A topic is a namespace; a label, a key or a choice of labels, there or anywhere; a host port; or a term.
        self.topics: dict[Hashable, list[Change]] = defaultdict(list)
        # The affinity terms of all pods. One that excludes a value, as mismatchLabelKeys makes it, selects nearly all
        # pods. So it is set aside, and its `parts` stand in for it: one that many share, and narrow ones.
        self.terms: LabelIndex[Term] = LabelIndex()
        self.excluding: LabelIndex[Term] = LabelIndex()
        self.parts: dict[Term, list[tuple[Term, int]]] = {}  # each with its sign
        self.templates: list[Template] = []  # a template's number is its place here, from 1
        self.numbers: dict[Template, int] = {}
        self.lowest_priority = math.inf  # of those templates
        self._unions: dict[Hashable, list[list[Change]]] = defaultdict(list)  # the choices that a label is in
        self._logs_keys = False  # which few selectors need
        self._logs: dict[Template, list[list[Change]]] = {}  # those that a template's pods are written to
        self._lasting: dict[Hashable, Any] = {}
        self.cached = Recent[Hashable, Any](self.size, CACHED_CELLS).of
        """Something worked out from the nodes, shared by all pods that ask with the same key."""

    def enrol(self, template: Template) -> bool:
        """Make a template known before any pod of it is placed. True if it brings a new affinity term."""
        if template in self.numbers:
            return False
        self.templates.append(template)
        self.numbers[template] = len(self.templates)
        self.lowest_priority, novel = min(self.lowest_priority, template.priority), False
        for term in template.terms:
            if term not in self.topics:
                novel = True
                self._file(term)
        return novel

    def _file(self, term: Term) -> None:
        self.topics[term], index = [], self.terms
        if len(selectors := without_exclusions(term.selector)) > 1:
            self.parts[term] = [(term._replace(selector=selector), sign) for selector, sign in selectors]
            index = self.excluding
            for part, _ in self.parts[term]:
                if part not in self.topics:
                    self._file(part)
        for namespace in term.namespaces if term.namespace_selector is None else [None]:
            index.add(term, namespace, term.selector)

    def terms_in_parts(self, template: Template) -> dict[Term, int]:
        """An enrolled template's terms as `terms` has them, with their weights."""
        if not self.parts:
            return template.terms
        weights: dict[Term, int] = defaultdict(int)
        for term, weight in template.terms.items():
            for part, sign in self.parts.get(term) or [(term, 1)]:
                weights[part] += sign * weight
        return weights

    def add(self, pod: Pod, row: int) -> None:
        self.pods[row][pod.key] = pod
        self._record(row, pod.template, 1)

    def remove(self, key: str, row: int) -> None:
        self._record(row, self.pods[row].pop(key).template, -1)

    def _record(self, row: int, template: Template, sign: int) -> None:
        if (logs := self._logs.get(template)) is None:
            logs = self._logs[template] = self._logs_of(template)
        change = (row, template, sign)
        for log in logs:
            log.append(change)
        self.changed_rows.append(row)

    def _logs_of(self, template: Template) -> list[list[Change]]:
        labels = [(space, *label) for label in template.labels.items() for space in (template.namespace, None)]
        ports = {port.host_port for port in template.demand.host_ports}
        extended = [("resource", name) for name in template.demand.for_fit_once_bound if "/" in name]
        terms = template.terms | self.terms_in_parts(template) if self.parts else template.terms
        topics = template.namespace, *labels, *ports, *extended, *terms, *(_keys(template) if self._logs_keys else ())
        unions = [union for label in labels for union in self._unions.get(label, ())] if self._unions else []
        return [self.changes, *map(self.topics.__getitem__, topics), *unions]

    def log_for(self, selector: Selector | None, namespace: str | None) -> list[Change]:
        """The shortest log that has every pod that the selector matches, in one namespace or in all."""
        logs = [self._log_of(each, namespace) for each in selector or () if each.operator in ("In", "Exists")]
        return min(logs, key=len) if logs else self.changes if namespace is None else self.topics[namespace]

    def _log_of(self, choice: Requirement, namespace: str | None) -> list[Change]:
        if choice.operator == "Exists":
            self._log_keys()
            return self.topics[namespace, choice.key, None]
        if len(choice.values) == 1:
            return self.topics[namespace, choice.key, choice.values[0]]
        if (namespace, choice) not in self.topics:
            labels = [(namespace, choice.key, value) for value in dict.fromkeys(choice.values)]
            self.topics[namespace, choice] = [change for label in labels for change in self.topics[label]]
            for label in labels:
                self._unions[label].append(self.topics[namespace, choice])
            self._logs.clear()
        return self.topics[namespace, choice]

    def _log_keys(self) -> None:
        if not self._logs_keys:
            self._logs_keys = True
            self._logs.clear()
            for change in self.changes:
                for topic in _keys(change[1]):
                    self.topics[topic].append(change)

    def log_of_requests(self, resource: str) -> list[Change]:
        """A log that has every pod that asks for the resource."""
        return self.topics["resource", resource] if "/" in resource else self.changes

    def lasting(self, make: Callable[["NodeTable"], T]) -> T:
        """As `cached`, for one of the few things that are too costly to make twice."""
        if make not in self._lasting:
            self._lasting[make] = make(self)
        found: T = self._lasting[make]
        return found

    def remaining(self) -> Mask:
        """The nodes that are not lost."""
        result = np.ones(self.size, np.bool_)
        if self.lost:
            result[list(self.lost)] = False
        return result

    def allocatable(self, resource: str) -> Ints:
        return self.cached(("allocatable", resource), lambda: self.lasting(_Sizes).column(resource))

    def label(self, key: str) -> Label:
        def make() -> Label:
            numbers: dict[str, int] = {}
            rows, codes = self.lasting(_rows_by_label).get(key, []), np.full(self.size, -1)
            codes[rows] = [numbers.setdefault(self.nodes[row].labels[key], len(numbers)) for row in rows]
            return Label(np.where(codes < 0, len(numbers), codes), numbers, codes >= 0)

        return self.cached(("label", key), make)

    def matching(self, selector: Selector) -> Mask:
        """The nodes whose labels match."""
        result = np.ones(self.size, np.bool_)
        for requirement in selector:
            result &= self.cached(requirement, partial(self._holding, requirement))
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


def _keys(template: Template) -> list[Hashable]:
    return [(space, key, None) for key in template.labels for space in (template.namespace, None)]


def _rows_by_key(mappings: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, keys in enumerate(mappings):
        for key in keys:
            rows[key].append(row)
    return rows


class _Sizes:
    """Nodes of one size share their allocatable, so each size is read once."""

    def __init__(self, table: NodeTable) -> None:
        sizes = {id(node.allocatable): node.allocatable for node in table.nodes}
        numbers = dict(zip(sizes, range(len(sizes)), strict=True))
        self._sizes, self._having = list(sizes.values()), _rows_by_key(sizes.values())
        self._codes = np.array([numbers[id(node.allocatable)] for node in table.nodes], np.int64)

    def column(self, resource: str) -> Ints:
        amounts, having = np.zeros(len(self._sizes), np.int64), self._having.get(resource, [])
        amounts[having] = [self._sizes[number][resource] for number in having]
        return amounts[self._codes]


def _rows_by_label(table: NodeTable) -> dict[str, list[int]]:
    return _rows_by_key(node.labels for node in table.nodes)


def _zones_in_turn(nodes: Iterable[Node]) -> list[Node]:
    """The order in which the scheduler looks at nodes: one from each zone, round and round."""
    zones: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in nodes:
        label = node.labels.get
        region = label("failure-domain.beta.kubernetes.io/region", label("topology.kubernetes.io/region", ""))
        zones[region, label("failure-domain.beta.kubernetes.io/zone", label(ZONE, ""))].append(node)
    return [node for turn in zip_longest(*zones.values()) for node in turn if node is not None]
