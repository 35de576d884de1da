"""Computes how many feasible nodes a scheduling cycle looks for, from percentageOfNodesToScore."""

FEWEST_NODES = 100
LOWEST_PERCENTAGE = 5
ADAPTIVE_BASE = 50  # the default percentage is this, minus 1 for every NODES_PER_POINT nodes
NODES_PER_POINT = 125


def nodes_to_find(nodes: int, percentage: int) -> int:
    """Return the number of feasible nodes at which the search stops. A percentage of 0 means the adaptive default."""
    if nodes < FEWEST_NODES:
        return nodes
    if percentage == 0:
        percentage = max(ADAPTIVE_BASE - nodes // NODES_PER_POINT, LOWEST_PERCENTAGE)
    return max(nodes * percentage // 100, FEWEST_NODES)


def why_idle(nodes: int | None) -> str | None:
    """Return a note that percentageOfNodesToScore has no effect on a cluster this small, or None if it has one.

    If `nodes` is None, the note states the general rule.
    """
    if nodes is not None and nodes > FEWEST_NODES:
        return None
    here = "" if nodes is None else f", and this one has {nodes}"
    return (
        f"percentageOfNodesToScore does nothing on a cluster of up to {FEWEST_NODES} nodes{here}:"
        f" whatever its value, the scheduler searches until it has found {FEWEST_NODES} that fit"
    )
