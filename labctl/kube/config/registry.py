"""The plugins that a scheduler binary contains, and which of them it enables by default."""

from collections.abc import Collection, Mapping
from functools import cache

from msgspec import Struct

from labctl.kube.config.effective import Weighted
from labctl.kube.versions.gates import Gate
from labctl.kube.versions.ranges import ALWAYS, since, until
from labctl.kube.versions.releases import Release

Known = Mapping[str, Collection[str]]  # the extension points that each plugin implements, by plugin name
NO_EXTRAS: Known = {}

POINTS = (
    *("preEnqueue", "queueSort", "preFilter", "filter", "postFilter", "preScore", "score"),
    *("reserve", "permit", "preBind", "bind", "postBind"),
)

PLACEMENT_POINTS = ("placementGenerate", "placementScore")  # for groups of pods, which are not modelled


class InTree(Struct, frozen=True):
    """One in-tree plugin, with the minor versions in which it exists (`span`) and implements each point (`points`)."""

    weight: int | None  # the weight in the default multiPoint list, or None if it is not enabled by default
    points: dict[str, range]
    span: range
    gate: Gate | None  # the feature gate that must be on for the plugin to be enabled by default


def _plugin(weight: int | None, points: str, span: range = ALWAYS, gate: Gate | None = None, **some: range) -> InTree:
    """Describe a plugin.

    It implements `points` in all releases, and the points in `some` only in the given releases.
    """
    return InTree(weight, dict.fromkeys(points.split(), ALWAYS) | some, span, gate)


# In the order of the default multiPoint list.
IN_TREE = {
    "SchedulingGates": _plugin(0, "preEnqueue", since(26), "PodSchedulingReadiness"),
    "PrioritySort": _plugin(0, "queueSort"),
    "NodeUnschedulable": _plugin(0, "filter"),
    "NodeName": _plugin(0, "filter"),
    "TaintToleration": _plugin(3, "filter preScore score"),
    "NodeAffinity": _plugin(2, "preFilter filter preScore score"),
    "NodePorts": _plugin(0, "preFilter filter"),
    "NodeResourcesFit": _plugin(1, "preFilter filter score", preScore=since(27), placementScore=since(36)),
    "VolumeRestrictions": _plugin(0, "preFilter filter"),
    "EBSLimits": _plugin(0, "filter", until(31), preFilter=since(27)),
    "GCEPDLimits": _plugin(0, "filter", until(31), preFilter=since(27)),
    "NodeVolumeLimits": _plugin(0, "filter", preFilter=since(27)),
    "AzureDiskLimits": _plugin(0, "filter", until(31), preFilter=since(27)),
    "VolumeBinding": _plugin(0, "preFilter filter score reserve preBind", preScore=since(30)),
    "VolumeZone": _plugin(0, "filter", preFilter=since(27)),
    "PodTopologySpread": _plugin(2, "preFilter filter preScore score"),
    "InterPodAffinity": _plugin(2, "preFilter filter preScore score"),
    "DynamicResources": _plugin(
        2,
        "preEnqueue preFilter filter postFilter reserve",
        since(26),
        "DynamicResourceAllocation",
        preScore=until(31),
        score=since(35),
        preBind=since(30),
        postBind=until(31),
    ),
    "DefaultPreemption": _plugin(0, "postFilter", preEnqueue=since(32)),
    "NodeResourcesBalancedAllocation": _plugin(1, "score", preScore=since(27)),
    "ImageLocality": _plugin(1, "score"),
    "DefaultBinder": _plugin(0, "bind"),
    "NodeDeclaredFeatures": _plugin(0, "preFilter filter", since(35), "NodeDeclaredFeatures"),
    "GangScheduling": _plugin(0, "preEnqueue permit", since(35), "GangScheduling", reserve=until(35)),
    "TopologyPlacementGenerator": _plugin(0, "placementGenerate", since(36), "TopologyAwareWorkloadScheduling"),
    "PodGroupPodsCount": _plugin(1, "placementScore", since(36), "TopologyAwareWorkloadScheduling"),
    "CinderLimits": _plugin(None, "filter", until(31), preFilter=since(27)),
    "SelectorSpread": _plugin(None, "preScore score", until(28)),
}
VOLUME_LIMITS = ("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits")
FOR_POD_GROUPS = ("GangScheduling", "TopologyPlacementGenerator", "PodGroupPodsCount")

# v1beta2 has no default multiPoint list. Points that are not here follow IN_TREE's order.
V1BETA2_ORDER = {
    "preFilter": "NodeResourcesFit NodePorts VolumeRestrictions PodTopologySpread InterPodAffinity VolumeBinding"
    " NodeAffinity",
    "preScore": "InterPodAffinity PodTopologySpread TaintToleration NodeAffinity",
    "score": "NodeResourcesBalancedAllocation ImageLocality InterPodAffinity NodeResourcesFit NodeAffinity"
    " PodTopologySpread TaintToleration",
}
V1BETA2_WEIGHTS = {"PodTopologySpread": 2}


class Binary(Struct, frozen=True):
    """The properties of a scheduler process that affect how it reads a config."""

    release: Release
    extra_plugins: Known = NO_EXTRAS
    custom: bool = False  # whether it is a custom build

    def __hash__(self) -> int:
        return hash((self.release, *self.extra_plugins, self.custom))

    @property
    def may_hold_more(self) -> bool:
        """Whether the binary may have plugins and flags that labctl does not know."""
        return self.custom or not self.release.proved

    def plugins(self) -> Known:
        return {**_in_tree(self.release.minor), **self.extra_plugins}

    def default_plugins(self, version: str) -> dict[str, Weighted]:
        release, in_tree = self.release, _in_tree(self.release.minor)
        enabled = [
            (name, each.weight if {"score", "placementScore"}.intersection(in_tree[name]) else 0)
            for name, each in IN_TREE.items()
            if name in in_tree
            and each.weight is not None
            and (name not in VOLUME_LIMITS or release.in_tree_volume_limits_are_valid)
            and (each.gate is None or release.gate(each.gate))
        ]
        if release.scheduling_gates_come_last:
            weights = dict(enabled)
            enabled = [(name, weights[name]) for name in sorted(weights, key=lambda name: name == "SchedulingGates")]
        if version != "v1beta2":
            return {"multiPoint": enabled}
        return {point: self._v1beta2(point, [name for name, _ in enabled]) for point in POINTS}

    def _v1beta2(self, point: str, enabled: list[str]) -> Weighted:
        in_tree = _in_tree(self.release.minor)
        names = V1BETA2_ORDER.get(point, "").split() or [name for name in enabled if point in in_tree[name]]
        if point != "score":
            return [(name, 0) for name in names]
        names += ["VolumeBinding"] * self.release.gate("VolumeCapacityPriority")
        return [(name, V1BETA2_WEIGHTS.get(name, 1)) for name in names]


@cache
def _in_tree(minor: int) -> dict[str, list[str]]:
    return {
        name: [point for point, span in plugin.points.items() if minor in span]
        for name, plugin in IN_TREE.items()
        if minor in plugin.span
    }
