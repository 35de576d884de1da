"""NodeUnschedulable rejects cordoned nodes, unless the pod tolerates the node.kubernetes.io/unschedulable taint."""

import numpy as np

from labctl.kube.objects.types import CORDON, tolerates
from labctl.scheduler.framework.causes import Cause, Causes
from labctl.scheduler.framework.interface import Code, Event, Filter, Handle, Mask, Plugin, Status, Template, View


class NodeUnschedulable(Plugin, Filter):
    code = Code.UNRESOLVABLE
    reason = "node(s) were unschedulable"
    events = Event.NODE_ADDED | Event.NODE_TAINT
    local = static = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        table = handle.nodes
        self._cordoned = table.cached(
            ("cordoned", table.taints_version), lambda: np.array([n.unschedulable for n in table.nodes], np.bool_)
        )
        self._matters = np.count_nonzero(self._cordoned) and not tolerates(pod.spec.tolerations, CORDON)

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        found = [(nodes.of(self._cordoned), Status(self.code, (self.reason,)))] if self._matters else []
        if nodes.table.lost:
            found.append((~nodes.of(nodes.table.remaining()), Status(self.code, ())))
        return found

    def causes(self, pod: Template, nodes: View) -> Causes:
        yield nodes.rows.tolist(), Cause("cordon", "the node is cordoned")
