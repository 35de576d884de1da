"""Typed forms of the fields of Kubernetes objects that scheduling reads. Other fields are ignored."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta as Bounds
from msgspec import Struct, field

from labctl.kube.objects.kinds import Object
from labctl.kube.objects.quantity import Quantity
from labctl.kube.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement, Strict

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"

Amounts = dict[str, Quantity]
Count = Annotated[int, Bounds(ge=0, lt=2**31)]
Positive = Annotated[int, Bounds(ge=1, lt=2**31)]
Priority = Annotated[int, Bounds(ge=-(2**31), lt=2**31)]
Weight = Annotated[int, Bounds(ge=1, le=100)]
Name = Annotated[str, Bounds(min_length=1)]
Share = Count | Annotated[str, Bounds(pattern=r"^[0-9]{1,4}%$")]  # a count or a percentage of pods
PreemptionPolicy = Literal["PreemptLowerPriority", "Never"]


class Loose(Struct, frozen=True, rename="camel"):
    """The base of types that decode some fields of an object and ignore the others."""


class Owner(Loose, frozen=True):
    """One entry of an object's ownerReferences."""

    kind: str
    name: str
    api_version: str = ""
    uid: str = ""
    controller: bool = False


class Meta(Loose, frozen=True):
    name: Name
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, Any] = {}
    owner_references: tuple[Owner, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None

    @property
    def controller(self) -> Owner | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Named(Loose, frozen=True):
    """Any object, with only its metadata decoded."""

    metadata: Meta


class Taint(Strict, frozen=True):
    key: Name
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""
    time_added: str | None = None

    def __str__(self) -> str:
        return f"{self.key}{'=' * bool(self.value)}{self.value}:{self.effect}"


CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class Toleration(Strict, frozen=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        each.effect in ("", taint.effect) and each.key in ("", taint.key) and _accepts(each, taint.value)
        for each in tolerations
    )


def _accepts(toleration: Toleration, value: str) -> bool:
    if toleration.operator in ("Gt", "Lt"):
        return Requirement(toleration.key, toleration.operator, (toleration.value,)).holds(value)
    return toleration.operator == "Exists" or toleration.value == value


def barring_taint(tolerations: Iterable[Toleration], taints: Iterable[Taint]) -> Taint | None:
    """Return the first NoSchedule or NoExecute taint that the tolerations do not tolerate."""
    barring = (each for each in taints if each.effect in ("NoSchedule", "NoExecute"))
    return next((each for each in barring if not tolerates(tolerations, each)), None)


class NodePreference(Strict, frozen=True):
    weight: Weight
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinitySpec(Strict, frozen=True):
    required: NodeSelector | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[NodePreference, ...] = field(default=(), name="preferredDuringSchedulingIgnoredDuringExecution")


class PodAffinityTerm(Strict, frozen=True):
    topology_key: Name
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodPreference(Strict, frozen=True):
    weight: Weight
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Strict, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[PodPreference, ...] = field(default=(), name="preferredDuringSchedulingIgnoredDuringExecution")


class Affinity(Strict, frozen=True):
    node_affinity: NodeAffinitySpec = NodeAffinitySpec()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Strict, frozen=True):
    max_skew: Positive
    topology_key: Name
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    min_domains: Positive | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Resources(Strict, frozen=True):
    requests: Amounts = {}
    limits: Amounts = {}
    claims: tuple[Object, ...] = ()


class Port(Strict, frozen=True):
    container_port: Annotated[int, Bounds(ge=1, le=65535)]
    host_port: Annotated[int, Bounds(ge=0, le=65535)] = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"
    name: str = ""


class RestartRule(Loose, frozen=True):
    action: str = ""


class Container(Loose, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[Port, ...] = ()
    restart_policy: Literal["", "Always", "OnFailure", "Never"] = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Whether this init container is a sidecar, which keeps running alongside the pod's containers."""
        return self.restart_policy == "Always"


class Gate(Strict, frozen=True):
    name: Name


class PodOs(Loose, frozen=True):
    name: str = ""


class PodResourceClaim(Strict, frozen=True):
    """An entry of a pod's resourceClaims, which names either a claim or a template."""

    name: Name
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""
    source: Object | None = None  # where those two fields were before 1.31


class PodSpec(Loose, frozen=True):
    containers: Annotated[tuple[Container, ...], Bounds(min_length=1)]
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: Amounts = {}
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduler_name: str = ""
    scheduling_gates: tuple[Gate, ...] = ()
    priority: Priority | None = None
    priority_class_name: str = ""
    preemption_policy: PreemptionPolicy | None = None
    runtime_class_name: str = ""
    host_network: bool = False
    volumes: tuple[Object, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    termination_grace_period_seconds: Annotated[int, Bounds(ge=-(2**53), lt=2**53)] = 30
    active_deadline_seconds: int | None = None
    host_users: bool | None = None
    os: PodOs | None = None
    scheduling_group: Object | None = None
    workload_ref: Object | None = None  # the name of schedulingGroup in 1.35

    def selects(self, node: str, labels: dict[str, str]) -> bool:
        """Whether the nodeSelector and the required node affinity allow a node with this name and these labels."""
        required = self.affinity.node_affinity.required
        return self.node_selector.items() <= labels.items() and (required is None or required.selects(node, labels))


class Condition(Loose, frozen=True):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""


class ContainerStatus(Loose, frozen=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Amounts = {}


class PriorityClass(Named, frozen=True):
    value: Priority = 0
    global_default: bool = False
    preemption_policy: PreemptionPolicy = "PreemptLowerPriority"


SYSTEM_CLASSES = {
    name: PriorityClass(Meta(name), value)
    for name, value in (("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000))
}


class Overhead(Strict, frozen=True):
    pod_fixed: Amounts = {}


class RuntimeScheduling(Strict, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Named, frozen=True):
    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


class Limit(Strict, frozen=True):
    """One entry of a LimitRange's limits."""

    type: str
    min: Amounts = {}
    max: Amounts = {}
    default: Amounts = {}
    default_request: Amounts = {}
    max_limit_request_ratio: Amounts = {}


class LimitRangeSpec(Loose, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRange(Named, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class ScopeRequirement(Strict, frozen=True):
    scope_name: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class ScopeSelector(Strict, frozen=True):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class QuotaSpec(Strict, frozen=True):
    hard: Amounts = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()

    @property
    def requirements(self) -> list[Requirement]:
        """The quota's scopes and scopeSelector as one list of requirements, whose keys are the scopes' names."""
        chosen = [
            Requirement(each.scope_name, each.operator, each.values) for each in self.scope_selector.match_expressions
        ]
        return chosen + [Requirement(scope, "Exists") for scope in self.scopes]


class QuotaStatus(Loose, frozen=True):
    used: Amounts = {}


class Quota(Named, frozen=True):
    """A ResourceQuota."""

    spec: QuotaSpec = QuotaSpec()
    status: QuotaStatus = QuotaStatus()


class ServiceSpec(Loose, frozen=True):
    selector: dict[str, str] = {}


class Service(Named, frozen=True):
    spec: ServiceSpec = ServiceSpec()


class BudgetSpec(Strict, frozen=True):
    selector: LabelSelector | None = None
    min_available: Share | None = None
    max_unavailable: Share | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Loose, frozen=True):
    disruptions_allowed: Count | None = None
    expected_pods: Count = 0
    current_healthy: Count = 0
    desired_healthy: Count = 0
    conditions: tuple[Condition, ...] = ()
    disrupted_pods: dict[str, Any] = {}


class Budget(Named, frozen=True):
    """A PodDisruptionBudget."""

    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()
