"""Simulates a change, and reports the settled cluster and what is worse off than before."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from labctl.analysis.cures.cured_run import watch_downtime
from labctl.analysis.cures.reasons import lost_data, of_pod
from labctl.analysis.cures.remedy import Remedy
from labctl.analysis.rolling import RollingDrain
from labctl.analysis.run import LastAttempt, NodeChanges, Run
from labctl.analysis.simulate import (
    advice,
    alternatives,
    broken_containers,
    cron_jobs,
    held_rollouts,
    hooks,
    problems,
    risks,
    seeds,
    skew,
    unresolved,
    unseen_policies,
)
from labctl.analysis.simulate.findings import Finding, Severity, Verdict, verdict_of
from labctl.analysis.simulate.ignore import IgnoreRule, waived
from labctl.analysis.usage import Usage, usage
from labctl.cluster import workload_status
from labctl.cluster.api.store import Disruption, Reason, Store
from labctl.cluster.drain import is_workload
from labctl.cluster.files.read import ClusterFiles
from labctl.cluster.workload_status import Workload
from labctl.common.errors import InputError, NotModelled
from labctl.common.progress import SILENT, Progress
from labctl.kube.config import Config
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Template


class Eviction(Struct, frozen=True, rename="camel"):
    """A pod's removal from its node by preemption, a drain, a taint or the loss of the node."""

    node: str
    by: str  # the preempting pod or the taint's key; otherwise the same as `reason`
    reason: Reason
    has_controller: bool  # a pod without a controller is not replaced


class Question(Struct, frozen=True):
    """What a simulation was asked. Nodes are as the user gave them: by name, or as LABEL=VALUE."""

    applied: Sequence[str] = ()  # the workloads, as Kind/namespace/name
    drain: Sequence[str] = ()
    lose: Sequence[str] = ()
    unreachable: Sequence[str] = ()
    rolling: bool = False


class Simulation(Struct, frozen=True, rename="camel"):
    """The result of `simulate`: the cluster once nothing more can change."""

    kube_version: str
    pods: dict[str, LastAttempt]  # the pods that were Pending or were created, in the order of their first attempts
    evicted: dict[str, Eviction]
    workloads: dict[str, Workload]
    changed: list[str]  # the workloads that were applied, or that have had pods made, placed or evicted
    not_modelled: dict[str, str]
    problems: dict[str, str]  # what the change leaves worse off or stuck, or cannot be judged
    verdict: Verdict
    findings: list[Finding]  # the problems again, each with its severity
    before: Usage
    after: Usage
    unread: dict[str, str] = {}  # the kinds that a snapshot could not list, and that could change the result
    stalled: dict[str, str] = {}  # the pods that have a node but cannot run there, with the reason
    seeds: int = 1  # how many seeds were tried for the verdict
    rolling: RollingDrain | None = None
    question: Question = Question()
    undrained: list[str] = []  # the pods that a drain should remove, and that are on its nodes at the end
    earlier_findings: list[Finding] = []  # what was stuck or Pending before the change, and so does not fail it
    cures: dict[str, list[Remedy]] = {}  # by problem, the best first
    reasons: dict[str, list[str]] = {}  # by problem or pod, what the input shows to lie behind it, in sentences
    lost_data: dict[str, list[str]] = {}  # the emptyDir volumes of each pod that a drain evicts
    cures_cut_off: list[str] = []  # the objects without a cure for which the search stopped at one of its limits

    def by_node(self) -> Counter[str]:
        return Counter(outcome.node for outcome in self.pods.values() if outcome.node)


def simulate(
    files: ClusterFiles,
    config: Config,
    seed: int = 0,
    change: NodeChanges = NodeChanges(),  # noqa: B008 (immutable)
    progress: Progress = SILENT,
    ignore: Sequence[str] = (),
) -> Simulation:
    """Apply the files, let the cluster settle, make the `change` to its nodes, and let it settle again.

    The result shows the run with this seed. Its findings also cover the following seeds, where those may differ.
    """
    rules = [IgnoreRule.parse(text) for text in ignore]
    run = Run(files, config, seed)
    down = watch_downtime(run.engine.store)
    result = simulate_once(run, change, progress)
    passes = _passes(result.findings, rules)
    usual = seeds.worth_trying(run, change, result.before)
    most = seeds.to_confirm_a_pass(run, change, result.before, result.after, usual) if passes else usual
    others, failed = {}, [advice.FailedRun(run, result.findings, down)]
    for other in range(seed + 1, seed + 1 + most):
        if other > seed + usual and not passes:
            break
        run = Run(files, config, other)
        down = watch_downtime(run.engine.store)
        others[other] = _findings(run, change)
        if len(failed) == 1 and {*map(seeds.subject_of, others[other])} - {*map(seeds.subject_of, result.findings)}:
            failed.append(advice.FailedRun(run, others[other], down))
        passes &= _passes(others[other], rules)
    found = seeds.combined(result.findings, others)
    if passes:
        found += risks.findings(failed[0].run, found, lambda risky: _findings(risky, change))
    found += unseen_policies.of_budgets(failed[0].run)
    found = waived(found, rules, progress)
    if result.rolling and result.rolling.not_reached and verdict_of(found) == "pass":
        cause = f"it stops at {result.rolling.stopped_at} for an ignored problem, so the later nodes were not tried"
        found.append(Finding("the rolling drain", Severity.UNKNOWN, cause))

    def seeds_of(cured: Run) -> list[int]:
        following = range(seed, seed + 1 + seeds.worth_trying(cured, change, result.before))
        return [each for each in following if each != cured.seed]

    cures, why, cut_off = advice.advise(found, failed, lambda cured: _findings(cured, change), seeds_of)
    return replace(
        result,
        problems={each.subject: each.cause for each in found},
        verdict=verdict_of(found),
        findings=found,
        seeds=1 + len(others),
        cures=cures,
        cures_cut_off=cut_off,
        reasons={key: said for key in result.not_modelled if (said := of_pod(files.cluster, key))} | why,
    )


def _passes(findings: Sequence[Finding], rules: Sequence[IgnoreRule]) -> bool:
    return verdict_of(waived(findings, rules, SILENT)) == "pass"


def _findings(run: Run, change: NodeChanges) -> list[Finding]:
    try:
        return simulate_once(run, change).findings
    except NotModelled as error:
        return [Finding("the cluster", Severity.UNKNOWN, error.cause)]


def simulate_once(run: Run, change: NodeChanges, progress: Progress = SILENT) -> Simulation:
    """Carry out a new run, and return its result. No other seed is tried, and no finding is ignored."""
    files, config, seed = run.files, run.config, run.seed
    store = run.engine.store
    before = {ref: workload_status.status(store, ref, {}) for ref in workload_status.all_refs(store)}
    pods = run.settle(change, progress).outcomes()
    unmodelled = run.not_modelled()
    reasons = {key: each.message for key, each in pods.items() if each.message} | run.engine.drain.refused()
    reasons |= {key: str(error) for (kind, key), error in store.failures.items() if kind == "Pod"}
    refs = dict.fromkeys((*workload_status.all_refs(store), *(ref for ref in before if store.owners.top(ref) == ref)))
    remaining = (ref for ref in refs if ref.key in run.cluster.objects[ref.kind])  # Helm may have removed some
    after = {ref: workload_status.status(store, ref, reasons) for ref in remaining}
    workloads = {"/".join(ref): each for ref, each in after.items()}
    certain = {key: why for key, why in reasons.items() if key not in unmodelled}
    tried = {each.template for each in map(run.cluster.pods.get, pods) if each}
    moved = _workloads_of(store, tried | {each.pod.template for each in store.disruptions})
    touched = files.applied.keys() | moved
    found = [
        *(() if change.takes_nodes_away else skew.exceeded(run)),
        *problems.of_workloads(files, store, before, after, unmodelled),
        *problems.of_pods(files, run.engine, certain),
        *problems.of_bound_pods(files, run.engine),
        *problems.of_unmodelled(files, store, unmodelled),
        *hooks.stuck(files, run.cluster, config, seed),
        *cron_jobs.stuck(files.cron_jobs, run.cluster, config, seed),
        *held_rollouts.stuck(files, after, run.cluster, config, seed),
        *problems.of_input(files, store, only_files=not any(change)),
    ]
    found += problems.of_rolling_drain(run.rolling, found)
    with_new_pods = {ref for ref in moved if ref in after and not after[ref].why}
    found += broken_containers.findings(run, after, with_new_pods)
    found += unseen_policies.findings(run, with_new_pods)
    found += unresolved.remaining(run, after, touched, found)
    if files.alternatives:
        try:
            second = simulate_once(Run(files.otherwise(), config, seed), change)
            other = alternatives.outcome(second.findings, second.workloads)
        except InputError:  # the API would refuse the alternative
            other = set()
        found = alternatives.combined(files.alternatives, found, alternatives.outcome(found, workloads), other)
    return Simulation(
        run.cluster.release.version,
        {key: each for key, each in pods.items() if key not in unmodelled} if unmodelled else pods,
        {each.pod.key: _eviction(each) for each in store.disruptions},
        workloads,
        ["/".join(ref) for ref in after if ref in touched],
        unmodelled,
        {each.subject: each.cause for each in found},
        verdict_of(found),
        found,
        usage(files.cluster),
        usage(run.cluster),
        files.cluster.gaps.unread,
        stalled=store.obstacles.all(),
        lost_data=lost_data(store),
        rolling=run.rolling,
        question=Question(
            ["/".join(ref) for ref in files.applied], change.drain, change.lose, change.unreachable, change.rolling
        ),
        undrained=[pod.key for node in run.engine.drain.nodes for pod in store.pods_on(node) if is_workload(pod)],
        earlier_findings=list(problems.from_before(store, after, certain, found)),
    )


def _workloads_of(store: Store, pods: Iterable[Template]) -> set[Ref]:
    return {store.owners.top(store.owners.of_pod(each).ref) for each in pods if each.owner}


def _eviction(disruption: Disruption) -> Eviction:
    pod = disruption.pod
    owner = pod.template.owner
    return Eviction(pod.node, disruption.by, disruption.reason, bool(owner and owner.kind != "Node"))
