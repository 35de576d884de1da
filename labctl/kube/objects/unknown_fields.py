"""Finds misspelt or misplaced fields, which would otherwise be ignored and so change the result unnoticed.

Other unknown fields are not errors, since newer releases add fields.
"""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from labctl.common.errors import suggestion
from labctl.kube.objects import unmodelled_fields
from labctl.kube.objects.fields import FieldError
from labctl.kube.objects.kinds import Object


class Fields(Struct, frozen=True):
    """The names of the fields in one part of an object."""

    read: frozenset[str]  # the fields that affect scheduling
    known: frozenset[str]  # every field that labctl knows, including those in `read`


def _fields(read: str, unread: str) -> Fields:
    return Fields(frozenset(read.split()), frozenset(f"{read} {unread}".split()))


POD = _fields("metadata spec status", "apiVersion kind")
POD_METADATA = _fields(
    "name namespace labels ownerReferences deletionTimestamp uid",
    "annotations generateName generation resourceVersion creationTimestamp deletionGracePeriodSeconds finalizers"
    " managedFields selfLink",
)
POD_SPEC = _fields(
    "containers initContainers resources overhead nodeName nodeSelector affinity tolerations topologySpreadConstraints"
    " schedulerName schedulingGates priority priorityClassName preemptionPolicy runtimeClassName hostNetwork volumes"
    " terminationGracePeriodSeconds activeDeadlineSeconds resourceClaims hostUsers schedulingGroup workloadRef os",
    "ephemeralContainers restartPolicy dnsPolicy dnsConfig"
    " serviceAccountName serviceAccount automountServiceAccountToken hostPID hostIPC shareProcessNamespace"
    " securityContext imagePullSecrets hostname hostnameOverride subdomain hostAliases readinessGates"
    " enableServiceLinks setHostnameAsFQDN",
)
CONTAINER = _fields(
    "name image resources ports restartPolicy restartPolicyRules",
    "command args workingDir env envFrom resizePolicy volumeMounts volumeDevices livenessProbe"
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

# The similarity above which a name is a typo: priorityClass for priorityClassName is, and schedulingHints for
# schedulingGates is not.
_TYPO_SIMILARITY = 0.81
_NESTED = {"requests", "limits", "nodeAffinity", "podAffinity", "podAntiAffinity", "labels", "taints"}


class Unknown(Struct, frozen=True):
    """A field that labctl does not know."""

    path: str
    name: str
    hint: str  # a suggestion to append to the message, or nothing
    mistake: bool  # whether the field looks misspelt or misplaced, and so is refused in a user's own file

    def in_words(self) -> str:
        return unmodelled_fields.field(self.path, self.name) + self.hint


def check(obj: Object, fields: Fields, path: str) -> None:
    """Refuse the first field of `obj` that looks misspelt or misplaced."""
    if not fields.known.issuperset(obj):
        refuse_mistakes(_unknown(tuple(obj), fields, path))


def refuse_mistakes(found: Iterable[Unknown]) -> None:
    for each in found:
        if each.mistake:
            raise FieldError(each.path, f'unknown field "{each.name}"{each.hint}')


def remove_unknown(obj: Object, fields: Fields, path: str) -> list[str]:
    """Remove the unknown fields from `obj` in place, and return a description of each."""
    found = _unknown(tuple(obj), fields, path)
    for each in found:
        del obj[each.name]
    return [each.in_words() for each in found]


def in_pod_spec(spec: Object, path: str) -> tuple[Unknown, ...]:
    """Return the unknown fields of a pod spec and its containers. Values of the wrong type are skipped."""
    found = () if POD_SPEC.known.issuperset(spec) else _unknown(tuple(spec), POD_SPEC, path)
    for field in ("containers", "initContainers"):
        if isinstance(containers := spec.get(field), list):
            for index, container in enumerate(containers):
                if isinstance(container, dict) and not CONTAINER.known.issuperset(container):
                    found += _unknown(tuple(container), CONTAINER, f"{path}.{field}[{index}]")
    return found


@lru_cache(maxsize=1024)
def _unknown(names: tuple[str, ...], fields: Fields, path: str) -> tuple[Unknown, ...]:
    return tuple(Unknown(path, name, *_diagnose(name, fields)) for name in names if name not in fields.known)


def _diagnose(name: str, fields: Fields) -> tuple[str, bool]:
    """Return a hint for an unknown field, and whether the field is a mistake.

    In a pod spec or a container only a close match counts as a mistake, because any other unknown field there is
    reported as not modelled anyway.
    """
    if name in POD_SPEC.read or name in _NESTED:
        return ": it belongs at another level", True
    hint = suggestion(name, fields.known)
    if not hint or hint != suggestion(name, fields.read):
        return "", False
    return hint, fields not in (POD_SPEC, CONTAINER) or bool(suggestion(name, fields.read, cutoff=_TYPO_SIMILARITY))
