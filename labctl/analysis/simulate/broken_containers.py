"""Finds the applied workloads whose template shows that a container can never start or become Ready.

The simulated kubelet starts every container, so these are read from the template.
"""

from collections.abc import Iterable, Iterator

from labctl.analysis.simulate.findings import Finding, Severity
from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import Object, Ref


def findings(cluster: Cluster, workloads: Iterable[Ref]) -> Iterator[Finding]:
    """Yield a finding for each of these workloads that has such a container."""
    for ref in workloads:
        spec = (cluster.objects[ref.kind][ref.key]["spec"].get("template") or {}).get("spec") or {}
        # A Job does not wait for its pods to be Ready.
        if cause := _runs_as_root(spec) or (ref.kind != "Job" and _probes_a_missing_port(spec)):
            yield Finding.about(ref, Severity.STUCK, cause)


def _runs_as_root(spec: Object) -> str:
    for container in _objects(spec.get("initContainers")) + _objects(spec.get("containers")):
        security = _object(spec.get("securityContext")) | _object(container.get("securityContext"))
        if security.get("runAsNonRoot") is True and security.get("runAsUser") == 0:
            return f"the kubelet does not start container {container.get('name')}: it has runAsNonRoot and runAsUser 0"
    return ""


def _probes_a_missing_port(spec: Object) -> str:
    for container in _objects(spec.get("containers")):
        names = [port.get("name") for port in _objects(container.get("ports"))]
        for field in ("startupProbe", "readinessProbe"):
            probe = _object(container.get(field))
            port = _object(probe.get("httpGet") or probe.get("tcpSocket")).get("port")
            if isinstance(port, str) and port not in names and not port.isdecimal():
                return f'container {container.get("name")} never becomes Ready: it has no port "{port}" for its {field}'
    return ""


def _object(value: object) -> Object:
    """Return a map without its nulls. A malformed value counts as empty, since validation reports it."""
    return {name: each for name, each in value.items() if each is not None} if isinstance(value, dict) else {}


def _objects(value: object) -> list[Object]:
    return list(map(_object, value)) if isinstance(value, list) else []
