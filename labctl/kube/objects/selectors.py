"""Label selectors and node selectors: their fields, and what they match."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, Literal, TypeVar

from msgspec import Struct

LABEL_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"  # matches a label value, or a key without its prefix

MOST_EXCLUSIONS = 3  # the most NotIn requirements that `without_exclusions` expands. Each doubles its result

T = TypeVar("T")

Labels = Mapping[str, str]
Anchor = tuple[str, str] | None  # the label under which an item is indexed, or None if it needs no label


class Strict(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The base of types that refuse unknown fields, because a misspelt field there would change scheduling."""


class Requirement(Strict, frozen=True):
    """One entry of a selector's matchExpressions."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def holds(self, value: str | None) -> bool:
        """Whether a label's value meets the requirement. `value` is None if the label is missing."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not is_integer(value) or not is_integer(self.values[0]):
            return False
        return int(value) > int(self.values[0]) if self.operator == "Gt" else int(value) < int(self.values[0])


Selector = tuple[Requirement, ...]
"""Requirements that must all hold, so an empty selector matches everything. None in its place matches nothing."""


class LabelSelector(Strict, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: Selector = ()


class NodeSelectorTerm(Strict, frozen=True):
    match_expressions: Selector = ()
    match_fields: Selector = ()  # the only field is the node's name


class NodeSelector(Strict, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def selects(self, name: str, labels: Labels) -> bool:
        """Whether any term matches the node. An empty term matches no node."""
        return any(
            (term.match_expressions or term.match_fields)
            and matches(term.match_expressions, labels)
            and all(field.holds(name) for field in term.match_fields)
            for term in self.node_selector_terms
        )


def is_integer(text: str) -> bool:
    return re.fullmatch(r"[+-]?[0-9]{1,18}", text) is not None


def equal_to(labels: Labels) -> Selector:
    """Return the selector that requires all of these labels."""
    return tuple([Requirement(key, "In", (value,)) for key, value in labels.items()])


def flatten(selector: LabelSelector | None) -> Selector | None:
    """Return a label selector's matchLabels and matchExpressions as one tuple of requirements."""
    return None if selector is None else equal_to(selector.match_labels) + selector.match_expressions


def matches(selector: Selector | None, labels: Labels) -> bool:
    for each in selector or ():
        if not each.holds(labels.get(each.key)):
            return False
    return selector is not None


def written(selector: Selector | None) -> str:
    """Format a selector in the syntax of `kubectl -l`."""
    if not selector:
        return "no selector" if selector is None else "any labels"
    return ",".join(map(_written, selector))


def _written(each: Requirement) -> str:
    key, operator, values = each.key, each.operator, ",".join(each.values)
    if operator in ("Exists", "DoesNotExist"):
        return key if operator == "Exists" else f"!{key}"
    if len(each.values) == 1:
        return key + {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[operator] + values
    return f"{key} {operator.lower()} ({values})"


def _choices(selector: Selector | None) -> list[list[Anchor]]:
    """Return the labels that each In requirement accepts. A matching object has exactly one label of each list."""
    lists = (each for each in selector or () if each.operator == "In")
    return [[(each.key, value) for value in dict.fromkeys(each.values)] for each in lists]


def anchors(selector: Selector | None) -> list[Anchor]:
    """Return a short list of labels, of which every object that the selector matches has exactly one.

    The list is [None] if the selector has no In requirement.
    """
    return min(_choices(selector), key=len, default=[None])


def without_exclusions(selector: Selector | None) -> list[tuple[Selector | None, int]]:
    """Expand a selector by inclusion-exclusion into selectors without NotIn, each with a sign of 1 or -1.

    For any labels, the signs of the matching selectors add up to 1 if the original matches, and to 0 if not. A selector
    with more than `MOST_EXCLUSIONS` NotIn requirements is returned unchanged.
    """
    excluded = [each for each in selector or () if each.operator == "NotIn"]
    if selector is None or not 0 < len(excluded) <= MOST_EXCLUSIONS:
        return [(selector, 1)]
    parts = [(tuple(each for each in selector if each.operator != "NotIn"), 1)]
    for each in excluded:
        parts += [((*part, Requirement(each.key, "In", each.values)), -sign) for part, sign in parts]
    return [*parts]


class LabelIndex(Generic[T]):
    """An index of items that have a selector, so that a pod's labels are compared with only a few of them."""

    def __init__(self) -> None:
        self._spaces: dict[str | None, dict[Anchor | str, list[T]]] = {}
        self._has_keys = False

    def add(self, item: T, namespace: str | None, selector: Selector | None) -> None:
        """Index an item under the required label or key that has the fewest items. A namespace of None means all."""
        filed = self._spaces.setdefault(namespace, {})
        keys = [[each.key] for each in selector or () if each.operator == "Exists"]
        choices: list[Sequence[Anchor | str]] = [*_choices(selector), *keys] or [[None]]
        self._has_keys |= bool(keys)
        for label in min(choices, key=lambda labels: sum(len(filed.get(each, ())) + 1 for each in labels)):
            filed.setdefault(label, []).append(item)

    def near(self, namespace: str, labels: Labels) -> Iterator[T]:
        """Yield every item whose selector matches a pod with this namespace and labels, and perhaps some others."""
        for space in (namespace, None):
            if filed := self._spaces.get(space):
                for label in (None, *labels.items(), *labels) if self._has_keys else (None, *labels.items()):
                    yield from filed.get(label, ())


class SelectorIndex:
    """Finds the Services or budgets that select a pod, without trying each. An empty selector is never found."""

    def __init__(self, by_key: Mapping[str, Selector]) -> None:
        self._index: LabelIndex[tuple[str, Selector]] = LabelIndex()
        for key, selector in by_key.items():
            if selector:
                self._index.add((key, selector), key.partition("/")[0], selector)

    def matching(self, namespace: str, labels: Labels) -> dict[str, Selector]:
        return {key: selector for key, selector in self._index.near(namespace, labels) if matches(selector, labels)}
