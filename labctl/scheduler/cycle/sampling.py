"""How many feasible nodes a scheduling cycle looks for."""

FEWEST_NODES = 100
LOWEST_PERCENTAGE = 5
ADAPTIVE_BASE = 50  # percent, less one point for each NODES_PER_POINT nodes
NODES_PER_POINT = 125


def nodes_to_find(nodes: int, percentage: int) -> int:
    """The number of feasible nodes at which the search stops. A percentage of 0 adapts to the cluster's size."""
    if nodes < FEWEST_NODES:
        return nodes
    if percentage == 0:
        percentage = max(ADAPTIVE_BASE - nodes // NODES_PER_POINT, LOWEST_PERCENTAGE)
    return max(nodes * percentage // 100, FEWEST_NODES)
