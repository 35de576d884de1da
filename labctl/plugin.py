"""The public API for users' scheduler plugins. A plugin file needs to import nothing else from labctl."""

from labctl.scheduler.framework.info import NodeInfo, PodInfo
from labctl.scheduler.framework.interface import (
    MAX_SCORE,
    SKIP,
    Code,
    Event,
    Failure,
    Handle,
    Ints,
    Mask,
    PostFilterResult,
    Status,
    Template,
    View,
    Wait,
    error,
    normalized,
    unresolvable,
    unschedulable,
)

__all__ = [
    "MAX_SCORE",
    "SKIP",
    "Code",
    "Event",
    "Failure",
    "Handle",
    "Ints",
    "Mask",
    "NodeInfo",
    "PodInfo",
    "PostFilterResult",
    "Status",
    "Template",
    "View",
    "Wait",
    "error",
    "normalized",
    "unresolvable",
    "unschedulable",
]
