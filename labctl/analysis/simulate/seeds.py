"""Finds the problems that a tie or a race decides, by simulating the same change with other seeds."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from itertools import islice

from msgspec.structs import replace

from labctl.analysis.run import NodeChanges, Run
from labctl.analysis.simulate.findings import Finding, Severity
from labctl.analysis.simulate.skew import hard_constraints
from labctl.analysis.usage import Share, Usage
from labctl.cluster.obstacles import OS_LABEL, UNREACHABLE, claims_of, wrong_os
from labctl.kube.objects.controllers import HASH_LABEL, REVISION_LABEL
from labctl.kube.objects.kinds import is_stored
from labctl.kube.objects.pods import Role, Template
from labctl.kube.objects.types import CORDON, Taint, tolerates
from labctl.scheduler.effects import Attempt

MOST_SEEDS = 20  # these show a problem that occurs in one run of five 99 times in 100
# The work of a run is counted, not timed, so that the answer is the same on every machine. The unit is one stored pod.
WORK_BUDGET, WORK_OF_A_NODE, WORK_OF_A_PLACEMENT = 50_000, 3, 25
WORK_OF_A_RUN = 300  # however small it is
FEWEST_SEEDS = 3  # however large the cluster is, provided that the change itself is within the budget
FEW_NODES = 3  # a pod with no more nodes to choose from may lose them all to other pods
_TAINTS_OF_LOST_NODES = CORDON, Taint(UNREACHABLE, "NoSchedule")


def worth_trying(run: Run, change: NodeChanges, before: Usage) -> int:
    """Return how many more seeds to try after this run: none if they cannot matter, and fewer if each takes long."""
    if not _may_depend_on_the_seed(run, change, before):
        return 0
    placing, loading = _work(run)
    affordable = max(WORK_BUDGET // (placing + loading + 1), min(WORK_BUDGET // (placing + 1), FEWEST_SEEDS - 1))
    return min(affordable, MOST_SEEDS - 1)


def to_confirm_a_pass(run: Run, change: NodeChanges, before: Usage, after: Usage, usual: int) -> int:
    """Return how many more seeds to try after a run that passes. A narrow pass gets all of them, whatever they cost."""
    is_narrow = usual < MOST_SEEDS - 1 and _is_narrow(run, change, after)
    return MOST_SEEDS - 1 if is_narrow and _may_depend_on_the_seed(run, change, before) else usual


def _is_narrow(run: Run, change: NodeChanges, after: Usage) -> bool:
    """Whether some pod had little choice of nodes, or could have gone to one on which it has a problem."""
    if run.preemptions or (run.files.applied and change.takes_nodes_away):
        return True
    pods, placed = run.cluster.pods, dict[Template, list[Attempt]]()
    for key, attempt in run.attempts.items():
        if attempt.node and key in pods:
            placed.setdefault(pods[key].template, []).append(attempt)

    @cache
    def fits_few_nodes(requests: tuple[tuple[str, int], ...]) -> bool:
        free = (share for share in after.nodes.values() if not share.cordoned and _has_capacity(share, requests))
        return len(list(islice(free, FEW_NODES + 1))) <= FEW_NODES

    for pod, attempts in placed.items():
        requests = ("pods", 1), *pod.requests.items()
        if with_few_choices := [each.node for each in attempts if each.feasible <= FEW_NODES]:
            is_daemon = pod.owner and pod.owner.kind == "DaemonSet"
            is_full = not all(_has_capacity(after.nodes[node], requests) for node in with_few_choices if node)
            if is_full or (_depends_on_neighbours(pod) and not is_daemon):
                return True
        if fits_few_nodes(requests) or _may_be_misplaced(pod, run):
            return True
    return False


def _has_capacity(node: Share, requests: Iterable[tuple[str, int]]) -> bool:
    return all(node.requested.get(name, 0) + size <= node.allocatable.get(name, 0) for name, size in requests)


def _may_be_misplaced(pod: Template, run: Run) -> bool:
    """Whether the scheduler could have put the pod where it cannot run, cannot stay, or skews its workload."""
    spec, store = pod.spec, run.engine.store
    if (spec.os or OS_LABEL in pod.labels) and any(
        wrong_os(pod, node) and spec.selects(node.name, node.labels) for node in run.cluster.nodes.values()
    ):
        return True
    if store.disruptions and any(tolerates(spec.tolerations, taint) for taint in _TAINTS_OF_LOST_NODES):
        return not (pod.owner and pod.owner.kind == "DaemonSet")
    if not (run.files.applied and (spec.volumes or spec.topology_spread_constraints)):
        return False
    if claims_of(pod) and not (pod.owner and pod.owner.kind == "StatefulSet"):
        return True  # another pod may have the volume attached elsewhere
    ref = store.owners.top(store.owners.of_pod(pod).ref) if pod.owner else None
    rolls = ref in run.files.applied and ref and is_stored(run.cluster.objects[ref.kind][ref.key])
    return bool(rolls) and any(
        {HASH_LABEL, REVISION_LABEL}.isdisjoint(each.match_label_keys) for each in hard_constraints(pod)
    )


def runs_for_cures(run: Run) -> int:
    """Return how many runs like this one the search for cures can afford."""
    placing, loading = _work(run)
    return max(WORK_BUDGET // (placing + loading + WORK_OF_A_RUN), min(WORK_BUDGET // (placing + 1), FEWEST_SEEDS))


def _work(run: Run) -> tuple[int, int]:
    """Estimate the computing cost of a run's placements and of loading its cluster, in the units of WORK_BUDGET."""
    placing = WORK_OF_A_PLACEMENT * (len(run.attempts) + 4 * len(run.preemptions))
    return placing, len(run.cluster.pods) + WORK_OF_A_NODE * len(run.cluster.nodes)


def combined(own: list[Finding], others: Mapping[int, list[Finding]]) -> list[Finding]:
    """Return one run's findings, with a note on those that depend on the seed, and those that only other seeds have."""
    runs = 1 + len(others)
    counts = Counter(subject for found in (own, *others.values()) for subject in set(map(subject_of, found)))

    def how_often(finding: Finding) -> str:
        return f"A tie or a race decides this: it goes wrong with {counts[subject_of(finding)]} of {runs} seeds"

    found = [
        each if counts[subject_of(each)] == runs else replace(each, cause=f"{each.cause} ({how_often(each)}.)")
        for each in own
    ]
    seen = set(map(subject_of, own))
    for seed, findings in others.items():
        for each in findings:
            if subject_of(each) not in seen:
                seen.add(subject_of(each))
                cause = f"{how_often(each)}. With --seed {seed}, "
                if len(each.objects) > 1:  # the pod's name means nothing in the run that is shown
                    each = Finding.about(each.objects[-1], each.severity, f"for its pod {each.subject}, {each.cause}")
                found.append(replace(each, severity=Severity.UNKNOWN, cause=cause + each.cause))
    return found


def subject_of(finding: Finding) -> Hashable:
    """Return what a finding is about. For a pod that is its workload, as the names of new pods differ between runs."""
    return finding.objects[-1] if finding.objects else finding.subject


def _may_depend_on_the_seed(run: Run, change: NodeChanges, before: Usage) -> bool:
    """Whether another order of events, or another choice among equal nodes, might give other findings."""
    placed = {key: attempt.node for key, attempt in run.attempts.items() if attempt.node}
    store, pods = run.engine.store, run.cluster.pods
    if (run.files.applied and change.takes_nodes_away) or (change.rolling and placed):
        return True  # the seed decides which pods are on those nodes
    if not placed:
        return False
    is_pending = (not attempt.node for key, attempt in run.attempts.items() if key not in run.files.stored_pending)
    if run.preemptions or store.failures or any(is_pending):
        return True
    nodes_of: dict[Template, set[str]] = defaultdict(set)
    for key in placed.keys() & pods.keys():
        nodes_of[pods[key].template].add(placed[key])
    if any(_needs_more_than_a_node(each, run) for each in nodes_of):
        return True
    if all(run.attempts[key].feasible >= len(run.attempts) for key in placed):
        return False  # each pod fitted more nodes than the others can take
    return any(map(_depends_on_neighbours, nodes_of)) or not _fits_in_any_order(nodes_of, len(placed), before)


def _needs_more_than_a_node(pod: Template, run: Run) -> bool:
    """Whether there may be a problem with the pod although it finds a node."""
    spec, store = pod.spec, run.engine.store
    return bool(
        spec.volumes
        or spec.resource_claims
        or spec.os
        or OS_LABEL in pod.labels
        or (run.files.applied and hard_constraints(pod))
        or (
            run.files.applied
            and any(key.startswith(f"{pod.namespace}/") for key in run.cluster.objects["ResourceQuota"])
        )
        or (store.disruptions and any(tolerates(spec.tolerations, taint) for taint in _TAINTS_OF_LOST_NODES))
    )


def _depends_on_neighbours(pod: Template) -> bool:
    """Whether other pods can keep this one off a node that has the resources for it."""
    return (
        any(term.role is not Role.PREFERRED for term in pod.terms)
        or bool(hard_constraints(pod))
        or any(port.host_port or pod.spec.host_network for each in pod.spec.containers for port in each.ports)
    )


def _fits_in_any_order(nodes_of: Mapping[Template, set[str]], count: int, before: Usage) -> bool:
    """Whether, for each template, the nodes that its pods went to could together have held `count` worst-case pods.

    A worst-case pod requests, of each resource, the most that any of the templates does.
    """
    largest = Counter(pods=1)
    for pod in nodes_of:
        largest |= pod.requests

    def free_places(node: str) -> int:
        share = before.nodes[node]
        free = {name: share.allocatable.get(name, 0) - share.requested.get(name, 0) for name in largest}
        return max(min(free[name] // size for name, size in largest.items()), 0)

    return all(sum(map(free_places, nodes & before.nodes.keys())) >= count for nodes in nodes_of.values())
