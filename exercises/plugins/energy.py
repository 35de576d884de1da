"""Two plugins for exercise 011. The scheduler calls each method once for every node."""

from labctl.plugin import MAX_SCORE, NodeInfo, PodInfo, Status, unresolvable


class NoMaintenance:
    """A Filter plugin that rejects nodes labelled as under maintenance."""

    def filter_node(self, pod: PodInfo, node: NodeInfo) -> Status | None:
        if node.labels.get("lesson/maintenance") == "true":
            return unresolvable("node(s) were under maintenance")
        return None


class GreenEnergy:
    """A Score plugin that gives 100 to nodes that run on solar power, and 0 to the others."""

    def score_node(self, pod: PodInfo, node: NodeInfo) -> int:
        energy = node.labels.get("lesson/energy")
        return MAX_SCORE if energy == "solar" else 0
