"""Getting and setting config fields by path, such as `a.b`, `profiles[0]` or `pluginConfig[NodeResourcesFit]`."""

import re
from itertools import takewhile
from typing import Any

from labctl.common.errors import InputError, suggestion
from labctl.kube.config import schema
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, Object

MISSING: Any = object()
_STEP = re.compile(r"\[[^\]]+\]|[^.\[\]]+")


def steps(path: str) -> list[str]:
    """Split a path into keys and bracketed list selectors. `profiles.0` means `profiles[0]`."""
    if not re.fullmatch(r"[^.\[\]]+(\.[^.\[\]]+|\[[^\]]+\]){0,30}", path):
        raise InputError(f'"{path}" is not a field. Write it as in leaderElection.leaseDuration or profiles[0].plugins')
    return [f"[{step}]" if step.isdecimal() else step for step in _STEP.findall(path)]


def assignment(text: str) -> tuple[str, Any]:
    """Parse FIELD=VALUE from --set. The value is parsed as YAML, unless the field's type is a string."""
    path, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: expected FIELD=VALUE, such as percentageOfNodesToScore=50")
    if text.encode(errors="ignore").decode() != text:
        raise InputError(f"--set {text!a}: not UTF-8 text")
    if schema.field_types().get(steps(path)[-1]) in ("string", "duration", "bytes"):
        return path, value
    found = documents.load(value.encode(), f"--set {path}", unique_keys=True)
    if len(found) != 1:
        raise InputError(f"--set {text}: expected one value. To remove the field, use --unset {path}")
    return path, found[0]


def check_spelling(path: str) -> None:
    """Raise InputError if the path has an unknown field. Fields below `args` are not checked: a plugin may have any."""
    known = schema.field_types()
    for step in takewhile(lambda step: step != "args", steps(path)):
        if not step.startswith("[") and step not in known:
            raise InputError(f'{path}: unknown field "{step}"{suggestion(step, known)}')


def get(document: Object, path: str) -> Any:
    value: Any = document
    for step in steps(path):
        key = _key(value, step)
        if key is None:
            return MISSING
        value = value[key]
    return value


def with_field(document: Object, path: str, value: Any) -> Object:
    """Return a copy of the document with the field set, or removed if the value is MISSING."""
    parts = steps(path)
    if value is MISSING and get(document, path) is MISSING:
        return document
    if (
        parts[0] == "profiles"
        and parts[1:]
        and value is not MISSING
        and _key(document.get("profiles"), parts[1]) is None
    ):
        document = _with_default_profile(document, parts[1])
    changed: Object = _with(document, parts, value, path, "name")
    return changed


def _with_default_profile(document: Object, new: str) -> Object:
    """Name the default-scheduler profile before a second is added. Only a single profile may omit its name."""
    profiles = document.get("profiles") or [{}]
    if new == "[0]" or not isinstance(profiles, list) or len(profiles) > 1 or not isinstance(profiles[0], dict):
        return document
    return document | {"profiles": [{"schedulerName": DEFAULT_SCHEDULER} | profiles[0]]}


def _with(container: Any, parts: list[str], value: Any, path: str, naming_key: str) -> Any:
    if not parts:
        return value
    step, kind = parts[0], list if parts[0].startswith("[") else dict
    if not isinstance(container, kind | None):
        raise InputError(f"{path}: {step} needs a {'list' if kind is list else 'mapping'} before it")
    copy: Any = kind(container or ())
    key = _key(copy, step)
    if key is None:
        key = _added(copy, step, path, naming_key)
    copy[key] = _with(copy[key], parts[1:], value, path, "schedulerName" if step == "profiles" else "name")
    if copy[key] is MISSING:
        del copy[key]
    return copy


def _added(container: Any, step: str, path: str, naming_key: str) -> int | str:
    if isinstance(container, dict):
        container[step] = None
        return step
    selector = step[1:-1]
    if selector.isdecimal() and selector != str(len(container)):
        raise InputError(f"{path}: the list has {len(container)} items, so the next is [{len(container)}]")
    container.append(None if selector.isdecimal() else {naming_key: selector})
    return len(container) - 1


def _key(container: Any, step: str) -> int | str | None:
    """Return the key or index that `step` selects in the container, or None if there is no such entry."""
    if not step.startswith("["):
        return step if isinstance(container, dict) and step in container else None
    for index, item in enumerate(container if isinstance(container, list) else ()):
        name = item.get("name", item.get("schedulerName", DEFAULT_SCHEDULER)) if isinstance(item, dict) else item
        if step[1:-1] in (str(index), name):
            return index
    return None
