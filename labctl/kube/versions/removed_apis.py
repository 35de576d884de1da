"""The beta versions of the built-in APIs that Kubernetes no longer serves."""

from labctl.kube.versions.releases import Release

# The minor release that removed each version, or each kind where other kinds of that version are still served.
_REMOVED_IN = {
    **dict.fromkeys(("apps/v1beta1", "apps/v1beta2"), 16),
    "extensions/v1beta1": 16,
    "extensions/v1beta1 Ingress": 22,
    "admissionregistration.k8s.io/v1beta1 MutatingWebhookConfiguration": 22,
    "admissionregistration.k8s.io/v1beta1 ValidatingWebhookConfiguration": 22,
    "apiextensions.k8s.io/v1beta1": 22,
    "apiregistration.k8s.io/v1beta1": 22,
    "networking.k8s.io/v1beta1 Ingress": 22,
    "networking.k8s.io/v1beta1 IngressClass": 22,
    "rbac.authorization.k8s.io/v1beta1": 22,
    "scheduling.k8s.io/v1beta1 PriorityClass": 22,
    **{f"storage.k8s.io/v1beta1 {kind}": 22 for kind in ("CSIDriver", "CSINode", "StorageClass", "VolumeAttachment")},
    **dict.fromkeys(("autoscaling/v2beta1", "batch/v1beta1", "discovery.k8s.io/v1beta1"), 25),
    **dict.fromkeys(("node.k8s.io/v1beta1", "policy/v1beta1"), 25),
    "autoscaling/v2beta2": 26,
    "storage.k8s.io/v1beta1 CSIStorageCapacity": 27,
    "flowcontrol.apiserver.k8s.io/v1beta1": 26,
    "flowcontrol.apiserver.k8s.io/v1beta2": 29,
    "flowcontrol.apiserver.k8s.io/v1beta3": 32,
}


def removal(api_version: str, kind: str, release: Release) -> str | None:
    """Return a sentence about the removal of this version of a kind, or None if the release still serves it."""
    minor = _REMOVED_IN.get(f"{api_version} {kind}") or _REMOVED_IN.get(api_version)
    return f"Kubernetes 1.{minor} removed the {kind} of {api_version}" if minor and release.minor >= minor else None
