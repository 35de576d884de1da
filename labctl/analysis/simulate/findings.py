"""What `simulate` found wrong or could not judge, and the verdict that follows."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from labctl.kube.objects.kinds import Ref

Verdict = Literal["pass", "fail", "unknown"]


class Severity(StrEnum):
    """How bad a finding is. The worst comes first."""

    DOWN = "down"  # a workload has no running pod, or a pod is gone and nothing replaces it
    STUCK = "stuck"  # a rollout, a drain or a pod cannot go on
    SHORT = "short"  # a workload runs fewer pods than it wants
    SKEWED = "skewed"  # a workload's pods all run, but are spread less evenly than it requires
    UNKNOWN = "unknown"  # labctl cannot tell what would happen


class Finding(Struct, frozen=True):
    """One reason why a change does not pass."""

    subject: str  # Kind/namespace/name, or namespace/name for a pod. It may also name a file or a kind.
    severity: Severity
    cause: str
    objects: tuple[Ref, ...] = ()  # the object, and then its workload if it is a pod. --ignore may name either.
    ignored: bool = False
    refused: bool = False  # whether the cause is that the API server would refuse an applied object

    @classmethod
    def about(cls, ref: Ref, severity: Severity, cause: str, workload: Ref | None = None) -> "Finding":
        """Return a finding about one object."""
        subject = ref.key if ref.kind == "Pod" else "/".join(ref)
        return cls(subject, severity, cause, (ref, workload) if workload else (ref,))


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    """Return the verdict of the findings that are not ignored. One certain failure outweighs any number of unknowns."""
    severities = {each.severity for each in findings if not each.ignored}
    if not severities:
        return "pass"
    return "unknown" if severities == {Severity.UNKNOWN} else "fail"
