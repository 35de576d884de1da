"""How many nodes a scheduling cycle looks at, and which."""

import numpy as np

from labctl.scheduler.table import Ints

FEWEST_NODES = 100
LOWEST_PERCENTAGE = 5


def nodes_to_find(nodes: int, percentage: int) -> int:
    """The number of feasible nodes at which the search stops. A percentage of 0 adapts to the cluster's size."""
    if nodes < FEWEST_NODES:
        return nodes
    if percentage == 0:
        percentage = max(50 - nodes // 125, LOWEST_PERCENTAGE)
    return max(nodes * percentage // 100, FEWEST_NODES)


def window(feasible: Ints, start: int, wanted: int, nodes: int) -> tuple[Ints, int]:
    """The first `wanted` feasible rows from `start` on, going round, and how many nodes were passed to find them.

    As upstream does, the search goes on until it meets one feasible node too many.
    """
    if len(feasible) <= wanted:
        return feasible, nodes
    first = int(feasible.searchsorted(start))
    end = first + wanted
    if end < len(feasible):
        return feasible[first:end], (feasible.item(end) - start) % nodes
    end -= len(feasible)
    return np.concatenate((feasible[first:], feasible[:end])), (feasible.item(end) - start) % nodes
