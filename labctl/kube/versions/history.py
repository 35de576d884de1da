"""What differs by release in kube-scheduler's config file, flags and feature gates.

Rows hold minors, so a new release needs no change here unless it changes one of these things.
"""

from collections.abc import Iterable
from typing import Literal

Stage = Literal["absent", "alpha", "beta, off", "beta", "stable", "locked"]


def since(minor: int) -> range:
    return range(minor, 1000)


def until(minor: int) -> range:
    return range(minor + 1)


KLOG_FLAGS = (
    "add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size logtostderr one-output"
    " skip-headers skip-log-headers stderrthreshold"
)

# Whatever is not listed is in every release.
SPANS: dict[str, range] = {
    # Versions of the file, and its fields.
    "v1beta2": until(27),
    "v1beta3": until(28),
    "KubeSchedulerProfile.percentageOfNodesToScore": since(26),
    "Plugins.preEnqueue": since(26),
    "InterPodAffinityArgs.ignorePreferredTermsOfExistingPods": since(27),
    "KubeSchedulerConfiguration.delayCacheUntilActive": since(28),
    "DynamicResourcesArgs": since(34),
    # Plugins, and the points that they extend.
    "SelectorSpread": until(28),
    "SchedulingGates": since(26),
    "DynamicResources": since(26),
    **dict.fromkeys(("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits"), until(31)),
    **{
        f"{name}.preFilter": since(27)
        for name in ("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits", "NodeVolumeLimits", "VolumeZone")
    },
    "NodeResourcesFit.preScore": since(27),
    "NodeResourcesBalancedAllocation.preScore": since(27),
    "VolumeBinding.preScore": since(30),
    "DefaultPreemption.preEnqueue": since(32),
    "DynamicResources.preBind": since(30),
    "DynamicResources.preScore": until(31),
    "DynamicResources.postBind": until(31),
    # Defaults and rules.
    "SchedulingGates comes last": until(29),
    "in-tree volume limits are valid": until(30),
    "/configz has bind addresses": until(29),
    "locks other than leases": until(27),
    "expansion skips overrides": until(25),
    "messages name both durations": until(33),
    # Flags.
    **{f"--{name}": until(25) for name in KLOG_FLAGS.split()},
    "--lock-object-name": until(28),
    "--lock-object-namespace": until(28),
    "--allow-metric-labels-manifest": since(29),
    "--log-text-info-buffer-size": since(30),
    "--log-text-split-stream": since(30),
    "--disable-http2-serving": since(31),
    "--emulated-version": since(31),
    "--requestheader-uid-headers": since(32),
    "feature gates name a component": since(31),
    "kubeadm v1beta4": since(31),
}

# The gates that change a scheduler's config or decisions, with the minor at which each stage began.
GATES: dict[str, dict[int, Stage]] = {
    "CSIMigrationPortworx": {25: "beta, off", 31: "beta", 33: "locked"},
    "CSIMigrationRBD": {25: "alpha", 28: "beta, off", 31: "absent"},
    "DRAExtendedResource": {34: "alpha"},
    "DRASchedulerFilterTimeout": {34: "beta"},
    "DynamicResourceAllocation": {26: "alpha", 32: "beta, off", 34: "stable"},
    "InPlacePodVerticalScaling": {27: "alpha", 33: "beta"},
    "MatchLabelKeysInPodTopologySpread": {25: "alpha", 27: "beta"},
    "MinDomainsInPodTopologySpread": {25: "beta, off", 27: "beta", 30: "locked", 32: "absent"},
    "NodeInclusionPolicyInPodTopologySpread": {25: "alpha", 26: "beta", 33: "locked"},
    "NominatedNodeNameForExpectation": {34: "alpha"},
    "PodDisruptionConditions": {25: "alpha", 26: "beta", 31: "locked", 34: "absent"},
    "PodLevelResources": {32: "alpha", 34: "beta"},
    "PodSchedulingReadiness": {26: "alpha", 27: "beta", 30: "locked"},
    "ReadWriteOncePod": {25: "alpha", 27: "beta", 29: "locked", 31: "absent"},
    "SchedulerQueueingHints": {28: "beta, off", 32: "beta", 34: "locked"},
    "SidecarContainers": {28: "alpha", 29: "beta", 33: "locked"},
    "StorageCapacityScoring": {33: "alpha"},
    "VolumeCapacityPriority": {25: "alpha", 33: "absent"},
}


def has(minor: int, thing: str) -> bool:
    return thing not in SPANS or minor in SPANS[thing]


def present(minor: int, things: Iterable[str], prefix: str = "") -> list[str]:
    return [thing for thing in things if has(minor, prefix + thing)]


def stage(minor: int, gate: str) -> Stage:
    begun = [stage for start, stage in GATES[gate].items() if start <= minor]
    return begun[-1] if begun else "absent"
