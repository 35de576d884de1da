"""A scheduler's fields, profiles and flags in one flat mapping, so that each can be compared and undone separately.

The key is a field's path, `profiles[NAME]` for a profile, or `--NAME` for a flag. None means that it is absent.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from labctl.kube.component import flags
from labctl.kube.component.staticpod import StaticPod
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, Object
from labctl.surgery.editing import fields
from labctl.surgery.editing.change import SettingsChange

Values = dict[str, Any]

PROFILE, FLAG = "profiles[", "--"
DEFAULT_PROFILE = f"{PROFILE}{DEFAULT_SCHEDULER}]"
NAMED_DEFAULT = {"schedulerName": DEFAULT_SCHEDULER}


def of_config(document: Object, prefix: str = "") -> Values:
    values: Values = {}
    for name, value in document.items():
        if name == "profiles" and isinstance(value, list) and all(isinstance(each, dict) for each in value):
            values |= {f"{PROFILE}{(NAMED_DEFAULT | each)['schedulerName']}]": each for each in value}
        elif isinstance(value, dict):
            values |= of_config(value, f"{prefix}{name}.")
        else:
            values[f"{prefix}{name}"] = value
    return values


def of_flags(pod: StaticPod, names: Iterable[str]) -> Values:
    given = flags.parse(pod.args)
    return {
        FLAG + name: ",".join(texts) if name in flags.CUMULATIVE else texts[-1]
        for name in names
        if (texts := given.all(name))
    }


def differing(before: Values, after: Values) -> dict[str, tuple[Any, Any]]:
    return {path: (before.get(path), after.get(path)) for path in before | after if before.get(path) != after.get(path)}


def is_named_by(path: str, change: SettingsChange) -> bool:
    """Whether the change sets or unsets this setting, even if the value stays the same."""
    if path.startswith(FLAG):
        return path.removeprefix(FLAG) in change.flags
    named = [*change.fields, *change.unset, *of_config({"profiles": change.profiles})]
    return change.config is not None or any(
        all(one == other for one, other in zip(fields.steps(path), fields.steps(each), strict=False)) for each in named
    )


def change_to(wanted: Mapping[str, Any], now: Values) -> SettingsChange:
    """Return the change that gives these settings the wanted values, and leaves all other settings alone."""
    values = {path: value for path, value in wanted.items() if not path.startswith((PROFILE, FLAG))}
    if any(path.startswith(PROFILE) for path in wanted):
        after = {path: value for path, value in {**now, **wanted}.items() if path.startswith(PROFILE)}
        others = any(value is not None for path, value in after.items() if path != DEFAULT_PROFILE)
        if others and DEFAULT_PROFILE in wanted and DEFAULT_PROFILE in now:
            # The default profile can be left out only when it is the only profile.
            after[DEFAULT_PROFILE] = NAMED_DEFAULT | (wanted[DEFAULT_PROFILE] or {})
        values["profiles"] = [profile for profile in after.values() if profile is not None] or None
    return SettingsChange(
        fields={path: value for path, value in values.items() if value is not None},
        unset=tuple(path for path, value in values.items() if value is None),
        flags={path.removeprefix(FLAG): value for path, value in wanted.items() if path.startswith(FLAG)},
    )
