"""Refuses nodes on which a host port that the pod wants is taken."""

from labctl.kube.objects import Port
from labctl.scheduler.framework import SKIP, Event, Handle, Mask, Status, Template, View, unschedulable
from labctl.scheduler.table import Table
from labctl.scheduler.tally import Tally

ANY_ADDRESS = ("", "0.0.0.0")


def clash(one: Port, other: Port) -> bool:
    same_address = one.host_ip == other.host_ip or one.host_ip in ANY_ADDRESS or other.host_ip in ANY_ADDRESS
    return same_address and (one.protocol, one.host_port) == (other.protocol, other.host_port)


def _rivals(table: Table, port: Port) -> Tally:
    def weigh(pod: Template) -> int:
        return any(clash(port, taken) for taken in pod.demand.host_ports)

    return table.cached(port, lambda: Tally(table, table.topics[port.host_port], weigh))


class NodePorts:
    reason = "node(s) didn't have free ports for the requested pod ports"
    events = Event.NODE_ADDED | Event.POD_DELETED
    local = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._rivals = [_rivals(handle.nodes, port) for port in pod.demand.host_ports]

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        return None if self._rivals else SKIP

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        taken = nodes.nothing()
        for rivals in self._rivals:
            taken |= nodes.count(rivals) > 0
        return [(taken, unschedulable(self.reason))]
