"""Checks an object's fields against `schema_table.py`: their names, their types, and the rules on their values."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec

from labctl.common.errors import suggestion
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Object
from labctl.kube.validation.errors import required, unsupported
from labctl.kube.validation.schema_rules import RULES, check_strict_variable_name
from labctl.kube.validation.schema_table import KINDS, TYPES
from labctl.kube.validation.schema_values import MAY_GAIN_VALUES, VALUES, text
from labctl.kube.versions.releases import Release


class Fields(NamedTuple):
    """The fields of one type in the table."""

    types: dict[str, str]
    required: list[str]


def check(obj: Object, release: Release) -> list[str]:
    """Raise a FieldError for an object's first invalid field, and otherwise describe its unknown fields.

    Whether those are refused depends on the client. Of a kind that is not in the table, only the metadata is checked.
    A release that is newer than the table may have other fields and choices, so there any of them passes.
    """
    checker = _Checker(release)
    if (kind := f"{obj.get('apiVersion')} {obj['kind']}") in KINDS:
        checker.check_fields(obj, kind, "")
    elif obj.get("metadata") is not None:
        checker.check_fields(obj["metadata"], "Metadata", "metadata")
    return checker.unknown


@cache
def fields_of(name: str) -> Fields:
    """Parse the table's entry for a type or a kind."""
    entry = TYPES.get(name) or f"apiVersion,kind,status:any metadata:Metadata {KINDS[name]}"
    groups = (group.split(":") for group in entry.split())
    found = {field: shape for names, shape in groups for field in names.split(",")}
    return Fields(
        {field.rstrip("!"): shape for field, shape in found.items()}, [each[:-1] for each in found if "!" in each]
    )


class _Checker:
    """Walks through an object, and collects a description of each unknown field."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self.unknown: list[str] = []

    def check_fields(self, value: Any, shape: str, path: str) -> None:
        given: Object = value if type(value) is dict else convert(value, Object, path)
        fields, prefix, has_newer_field = fields_of(shape), path and f"{path}.", False
        for name, item in given.items():
            if item is None:  # kubectl drops a null, even in a field that does not exist
                continue
            if name in fields.types:
                self._check_value(item, fields.types[name], prefix + name)
            elif self._release.is_newer_than_proved:
                has_newer_field = True
            else:
                self.unknown.append(f'unknown field "{prefix}{name}"{suggestion(name, fields.types)}')
        if has_newer_field:  # it may take the place of a required field, or be one more of several alternatives
            return
        for name in fields.required:
            if given.get(name) in (None, "", []):
                raise required(prefix + name)
        if rule := RULES.get(shape):
            rule(given, path)
        if shape == "Variable" and not self._release.relaxed_env_names:
            check_strict_variable_name(given, path)

    def _check_value(self, value: Any, shape: str, path: str) -> None:
        if shape.startswith("["):
            shape = shape[1:-1]
            empty: object = {} if shape in TYPES else 0 if shape == "id" else ""  # what the API server makes of a null
            for index, item in enumerate(convert(value, list[Any], path)):
                self._check_value(empty if item is None else item, shape, f"{path}[{index}]")
        elif shape == "PodSpec":
            self.unknown += _check_pod_spec(msgspec.json.encode(value), path, self._release)
        elif shape in TYPES:
            self.check_fields(value, shape, path)
        elif ("|" in shape or shape in MAY_GAIN_VALUES) and self._release.is_newer_than_proved:
            text(value, path)
        elif shape in VALUES:
            VALUES[shape](value, path)
        elif text(value, path) not in shape.split("|"):
            raise unsupported(path, value, *filter(None, shape.split("|")))


@lru_cache(maxsize=256)
def _check_pod_spec(json: bytes, path: str, release: Release) -> list[str]:
    """Check a pod spec that is given as JSON, so that the cache can skip one that has already passed."""
    checker = _Checker(release)
    checker.check_fields(msgspec.json.decode(json), "PodSpec", path)
    return checker.unknown
