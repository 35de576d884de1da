"""The plugins that a scheduler binary holds, and which of them it enables unasked."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from labctl.kube.config.effective import Weighted
from labctl.kube.versions import gates
from labctl.kube.versions.history import has, present

Known = Mapping[str, Collection[str]]  # the points that each plugin extends
NO_EXTRAS: Known = {}

POINTS = (
    *("preEnqueue", "queueSort", "preFilter", "filter", "postFilter", "preScore", "score"),
    *("reserve", "permit", "preBind", "bind", "postBind"),
)

# In the order of the default multiPoint list: the default weight, or None if not enabled, and the points.
IN_TREE: dict[str, tuple[int | None, str]] = {
    "SchedulingGates": (0, "preEnqueue"),
    "PrioritySort": (0, "queueSort"),
    "NodeUnschedulable": (0, "filter"),
    "NodeName": (0, "filter"),
    "TaintToleration": (3, "filter preScore score"),
    "NodeAffinity": (2, "preFilter filter preScore score"),
    "NodePorts": (0, "preFilter filter"),
    "NodeResourcesFit": (1, "preFilter filter preScore score"),
    "VolumeRestrictions": (0, "preFilter filter"),
    "EBSLimits": (0, "preFilter filter"),
    "GCEPDLimits": (0, "preFilter filter"),
    "NodeVolumeLimits": (0, "preFilter filter"),
    "AzureDiskLimits": (0, "preFilter filter"),
    "VolumeBinding": (0, "preFilter filter preScore score reserve preBind"),
    "VolumeZone": (0, "preFilter filter"),
    "PodTopologySpread": (2, "preFilter filter preScore score"),
    "InterPodAffinity": (2, "preFilter filter preScore score"),
    "DynamicResources": (0, "preEnqueue preFilter filter postFilter preScore reserve preBind postBind"),
    "DefaultPreemption": (0, "preEnqueue postFilter"),
    "NodeResourcesBalancedAllocation": (1, "preScore score"),
    "ImageLocality": (1, "score"),
    "DefaultBinder": (0, "bind"),
    "CinderLimits": (None, "preFilter filter"),
    "SelectorSpread": (None, "preScore score"),
}
VOLUME_LIMITS = ("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits")
GATED_BY = {"DynamicResources": "DynamicResourceAllocation", "SchedulingGates": "PodSchedulingReadiness"}

# v1beta2 has no default multiPoint list. Points that are not here follow IN_TREE's order.
V1BETA2_ORDER = {
    "preFilter": "NodeResourcesFit NodePorts VolumeRestrictions PodTopologySpread InterPodAffinity VolumeBinding"
    " NodeAffinity",
    "preScore": "InterPodAffinity PodTopologySpread TaintToleration NodeAffinity",
    "score": "NodeResourcesBalancedAllocation ImageLocality InterPodAffinity NodeResourcesFit NodeAffinity"
    " PodTopologySpread TaintToleration",
}
V1BETA2_WEIGHTS = {"PodTopologySpread": 2}


class Binary(NamedTuple):
    """One scheduler process, as far as its reading of a config depends on it."""

    minor: int
    changed_gates: Mapping[str, bool] = {}
    extra_plugins: Known = NO_EXTRAS
    custom: bool = False  # it may hold plugins that labctl has never heard of

    def has(self, thing: str) -> bool:
        return has(self.minor, thing)

    def gate(self, name: str) -> bool:
        return self.changed_gates.get(name, gates.defaults(self.minor)[name])

    def plugins(self) -> Known:
        return {**_in_tree(self.minor), **self.extra_plugins}

    def default_plugins(self, version: str) -> dict[str, Weighted]:
        enabled = [
            (name, weight)
            for name in _in_tree(self.minor)
            if (weight := IN_TREE[name][0]) is not None
            and (name not in VOLUME_LIMITS or self.has("in-tree volume limits are valid"))
            and (name not in GATED_BY or self.gate(GATED_BY[name]))
        ]
        if self.has("SchedulingGates comes last"):
            enabled.sort(key=lambda plugin: plugin[0] == "SchedulingGates")
        if version != "v1beta2":
            return {"multiPoint": enabled}
        return {point: self._v1beta2(point, [name for name, _ in enabled]) for point in POINTS}

    def _v1beta2(self, point: str, enabled: list[str]) -> Weighted:
        names = V1BETA2_ORDER.get(point, "").split() or [n for n in enabled if point in _in_tree(self.minor)[n]]
        if point != "score":
            return [(name, 0) for name in names]
        names += ["VolumeBinding"] * self.gate("VolumeCapacityPriority")
        return [(name, V1BETA2_WEIGHTS.get(name, 1)) for name in names]


@cache
def _in_tree(minor: int) -> dict[str, list[str]]:
    return {name: present(minor, IN_TREE[name][1].split(), f"{name}.") for name in present(minor, IN_TREE)}
