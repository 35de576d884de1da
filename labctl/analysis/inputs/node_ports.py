"""Finds the applied Services that ask for a node port that another Service has."""

from collections.abc import Iterator

from labctl.cluster.files.read import ClusterFiles
from labctl.kube.objects.kinds import Object, is_stored, ref_of


def conflicts(files: ClusterFiles) -> dict[str, str]:
    """Return the API server's refusal for each such Service.

    A Service that a Helm upgrade removes still has its ports, because Helm creates the new objects first.
    """
    services = files.cluster.objects["Service"]
    updates = (each.new for each in files.updates if isinstance(each.new, dict) and each.new["kind"] == "Service")
    applied = {key: each for key, each in services.items() if not is_stored(each)}
    applied |= {ref_of(each).key: each for each in updates}
    if not applied:
        return {}
    holders = {port: key for key, each in services.items() if key not in applied for port in _node_ports(each)}
    return {
        f"Service/{key}": f"the API server would refuse it: nodePort {port} is already allocated, to Service {holder}"
        for key, service in applied.items()
        for port in _node_ports(service)
        if (holder := holders.setdefault(port, key)) != key
    }


def _node_ports(service: Object) -> Iterator[int]:
    """Yield the node ports of a Service, which may be malformed."""
    match service:
        case {"spec": {"type": "NodePort" | "LoadBalancer", "ports": [*ports]}}:
            numbers = (each.get("nodePort") for each in ports if isinstance(each, dict))
            yield from (each for each in numbers if each and isinstance(each, int))
