"""The types of single values in `schema_table.py`. A message never quotes a ConfigMap's or a Secret's data."""

import re
from base64 import b64decode
from collections.abc import Callable
from functools import partial
from typing import Any

from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.resources import check_amounts
from labctl.kube.validation.errors import invalid_value
from labctl.kube.validation.names import check_label_key, check_labels, check_name, check_port_name

Check = Callable[[Any, str], object]  # is given a value and its path

_MAX_ANNOTATIONS, _MAX_DATA = 256 << 10, 1 << 20  # in bytes
_POD_FIELD = (
    r"metadata\.(name|namespace|uid|(labels|annotations)(\['.+'\])?)|spec\.(nodeName|host|serviceAccountName)"
    r"|status\.(host|pod)IPs?"
)


def text(value: Any, path: str) -> str:
    return value if type(value) is str else convert(value, str, path)


def _between(least: int, most: int, value: Any, path: str) -> None:
    if not least <= convert(value, int, path) <= most:
        raise invalid_value(path, value, f"must be between {least} and {most}, inclusive")


def _matching(pattern: str, problem: str, value: Any, path: str) -> None:
    if text(value, path) and not re.fullmatch(pattern, value):
        raise invalid_value(path, value, problem)


def _named(shape: str, value: Any, path: str) -> None:
    if text(value, path):
        check_name(value, path, shape)


def _port(least: int, value: Any, path: str) -> None:
    if isinstance(value, str):
        check_port_name(value, path)
    else:
        _between(least, 65535, value, path)


def _address(value: Any, path: str) -> None:
    from ipaddress import ip_address

    try:
        ip_address(re.sub(r"\b0+(?=\d)", "", text(value, path)))  # the API server allows leading zeros
    except ValueError:
        raise invalid_value(path, value, "must be a valid IP address") from None


def _texts(value: Any, path: str, most: int | None = None) -> dict[str, str]:
    """Check a map of texts, in which a null is an empty text. `most` limits the size of its values."""
    found = {
        name: "" if each is None else text(each, f"{path}.{name}")
        for name, each in convert(value, Object, path).items()
    }
    if most and sum(len(each.encode(errors="replace")) for each in found.values()) > most:
        raise FieldError(path, f"Too long: may not be more than {most} bytes")
    return found


def _annotations(value: Any, path: str) -> None:
    for name in _texts(value, path, _MAX_ANNOTATIONS):
        check_label_key(name.lower(), path)


def _files(value: Any, path: str, most: int = _MAX_DATA) -> dict[str, str]:
    found = _texts(value, path, most)
    for name in found:
        _key(name, path)
    return found


def _encoded(value: Any, path: str) -> None:
    for name, data in _files(value, path, _MAX_DATA * 3 // 2).items():  # base64 makes the data longer
        try:
            b64decode(re.sub("[\r\n]", "", data), validate=True)
        except ValueError:
            raise FieldError(f"{path}.{name}", "illegal base64 data") from None


_key = partial(
    _matching, r"[-._a-zA-Z0-9]{1,253}", "a valid key must consist of alphanumeric characters, '-', '_' or '.'"
)

MAY_GAIN_VALUES = ("podField", "resourceField")  # these are choices too, to which a later release may add

VALUES: dict[str, Check] = {
    "any": lambda value, path: None,
    "text": text,
    "bool": lambda value, path: convert(value, bool, path),
    "int": lambda value, path: convert(value, int, path),
    "count": partial(_between, 0, 2**63 - 1),
    "positive": partial(_between, 1, 2**63 - 1),
    "id": partial(_between, 0, 2**31 - 1),
    "mode": partial(_between, 0, 0o777),
    "tokenLifetime": partial(_between, 600, 2**32),
    "port": partial(_between, 1, 65535),
    "optionalPort": partial(_between, 0, 65535),
    "namedPort": partial(_port, 1),
    "targetPort": partial(_port, 0),
    "quantity": lambda value, path: check_amounts({path.rpartition(".")[2]: value}, path.rpartition(".")[0]),
    "name": partial(_named, "subdomain"),
    "namePrefix": lambda value, path: _named("subdomain", re.sub("-$", "a", text(value, path)), path),
    "fullName": lambda value, path: check_name(text(value, path), path, "subdomain"),
    "tlsHost": lambda value, path: check_name(text(value, path).removeprefix("*."), path, "subdomain"),
    "resourceField": partial(
        _matching, r"(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.+)", "unsupported resource"
    ),
    "label": partial(_named, "label"),
    "host": lambda value, path: _named("subdomain", text(value, path).removeprefix("*."), path),
    "ip": _address,
    "key": _key,
    "relative": partial(_matching, r"(?s)(?!/|(.*/)?\.\.(/|$)).*", "must be a relative path without '..'"),
    "podField": partial(_matching, _POD_FIELD, "field label not supported"),
    "texts": _texts,
    "labels": lambda value, path: check_labels(_texts(value, path), path),
    "annotations": _annotations,
    "files": _files,
    "encoded": _encoded,
}
