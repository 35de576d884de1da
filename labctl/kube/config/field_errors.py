"""Builds field validation errors with the same wording as Kubernetes."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence

from labctl.kube.encoding.gotext import quote
from labctl.kube.objects.selectors import LABEL_NAME

Problems = Iterator[str]

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME_RULE = "alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character"


def refuse(problems: Iterable[str], prefix: str = "") -> None:
    """Raise one ValueError that lists the distinct problems, if there are any."""
    found = list(dict.fromkeys(problems))
    if found:
        raise ValueError(prefix + (found[0] if len(found) == 1 else f"[{', '.join(found)}]"))


def invalid(path: str, value: object, why: str) -> str:
    return f"{path}: Invalid value: {quote(value)}: {why}"


def within(path: str, value: int, low: int, high: int) -> Problems:
    if not low <= value <= high:
        yield invalid(path, value, f"not in valid range [{low}, {high}]")


def one_of(path: str, value: str, choices: Sequence[str]) -> Problems:
    if value not in choices:
        yield f"{path}: Unsupported value: {quote(value)}: supported values: {', '.join(map(quote, choices))}"


def unique(path: str, values: Iterable[Hashable]) -> Problems:
    """Yield an error for each repeated value. `path` has {} in place of the index."""
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            yield f"{path.format(index)}: Duplicate value: {quote(value)}"
        seen.add(value)


def label_name(path: str, name: str) -> Problems:
    prefix, slash, rest = name.rpartition("/")
    if slash and not (len(prefix) <= 253 and re.fullmatch(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*", prefix)):
        yield invalid(path, name, "prefix part must be a lowercase RFC 1123 subdomain")
    if not re.fullmatch(LABEL_NAME, rest):
        yield invalid(path, name, f"name part must consist of {_NAME_RULE}, and be no more than 63 characters")


def label_value(path: str, value: str) -> Problems:
    if value and not re.fullmatch(LABEL_NAME, value):
        yield invalid(path, value, f"a valid label must be an empty string or consist of {_NAME_RULE}")
