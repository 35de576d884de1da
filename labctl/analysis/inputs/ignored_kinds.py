"""Reports the kinds of object that the simulator ignores, with a hint where one may have been meant to affect the
result.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from labctl.analysis.inputs import configs, policies
from labctl.analysis.inputs.files import File
from labctl.cluster.files.helm import is_unused_hook
from labctl.common.errors import InputError, suggestion
from labctl.common.progress import Progress
from labctl.kube.cluster import affects_scheduling
from labctl.kube.config.schema import KIND as CONFIG_KIND
from labctl.kube.objects.fields import describe
from labctl.kube.objects.kinds import KINDS, Object, group_of, is_stored
from labctl.kube.validation.objects import is_cluster_wide

# Every kind in Kubernetes' built-in API groups. Any other kind in these groups is a typo, and is refused.
BUILT_IN = {
    "": "Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume"
    " PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
    "admissionregistration.k8s.io": "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding"
    " MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"
    " ValidatingWebhookConfiguration",
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "apps": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling": "HorizontalPodAutoscaler Scale",
    "batch": "CronJob Job",
    "certificates.k8s.io": "CertificateSigningRequest ClusterTrustBundle PodCertificateRequest",
    "coordination.k8s.io": "Lease LeaseCandidate",
    "discovery.k8s.io": "EndpointSlice",
    "events.k8s.io": "Event",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io": "IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "policy": "Eviction PodDisruptionBudget PodSecurityPolicy",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "resource.k8s.io": "DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate ResourceSlice",
    "scheduling.k8s.io": "PodGroup PriorityClass Workload",
    "storage.k8s.io": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass",
}
_USE_CONFIG = " (to use it, give its file with --config)"
_HAS_PODS = ", with pod templates (only the pods that are in the files count)"
_HINTS = {
    CONFIG_KIND: _USE_CONFIG,
    "Kustomization": " (to apply it, pipe in `kubectl kustomize`)",
    "Config": " (a kubeconfig: `labctl snapshot --kubeconfig FILE` reads its cluster)",
    "Status": " (the API server's answer to a request that gave no object)",
    "HorizontalPodAutoscaler": ", except for minReplicas and maxReplicas",
}
_CRON_JOB = ", whose schedule is not simulated (unless it comes from a dump, `simulate --check` tries one Job)"
_POLICY = " (labctl runs no admission policy or webhook)"
_MAY_MAKE_PODS = ", with replicas or resources (labctl cannot tell which pods its operator creates)"
_REPLICAS = re.compile(r"(?i)replicas$|replicaCount$|^instances$")
_INSTALLS = ", which installs other manifests (to apply those, render them and pass them in its place)"
_INSTALLERS = (
    "Application.argoproj.io",
    "ApplicationSet.argoproj.io",
    "HelmChart.helm.cattle.io",
    "HelmRelease.helm.toolkit.fluxcd.io",
)
# The API groups of policies and vertical autoscalers, whose objects mention containers or replicas but create no pods.
_ONLY_ABOUT_PODS = (".kyverno.io", ".gatekeeper.sh", ".autoscaling.k8s.io")
_HIDES_PODS = (_HAS_PODS, _MAY_MAKE_PODS, _INSTALLS, _HINTS["Kustomization"], _HINTS["Status"])


def noting(
    file: File, namespace: str, progress: Progress, unjudged: dict[str, str], unread: Counter[str]
) -> Iterator[Object]:
    """Yield the file's objects, and report the ignored ones. A kind that the API server would not know is an error.

    Whatever should fail `simulate --check` is added to `unjudged`, with the reason. Ignored kinds that need no hint are
    counted in `unread`, for `note_unread`. `namespace` is the default for objects that name none.
    """
    if file.unjudged:
        unjudged[file.source] = file.unjudged
    for note in file.notes:
        progress.note(note)
    ignored: Counter[tuple[str, str]] = Counter()
    other_versions: dict[str, object] = {}
    for obj in file.objects():
        known = KINDS.get(obj["kind"])
        if not (known and known.affects_scheduling) or obj.get("apiVersion") != known.api_version:
            _check_kind(obj, file.source)
            if affects_scheduling(obj):
                if known and obj.get("apiVersion") and not is_stored(obj):
                    other_versions[obj["kind"]] = obj["apiVersion"]
            elif hint := _hint(obj):
                ignored[obj["kind"], hint] += 1
                if hint in _HIDES_PODS and not (is_stored(obj) or is_unused_hook(obj)):
                    unjudged[f"{file.source}: {described(obj, namespace)}"] = f"ignored{hint}"
            else:
                unread[_kind_of(obj)] += 1
        yield obj
    for kind, version in other_versions.items():
        instead = f"is read as {KINDS[kind].api_version}, but the API server may not serve it"
        progress.note(f"warning: {file.source}: the {kind} of {version} {instead}")
    for (kind, hint), count in ignored.items():
        progress.note(f"{file.source}: ignored {count:,} of kind {kind}{hint}")


def note_unread(unread: Counter[str], progress: Progress) -> None:
    """Report, in a single note, the ignored kinds that `noting` counted."""
    if unread:
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in sorted(unread.items()))
        custom = any("." in kind for kind in unread)
        caveat = " Pods that an operator creates count only if they are in the files." if custom else ""
        progress.note(f"Kinds that are ignored: {kinds}.{caveat}")


def described(obj: Object, namespace: str) -> str:
    """Return an object's kind and name. A custom resource is taken to have a namespace."""
    metadata = obj.get("metadata")
    if not (isinstance(metadata, dict) and metadata.get("name")) or is_cluster_wide(obj["kind"]):
        return describe(obj)
    return f"{obj['kind']} {metadata.get('namespace') or namespace}/{metadata['name']}"


def _kind_of(obj: Object) -> str:
    """Return the object's kind. A custom kind is followed by its API group, as kubectl writes it."""
    group = group_of(obj)
    return obj["kind"] if group in BUILT_IN else f"{obj['kind']}.{group}"


def _check_kind(obj: Object, source: str) -> None:
    """Refuse a kind that does not exist in its API group.

    Objects that a server has stored are accepted, and so are unknown kinds of an alpha or beta version, which may be
    newer than labctl.
    """
    kind, given = obj["kind"], obj.get("apiVersion")
    group, _, version = str(given or "").rpartition("/")
    kinds = BUILT_IN.get(group, "").split()
    if (
        kind in kinds
        or kind in ("Config", "Status", "APIGroup", "APIVersions")
        or kind.endswith("List")
        or is_stored(obj)
    ):
        return
    stable = kinds and re.fullmatch(r"v\d+", version)
    misplaced = given and affects_scheduling(obj)  # as in `extensions/v1beta1`, or `app/v1`
    if stable or misplaced or (kinds and _misspelt(kind)):
        homes = [group or "v1" for group, others in BUILT_IN.items() if kind in others.split()]
        hint = f" (it is in {homes[0]})" if homes else _misspelt(kind) or suggestion(kind, kinds)
        raise InputError(f'{source}: there is no kind "{kind}"{f" in {given}" if given else ""}{hint}')


def _hint(obj: Object) -> str:
    """Return the advice to append to the note that this object is ignored, or an empty string."""
    if obj["kind"] == "ConfigMap":
        return f", with a scheduler config{_USE_CONFIG}" if configs.in_config_map(obj) else ""
    if obj["kind"] == "CronJob" and str(obj.get("apiVersion")).startswith("batch/"):
        return _CRON_JOB
    if _kind_of(obj) in _INSTALLERS and not is_stored(obj):
        return _INSTALLS
    if policies.is_policy(obj):
        return _POLICY
    if _kind_of(obj).endswith(_ONLY_ABOUT_PODS):
        return ""
    if obj["kind"] not in ("CustomResourceDefinition", "PodMetrics") and any(map(_has_pods, _maps_in(obj))):
        return _HAS_PODS
    if "." in _kind_of(obj) and obj["kind"] not in _HINTS and not is_stored(obj) and any(map(_has_size, _maps_in(obj))):
        return _MAY_MAKE_PODS
    return _HINTS.get(obj["kind"]) or _misspelt(obj["kind"])


def _maps_in(obj: Object) -> Iterator[Object]:
    """Yield the maps at any depth of an object, except in its metadata and status."""
    left: list[Any] = [value for name, value in obj.items() if name not in ("metadata", "status")]
    while left:
        if isinstance(value := left.pop(), list):
            left += value
        elif isinstance(value, dict):
            yield value
            left += value.values()


def _has_pods(fields: Object) -> bool:
    return isinstance(fields.get("containers"), list) or bool(fields.keys() & {"podTemplate", "podSpec", "workloadRef"})


def _has_size(fields: Object) -> bool:
    """Whether a map has a number of replicas, or compute resources."""
    resources = fields.get("resources")
    if isinstance(resources, dict) and resources.keys() & {"requests", "limits", "cpu", "memory"}:
        return True
    return any(type(value) is int and _REPLICAS.search(str(name)) for name, value in fields.items())


def _misspelt(kind: str) -> str:
    """Return a "did you mean" if the kind is almost one that the simulator reads.

    It is stricter than `suggestion`, so that a real kind such as ServiceMonitor is not taken for a typo.
    """
    near = [known for known in KINDS if len(set(known.lower()) ^ set(kind.lower())) <= 1]
    return "" if kind in KINDS else suggestion(kind, near)
