"""All that an exercise imports."""

from labctl.course.checks import Checks
from labctl.course.lab import Lab
from labctl.course.nodes import HOSTNAME, Node
from labctl.course.record import Placement, Record
from labctl.course.workloads import budget, container, deployment, pod, pods, priority_class, profile
from labctl.kube.kinds import Object
from labctl.scheduler.sampling import nodes_to_find

__all__ = [
    "HOSTNAME",
    "Checks",
    "Lab",
    "Node",
    "Object",
    "Placement",
    "Record",
    "budget",
    "container",
    "deployment",
    "nodes_to_find",
    "pod",
    "pods",
    "priority_class",
    "profile",
]
