"""Converts JSON values to typed values, with errors that name the file, the object and the field."""

import re
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from labctl.common.errors import InputError, suggestion
from labctl.kube.objects.kinds import KINDS, Object

T = TypeVar("T")


class FieldError(InputError):
    """An error in one field. A caller that knows the object and its file adds them with `blame`."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)


def blame(error: InputError, source: str, what: str) -> InputError:
    """Return the error with the file's name and the object's description put in front of its message."""
    return InputError(": ".join(part for part in (source, what, str(error)) if part))


def describe(obj: Object) -> str:
    """Return an object's kind and name for a message, such as `Pod default/web`. The object may be malformed."""
    kind, metadata = obj.get("kind"), obj.get("metadata")
    if not isinstance(metadata, dict) or not (name := metadata.get("name") or metadata.get("generateName")):
        return f"{kind} with no name"
    if kind in KINDS and KINDS[kind].namespaced:
        return f"{kind} {metadata.get('namespace') or 'default'}/{name}"
    return f"{kind} {name}"


def without_nulls(value: Any) -> Any:
    """Return a deep copy without null fields, since Kubernetes treats a null field as a missing one."""
    if isinstance(value, dict):
        return {
            key: item if type(item) is str else without_nulls(item) for key, item in value.items() if item is not None
        }
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value


def has_nulls(value: Any) -> bool:
    """Whether a value may contain a null. Text with the word "null" counts too, which keeps the test fast."""
    return b"null" in msgspec.json.encode(value)


def merge(value: Any, patch: Any) -> Any:
    """Return the result of a JSON merge patch (RFC 7386), without changing `value`."""
    if not isinstance(patch, dict):
        return without_nulls(patch)
    result = dict(value) if isinstance(value, dict) else {}
    for name, item in patch.items():
        if item is None:
            result.pop(name, None)
        else:
            result[name] = merge(result.get(name), item)
    return result


def map_at(value: Any, *path: str) -> dict[str, Any]:
    """Return the map at a path in a value that has not been validated. A missing or malformed one counts as empty."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def maps_at(value: Any, *path: str) -> list[dict[str, Any]]:
    """Return the list of maps at a path, as leniently as `map_at`."""
    items = map_at(value, *path[:-1]).get(path[-1])
    return list(map(map_at, items)) if isinstance(items, list) else []


def convert(value: Any, shape: type[T], field: str = "") -> T:
    """Convert a JSON value to a type, or raise a FieldError. `field` is the value's path, for the message."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError:
        pass  # the cause may be a null, which is rare enough to be removed only after a failure
    try:
        return msgspec.convert(without_nulls(value), shape)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        path = (field + place.rstrip("`").replace("[...]", "")).lstrip(".")
        raise FieldError(path, _reworded(problem, path.removeprefix(field), shape)) from None


def _reworded(problem: str, path: str, shape: type) -> str:
    """Reword one of msgspec's error messages for a user, with a suggestion for a misspelt field."""
    wanted = _type_at(msgspec.inspect.type_info(shape), re.findall(r"[A-Za-z]\w*", path))
    if (found := re.fullmatch("Object contains unknown field `(.*)`", problem)) and hasattr(wanted, "fields"):
        return f'unknown field "{found[1]}"' + suggestion(found[1], [field.encode_name for field in wanted.fields])
    if (found := re.fullmatch("Invalid enum value '(.*)'", problem)) and hasattr(wanted, "values"):
        return f'"{found[1]}" is not one of {", ".join(filter(None, wanted.values))}'
    if re.fullmatch("Expected `str`, got `(int|float|bool)`", problem):
        return "must be text: put the value in quotes"
    return problem.removeprefix("Object ").replace("Expected", "expected").replace("`", "")


def _type_at(info: Any, path: list[str]) -> Any:
    if isinstance(info, msgspec.inspect.UnionType):
        return _type_at(info.types[0], path)
    if isinstance(info, msgspec.inspect.CollectionType):
        return _type_at(info.item_type, path)
    if path and isinstance(info, msgspec.inspect.StructType):
        return _type_at({field.encode_name: field.type for field in info.fields}.get(path[0]), path[1:])
    return info


def plain(value: Any) -> Any:
    """Return a typed value as the JSON that a user would write, without the fields that have their defaults."""
    if isinstance(value, tuple | list):
        return [plain(each) for each in value]
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if not isinstance(value, Struct):
        return value
    fields = ((key, getattr(value, name), default) for name, key, default in _fields(type(value)))
    obj = {key: plain(each) for key, each, default in fields if each != default}
    # The API server adds matchLabelKeys to the selector, and refuses a new pod that has a key in both places.
    merged = [(key, "In") for key in obj.get("matchLabelKeys", ())]
    merged += [(key, "NotIn") for key in obj.get("mismatchLabelKeys", ())]
    if merged and (listed := obj.get("labelSelector", {}).get("matchExpressions")):
        obj["labelSelector"]["matchExpressions"] = [e for e in listed if (e["key"], e["operator"]) not in merged]
    return obj


@cache
def _fields(shape: type[Struct]) -> list[tuple[str, str, Any]]:
    return [
        (
            each.name,
            each.encode_name,
            each.default if each.default_factory is msgspec.NODEFAULT else each.default_factory(),
        )
        for each in msgspec.structs.fields(shape)
    ]
