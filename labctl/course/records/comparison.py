"""Comparing two placements of the same workload, allowing for ties between equally good nodes."""

from typing import NamedTuple

from labctl.course.records.record import Placement


class TieComparison(NamedTuple):
    same: bool  # whether the placements are the same, or first differ at a tie
    explanation: str


def compare_up_to_ties(first: Placement, second: Placement) -> TieComparison:
    """Find the first pod that went to different nodes in the two placements, and say whether those nodes tied.

    Up to that pod both runs saw the same cluster, so only a tie can explain the difference. Later pods saw different
    clusters, and are not compared.
    """
    if len(first.pods) != len(second.pods):
        return TieComparison(False, f"One run has {len(first.pods)} pods, and the other has {len(second.pods)}.")
    for number, (one, other) in enumerate(zip(first.pods, second.pods, strict=True), 1):
        if one.node == other.node:
            continue
        where = f"The runs first differ at pod {number}"
        if not (one.node and other.node):
            return TieComparison(False, f"{where}, which stayed Pending in one of them.")
        if not (one.best and other.best):
            return TieComparison(False, f"{where}. With no prediction, labctl cannot say whether that was a tie.")
        tied = one.node in other.best and other.node in one.best
        return TieComparison(tied, f"{where}, where {one.node} and {other.node} {'tie' if tied else 'do not tie'}.")
    return TieComparison(True, "Both runs chose the same node for every pod.")
