"""Feature gates: the stage of each gate in each release, and how the simulator handles those that affect scheduling."""

from enum import Enum, auto
from functools import cache
from typing import Literal

from msgspec import Struct

from labctl.kube.versions.gate_table import ROWS
from labctl.kube.versions.ranges import OLDEST

Stage = Literal["absent", "alpha", "beta-off", "beta", "stable", "stable-off", "locked", "locked-off"]
ON_BY_DEFAULT: tuple[Stage, ...] = ("beta", "stable", "locked")

Gate = Literal[
    "CSIMigrationPortworx",
    "CSIMigrationRBD",
    "DRADeviceBindingConditions",
    "DRAExtendedResource",
    "DRAResourceClaimDeviceStatus",
    "DRASchedulerFilterTimeout",
    "DynamicResourceAllocation",
    "GangScheduling",
    "InPlacePodLevelResourcesVerticalScaling",
    "InPlacePodVerticalScaling",
    "MatchLabelKeysInPodAffinity",
    "MatchLabelKeysInPodTopologySpread",
    "MinDomainsInPodTopologySpread",
    "NodeDeclaredFeatures",
    "NodeInclusionPolicyInPodTopologySpread",
    "OpportunisticBatching",
    "PodDisruptionConditions",
    "PodLevelResources",
    "PodSchedulingReadiness",
    "PodTopologyLabelsAdmission",
    "ReadWriteOncePod",
    "SchedulerPopFromBackoffQ",
    "SchedulerQueueingHints",
    "SidecarContainers",
    "StorageCapacityScoring",
    "TopologyAwareWorkloadScheduling",
    "VolumeAttributesClass",
    "VolumeCapacityPriority",
    "VolumeLimitScaling",
    "WorkloadAwarePreemption",
]


class Moved(Enum):
    """Whether the simulator can model a scheduler on which a gate is changed from its default."""

    FOLLOWED = auto()  # yes: the gate affects only the config or the scheduler, and both values are modelled
    SHARED = auto()  # yes, if the cluster's objects were read with the same value of the gate
    SHARED_IF_OFF = auto()  # like SHARED, but only when turned off, since the feature's early versions are not modelled
    NOT_MODELLED = auto()


class GateHistory(Struct, frozen=True):
    moved: Moved
    stages: dict[int, Stage]  # each stage, keyed by the minor version in which it began


GATES: dict[Gate, GateHistory] = {
    "CSIMigrationPortworx": GateHistory(Moved.NOT_MODELLED, {25: "beta-off", 31: "beta", 33: "locked", 36: "absent"}),
    "CSIMigrationRBD": GateHistory(Moved.NOT_MODELLED, {25: "alpha", 28: "stable-off", 31: "absent"}),
    "DRADeviceBindingConditions": GateHistory(Moved.FOLLOWED, {34: "alpha", 36: "beta"}),
    "DRAExtendedResource": GateHistory(Moved.SHARED, {34: "alpha", 36: "beta"}),
    "DRAResourceClaimDeviceStatus": GateHistory(Moved.FOLLOWED, {32: "alpha", 33: "beta"}),
    "DRASchedulerFilterTimeout": GateHistory(Moved.FOLLOWED, {34: "beta"}),
    "DynamicResourceAllocation": GateHistory(
        Moved.FOLLOWED, {26: "alpha", 32: "beta-off", 34: "stable", 35: "locked", 38: "absent"}
    ),
    "GangScheduling": GateHistory(Moved.FOLLOWED, {35: "alpha", 37: "absent"}),
    "InPlacePodLevelResourcesVerticalScaling": GateHistory(Moved.SHARED_IF_OFF, {35: "alpha", 36: "beta"}),
    "InPlacePodVerticalScaling": GateHistory(Moved.SHARED_IF_OFF, {27: "alpha", 33: "beta", 35: "locked"}),
    "MatchLabelKeysInPodAffinity": GateHistory(
        Moved.SHARED_IF_OFF, {29: "alpha", 31: "beta", 33: "locked", 38: "absent"}
    ),
    "MatchLabelKeysInPodTopologySpread": GateHistory(Moved.SHARED_IF_OFF, {25: "alpha", 27: "beta"}),
    "MinDomainsInPodTopologySpread": GateHistory(
        Moved.SHARED_IF_OFF, {25: "beta-off", 27: "beta", 30: "locked", 32: "absent"}
    ),
    "NodeDeclaredFeatures": GateHistory(Moved.SHARED, {35: "alpha", 36: "beta", 37: "locked"}),
    "NodeInclusionPolicyInPodTopologySpread": GateHistory(Moved.SHARED_IF_OFF, {25: "alpha", 26: "beta", 33: "locked"}),
    "OpportunisticBatching": GateHistory(Moved.SHARED_IF_OFF, {35: "beta"}),
    "PodDisruptionConditions": GateHistory(Moved.NOT_MODELLED, {25: "alpha", 26: "beta", 31: "locked", 34: "absent"}),
    "PodLevelResources": GateHistory(Moved.SHARED_IF_OFF, {32: "alpha", 34: "beta"}),
    "PodSchedulingReadiness": GateHistory(Moved.SHARED, {26: "alpha", 27: "beta", 30: "locked", 38: "absent"}),
    "PodTopologyLabelsAdmission": GateHistory(Moved.FOLLOWED, {33: "alpha", 35: "beta"}),
    "ReadWriteOncePod": GateHistory(Moved.SHARED_IF_OFF, {25: "alpha", 27: "beta", 29: "locked", 31: "absent"}),
    "SchedulerPopFromBackoffQ": GateHistory(Moved.FOLLOWED, {33: "beta"}),
    "SchedulerQueueingHints": GateHistory(Moved.FOLLOWED, {28: "beta-off", 32: "beta", 34: "locked"}),
    "SidecarContainers": GateHistory(Moved.SHARED_IF_OFF, {28: "alpha", 29: "beta", 33: "locked", 37: "absent"}),
    "StorageCapacityScoring": GateHistory(Moved.NOT_MODELLED, {33: "alpha"}),
    "TopologyAwareWorkloadScheduling": GateHistory(Moved.FOLLOWED, {36: "alpha"}),
    "VolumeAttributesClass": GateHistory(
        Moved.SHARED_IF_OFF, {29: "alpha", 31: "beta-off", 34: "stable", 36: "locked"}
    ),
    "VolumeCapacityPriority": GateHistory(Moved.NOT_MODELLED, {25: "alpha", 33: "absent"}),
    "VolumeLimitScaling": GateHistory(Moved.NOT_MODELLED, {35: "alpha"}),
    "WorkloadAwarePreemption": GateHistory(Moved.NOT_MODELLED, {36: "alpha", 37: "absent"}),
}


def stage(minor: int, gate: Gate) -> Stage:
    return _begun(GATES[gate].stages, minor)[-1]


@cache
def default(minor: int, gate: Gate) -> bool:
    """Whether the feature is on by default. After its gate is removed, a feature keeps its last default."""
    return next((each for each in reversed(_begun(GATES[gate].stages, minor)) if each != "absent"), "") in ON_BY_DEFAULT


def _begun(stages: dict[int, Stage], minor: int) -> list[Stage]:
    return ["absent", *(stage for start, stage in stages.items() if start <= max(minor, OLDEST))]


class Recorded(Struct, frozen=True):
    """A gate's stage and dependencies in one release, as recorded from that release's binary."""

    stage: Stage
    needs: list[str]  # the gates that must be on for this gate to be on


@cache
def recorded(minor: int) -> dict[str, Recorded]:
    """Return every gate of a release. For a release that was not recorded, use the last recorded one before it."""
    found = {}
    for gate, *changes in map(str.split, ROWS.splitlines()):
        for start, stage, *needs in (change.split(":") for change in changes):
            if int(start) <= max(minor, OLDEST):
                found[gate] = Recorded(stage, needs)  # type: ignore[arg-type]
    return {gate: each for gate, each in found.items() if each.stage != "absent"}


def stages(minor: int) -> dict[str, Stage]:
    """Return the stage of every gate that labctl knows this release to have."""
    known = {gate: each.stage for gate, each in recorded(minor).items()} | {gate: stage(minor, gate) for gate in GATES}
    return {gate: each for gate, each in known.items() if each != "absent"}
