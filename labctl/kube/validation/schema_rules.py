"""The API server's rules that involve several fields of a type in `schema_table.py`.

Each is given a value whose fields have the right types, and its path.
"""

import re
from collections.abc import Callable
from functools import partial

from labctl.kube.objects.fields import FieldError
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.resources import check_amounts
from labctl.kube.validation.errors import invalid_value, required
from labctl.kube.validation.names import check_name, check_unique

_SECRET_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
}


def _exactly_one(names: str, value: Object, path: str) -> None:
    if sum(value.get(name) not in (None, "", 0) for name in names.split()) != 1:
        raise FieldError(path, f"must specify exactly one of: {', '.join(names.split())}")


def _forbid(applies: object, field: str, problem: str) -> None:
    if applies:
        raise FieldError(field, f"Forbidden: {problem}")


def _pod_spec(spec: Object, path: str) -> None:
    if spec.get("dnsPolicy") == "None" and not (spec.get("dnsConfig") or {}).get("nameservers"):
        raise required(f"{path}.dnsConfig.nameservers", "must provide at least one when `dnsPolicy` is None")
    both = spec.get("shareProcessNamespace") and spec.get("hostPID")
    _forbid(both, f"{path}.shareProcessNamespace", "ShareProcessNamespace and HostPID cannot both be enabled")


def _container(container: Object, path: str) -> None:
    security, mounts = container.get("securityContext") or {}, filter(None, container.get("volumeMounts") or ())
    contradicts = security.get("privileged") and security.get("allowPrivilegeEscalation") is False
    _forbid(
        contradicts,
        f"{path}.securityContext",
        "cannot set `allowPrivilegeEscalation` to false and `privileged` to true",
    )
    for mount in mounts:
        shares = mount.get("mountPropagation") == "Bidirectional" and not security.get("privileged")
        _forbid(
            shares, f"{path}.volumeMounts", "Bidirectional mount propagation is available only to privileged containers"
        )
        both = mount.get("subPath") and mount.get("subPathExpr")
        _forbid(both, f"{path}.volumeMounts", "subPathExpr and subPath are mutually exclusive")
    has_grace = (container.get("readinessProbe") or {}).get("terminationGracePeriodSeconds")
    _forbid(has_grace, f"{path}.readinessProbe.terminationGracePeriodSeconds", "must not be set for readinessProbes")


def check_strict_variable_name(variable: Object, path: str) -> None:
    """Apply the rule on an env variable's name that Kubernetes 1.32 relaxed."""
    if not re.fullmatch(r"[-._a-zA-Z][-._a-zA-Z0-9]*", name := variable.get("name") or ""):
        problem = "must consist of alphabetic characters, digits, '_', '-', or '.', and must not start with a digit"
        raise invalid_value(f"{path}.name", name, f"a valid environment variable name {problem}")


def _profile(profile: Object, path: str) -> None:
    if profile["type"] == "Localhost" and profile.get("localhostProfile") is None:
        raise required(f"{path}.localhostProfile", "must be set when the type is Localhost")


def _claim_resources(resources: Object, path: str) -> None:
    if not (isinstance(requests := resources["requests"], dict) and requests.get("storage")):
        raise required(f"{path}.requests.storage")
    check_amounts(requests, f"{path}.requests")


def _job_template(job: Object, path: str) -> None:
    if not (job["spec"].get("template") or {}).get("spec"):
        raise required(f"{path}.spec.template.spec")


def _service(spec: Object, path: str) -> None:
    kind = spec.get("type") or "ClusterIP"
    is_headless = "None" in (spec.get("clusterIP"), *(spec.get("clusterIPs") or ()))
    ports = {f"{path}.ports[{index}]": each for index, each in enumerate(spec.get("ports") or ())}
    if not (ports or is_headless or kind == "ExternalName"):
        raise required(f"{path}.ports")
    if kind == "ExternalName" and not spec.get("externalName"):
        raise required(f"{path}.externalName")
    _forbid(
        is_headless and kind in ("NodePort", "LoadBalancer"),
        f"{path}.clusterIP",
        f"may not be 'None' for {kind} services",
    )
    is_internal = kind == "ClusterIP" and not spec.get("externalIPs")
    _forbid(
        is_internal and spec.get("externalTrafficPolicy"),
        f"{path}.externalTrafficPolicy",
        "may only be set for externally-accessible services",
    )
    for name in ("loadBalancerSourceRanges", "loadBalancerClass"):
        _forbid(
            spec.get(name) and kind != "LoadBalancer",
            f"{path}.{name}",
            "may only be used when `type` is 'LoadBalancer'",
        )
    for where, port in ports.items():
        if len(ports) > 1 and not port.get("name"):
            raise required(f"{where}.name")
        _forbid(
            port.get("nodePort") and kind == "ClusterIP",
            f"{where}.nodePort",
            "may not be used when `type` is 'ClusterIP'",
        )
    check_unique((f"{where}.name", port.get("name")) for where, port in ports.items())
    check_unique((where, f"{port.get('protocol') or 'TCP'}/{port['port']}") for where, port in ports.items())


def _secret(secret: Object, _: str) -> None:
    for name in _SECRET_KEYS.get(secret.get("type") or "", ()):
        if name not in (secret.get("data") or {}) | (secret.get("stringData") or {}):
            raise required(f"data[{name}]")


def _autoscaler(spec: Object, path: str) -> None:
    if spec["maxReplicas"] < (spec.get("minReplicas") or 0):
        raise invalid_value(
            f"{path}.maxReplicas", spec["maxReplicas"], "must be greater than or equal to `minReplicas`"
        )


def _metric(metric: Object, path: str) -> None:
    source = metric["type"][0].lower() + metric["type"][1:]  # the type ContainerResource needs containerResource
    if metric.get(source) is None:
        raise required(f"{path}.{source}", "must populate information for the given metric source")


def _ingress(spec: Object, path: str) -> None:
    if not (spec.get("rules") or spec.get("defaultBackend")):
        raise FieldError(path, "either `defaultBackend` or `rules` must be specified")


def _ingress_path(rule: Object, path: str) -> None:
    given = rule.get("path") or ""
    if (given or rule["pathType"] != "ImplementationSpecific") and not given.startswith("/"):
        raise invalid_value(f"{path}.path", given, "must be an absolute path")


def _policy_rule(rule: Object, path: str) -> None:
    for name in () if rule.get("nonResourceURLs") else ("apiGroups", "resources"):
        if not rule.get(name):
            raise required(f"{path}.{name}", "resource rules must supply at least one")


def _cluster_role_binding(binding: Object, _: str) -> None:
    for index, subject in enumerate(binding.get("subjects") or ()):
        if subject["kind"] == "ServiceAccount" and not subject.get("namespace"):
            raise required(f"subjects[{index}].namespace")


def _subject(subject: Object, path: str) -> None:
    if subject["kind"] == "ServiceAccount":
        check_name(subject["name"], f"{path}.name", "subdomain")


RULES: dict[str, Callable[[Object, str], None]] = {
    "PodSpec": _pod_spec,
    "Container": _container,
    "Profile": _profile,
    "Source": partial(_exactly_one, "fieldRef resourceFieldRef configMapKeyRef secretKeyRef fileKeyRef"),
    "Variables": partial(_exactly_one, "configMapRef secretRef"),
    "Hook": partial(_exactly_one, "exec httpGet tcpSocket sleep"),
    "ClaimResources": _claim_resources,
    "ServiceSpec": _service,
    "v1 Secret": _secret,
    "AutoscalerSpec": _autoscaler,
    "Metric": _metric,
    "MetricTarget": partial(_exactly_one, "averageUtilization averageValue"),
    "IngressSpec": _ingress,
    "IngressPath": _ingress_path,
    "Backend": partial(_exactly_one, "service resource"),
    "BackendPort": partial(_exactly_one, "name number"),
    "Subject": _subject,
    "JobTemplate": _job_template,
    "PolicyRule": _policy_rule,
    "rbac.authorization.k8s.io/v1 ClusterRoleBinding": _cluster_role_binding,
}
