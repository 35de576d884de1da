"""Validation of the fields of a pod spec that cannot affect scheduling, such as names, probes and volume mounts.

These are the rules that relate a pod's containers, ports and volumes to each other. `schema.py` checks single fields.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import msgspec

from labctl.kube.objects import quantity
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.types import Loose, Port, Resources, SpreadConstraint, Toleration
from labctl.kube.validation.errors import invalid_value, one_of, required
from labctl.kube.validation.names import check_labels, check_name, check_port_name, check_unique

_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc")


class _Variable(Loose, frozen=True):
    name: str = ""
    value: str = ""
    value_from: Object | None = None


class _Mount(Loose, frozen=True):
    name: str = ""
    mount_path: str = ""


class _Container(Loose, frozen=True):
    name: str = ""
    image: str = ""
    image_pull_policy: str = ""
    restart_policy: str = ""
    command: tuple[str | None, ...] = ()
    args: tuple[str | None, ...] = ()
    env: tuple[_Variable, ...] = ()
    ports: tuple[Port, ...] = ()
    resources: Resources = Resources()
    volume_mounts: tuple[_Mount, ...] = ()
    liveness_probe: Object | None = None
    readiness_probe: Object | None = None
    startup_probe: Object | None = None
    lifecycle: Object | None = None

    def probes(self) -> dict[str, Object]:
        given = {"liveness": self.liveness_probe, "readiness": self.readiness_probe, "startup": self.startup_probe}
        return {f"{name}Probe": probe for name, probe in given.items() if probe is not None}


class _PodSpec(Loose, frozen=True):
    containers: tuple[_Container, ...]
    init_containers: tuple[_Container, ...] = ()
    volumes: tuple[Object, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[Object, ...] = ()
    node_name: str = ""
    hostname: str = ""
    subdomain: str = ""
    host_network: bool = False
    restart_policy: str = ""
    dns_policy: str = ""
    service_account_name: str = ""


def check(spec: Object, path: str, claims: tuple[str, ...] = ()) -> None:
    """Check a pod spec. `claims` names a StatefulSet's volumeClaimTemplates, which its containers may mount."""
    _check_json(msgspec.json.encode(spec), path, claims)


@lru_cache(maxsize=256)
def _check_json(json: bytes, path: str, claims: tuple[str, ...]) -> None:
    """Check a pod spec that is given as JSON, so that the cache can skip a spec that has already passed."""
    spec = convert(msgspec.json.decode(json), _PodSpec, path)
    for field, name in (("hostname", spec.hostname), ("subdomain", spec.subdomain)):
        if name:
            check_name(name, f"{path}.{field}", "label")
    if spec.node_name and spec.scheduling_gates:
        raise FieldError(f"{path}.nodeName", "Forbidden: cannot be set until all schedulingGates have been cleared")
    one_of(f"{path}.restartPolicy", spec.restart_policy, "Always", "OnFailure", "Never")
    one_of(f"{path}.dnsPolicy", spec.dns_policy, "ClusterFirstWithHostNet", "ClusterFirst", "Default", "None")
    if spec.service_account_name:
        check_name(spec.service_account_name, f"{path}.serviceAccountName", "subdomain")
    volumes = {*claims, *_volume_names(spec.volumes, f"{path}.volumes")}
    main = {f"{path}.containers[{index}]": each for index, each in enumerate(spec.containers)}
    init = {f"{path}.initContainers[{index}]": each for index, each in enumerate(spec.init_containers)}
    for where, container in (main | init).items():
        _check_container(container, where, volumes)
    check_unique((f"{where}.name", each.name) for where, each in (main | init).items())
    _check_host_ports(main, spec.host_network)
    for where, container in init.items():
        given = [*container.probes(), *["lifecycle"] * (container.lifecycle is not None)]
        if given and container.restart_policy != "Always":
            problem = "Forbidden: may not be set for init containers without restartPolicy=Always"
            raise FieldError(f"{where}.{given[0]}", problem)
    _check_placement(spec, path)


def _check_placement(spec: _PodSpec, path: str) -> None:
    for index, each in enumerate(spec.tolerations):
        where = f"{path}.tolerations[{index}]"
        if each.key:
            check_labels({each.key: each.value}, where)
        if each.toleration_seconds is not None and each.effect != "NoExecute":
            problem = "effect must be 'NoExecute' when `tolerationSeconds` is set"
            raise invalid_value(f"{where}.effect", each.effect, problem)
    for index, constraint in enumerate(spec.topology_spread_constraints):
        if constraint.match_label_keys and constraint.label_selector is None:
            problem = "Forbidden: must not be specified when labelSelector is not set"
            raise FieldError(f"{path}.topologySpreadConstraints[{index}].matchLabelKeys", problem)


def _volume_names(volumes: Iterable[Object], path: str) -> Iterable[str]:
    names = {}
    for index, volume in enumerate(volumes):
        field = f"{path}[{index}].name"
        names[field] = convert(volume.get("name") or "", str, field)
        check_name(names[field], field, "label")
        if len(sources := [name for name, value in volume.items() if name != "name" and value is not None]) > 1:
            raise FieldError(f"{path}[{index}].{sources[1]}", "Forbidden: may not specify more than 1 volume type")
    check_unique(names.items())
    return names.values()


def _check_container(container: _Container, path: str, volumes: Collection[str]) -> None:
    check_name(container.name, f"{path}.name", "label")
    if not container.image:
        raise required(f"{path}.image")
    one_of(f"{path}.imagePullPolicy", container.image_pull_policy, "Always", "IfNotPresent", "Never")
    for index, variable in enumerate(container.env):
        if not variable.name:
            raise required(f"{path}.env[{index}].name")
        if variable.value and variable.value_from is not None:
            raise invalid_value(f"{path}.env[{index}].valueFrom", "", "may not be specified when `value` is not empty")
    for name, amount in container.resources.limits.items():
        if "/" in name and "kubernetes.io/" not in name and quantity.milli(amount) % 1000:
            raise invalid_value(f"{path}.resources.limits[{name}]", str(amount), "must be an integer")
    for name, probe in container.probes().items():
        _check_probe(probe, f"{path}.{name}")
    _check_port_names({f"{path}.ports[{index}].name": port.name for index, port in enumerate(container.ports)})
    _check_mounts(container.volume_mounts, f"{path}.volumeMounts", volumes)


def _check_probe(probe: dict[str, Any], path: str) -> None:
    if not (handlers := [name for name in _HANDLERS if probe.get(name) is not None]):
        raise required(path, "must specify a handler type")
    if handlers[1:]:
        raise FieldError(f"{path}.{handlers[1]}", "Forbidden: may not specify more than 1 handler type")
    if (successes := probe.get("successThreshold") or 1) != 1 and not path.endswith("readinessProbe"):
        raise invalid_value(f"{path}.successThreshold", successes, "must be 1")


def _check_port_names(names: dict[str, str]) -> None:
    for field, name in names.items():
        check_port_name(name, field)
    check_unique(names.items())


def _check_mounts(mounts: Iterable[_Mount], path: str, volumes: Collection[str]) -> None:
    taken = set()
    for index, mount in enumerate(mounts):
        if mount.name not in volumes:
            raise FieldError(f"{path}[{index}].name", f'Not found: "{mount.name}"')
        if not mount.mount_path:
            raise required(f"{path}[{index}].mountPath")
        if mount.mount_path in taken:
            raise invalid_value(f"{path}[{index}].mountPath", mount.mount_path, "must be unique")
        taken.add(mount.mount_path)


def _check_host_ports(containers: dict[str, _Container], host_network: bool) -> None:
    ports = {
        f"{where}.ports[{index}].hostPort": port
        for where, container in containers.items()
        for index, port in enumerate(container.ports)
        if port.host_port
    }
    for field, port in ports.items():
        if host_network and port.host_port != port.container_port:
            raise invalid_value(field, port.host_port, "must match `containerPort` when `hostNetwork` is true")
    check_unique((field, f"{port.protocol}/{port.host_ip}/{port.host_port}") for field, port in ports.items())
