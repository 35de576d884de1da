"""Removes the fields and enum values that the simulator does not know from an object.

In a user's own file they are mistakes. But an object from an API server, or one written for a release newer than those
that labctl was tested against, may have features that labctl does not know yet.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from msgspec import inspect

_type_info = cache(inspect.type_info)


def remove_unknown(value: Any, shape: Any, path: str) -> list[str]:
    """Remove in place the fields and enum values that the type `shape` does not know, and describe each."""
    return list(_walk(value, _type_info(shape), path))


def _walk(value: Any, info: inspect.Type, path: str) -> Iterator[str]:
    if isinstance(info, inspect.UnionType):
        yield from _walk(value, info.types[0], path)
    elif isinstance(info, inspect.CollectionType) and isinstance(value, list):
        for index, item in enumerate(list(value)):
            choices = _unknown_choices(item, info.item_type)
            if choices and getattr(info.item_type, "forbid_unknown_fields", False):
                yield from (_choice(item, key, f"{path}[{index}]") for key in choices)
                value.remove(item)  # drop the whole item: a toleration, say, means nothing without its operator
            else:
                yield from _walk(item, info.item_type, f"{path}[{index}]")
    elif isinstance(info, inspect.StructType) and isinstance(value, dict):
        fields, choices = {field.encode_name: field.type for field in info.fields}, _unknown_choices(value, info)
        for key in list(value):
            if key in choices or (key not in fields and info.forbid_unknown_fields):
                yield _choice(value, key, path) if key in choices else field(path, key)
                del value[key]
            elif key in fields:
                yield from _walk(value[key], fields[key], f"{path}.{key}")


def _unknown_choices(value: Any, info: inspect.Type) -> list[str]:
    """Return the names of the enum fields in `value` that have an unknown value."""
    if not (isinstance(value, dict) and isinstance(info, inspect.StructType)):
        return []
    types = {each.encode_name: getattr(each.type, "types", [each.type])[0] for each in info.fields}
    return [
        key
        for key, type in types.items()
        if isinstance(type, inspect.LiteralType) and isinstance(value.get(key), str) and value[key] not in type.values
    ]


def _choice(value: Any, key: str, path: str) -> str:
    return f"the unknown {key} {value[key]} ({path.lstrip('.')})"


def field(path: str, name: str) -> str:
    return f"the unknown field {f'{path}.{name}'.lstrip('.')}"
