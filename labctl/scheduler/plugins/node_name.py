"""NodeName rejects every node except the one in spec.nodeName. In practice, such a pod bypasses the scheduler."""

from collections.abc import Iterator

from labctl.scheduler.framework.interface import Code, Event, Filter, Mask, Plugin, Status, Template, View


class NodeName(Plugin, Filter):
    code = Code.UNRESOLVABLE
    reason = "node(s) didn't match the requested node name"
    events = Event.NODE_ADDED
    local = static = True

    @staticmethod
    def concerns(pod: Template) -> bool:
        return bool(pod.spec.node_name)

    def filter(self, pod: Template, nodes: View) -> Iterator[tuple[Mask, Status]]:
        yield nodes.each(lambda node: node.name != pod.spec.node_name), Status(self.code, (self.reason,))
