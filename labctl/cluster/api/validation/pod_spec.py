"""What the API server refuses in a pod or a workload although it bears on no outcome, in the server's words.

These are the mistakes that people commonly make, not all of upstream's validation.
"""

import re
from collections.abc import Collection, Hashable, Iterable
from functools import lru_cache
from typing import Any

import msgspec

from labctl.cluster.api.validation.field_errors import invalid_value, one_of, required
from labctl.kube.objects import quantity, validation
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.types import Count, Loose, Port, Resources, SpreadConstraint, Toleration

_LABEL = "[a-z0-9][-a-z0-9]*+(?<!-)"
_SHAPES = {
    "label": (re.compile(_LABEL), 63, "'-'"),
    "subdomain": (re.compile(rf"{_LABEL}(?:\.{_LABEL})*"), 253, "'-' or '.'"),
}
_NAMED_BY_A_LABEL = ("Namespace", "Service", "StatefulSet")
_NAMED_FREELY = ("Event", "PodDisruptionBudget")
_LONGEST_NAME = {"Job": 63, "CronJob": 52}  # since it goes into a label of the pods
_PORT_NAME_FAULTS = {
    ".{16}": "must be no more than 15 characters",
    "[^-a-z0-9]": "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)",
    "^[^a-z]*$": "must contain at least one letter (a-z)",
    "--": "must not contain consecutive hyphens",
    "^-|-$": "must not begin or end with a hyphen",
}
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
    host_network: bool = False
    restart_policy: str = ""
    dns_policy: str = ""
    service_account_name: str = ""


class _Metadata(Loose, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Part(Loose, frozen=True):
    """An object, or a template for one."""

    metadata: _Metadata = _Metadata()
    spec: Object = {}


class _Workload(Loose, frozen=True):
    template: _Part | None = None
    volume_claim_templates: tuple[_Part, ...] = ()
    min_ready_seconds: Count = 0
    progress_deadline_seconds: Count = 600
    ttl_seconds_after_finished: Count = 0


class _CronJob(Loose, frozen=True):
    job_template: _Part = _Part()
    schedule: str = ""
    concurrency_policy: str = ""


def check(obj: Object) -> None:
    """Of any kind. A pod's labels are left to its admission, which sees each set of them once."""
    kind, part = obj["kind"], convert(obj, _Part)
    name = part.metadata.name or (part.metadata.generate_name and f"{part.metadata.generate_name[:58]}x")
    _check_namespace(part.metadata.namespace)
    if kind == "Pod":
        _check_name(name, "metadata.name", "subdomain")
        _check_pod(msgspec.json.encode(part.spec), "spec")
        return
    if kind not in _NAMED_FREELY:
        longest = None if part.spec.get("manualSelector") else _LONGEST_NAME.get(kind)
        _check_name(name, "metadata.name", "label" if kind in _NAMED_BY_A_LABEL else "subdomain", longest)
    validation.check_labels(part.metadata.labels, "metadata.labels")
    if kind == "CronJob":
        _check_cron_job(convert(part.spec, _CronJob, "spec"))
    elif kind in CONTROLLERS:
        _check_workload(kind, part.spec, "spec")


def _check_name(name: str, field: str, shape: str, longest: int | None = None) -> None:
    pattern, most, marks = _SHAPES[shape]
    if not name:
        raise required(field)
    if len(name) > (longest or most):
        raise invalid_value(field, name, f"must be no more than {longest or most} characters")
    if not pattern.fullmatch(name):
        letters = f"must consist of lower case alphanumeric characters{' or' if shape == 'label' else ','} {marks}"
        ends = "must start and end with an alphanumeric character"
        raise invalid_value(field, name, f"a lowercase RFC 1123 {shape} {letters}, and {ends}")


@lru_cache(maxsize=256)
def _check_namespace(name: str) -> None:
    _check_name(name or "default", "metadata.namespace", "label")


def _check_unique(values: Iterable[tuple[str, Hashable]]) -> None:
    """Each value comes after its field. Empty ones may repeat."""
    seen = set()
    for field, value in values:
        if value and value in seen:
            raise FieldError(field, f'Duplicate value: "{value}"')
        seen.add(value)


def _check_cron_job(spec: _CronJob) -> None:
    if not (fields := spec.schedule.split()):
        raise required("spec.schedule")
    count = len(fields) - ("TZ=" in fields[0])
    if count != 5 and "@" not in spec.schedule:
        raise invalid_value("spec.schedule", spec.schedule, f"expected exactly 5 fields, found {count}")
    one_of("spec.concurrencyPolicy", spec.concurrency_policy, "Allow", "Forbid", "Replace")
    _check_workload("Job", spec.job_template.spec, "spec.jobTemplate.spec")


def _check_workload(kind: str, given: Object, path: str) -> None:
    spec = convert(given, _Workload, path)
    if kind == "Deployment" and (deadline := spec.progress_deadline_seconds) <= spec.min_ready_seconds:
        raise invalid_value(f"{path}.progressDeadlineSeconds", deadline, "must be greater than minReadySeconds")
    if spec.template is None:
        return
    claims = tuple(each.metadata.name for each in spec.volume_claim_templates)
    _check_pod(msgspec.json.encode(spec.template.spec), f"{path}.template.spec", claims)
    if kind == "Job" and not spec.template.spec.get("restartPolicy"):
        raise required(f"{path}.template.spec.restartPolicy", 'valid values: "OnFailure", "Never"')


@lru_cache(maxsize=256)
def _check_pod(json: bytes, path: str, claims: tuple[str, ...] = ()) -> None:
    """It takes JSON so that pods which are alike are checked once."""
    spec = convert(msgspec.json.decode(json), _PodSpec, path)
    if spec.node_name and spec.scheduling_gates:
        raise FieldError(f"{path}.nodeName", "Forbidden: cannot be set until all schedulingGates have been cleared")
    one_of(f"{path}.restartPolicy", spec.restart_policy, "Always", "OnFailure", "Never")
    one_of(f"{path}.dnsPolicy", spec.dns_policy, "ClusterFirstWithHostNet", "ClusterFirst", "Default", "None")
    if spec.service_account_name:
        _check_name(spec.service_account_name, f"{path}.serviceAccountName", "subdomain")
    volumes = {*claims, *_volume_names(spec.volumes, f"{path}.volumes")}
    main = {f"{path}.containers[{index}]": each for index, each in enumerate(spec.containers)}
    init = {f"{path}.initContainers[{index}]": each for index, each in enumerate(spec.init_containers)}
    for where, container in (main | init).items():
        _check_container(container, where, volumes)
    _check_unique((f"{where}.name", each.name) for where, each in (main | init).items())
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
            validation.check_labels({each.key: each.value}, where)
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
        _check_name(names[field], field, "label")
        if len(sources := [name for name, value in volume.items() if name != "name" and value is not None]) > 1:
            raise FieldError(f"{path}[{index}].{sources[1]}", "Forbidden: may not specify more than 1 volume type")
    _check_unique(names.items())
    return names.values()


def _check_container(container: _Container, path: str, volumes: Collection[str]) -> None:
    _check_name(container.name, f"{path}.name", "label")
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
    if isinstance(action := probe[handlers[0]], dict) and isinstance(port := action.get("port"), str):
        _check_port_names({f"{path}.{handlers[0]}.port": port})


def _check_port_names(names: dict[str, str]) -> None:
    for field, name in names.items():
        for fault, problem in _PORT_NAME_FAULTS.items() if name else ():
            if re.search(fault, name):
                raise invalid_value(field, name, problem)
    _check_unique(names.items())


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
    _check_unique((field, f"{port.protocol}/{port.host_ip}/{port.host_port}") for field, port in ports.items())
