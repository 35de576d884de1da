"""The node table: node data as arrays with one row per node, and the log of pod changes that keeps counts current."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from itertools import zip_longest
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template, Term
from labctl.kube.objects.selectors import LabelIndex, Requirement, Selector, without_exclusions
from labctl.kube.objects.types import ZONE

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

K = TypeVar("K")
T = TypeVar("T")
V = TypeVar("V")

CACHED_BYTES = 32_000_000
SMALLEST_ENTRY = 2000  # bytes, for the Python objects around a small array


class PodChange(NamedTuple):
    """A log entry: a pod of this template was added to the node in this row, or removed from it."""

    row: int
    template: Template
    sign: int  # 1 for added, -1 for removed


class _LabelRoute(NamedTuple):
    """The logs of the selectors that may match some labels, and the template that stands for those labels in them."""

    template: Template
    logs: list[list[PodChange]]


class _Route(NamedTuple):
    """The logs that record the changes of one template's pods."""

    logs: list[list[PodChange]]
    by_labels: _LabelRoute


class Recent(Generic[K, T]):
    """An approximate LRU cache of about `size` bytes. A value without `nbytes` counts as one integer for each node."""

    def __init__(self, nodes: int, size: int) -> None:
        self._usual = 8 * max(nodes, 2000)
        self._most, self._used = max(size // 2, 100 * self._usual), 0  # for the young generation
        self._young: dict[K, T] = {}
        self._old: dict[K, T] = {}

    def get(self, key: K) -> T | None:
        found = self._young.get(key)
        if found is None and self._old and (found := self._old.pop(key, None)) is not None:
            self.keep(key, found)
        return found

    def of(self: "Recent[K, Any]", key: K, make: Callable[[], V]) -> V:
        """Return the cached value for the key, calling `make` to create it if it is missing."""
        found: V | None = self.get(key)
        if found is None:
            self.keep(key, found := make())
        return found

    def keep(self, key: K, value: T) -> T:
        if self._used >= self._most:
            self._young, self._old, self._used = {}, self._young, 0
        self._young[key] = value
        self._used += self._size(value)
        return value

    def discard(self, key: K) -> None:
        if (value := self._young.pop(key, None)) is not None:
            self._used -= self._size(value)
        self._old.pop(key, None)

    def clear(self) -> None:
        self._young, self._old, self._used = {}, {}, 0

    def _size(self, value: T) -> int:
        return max(getattr(value, "nbytes", self._usual), SMALLEST_ENTRY)


class Label(Struct, frozen=True):
    """The values of one label key on all nodes.

    `numbers` gives each distinct value a number, and `codes` has that number for each node row. Nodes that lack the
    label have the code `len(numbers)`.
    """

    codes: Ints
    numbers: dict[str, int]
    present: Mask


class NodeTable:
    """A fixed set of nodes with the pods on them. Each node has a row, which is its index in every per-node array.

    The scheduler builds a new table whenever a node changes.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = _zones_in_turn(nodes)
        self.names = [node.name for node in self.nodes]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.size = len(self.nodes)
        self.lost: set[int] = set()  # the rows of deleted nodes that `Scheduler.keep_lost_nodes` keeps in the table
        self.taints_version = 0  # rises when such a table is kept although a node's taints or cordon have changed
        self.pods: list[dict[str, Pod]] = [{} for _ in self.nodes]
        self.changes: list[PodChange] = []
        self.changed_rows = array("q")  # the row of each entry in `changes`
        # `changes` split into smaller logs by topic, so that a tally reads only the changes that can affect it. A topic
        # is a namespace, a label selector requirement (in one namespace or in all), a host port, an extended resource
        # or an affinity term.
        self.topics: dict[Hashable, list[PodChange]] = defaultdict(list)
        # The affinity terms of all pods. A term that excludes a label value, as mismatchLabelKeys does, selects nearly
        # all pods and would be slow to count. It goes into `excluding`, and `terms` gets its `parts` instead: one broad
        # term that many pods share, and narrow terms to subtract from it.
        self.terms: LabelIndex[Term] = LabelIndex()
        self.excluding: LabelIndex[Term] = LabelIndex()
        self.term_count = 0
        self.term_keys: set[str] = set()  # the label keys that the terms' selectors read
        self.parts: dict[Term, list[tuple[Term, int]]] = {}  # each part with its sign, 1 or -1
        self.templates: list[Template] = []  # a template's number is its index here plus 1
        self.numbers: dict[Template, int] = {}
        self.lowest_priority = math.inf  # the lowest priority in `templates`
        # For each label, the logs of the `In` requirements with several values that include it.
        self._unions: dict[Hashable, list[list[PodChange]]] = defaultdict(list)
        self._logs_keys = False  # whether label keys are topics too, which only `Exists` selectors need
        self._routes: dict[Template, _Route] = {}
        self._label_routes: dict[Hashable, _LabelRoute] = {}
        self._lasting: dict[Hashable, Any] = {}
        self.cached = Recent[Hashable, Any](self.size, CACHED_BYTES).of
        """`cached(key, make)` returns a value derived from the nodes, shared by all callers that use the same key."""

    def register(self, template: Template) -> bool:
        """Number a template before any of its pods is placed, and return whether it has a new affinity term."""
        if template in self.numbers:
            return False
        self.templates.append(template)
        self.numbers[template] = len(self.templates)
        self.lowest_priority, novel = min(self.lowest_priority, template.priority), False
        for term in template.terms:
            if term not in self.topics:
                novel = True
                self._index_term(term)
        return novel

    def _index_term(self, term: Term) -> None:
        self.topics[term], index = [], self.terms
        self.term_count += 1
        self.term_keys.update(each.key for each in term.selector or ())
        if len(selectors := without_exclusions(term.selector)) > 1:
            self.parts[term] = [(term._replace(selector=selector), sign) for selector, sign in selectors]
            index = self.excluding
            for part, _ in self.parts[term]:
                if part not in self.topics:
                    self._index_term(part)
        for namespace in term.namespaces if term.namespace_selector is None else [None]:
            index.add(term, namespace, term.selector)

    def terms_in_parts(self, template: Template) -> dict[Term, int]:
        """Return a registered template's affinity terms and weights, with excluding terms split into their `parts`."""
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
        logs, (alike, label_logs) = self._routes.get(template) or self._route(template)
        change = PodChange(row, template, sign)
        for log in logs:
            log.append(change)
        if alike is not template:
            change = PodChange(row, alike, sign)
        for log in label_logs:
            log.append(change)
        self.changed_rows.append(row)

    def _route(self, template: Template) -> _Route:
        ports = {port.host_port for port in template.demand.host_ports}
        extended = [("resource", name) for name in template.demand.for_fit_once_bound if "/" in name]
        terms = template.terms | self.terms_in_parts(template) if self.parts else template.terms
        logs = [self.changes, *map(self.topics.__getitem__, (*ports, *extended, *terms))]
        key = template.namespace, template.terminating, *template.labels.items()
        if key not in self._label_routes:
            self._label_routes[key] = _LabelRoute(template, self._label_logs(template))
        route = self._routes[template] = _Route(logs, self._label_routes[key])
        return route

    def _label_logs(self, template: Template) -> list[list[PodChange]]:
        labels = [(space, *label) for label in template.labels.items() for space in (template.namespace, None)]
        topics = None, template.namespace, *labels, *(_keys(template) if self._logs_keys else ())
        unions = [union for label in labels for union in self._unions.get(label, ())] if self._unions else []
        return [*map(self.topics.__getitem__, topics), *unions]

    def _forget_routes(self) -> None:
        self._routes.clear()
        self._label_routes.clear()

    def log_for(self, selector: Selector | None, namespace: str | None) -> list[PodChange]:
        """Return the shortest log that includes all pods matching the selector. A namespace of None means all.

        Its entries give only a pod's namespace, labels and `terminating` correctly. Pods that agree in those share one
        template there, so that a tally matches its selector against them only once.
        """
        logs = [self._log_of(each, namespace) for each in selector or () if each.operator in ("In", "Exists")]
        return min(logs, key=len) if logs else self.topics[namespace]

    def _log_of(self, choice: Requirement, namespace: str | None) -> list[PodChange]:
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
            self._forget_routes()
        return self.topics[namespace, choice]

    def _log_keys(self) -> None:
        if not self._logs_keys:
            self._logs_keys = True
            self._forget_routes()
            for change in self.topics[None]:
                for topic in _keys(change.template):
                    self.topics[topic].append(change)

    def log_of_requests(self, resource: str) -> list[PodChange]:
        """Return a log that includes every pod that requests the resource."""
        return self.topics["resource", resource] if "/" in resource else self.changes

    def lasting(self, make: Callable[["NodeTable"], T]) -> T:
        """Return `make(self)`, computed once per table. Unlike `cached`, the value is never evicted."""
        if make not in self._lasting:
            self._lasting[make] = make(self)
        found: T = self._lasting[make]
        return found

    def remaining(self) -> Mask:
        """Return the mask of the nodes that have not been deleted (see `lost`)."""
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
        """Return the mask of the nodes whose labels match the selector."""
        result = np.ones(self.size, np.bool_)
        for requirement in selector:
            result &= self.cached(requirement, partial(self._holding, requirement))
        return result

    def _holding(self, requirement: Requirement) -> Mask:
        label = self.label(requirement.key)
        # For In and NotIn, every unlisted value has the same result as a missing label, so only listed values are
        # tested.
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
    """The nodes grouped by their allocatable resources, so that each distinct node size is read only once."""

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
    """Sort nodes into the order in which kube-scheduler searches them: round-robin across zones."""
    zones: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in nodes:
        label = node.labels.get
        region = label("failure-domain.beta.kubernetes.io/region", label("topology.kubernetes.io/region", ""))
        zones[region, label("failure-domain.beta.kubernetes.io/zone", label(ZONE, ""))].append(node)
    return [node for turn in zip_longest(*zones.values()) for node in turn if node is not None]
