"""Two plugins for exercise 011. Each method answers for one node, and the scheduler runs it over all of them."""

from labctl.plugin import MAX_SCORE, NodeInfo, PodInfo, Status, unresolvable


class NoMaintenance:
    """A Filter: refuses nodes that are labelled as under maintenance."""

    def filter_node(self, pod: PodInfo, node: NodeInfo) -> Status | None:
        if node.labels.get("lesson/maintenance") == "true":
            return unresolvable("node(s) were under maintenance")
        return None


class GreenEnergy:
    """A Score: full marks for nodes that run on solar power, and none for the rest."""

    def score_node(self, pod: PodInfo, node: NodeInfo) -> int:
        return MAX_SCORE if node.labels.get("lesson/energy") == "solar" else 0
