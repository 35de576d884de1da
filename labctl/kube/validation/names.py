"""Validation of object names, labels and label selectors."""

import re
from collections.abc import Hashable, Iterable
from functools import lru_cache

from labctl.kube.objects.fields import FieldError
from labctl.kube.objects.selectors import LABEL_NAME, Labels, LabelSelector, Selector
from labctl.kube.validation.errors import invalid_value, required

_is_label_key = lru_cache(1024)(re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{LABEL_NAME}").fullmatch)
_is_label_value = re.compile(f"(?:{LABEL_NAME})?").fullmatch
_LABEL = "[a-z0-9][-a-z0-9]*+(?<!-)"
_PORT_NAME_FAULTS = {
    ".{16}": "must be no more than 15 characters",
    "[^-a-z0-9]": "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)",
    "^[^a-z]*$": "must contain at least one letter (a-z)",
    "--": "must not contain consecutive hyphens",
    "^-|-$": "must not begin or end with a hyphen",
}
_SHAPES = {
    "label": (re.compile(_LABEL), 63, "'-'"),
    "subdomain": (re.compile(rf"{_LABEL}(?:\.{_LABEL})*"), 253, "'-' or '.'"),
}


def check_name(name: str, field: str, shape: str, longest: int | None = None) -> None:
    """Refuse a name that is not an RFC 1123 `label` or `subdomain`, as `shape` chooses."""
    pattern, most, marks = _SHAPES[shape]
    if not name:
        raise required(field)
    if len(name) > (longest or most):
        raise invalid_value(field, name, f"must be no more than {longest or most} characters")
    if not pattern.fullmatch(name):
        letters = f"must consist of lower case alphanumeric characters{' or' if shape == 'label' else ','} {marks}"
        ends = "must start and end with an alphanumeric character"
        raise invalid_value(field, name, f"a lowercase RFC 1123 {shape} {letters}, and {ends}")


@lru_cache(maxsize=256)
def check_namespace(name: str) -> None:
    check_name(name or "default", "metadata.namespace", "label")


def check_port_name(name: str, field: str) -> None:
    for fault, problem in _PORT_NAME_FAULTS.items() if name else ():
        if re.search(fault, name):
            raise invalid_value(field, name, problem)


def check_unique(values: Iterable[tuple[str, Hashable]]) -> None:
    """Refuse a repeated value among these pairs of field and value. Empty values may repeat."""
    seen = set()
    for field, value in values:
        if value and value in seen:
            raise FieldError(field, f'Duplicate value: "{value}"')
        seen.add(value)


def check_labels(labels: Labels, path: str) -> None:
    for key, value in labels.items():
        check_label_key(key, path)
        if not _is_label_value(value):
            raise FieldError(f"{path}.{key}", f'"{value}" is not a valid label value')


def check_label_key(key: str, path: str) -> None:
    if not _is_label_key(key):
        raise FieldError(path, f'"{key}" is not a valid label key')


def check_selector(selector: LabelSelector | None, path: str) -> None:
    if selector is None:
        return
    check_labels(selector.match_labels, f"{path}.matchLabels")
    if selector.match_expressions:
        operators = "In", "NotIn", "Exists", "DoesNotExist"
        check_requirements(selector.match_expressions, operators, f"{path}.matchExpressions")


def check_requirements(requirements: Selector, operators: tuple[str, ...], path: str) -> None:
    for index, each in enumerate(requirements):
        where = f"{path}[{index}]"
        check_label_key(each.key, f"{where}.key")
        if each.operator not in operators:
            raise FieldError(f"{where}.operator", f'"{each.operator}" is not one of {", ".join(operators)}')
        if each.operator in ("Gt", "Lt") and len(each.values) != 1:
            raise FieldError(f"{where}.values", f"{each.operator} takes exactly one value")
        if bool(each.values) == (each.operator in ("Exists", "DoesNotExist")):
            raise FieldError(
                f"{where}.values", f"{each.operator} takes {'no' if each.values else 'one or more'} values"
            )
