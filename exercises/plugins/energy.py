"""Two plugins for exercise 011. Each method gets many nodes at once, and answers with one value for each."""

from labctl.plugin import MAX_SCORE, Ints, Mask, Status, Template, View, unresolvable


class NoMaintenance:
    """A Filter: refuses nodes that are labelled as under maintenance."""

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        return [(nodes.label("lesson/maintenance") == "true", unresolvable("node(s) were under maintenance"))]


class GreenEnergy:
    """A Score: full marks for nodes that run on solar power, and none for the rest."""

    def score(self, pod: Template, nodes: View) -> Ints:
        return nodes.each(lambda node: MAX_SCORE if node.labels.get("lesson/energy") == "solar" else 0)
