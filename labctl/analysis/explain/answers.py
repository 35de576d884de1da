"""The results of `explain`. Their fields are also the keys of its JSON output."""

from msgspec import Struct

from labctl.analysis.cures.remedy import Remedy
from labctl.kube.objects.kinds import Object
from labctl.scheduler.framework.causes import Cause
from labctl.scheduler.results import Explanation


class Cure(Remedy, frozen=True, rename="camel"):
    """A set of changes that, made together, let a pending pod be scheduled."""

    node: str  # one of the pod's best nodes after the changes
    feasible: int
    patch: list[Object]  # a JSON Patch for the pod
    other_patches: dict[str, list[Object]]  # by Kind/name or Kind/namespace/name
    create: list[Object]
    delete: list[str]


class FailedRule(Struct, frozen=True):
    """A scheduling rule that `nodes` nodes fail. `found` describes the failure on one of them, `node`."""

    rule: str
    nodes: int
    node: str
    found: str


class PodAnswer(Explanation, frozen=True, rename="camel"):
    """The explanation for one pod, with the causes of each node's rejection and the changes that would help."""

    taken_off: str | None = None  # for a running pod, the node that it is treated as removed from
    limits: list[FailedRule] = []  # the causes of all rejections, grouped by rule
    waiting: list[Cause] = []  # why the pod is not bound yet, although the scheduler has chosen its node
    cures: list[Cure] = []
    warnings: list[str] = []
    reasons: list[str] = []  # what lies behind the rejections, such as an outdated template, in sentences


class Answers(Struct, frozen=True, rename="camel"):
    """The result of `explain`: an answer for each pod, and the pods and workloads that have none."""

    kube_version: str
    pods: dict[str, PodAnswer]
    not_modelled: dict[str, str]
    not_created: dict[str, str]  # why the API server refuses each workload's pods or claims
    # Kinds that the snapshot could not list and that could change the answer, with the reason.
    unread: dict[str, str] = {}
    stalled: dict[str, str] = {}  # the pods that have a node but cannot start there, with the reason
    # What the input shows about pods that have no answer above, such as a deferred resize, in sentences.
    reasons: dict[str, list[str]] = {}
    cures: dict[str, list[Remedy]] = {}  # by the keys of `stalled` and `not_created`
    cures_cut_off: list[str] = []  # the workloads for which the search for cures stopped at one of its limits
