"""Reduces objects to the fields that may go into a snapshot.

The filters list the fields to keep, never the fields to drop. Passwords turn up in env values, commands, probes'
headers, annotations, mount options and driver parameters, and each release adds more such fields.
"""

from collections.abc import Callable
from typing import Any

from labctl.kube.objects import unknown_fields
from labctl.kube.objects.kinds import Object

Filter = Callable[[Any], Any]

_ANNOTATIONS = (
    "controller.kubernetes.io/pod-deletion-cost",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/max-replicas",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubernetes.io/config.mirror",
    "labctl/",
    "pv.kubernetes.io/",
    "scheduler.alpha.kubernetes.io/",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-",
    "volume.kubernetes.io/",
    "vpaUpdates",
)


def _only(whole: str, **parts: Filter) -> Filter:
    """Return a filter that keeps the fields named in `whole`, and applies the filters in `parts` to theirs.

    Given a list, the filter applies to each item.
    """
    names = set(whole.split())

    def keep(value: Any) -> Any:
        if isinstance(value, list):
            return [keep(item) for item in value]
        return {
            name: item if name in names else parts[name](item)
            for name, item in value.items()
            if item is not None and (name in names or name in parts)
        }

    return keep


def _naming_unknown(fields: unknown_fields.Fields, whole: str, **parts: Filter) -> Filter:
    """Return a filter like `_only` that also keeps the names of unknown fields, since they may affect scheduling.

    Their values are replaced by "redacted".
    """
    known, only = fields.known, _only(whole, **parts)

    def keep(value: Any) -> Any:
        if isinstance(value, list):
            return [keep(item) for item in value]
        return only(value) | dict.fromkeys(sorted(value.keys() - known), "redacted")

    return keep


def _annotations(annotations: Object) -> Object:
    return {name: text for name, text in annotations.items() if name.startswith(_ANNOTATIONS)}


def _volume(**parts: Filter) -> Filter:
    """Return a filter for a volume or a PersistentVolume's spec.

    A volume source keeps only what identifies its disk.
    """

    def keep(volume: Object) -> Object:
        return {
            name: parts.get(name, _volume_source)(item) if isinstance(item, dict) else item
            for name, item in volume.items()
            if name != "mountOptions"
        }

    return keep


_metadata = _only(
    "name namespace uid labels ownerReferences creationTimestamp deletionTimestamp generation resourceVersion",
    annotations=_annotations,
)
_volume_source = _only(
    "claimName driver volumeHandle readOnly pdName volumeID diskName diskURI kind iqn monitors pool image"
    " reference path"
)
_claim = _only("spec", metadata=_metadata)
_pod_volume = _volume(ephemeral=_only("", volumeClaimTemplate=_claim))
_container = _naming_unknown(unknown_fields.CONTAINER, "name image resources ports restartPolicy restartPolicyRules")
_pod_spec = _naming_unknown(
    unknown_fields.POD_SPEC,
    "activeDeadlineSeconds affinity hostNetwork nodeName nodeSelector overhead preemptionPolicy priority"
    " priorityClassName resourceClaims resources restartPolicy runtimeClassName schedulerName schedulingGates"
    " terminationGracePeriodSeconds tolerations topologySpreadConstraints hostUsers schedulingGroup workloadRef",
    containers=_container,
    initContainers=_container,
    volumes=lambda volumes: [_pod_volume(volume) for volume in volumes],
)
_conditions = _only("type status reason lastTransitionTime")
_container_status = _only("name resources allocatedResources")
redact_template = _only("", metadata=_metadata, spec=_pod_spec)
_controller = _only(
    "apiVersion kind",
    metadata=_metadata,
    spec=_only(
        "completionMode completions ordinals parallelism paused podManagementPolicy replicas selector strategy"
        " suspend updateStrategy persistentVolumeClaimRetentionPolicy backoffLimit"
        " podFailurePolicy podReplacementPolicy",
        template=redact_template,
        volumeClaimTemplates=_claim,
    ),
    status=_only(
        "active failed replicas succeeded completionTime observedGeneration currentRevision updateRevision"
        " updatedReplicas",
        conditions=_conditions,
    ),
)


def _object(whole: str = "", **parts: Filter) -> Filter:
    return _only(f"apiVersion kind {whole}", metadata=_metadata, **parts)


_BY_KIND = {
    "Pod": _object(
        spec=_pod_spec,
        status=_only(
            "phase startTime nominatedNodeName qosClass resize resources allocatedResources",
            conditions=_conditions,
            containerStatuses=_container_status,
            initContainerStatuses=_container_status,
        ),
    ),
    "Node": _object(
        spec=_only("taints unschedulable"),
        status=_only("allocatable capacity images declaredFeatures", conditions=_conditions),
    ),
    "PersistentVolume": _object(spec=_volume(capacity=dict, claimRef=dict, nodeAffinity=dict), status=_only("phase")),
    "PersistentVolumeClaim": _object("spec", status=_only("phase accessModes capacity")),
    **dict.fromkeys(("PodDisruptionBudget", "ResourceQuota"), _object("spec status")),
    "Service": _object(spec=_only("selector ports type")),
    "PriorityClass": _object("value globalDefault preemptionPolicy"),
    "RuntimeClass": _object("handler overhead scheduling"),
    "StorageClass": _object("provisioner reclaimPolicy volumeBindingMode allowedTopologies"),
    "CSIStorageCapacity": _object("storageClassName nodeTopology capacity maximumVolumeSize"),
    "DeviceClass": _object(spec=_only("extendedResourceName")),
    "VolumeAttachment": _object(spec=_only("attacher nodeName", source=_only("persistentVolumeName"))),
    "Namespace": _object(status=_only("phase")),
    **dict.fromkeys(("LimitRange", "CSIDriver", "CSINode"), _object("spec")),
    **dict.fromkeys(
        ("ReplicationController", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"), _controller
    ),
}
_OTHER = _object()


def redact(obj: Object) -> Object:
    """Return a copy of an object with only the fields that affect scheduling."""
    kept: Object = _BY_KIND.get(obj["kind"], _OTHER)(obj)
    return kept
