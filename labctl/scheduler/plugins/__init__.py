"""The default plugins, by upstream's names."""

from labctl.scheduler.framework.interface import Plugin
from labctl.scheduler.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from labctl.scheduler.plugins.default_binder import DefaultBinder
from labctl.scheduler.plugins.default_preemption import DefaultPreemption
from labctl.scheduler.plugins.dynamic_resources import DynamicResources
from labctl.scheduler.plugins.image_locality import ImageLocality
from labctl.scheduler.plugins.in_tree_volume_limits import AzureDiskLimits, CinderLimits, EBSLimits, GCEPDLimits
from labctl.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from labctl.scheduler.plugins.node_affinity import NodeAffinity
from labctl.scheduler.plugins.node_declared_features import NodeDeclaredFeatures
from labctl.scheduler.plugins.node_name import NodeName
from labctl.scheduler.plugins.node_ports import NodePorts
from labctl.scheduler.plugins.node_resources_fit import NodeResourcesFit
from labctl.scheduler.plugins.node_unschedulable import NodeUnschedulable
from labctl.scheduler.plugins.node_volume_limits import NodeVolumeLimits
from labctl.scheduler.plugins.pod_topology_spread import PodTopologySpread
from labctl.scheduler.plugins.priority_sort import PrioritySort
from labctl.scheduler.plugins.scheduling_gates import SchedulingGates
from labctl.scheduler.plugins.taint_toleration import TaintToleration
from labctl.scheduler.plugins.volume_binding import VolumeBinding
from labctl.scheduler.plugins.volume_restrictions import VolumeRestrictions
from labctl.scheduler.plugins.volume_zone import VolumeZone

PLUGINS: dict[str, type[Plugin]] = {
    plugin.__name__: plugin
    for plugin in (
        SchedulingGates,
        PrioritySort,
        NodeUnschedulable,
        NodeName,
        TaintToleration,
        NodeAffinity,
        NodePorts,
        NodeResourcesFit,
        VolumeRestrictions,
        EBSLimits,
        GCEPDLimits,
        NodeVolumeLimits,
        AzureDiskLimits,
        CinderLimits,
        VolumeBinding,
        VolumeZone,
        PodTopologySpread,
        InterPodAffinity,
        DynamicResources,
        DefaultPreemption,
        NodeResourcesBalancedAllocation,
        ImageLocality,
        DefaultBinder,
        NodeDeclaredFeatures,
    )
}
