"""Checks an object's fields against `schema_table.py`: their names, their types, and the rules on their values."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec

from labctl.common.errors import suggestion
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Object
from labctl.kube.validation.errors import required, unsupported
from labctl.kube.validation.schema_rules import RULES
from labctl.kube.validation.schema_table import KINDS, TYPES
from labctl.kube.validation.schema_values import VALUES, text


class Fields(NamedTuple):
    """The fields of one type in the table."""

    types: dict[str, str]
    needed: list[str]


def check(obj: Object) -> list[str]:
    """Raise a FieldError for an object's first invalid field, and otherwise describe its unknown fields.

    Whether those are refused depends on the client. Of a kind that is not in the table, only the metadata is checked.
    """
    unknown: list[str] = []
    if (kind := f"{obj.get('apiVersion')} {obj['kind']}") in KINDS:
        _check_fields(obj, kind, "", unknown)
    elif obj.get("metadata") is not None:
        _check_fields(obj["metadata"], "Metadata", "metadata", unknown)
    return unknown


@cache
def fields_of(name: str) -> Fields:
    """Parse the table's entry for a type or a kind."""
    entry = TYPES.get(name) or f"apiVersion,kind,status:any metadata:Metadata {KINDS[name]}"
    groups = (group.split(":") for group in entry.split())
    found = {field: shape for names, shape in groups for field in names.split(",")}
    return Fields(
        {field.rstrip("!"): shape for field, shape in found.items()}, [each[:-1] for each in found if "!" in each]
    )


def _check(value: Any, shape: str, path: str, unknown: list[str]) -> None:
    if check_value := VALUES.get(shape):
        check_value(value, path)
    elif shape == "PodSpec":
        unknown += _checked_pod_spec(msgspec.json.encode(value), path)
    elif shape in TYPES:
        _check_fields(value, shape, path, unknown)
    elif shape.startswith("["):
        shape = shape[1:-1]
        for index, item in enumerate(convert(value, list[Any], path)):
            empty: object = {} if shape in TYPES else 0 if shape == "id" else ""  # what the API server makes of a null
            _check(empty if item is None else item, shape, f"{path}[{index}]", unknown)
    elif text(value, path) not in shape.split("|"):
        raise unsupported(path, value, *filter(None, shape.split("|")))


@lru_cache(maxsize=256)
def _checked_pod_spec(json: bytes, path: str) -> list[str]:
    """Check a pod spec that is given as JSON, so that the cache can skip one that has already passed."""
    unknown: list[str] = []
    _check_fields(msgspec.json.decode(json), "PodSpec", path, unknown)
    return unknown


def _check_fields(value: Any, shape: str, path: str, unknown: list[str]) -> None:
    given: Object = value if type(value) is dict else convert(value, Object, path)
    (types, needed), prefix = fields_of(shape), path and f"{path}."
    for name, item in given.items():
        if item is None:  # kubectl drops a null, even in a field that does not exist
            continue
        if name in types:
            _check(item, types[name], prefix + name, unknown)
        else:
            unknown.append(f'unknown field "{prefix}{name}"{suggestion(name, types)}')
    for name in needed:
        if given.get(name) in (None, "", []):
            raise required(prefix + name)
    if rule := RULES.get(shape):
        rule(given, path)
