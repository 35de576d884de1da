"""The public API for exercises: everything that an exercise file imports."""

from labctl.course.api.ask import Ask
from labctl.course.api.challenge.state import ClusterState
from labctl.course.api.lab import Lab
from labctl.course.api.nodes import HOSTNAME, Node
from labctl.course.api.workloads import (
    budget,
    claim,
    container,
    deployment,
    lingering,
    local_volume,
    pod,
    pods,
    priority_class,
    profile,
    storage_class,
)
from labctl.course.catalog import questions
from labctl.course.records.checks import Checks
from labctl.course.records.record import Placement, Record
from labctl.course.variation import Vary
from labctl.kube.objects.kinds import Object
from labctl.scheduler.cycle.sampling import nodes_to_find

__all__ = [
    "HOSTNAME",
    "Ask",
    "Checks",
    "ClusterState",
    "Lab",
    "Node",
    "Object",
    "Placement",
    "Record",
    "Vary",
    "budget",
    "claim",
    "container",
    "deployment",
    "lingering",
    "local_volume",
    "nodes_to_find",
    "pod",
    "pods",
    "priority_class",
    "profile",
    "questions",
    "storage_class",
]
