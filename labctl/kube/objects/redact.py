"""Reduces objects to the fields that may go into a snapshot.

The filters list the fields to keep, never the fields to drop. Passwords turn up in env values, commands, probes'
headers, annotations, mount options and driver parameters, and each release adds more such fields.
"""

import re
from collections.abc import Callable
from typing import Any

from labctl.kube.objects import unknown_fields
from labctl.kube.objects.kinds import Object

Filter = Callable[[Any], Any]

_ANNOTATIONS = (
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "container.apparmor.security.beta.kubernetes.io/",
    "controller.kubernetes.io/pod-deletion-cost",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/max-replicas",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "helm.sh/resource-policy",
    "karpenter.sh/do-not-disrupt",
    "kubectl.kubernetes.io/restartedAt",
    "kubernetes.io/config.mirror",
    "labctl/",
    "meta.helm.sh/release-",
    "pv.kubernetes.io/",
    "resource.kubernetes.io/extended-resource-claim",
    "resource.kubernetes.io/pod-claim-name",
    "scheduler.alpha.kubernetes.io/",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-",
    "volume.kubernetes.io/",
    "vpaUpdates",
)
# Kubernetes' own admission plugins refuse pods with these words. Other refusals, such as a webhook's, may quote values.
_PLAIN_REFUSAL = re.compile(
    r'pods "[^"]*" is forbidden: \[?(exceeded quota|failed quota|status unknown for quota|m..imum \S+ usage per'
    r"|\S+ max limit to request ratio|no PriorityClass|pod rejected: RuntimeClass|violates PodSecurity)"
)


def _only(whole: str, **parts: Filter) -> Filter:
    """Return a filter that keeps the fields named in `whole`, and applies the filters in `parts` to theirs.

    Given a list, the filter applies to each item.
    """
    names = set(whole.split())

    def keep(value: Any) -> Any:
        if isinstance(value, list):
            return [keep(item) for item in value]
        if not isinstance(value, dict):  # a malformed part of a manifest
            return None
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


def _with_refusals(conditions: list[Object]) -> list[Object]:
    """Filter a workload's conditions, and keep the message that says why its pods are refused."""
    kept: list[Object] = _conditions(conditions)
    for condition, given in zip(kept, conditions, strict=True):
        if given.get("type") == "ReplicaFailure" and (message := given.get("message")):
            plain = _PLAIN_REFUSAL.match(message)
            condition["message"] = message if plain else "the API refuses its pods (ReplicaFailure)"
    return kept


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
_security_context = _only(
    "allowPrivilegeEscalation appArmorProfile capabilities privileged procMount runAsNonRoot runAsUser seLinuxOptions"
    " seccompProfile sysctls",
    windowsOptions=_only("hostProcess"),
)
_handler = _only("", httpGet=_only("host port"), tcpSocket=_only("host port"))  # Pod Security reads the host
_CONTAINER = "name image resources ports restartPolicy restartPolicyRules"
_container = _naming_unknown(unknown_fields.CONTAINER, _CONTAINER)
_template_container = _naming_unknown(
    unknown_fields.CONTAINER,
    _CONTAINER,
    securityContext=_security_context,
    lifecycle=_only("", postStart=_handler, preStop=_handler),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _handler),
)


def _pod_spec(container: Filter, whole: str = "", **parts: Filter) -> Filter:
    return _naming_unknown(
        unknown_fields.POD_SPEC,
        "activeDeadlineSeconds affinity hostNetwork nodeName nodeSelector os overhead preemptionPolicy priority"
        " priorityClassName resourceClaims resources restartPolicy runtimeClassName schedulerName schedulingGates"
        " terminationGracePeriodSeconds tolerations topologySpreadConstraints hostUsers schedulingGroup workloadRef"
        f" {whole}",
        containers=container,
        initContainers=container,
        volumes=lambda volumes: [_pod_volume(volume) for volume in volumes],
        **parts,
    )


_conditions = _only("type status reason lastTransitionTime")
_device_claim = _only("", devices=_only("requests constraints"))  # a driver's opaque config may hold secrets
_container_status = _only("name resources allocatedResources")
# A template also keeps what Pod Security reads, since its pods have yet to be admitted.
redact_template = _only(
    "",
    metadata=_metadata,
    spec=_pod_spec(
        _template_container, "hostIPC hostPID serviceAccount serviceAccountName", securityContext=_security_context
    ),
)
_controller = _only(
    "apiVersion kind",
    metadata=_metadata,
    spec=_only(
        " ".join(unknown_fields.CONTROLLER_SPEC.known - {"template", "volumeClaimTemplates"}),
        template=redact_template,
        volumeClaimTemplates=_claim,
    ),
    status=_only(
        "active failed replicas succeeded startTime completionTime observedGeneration currentRevision updateRevision"
        " updatedReplicas",
        conditions=_with_refusals,
    ),
)


def _object(whole: str = "", **parts: Filter) -> Filter:
    return _only(f"apiVersion kind {whole}", metadata=_metadata, **parts)


_BY_KIND = {
    "Pod": _object(
        spec=_pod_spec(_container),
        status=_only(
            "phase startTime nominatedNodeName qosClass resize resources allocatedResources",
            conditions=_conditions,
            containerStatuses=_container_status,
            initContainerStatuses=_container_status,
        ),
    ),
    "Node": _object(
        spec=_only("taints unschedulable"),
        status=_only(
            "allocatable capacity images declaredFeatures",
            conditions=_conditions,
            nodeInfo=_only("operatingSystem"),
        ),
    ),
    "PersistentVolume": _object(spec=_volume(capacity=dict, claimRef=dict, nodeAffinity=dict), status=_only("phase")),
    "PersistentVolumeClaim": _object("spec", status=_only("phase accessModes capacity allocatedResources")),
    **dict.fromkeys(("PodDisruptionBudget", "ResourceQuota"), _object("spec status")),
    "Service": _object(spec=_only("selector ports type allocateLoadBalancerNodePorts")),
    "PriorityClass": _object("value globalDefault preemptionPolicy"),
    "RuntimeClass": _object("handler overhead scheduling"),
    "StorageClass": _object("provisioner reclaimPolicy volumeBindingMode allowedTopologies allowVolumeExpansion"),
    "CSIStorageCapacity": _object("storageClassName nodeTopology capacity maximumVolumeSize"),
    "DeviceClass": _object(spec=_only("extendedResourceName selectors")),
    "ResourceSlice": _object("spec"),
    "ResourceClaimTemplate": _object(spec=_only("", spec=_device_claim)),
    "ResourceClaim": _only(
        "apiVersion kind",
        metadata=lambda metadata: _metadata(metadata) | _only("finalizers")(metadata),
        spec=_device_claim,
        status=_only(
            "reservedFor",
            allocation=_only("nodeSelector allocationTimestamp", devices=_only("results")),
            devices=_only("driver pool device shareID", conditions=_conditions),
        ),
    ),
    "VolumeAttachment": _object(
        spec=_only("attacher nodeName", source=_only("persistentVolumeName")), status=_only("attached")
    ),
    "ControllerRevision": _object("revision", data=_only("", spec=_only("", template=redact_template))),
    "HorizontalPodAutoscaler": _object(spec=_only("scaleTargetRef minReplicas maxReplicas")),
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
