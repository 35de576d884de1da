"""NodePorts rejects nodes on which a host port that the pod needs is already in use."""

from labctl.kube.objects.types import Port
from labctl.scheduler.cache.running_totals import Tally
from labctl.scheduler.cache.table import NodeTable
from labctl.scheduler.cache.view import WhatIf
from labctl.scheduler.framework.causes import Cause, Causes, named, occupants, references
from labctl.scheduler.framework.interface import (
    Event,
    Filter,
    Handle,
    Mask,
    Plugin,
    PreFilter,
    Status,
    Template,
    View,
    unschedulable,
)

ANY_ADDRESS = ("", "0.0.0.0")


def clash(one: Port, other: Port) -> bool:
    same_address = one.host_ip == other.host_ip or one.host_ip in ANY_ADDRESS or other.host_ip in ANY_ADDRESS
    return same_address and (one.protocol, one.host_port) == (other.protocol, other.host_port)


def _conflicting(table: NodeTable, port: Port) -> Tally:
    def weigh(pod: Template) -> int:
        return any(clash(port, taken) for taken in pod.demand.host_ports)

    return table.cached(port, lambda: Tally(table, table.topics[port.host_port], weigh))


def _hypothetical_ports(nodes: WhatIf, line: int) -> list[Port]:
    """Return the host ports in use on one node of the view, after its hypothetical changes.

    kube-scheduler keeps the ports in a set, so removing a pod frees its port even if another pod uses the same port.
    """
    table = nodes.table
    ports = {
        _identity(port): port
        for pod in table.pods[nodes.rows[line]].values()
        for port in pod.template.demand.host_ports
    }
    for sign, number in sorted(zip(nodes.signs[line].tolist(), nodes.numbers[line].tolist(), strict=True)):
        for port in table.templates[number - 1].demand.host_ports if number else ():
            if sign < 0:
                ports.pop(_identity(port), None)
            else:
                ports[_identity(port)] = port
    return list(ports.values())


def _identity(port: Port) -> tuple[str, str, int]:
    return port.host_ip or "0.0.0.0", port.protocol, port.host_port


class NodePorts(Plugin, PreFilter, Filter):
    reason = "node(s) didn't have free ports for the requested pod ports"
    events = Event.NODE_ADDED | Event.POD_DELETED
    local = True

    @staticmethod
    def concerns(pod: Template) -> bool:
        return bool(pod.demand.host_ports)

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._conflicting = [_conflicting(handle.nodes, port) for port in pod.demand.host_ports]

    def pre_filter(self, pod: Template, nodes: View) -> None:
        """Do nothing. kube-scheduler collects the pod's host ports here, but the template already has them."""

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        taken = nodes.nothing()
        for conflicting in self._conflicting:
            taken |= nodes.count(conflicting) > 0
        if isinstance(nodes, WhatIf):
            shared = nodes.nothing()
            for conflicting in self._conflicting:
                shared |= nodes.of(conflicting.totals()) > 1
            for line in shared.nonzero()[0].tolist():
                held = _hypothetical_ports(nodes, line)
                taken[line] = any(clash(port, other) for port in pod.demand.host_ports for other in held)
        return [(taken, unschedulable(self.reason))]

    def causes(self, pod: Template, nodes: View) -> Causes:
        for port, conflicting in zip(pod.demand.host_ports, self._conflicting, strict=True):
            address = f"{port.host_ip}:" * (port.host_ip not in ANY_ADDRESS)
            rule = f"host port {address}{port.host_port}/{port.protocol}" + " (by hostNetwork)" * pod.spec.host_network
            facts = {"port": port.host_port, "protocol": port.protocol}
            for rows, holders in occupants(conflicting, nodes):
                yield rows, Cause("hostPort", rule, f"held by {named(holders)}", references(holders), facts)
