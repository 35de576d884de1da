"""The fields of workload objects, such as Deployments and Jobs, that decide which pods they create."""

import zlib
from collections.abc import Callable
from typing import Literal

from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.selectors import LabelSelector, Selector, Strict, equal_to, flatten
from labctl.kube.objects.types import Condition, Count, Loose, Named, Share

CONTROLLERS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")
SCALABLE = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
HASH_LABEL = "pod-template-hash"
REVISION_LABEL = "controller-revision-hash"
DIGEST = "labctl/digest"  # the annotation of a template in a snapshot
UNKNOWN_DIGEST = "unknown"  # in place of a digest, in a snapshot that was taken before there were any

_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # the alphabet of Kubernetes' generated names


class _TemplateMeta(Loose, frozen=True):
    labels: dict[str, str] = {}
    annotations: Object = {}


class _PodTemplate(Loose, frozen=True):
    spec: Object
    metadata: _TemplateMeta = _TemplateMeta()


class _Ordinals(Loose, frozen=True):
    start: Count = 0


class _RollingUpdate(Strict, frozen=True):
    max_surge: Share | None = None
    max_unavailable: Share | None = None
    partition: Count = 0


class _Strategy(Strict, frozen=True):
    type: Literal["", "RollingUpdate", "Recreate", "OnDelete"] = ""
    rolling_update: _RollingUpdate = _RollingUpdate()


class _Retention(Loose, frozen=True):
    when_scaled: str = ""


class _FailureRule(Loose, frozen=True):
    action: str
    on_pod_conditions: tuple[Condition, ...] = ()


class _FailurePolicy(Loose, frozen=True):
    rules: tuple[_FailureRule, ...] = ()


class _Spec(Loose, frozen=True):
    template: _PodTemplate | None = None
    selector: Object | None = None
    replicas: Count = 1
    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[Object, ...] = ()
    paused: bool = False
    strategy: _Strategy = _Strategy()
    update_strategy: _Strategy = _Strategy()
    pod_management_policy: Literal["", "OrderedReady", "Parallel"] = ""
    persistent_volume_claim_retention_policy: _Retention = _Retention()
    backoff_limit: Count = 6
    completion_mode: str = ""
    pod_failure_policy: _FailurePolicy | None = None
    pod_replacement_policy: str = ""

    @property
    def on_disruption(self) -> str:
        """The action of a Job's podFailurePolicy for an evicted pod: Count, Ignore or FailJob."""
        rules = self.pod_failure_policy.rules if self.pod_failure_policy else ()
        about = (rule for rule in rules if any(each.type == "DisruptionTarget" for each in rule.on_pod_conditions))
        return next((rule.action for rule in about), "Count")

    @property
    def waits_for_terminating(self) -> bool:
        """Whether a Job waits for a terminating pod to be gone before it creates a replacement."""
        return self.pod_replacement_policy == "Failed" or self.pod_failure_policy is not None


class _Status(Loose, frozen=True):
    succeeded: Count = 0
    failed: Count = 0
    updated_replicas: Count = 0
    current_revision: str = ""
    update_revision: str = ""
    conditions: tuple[Condition, ...] = ()


class Controller(Named, frozen=True):
    """A decoded workload of any kind in `CONTROLLERS`. The fields of other kinds keep their defaults."""

    kind: str
    spec: _Spec
    status: _Status = _Status()

    @property
    def labels(self) -> dict[str, str]:
        """The labels in the workload's pod template."""
        return self.spec.template.metadata.labels if self.spec.template else {}

    def selector(self) -> Selector | None:
        if self.kind == "ReplicationController":
            return equal_to(convert(self.spec.selector or self.labels, dict[str, str], "spec.selector"))
        return flatten(self.label_selector())

    def label_selector(self) -> LabelSelector | None:
        """Return `spec.selector` as a LabelSelector. Not for a ReplicationController, whose selector is a plain map."""
        return None if self.spec.selector is None else convert(self.spec.selector, LabelSelector, "spec.selector")

    def wanted(self) -> int:
        """Return how many pods the workload should have now. Not for a DaemonSet, whose number depends on the nodes."""
        spec, status = self.spec, self.status
        if self.kind != "Job":
            return spec.replicas
        if spec.suspend or any(
            each.type in ("Complete", "Failed") and each.status == "True" for each in status.conditions
        ):
            return 0
        if spec.completions is None:
            return 0 if status.succeeded else spec.parallelism
        return min(spec.parallelism, spec.completions - status.succeeded)


def scaled(share: int | str | None, default: int | str, total: int, rounded: Callable[[float], int]) -> int:
    """Return the number of pods for a field such as maxSurge, which is a number or a percentage of `total`."""
    share = default if share is None else share
    return share if isinstance(share, int) else rounded(int(share[:-1]) * total / 100)


def letters(number: int, length: int) -> str:
    """Encode a number as `length` characters from the alphabet of generated names."""
    text = ""
    for _ in range(length):
        number, digit = divmod(number, len(_LETTERS))
        text += _LETTERS[digit]
    return text


def pod_name(controller_name: str, serial: int) -> str:
    """Return a name for a controller's pod that looks random, but is the same on every run."""
    return f"{controller_name}-{letters(zlib.crc32(controller_name.encode()) + serial * 7_654_321, 5)}"
