"""The type of a Kubernetes object in its JSON form, and the table of the kinds that labctl works with."""

from typing import Any, NamedTuple

from msgspec import Struct

from labctl.kube.versions.ranges import ALWAYS, since

Object = dict[str, Any]

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
DEFAULT_SCHEDULER = "default-scheduler"


class Kind(Struct, frozen=True):
    """How the API server serves one kind of object."""

    api_version: str
    plural: str
    namespaced: bool
    affects_scheduling: bool = True
    span: range = ALWAYS  # the minor releases in which labctl reads this kind


_ADMISSION = "admissionregistration.k8s.io/v1"

KINDS = {
    "Namespace": Kind("v1", "namespaces", False),
    "Node": Kind("v1", "nodes", False),
    "PriorityClass": Kind("scheduling.k8s.io/v1", "priorityclasses", False),
    "RuntimeClass": Kind("node.k8s.io/v1", "runtimeclasses", False),
    "LimitRange": Kind("v1", "limitranges", True),
    "ResourceQuota": Kind("v1", "resourcequotas", True),
    "StorageClass": Kind("storage.k8s.io/v1", "storageclasses", False),
    "CSIDriver": Kind("storage.k8s.io/v1", "csidrivers", False),
    "CSINode": Kind("storage.k8s.io/v1", "csinodes", False),
    "CSIStorageCapacity": Kind("storage.k8s.io/v1", "csistoragecapacities", True),
    "VolumeAttachment": Kind("storage.k8s.io/v1", "volumeattachments", False),
    "DeviceClass": Kind("resource.k8s.io/v1", "deviceclasses", False, span=since(34)),
    "ResourceSlice": Kind("resource.k8s.io/v1", "resourceslices", False, span=since(34)),
    "ResourceClaimTemplate": Kind("resource.k8s.io/v1", "resourceclaimtemplates", True, span=since(34)),
    "ResourceClaim": Kind("resource.k8s.io/v1", "resourceclaims", True, span=since(34)),
    "PersistentVolume": Kind("v1", "persistentvolumes", False),
    "PersistentVolumeClaim": Kind("v1", "persistentvolumeclaims", True),
    "Service": Kind("v1", "services", True),
    "PodDisruptionBudget": Kind("policy/v1", "poddisruptionbudgets", True),
    "ReplicationController": Kind("v1", "replicationcontrollers", True),
    "Deployment": Kind("apps/v1", "deployments", True),
    "ReplicaSet": Kind("apps/v1", "replicasets", True),
    "StatefulSet": Kind("apps/v1", "statefulsets", True),
    "DaemonSet": Kind("apps/v1", "daemonsets", True),
    "Job": Kind("batch/v1", "jobs", True),
    "Pod": Kind("v1", "pods", True),
    "ControllerRevision": Kind("apps/v1", "controllerrevisions", True),
    "HorizontalPodAutoscaler": Kind("autoscaling/v2", "horizontalpodautoscalers", True, affects_scheduling=False),
    "ServiceAccount": Kind("v1", "serviceaccounts", True, affects_scheduling=False),
    "Event": Kind("v1", "events", True, affects_scheduling=False),
    "ValidatingAdmissionPolicy": Kind(
        _ADMISSION, "validatingadmissionpolicies", False, affects_scheduling=False, span=since(30)
    ),
    "ValidatingAdmissionPolicyBinding": Kind(
        _ADMISSION, "validatingadmissionpolicybindings", False, affects_scheduling=False, span=since(30)
    ),
    "Lease": Kind("coordination.k8s.io/v1", "leases", True, affects_scheduling=False),
}


class Ref(NamedTuple):
    """A reference to an object. A custom kind that reuses a built-in kind's name has its API group after a dot."""

    kind: str
    key: str  # NAMESPACE/NAME, or NAME for a cluster-scoped object

    @property
    def namespace(self) -> str:
        return self.key.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]


def key(obj: Object) -> str:
    """Return an object's key: `namespace/name`, or just the name for a cluster-scoped kind."""
    metadata = obj["metadata"]
    if KINDS[obj["kind"]].namespaced:
        return f"{metadata.get('namespace') or 'default'}/{metadata['name']}"
    return str(metadata["name"])


def ref_of(obj: Object) -> Ref:
    return Ref(obj["kind"], key(obj))


def group_of(obj: Object) -> str:
    """Return an object's API group, which is empty for the core group."""
    return str(obj.get("apiVersion") or "").rpartition("/")[0]


def is_stored(obj: Object) -> bool:
    """Whether an object came from an API server, which shows in its having a uid. It may be malformed."""
    return isinstance(metadata := obj.get("metadata"), dict) and bool(metadata.get("uid"))


def amended(obj: Object, **parts: Object) -> Object:
    """Return a copy of an object with some fields of `metadata`, `spec` or `status` set.

    A value of None removes the field.
    """
    merged = {part: (obj.get(part) or {}) | fields for part, fields in parts.items()}
    return obj | {part: {k: v for k, v in fields.items() if v is not None} for part, fields in merged.items()}
