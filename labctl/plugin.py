"""All that a file of scheduler plugins imports."""

from labctl.scheduler.framework.interface import (
    MAX_SCORE,
    SKIP,
    Ints,
    Mask,
    Status,
    Template,
    View,
    normalized,
    unresolvable,
    unschedulable,
)

__all__ = [
    "MAX_SCORE",
    "SKIP",
    "Ints",
    "Mask",
    "Status",
    "Template",
    "View",
    "normalized",
    "unresolvable",
    "unschedulable",
]
