"""Moving the scheduler's command-line flags into its config file, and applying a change to that file's document."""

import math
from collections.abc import Iterator
from typing import Any

from labctl.common.errors import InputError
from labctl.kube.component import flags
from labctl.kube.component.startup import resolved
from labctl.kube.component.staticpod import StaticPod
from labctl.kube.config import Config
from labctl.kube.encoding import gotext
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, Object
from labctl.surgery.editing import fields
from labctl.surgery.editing.change import Move, SettingsChange
from labctl.surgery.editing.fields import MISSING

KUBECONFIG = flags.FIELDS["kubeconfig"]


def movable(pod: StaticPod, has_config: bool) -> list[flags.Flag]:
    """Return the flags to move into the config file.

    If the pod already has --config, the flags that the scheduler then ignores are left out, because copying them would
    change its behaviour.
    """
    found = []
    for flag in _mapped(pod):
        if has_config and not flags.beats_config(flag.name):
            continue
        if resolved(pod, flag):
            found.append(flag)
        elif not flags.beats_config(flag.name):
            raise InputError(
                f"--{flag.name}={flag.text} takes its value from a variable that only the kubelet can resolve,"
                " and a config file cannot do that. Give the flag a literal value first"
            )
    return found


def with_moved(document: Object, moving: list[flags.Flag]) -> Object:
    for flag in moving:
        document = fields.with_field(document, flags.FIELDS[flag.name], _as_written(flag))
    return document


def with_settings_of(new: Object, old: Object) -> Object:
    """Return the new config with the old one's values for any flag-equivalent fields that it leaves unset."""
    for field in flags.FIELDS.values():
        if fields.get(new, field) in (MISSING, None, ""):
            new = fields.with_field(new, field, fields.get(old, field))
    return new


def with_change(document: Object, change: SettingsChange) -> Object:
    for path in change.unset:
        if fields.get(document, path) is MISSING:
            fields.check_spelling(path)
        document = fields.with_field(document, path, MISSING)
    for path, value in _assignments(change).items():
        document = fields.with_field(document, path, value)
    return document


def with_kubeconfig(document: Object, pod: StaticPod) -> Object:
    """Return the config with clientConnection.kubeconfig filled in from the pod's flags, if it is missing.

    With --config, the scheduler ignores --kubeconfig, and crashes if the file has no such path.
    """
    given = flags.parse(pod.args)
    known = [given.get(name) for name in ("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig")]
    if fields.get(document, KUBECONFIG) not in (MISSING, None, "") or given.get("master") or not any(known):
        return document
    return fields.with_field(document, KUBECONFIG, next(filter(None, known)))


def outcomes(pod: StaticPod, moving: list[flags.Flag], document: Object) -> Iterator[Move]:
    for flag in _mapped(pod):
        field = flags.FIELDS[flag.name]
        if flag not in moving:
            yield Move(f"--{flag.name}", flag.text, field, "kept" if flags.beats_config(flag.name) else "ignored")
        else:
            holds = fields.get(document, field) == _as_written(flag)
            yield Move(f"--{flag.name}", flag.text, field, "moved" if holds else "overridden")


def warnings(moves: list[Move], config: Config) -> Iterator[str]:
    for move in moves:
        flag, value = f"{move.flag}={move.value}", fields.get(config.document, move.field)
        if move.outcome == "kept":
            yield f"{flag} stays a flag, since only the kubelet knows its value, and it wins over {move.field}"
        elif flags.READERS[move.flag.removeprefix("--")](move.value) == value:
            continue
        elif move.outcome == "ignored":
            yield f"{flag} is ignored beside --config, and was not copied: {move.field} is {gotext.quote(value)}"
        elif move.outcome == "moved":
            yield f"{flag} becomes {gotext.quote(value)}: in a file, zero or empty means the default"


def _mapped(pod: StaticPod) -> list[flags.Flag]:
    given = flags.parse(pod.args)
    return [flag for name in flags.FIELDS if (flag := given.last(name))]


def _as_written(flag: flags.Flag) -> Any:
    value = flag.value
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"--{flag.name}={flag.text} cannot be written in a config file. Give it a finite value first")
    return flag.text if isinstance(value, str) else value


def _assignments(change: SettingsChange) -> dict[str, Any]:
    named = ({"schedulerName": DEFAULT_SCHEDULER} | profile for profile in change.profiles)
    return change.fields | {f"profiles[{profile['schedulerName']}]": profile for profile in named}
