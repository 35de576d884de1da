"""Catches a misspelt or misplaced field that would otherwise be passed over, and so change the answer unnoticed.

Other unknown fields are let through, since newer releases add some.
"""

from functools import lru_cache
from typing import NamedTuple

from labctl.errors import suggestion
from labctl.kube.objects.fields import FieldError
from labctl.kube.objects.kinds import Object


class Fields(NamedTuple):
    read: frozenset[str]  # those that bear on scheduling
    unread: frozenset[str]


def _fields(read: str, unread: str) -> Fields:
    return Fields(frozenset(read.split()), frozenset(unread.split()))


POD = _fields("metadata spec status", "apiVersion kind")
POD_METADATA = _fields(
    "name namespace labels ownerReferences deletionTimestamp uid",
    "annotations generateName generation resourceVersion creationTimestamp deletionGracePeriodSeconds finalizers"
    " managedFields selfLink",
)
POD_SPEC = _fields(
    "containers initContainers resources overhead nodeName nodeSelector affinity tolerations topologySpreadConstraints"
    " schedulerName schedulingGates priority priorityClassName preemptionPolicy runtimeClassName hostNetwork volumes"
    " terminationGracePeriodSeconds activeDeadlineSeconds resourceClaims",
    "ephemeralContainers restartPolicy dnsPolicy dnsConfig os"
    " serviceAccountName serviceAccount automountServiceAccountToken hostPID hostIPC hostUsers shareProcessNamespace"
    " securityContext imagePullSecrets hostname hostnameOverride subdomain hostAliases readinessGates"
    " enableServiceLinks setHostnameAsFQDN",
)
CONTAINER = _fields(
    "name image resources ports restartPolicy",
    "command args workingDir env envFrom resizePolicy restartPolicyRules volumeMounts volumeDevices livenessProbe"
    " readinessProbe startupProbe lifecycle terminationMessagePath terminationMessagePolicy imagePullPolicy"
    " securityContext stdin stdinOnce tty",
)
CONTROLLER_SPEC = _fields(
    "template selector replicas parallelism completions suspend ordinals volumeClaimTemplates strategy updateStrategy"
    " paused podManagementPolicy persistentVolumeClaimRetentionPolicy backoffLimit completionMode podFailurePolicy"
    " podReplacementPolicy",
    "serviceName minReadySeconds revisionHistoryLimit progressDeadlineSeconds activeDeadlineSeconds managedBy"
    " backoffLimitPerIndex manualSelector maxFailedIndexes successPolicy ttlSecondsAfterFinished",
)
NODE_SPEC = _fields("taints unschedulable", "podCIDR podCIDRs providerID configSource externalID")

_NESTED = {"requests", "limits", "nodeAffinity", "podAffinity", "podAntiAffinity", "labels", "taints"}


def check(obj: Object, fields: Fields, path: str) -> None:
    if problem := _problem(tuple(obj), fields):
        raise FieldError(path, problem)


def check_pod_spec(spec: Object, path: str) -> None:
    """Values of the wrong type are left for decoding to report."""
    check(spec, POD_SPEC, path)
    for field in ("containers", "initContainers"):
        if isinstance(containers := spec.get(field), list):
            for index, container in enumerate(containers):
                if isinstance(container, dict) and (problem := _problem(tuple(container), CONTAINER)):
                    raise FieldError(f"{path}.{field}[{index}]", problem)


@lru_cache(maxsize=1024)
def _problem(names: tuple[str, ...], fields: Fields) -> str | None:
    for name in names:
        if name in fields.read or name in fields.unread:
            continue
        if name in POD_SPEC.read or name in _NESTED:
            return f'unknown field "{name}": it belongs at another level'
        hint = suggestion(name, fields.read | fields.unread)
        if hint and hint == suggestion(name, fields.read):
            return f'unknown field "{name}"{hint}'
    return None
