"""The functions on quantities and semantic versions that Kubernetes adds to CEL.

The CEL library cannot hold Python objects, so both kinds of value are bytes: a letter for the kind, and a form of the
value in which equal values have equal text. A function raises ValueError for an argument that it cannot use.
"""

import re
from collections.abc import Callable
from typing import Any

from labctl.common.errors import InputError
from labctl.kube.objects.quantity import Quantity, scaled

_NANO = 10**9
_NUMBER = r"(?:0|[1-9][0-9]*)"
_PART = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"({_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_PART}(?:\.{_PART})*)?)(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)


def quantity(text: Quantity) -> bytes:
    try:
        return _quantity(scaled(text, 9))
    except InputError as error:
        raise ValueError(str(error)) from None


def semver(text: str, normalize: bool = False) -> bytes:
    """Parse a version. With `normalize`, it may have a `v`, leading zeros, or no minor or patch number."""
    if normalize:
        parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3]) if len(parts) == 3 or parts[-1].isdecimal() else text
    if not (found := _SEMVER.fullmatch(text)):
        raise ValueError(f'"{text}" is not a semantic version, such as 1.2.3')
    return b"V" + found[1].encode()


def _quantity(nanos: int) -> bytes:
    return b"Q%d" % nanos


def _text(value: bytes, kind: bytes) -> str:
    if value[:1] != kind:
        raise ValueError("a function got a value of the wrong type")
    return value[1:].decode()


def _nanos(value: bytes | int) -> int:
    return value * _NANO if isinstance(value, int) else int(_text(value, b"Q"))


def _precedence(value: bytes) -> tuple[Any, ...]:
    """Return a version's major, minor and patch numbers, and then what else sorts it: a pre-release comes first."""
    numbers, _, pre_release = _text(value, b"V").partition("-")
    parts = [(0, int(part)) if part.isdecimal() else (1, part) for part in pre_release.split(".")]
    return *map(int, numbers.split(".")), not pre_release, parts


def _compare(left: bytes, right: bytes) -> int:
    order: Callable[[bytes], Any] = _nanos if left[:1] == b"Q" else _precedence
    return int(order(left) > order(right)) - int(order(left) < order(right))


def _is_integer(value: bytes) -> bool:
    return _nanos(value) % _NANO == 0 and abs(_nanos(value)) // _NANO < 2**63


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return _nanos(value) // _NANO


def _parses(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def parses(*arguments: Any) -> bool:
        try:
            return bool(parse(*arguments))
        except ValueError:
            return False

    return parses


# Each signature is the name, the parameter types and the result type. A method's name starts with a dot.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity string quantity": quantity,
    "isQuantity string bool": _parses(quantity),
    "sign quantity int": lambda value: _compare(value, _quantity(0)),
    ".isInteger quantity bool": _is_integer,
    ".asInteger quantity int": _as_integer,
    ".asApproximateFloat quantity double": lambda value: _nanos(value) / _NANO,
    **{f".add quantity {kind} quantity": lambda a, b: _quantity(_nanos(a) + _nanos(b)) for kind in ("quantity", "int")},
    **{f".sub quantity {kind} quantity": lambda a, b: _quantity(_nanos(a) - _nanos(b)) for kind in ("quantity", "int")},
    **dict.fromkeys(("semver string semver", "semver string bool semver"), semver),
    **dict.fromkeys(("isSemver string bool", "isSemver string bool bool"), _parses(semver)),
    ".major semver int": lambda value: _precedence(value)[0],
    ".minor semver int": lambda value: _precedence(value)[1],
    ".patch semver int": lambda value: _precedence(value)[2],
    **{f".compareTo {kind} {kind} int": _compare for kind in ("quantity", "semver")},
    **{f".isLessThan {kind} {kind} bool": lambda a, b: _compare(a, b) < 0 for kind in ("quantity", "semver")},
    **{f".isGreaterThan {kind} {kind} bool": lambda a, b: _compare(a, b) > 0 for kind in ("quantity", "semver")},
}
