"""What `explain` gives."""

from msgspec import Struct

from labctl.kube.objects.kinds import Object
from labctl.scheduler.framework.causes import Cause
from labctl.scheduler.results import Explanation


class Cure(Struct, frozen=True, rename="camel"):
    """Changes that place the pod if all of them are made."""

    changes: list[str]
    node: str  # one of the best for the pod then
    feasible: int
    patch: list[Object]  # a JSON Patch for the pod
    other_patches: dict[str, list[Object]]  # by Kind/name or Kind/namespace/name
    create: list[Object]
    delete: list[str]


class FailedRule(Struct, frozen=True):
    """A rule that refused nodes fail, and what was found on one of them."""

    rule: str
    nodes: int
    node: str
    found: str


class PodAnswer(Explanation, frozen=True, rename="camel"):
    """For one pod. Each of its `rejected` has causes."""

    taken_off: str | None = None  # the node of a running pod
    limits: list[FailedRule] = []  # the causes, added up by rule
    waiting: list[Cause] = []  # what holds a pod back for which the scheduler has chosen a node
    cures: list[Cure] = []
    warnings: list[str] = []


class Answers(Struct, frozen=True, rename="camel"):
    kube_version: str
    pods: dict[str, PodAnswer]
    not_modelled: dict[str, str]
    not_created: dict[str, str]  # by workload, why the API refuses its pods or claims
    unread: dict[str, str] = {}  # kinds that a snapshot could not list, and that could change this
