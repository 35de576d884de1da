"""The built-in plugins, by their kube-scheduler names. Each plugin's module is imported on first use."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module

from labctl.scheduler.framework.interface import Plugin

# These plugins cannot affect a pod without volumes, so they are not imported for such a pod.
FOR_VOLUMES = {
    "VolumeRestrictions": "volume_restrictions",
    "NodeVolumeLimits": "node_volume_limits",
    **dict.fromkeys(("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits"), "in_tree_volume_limits"),
    "VolumeBinding": "volume_binding",
    "VolumeZone": "volume_zone",
}
_MODULES = FOR_VOLUMES | {
    "SchedulingGates": "scheduling_gates",
    "PrioritySort": "priority_sort",
    "NodeUnschedulable": "node_unschedulable",
    "NodeName": "node_name",
    "TaintToleration": "taint_toleration",
    "NodeAffinity": "node_affinity",
    "NodePorts": "node_ports",
    "NodeResourcesFit": "node_resources_fit",
    "PodTopologySpread": "pod_topology_spread",
    "InterPodAffinity": "inter_pod_affinity",
    "DynamicResources": "dynamic_resources",
    "DefaultPreemption": "default_preemption",
    "NodeResourcesBalancedAllocation": "balanced_allocation",
    "ImageLocality": "image_locality",
    "DefaultBinder": "default_binder",
    "NodeDeclaredFeatures": "node_declared_features",
}


@cache
def _loaded(name: str) -> type[Plugin]:
    plugin: type[Plugin] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return plugin


class _Plugins(Mapping[str, type[Plugin]]):
    def __getitem__(self, name: str) -> type[Plugin]:
        return _loaded(name)

    def __contains__(self, name: object) -> bool:
        return name in _MODULES

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


PLUGINS = _Plugins()
