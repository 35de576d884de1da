"""What --feature-gates and --emulated-version make of the gates that matter to the scheduler."""

import re
from collections.abc import Sequence
from functools import cache

from labctl.errors import InputError
from labctl.kube.encoding import gotext
from labctl.kube.versions.history import GATES, has, stage

ON_BY_DEFAULT = ("beta", "stable", "locked")
OLDEST_EMULATED = 31
EMULATION_REACH = 3


@cache
def defaults(minor: int) -> dict[str, bool]:
    return {gate: stage(minor, gate) in ON_BY_DEFAULT for gate in GATES}


def changed(minor: int, feature_gates: Sequence[str], emulated_versions: Sequence[str]) -> dict[str, bool]:
    """The gates that those flags' values move off their defaults. An InputError has the binary's refusal."""
    emulated = _emulated(minor, emulated_versions)
    wanted = asked(minor, feature_gates)
    values = {gate: _value(gate, wanted, minor, emulated) for gate in GATES}
    return {gate: values[gate] for gate, default in defaults(minor).items() if values[gate] != default}


def _value(gate: str, asked: dict[str, bool], minor: int, emulated: int) -> bool:
    now = stage(emulated, gate) if stage(minor, gate) != "absent" else "absent"
    if gate not in asked:
        group = {"alpha": "AllAlpha", "beta": "AllBeta", "beta, off": "AllBeta"}.get(now, gate)
        return asked.get(group, now in ON_BY_DEFAULT)
    if stage(minor, gate) == "absent":
        raise InputError(f"unrecognized feature gate: {gate}")
    refusal = f"cannot set feature gate {gate} to {gotext.quote(asked[gate])}, feature is"
    if now == "absent":
        raise InputError(f"{refusal} PreAlpha at emulated version 1.{emulated}")
    if now == "locked" and not asked[gate]:
        raise InputError(f"{refusal} locked to true")
    return asked[gate]


def asked(minor: int, values: Sequence[str]) -> dict[str, bool]:
    """Every gate that the values of --feature-gates name, known or not."""
    pairs = [pair.strip() for value in values for pair in value.split(",") if pair]
    if has(minor, "feature gates name a component"):
        if len({pair.startswith("kube:") for pair in pairs}) > 1:
            raise InputError("set kube feature gates with default empty prefix or kube: prefix consistently")
        pairs = [pair.removeprefix("kube:") for pair in pairs]
    found = {}
    for pair in pairs:
        gate, equals, value = (part.strip() for part in pair.partition("="))
        if not gate.isalnum():
            raise InputError(f"unrecognized feature gate: {gate}")
        if not equals:
            raise InputError(f"missing bool value for {gate}")
        try:
            found[gate] = gotext.boolean(value)
        except ValueError as error:
            raise InputError(f"invalid value of {gate}={value}, err: {error}") from None
    return found


def _emulated(minor: int, values: Sequence[str]) -> int:
    versions = [version.strip() for value in values for version in value.split(",") if value]
    if not versions:
        return minor
    if len(versions) > 1:
        raise InputError(f"duplicate version flag, {' and '.join(versions)}")
    found = re.fullmatch(r"(?:kube *= *)?v?1\.([0-9]{1,3})(?:\.0)?", versions[0])
    if not found:
        raise InputError(f"--emulated-version must be a major and a minor version, got: {versions[0]}")
    oldest = max(OLDEST_EMULATED, minor - EMULATION_REACH)
    if not oldest <= int(found[1]) <= minor:
        raise InputError(f"emulation version 1.{found[1]} is not between [1.{oldest}, 1.{minor}.0]")
    return int(found[1])
