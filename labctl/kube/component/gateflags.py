"""Works out a release's feature gates from the values of --feature-gates and --emulated-version."""

import re
from collections.abc import Mapping, Sequence

from labctl.common.errors import InputError, suggestion
from labctl.kube.encoding import gotext
from labctl.kube.versions import gates
from labctl.kube.versions.gates import GATES, ON_BY_DEFAULT, Stage
from labctl.kube.versions.ranges import OLDEST
from labctl.kube.versions.releases import Release

OLDEST_EMULATED = 31
EMULATION_REACH = 3
_GROUPS: dict[Stage, str] = {"alpha": "AllAlpha", "beta": "AllBeta", "beta-off": "AllBeta"}


def applied(
    release: Release, feature_gates: Sequence[str], emulated_versions: Sequence[str] = (), *, custom: bool = False
) -> Release:
    """Return the release with these flag values applied, or raise InputError with the error that the binary would give.

    Unknown gates are accepted for a `custom` binary, and for a release that labctl was not tested against. For such a
    release they are also kept in the result, so that a warning can name them.
    """
    if not (feature_gates or emulated_versions):
        return release.with_gates({})
    emulated, wanted = _emulated(release.minor, emulated_versions), asked(release, feature_gates)
    present, earlier = gates.stages(release.minor), gates.stages(emulated)
    stages = {gate: earlier.get(gate, "absent") for gate in present}
    unknown = {gate: on for gate, on in wanted.items() if gate not in stages and gate not in _GROUPS.values()}
    if unknown and release.proved and not custom:
        gate = min(unknown)
        raise InputError(f"unrecognized feature gate: {gate}{_about(gate, release.minor)}")
    values = {gate: _value(gate, stage, wanted, emulated) for gate, stage in stages.items()}
    if release.proved:
        _check_needs(values, release.minor)
    modelled = {gate: on for gate, on in values.items() if gate in GATES}
    return release.with_gates(modelled | ({} if release.proved else unknown))


def _about(gate: str, minor: int) -> str:
    if any(gate in gates.recorded(earlier) for earlier in range(OLDEST, minor)):
        return f" (removed by 1.{minor})"
    return suggestion(gate, gates.stages(minor))


def _value(gate: str, stage: Stage, wanted: Mapping[str, bool], emulated: int) -> bool:
    usual = stage in ON_BY_DEFAULT
    if gate not in wanted:
        return wanted.get(_GROUPS.get(stage, gate), usual)
    refusal = f"cannot set feature gate {gate} to {gotext.quote(wanted[gate])}, feature is"
    if stage == "absent":
        raise InputError(f"{refusal} PreAlpha at emulated version 1.{emulated}")
    if stage in ("locked", "locked-off") and wanted[gate] != usual:
        raise InputError(f"{refusal} locked to {gotext.quote(usual)}")
    return wanted[gate]


def _check_needs(values: Mapping[str, bool], minor: int) -> None:
    for gate, each in gates.recorded(minor).items():
        if values[gate] and (off := [need for need in each.needs if not values[need]]):
            raise InputError(f"{gate} is enabled, but depends on features that are disabled: [{' '.join(off)}]")


def asked(release: Release, values: Sequence[str]) -> dict[str, bool]:
    """Parse the values of --feature-gates into a map of gate names to values, including unknown gates."""
    pairs = [pair.strip() for value in values for pair in value.split(",") if pair]
    if release.gates_name_a_component:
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
