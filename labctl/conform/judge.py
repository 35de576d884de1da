"""Compares the simulator's answers with the real scheduler's. Only what the real one chooses at random may differ."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from labctl.analysis.inputs.snapshot import Snapshot
from labctl.analysis.prediction import Plugins, replay
from labctl.common.errors import InputError, NotModelled
from labctl.conform import allocations
from labctl.conform.cases import Case, DecisionRecording, RealDecision
from labctl.kube import config
from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import Object, key
from labctl.kube.versions import releases
from labctl.scheduler.cycle.selection import is_signable
from labctl.scheduler.framework.interface import Code
from labctl.scheduler.scheduler import Explanation, Scheduler

SMALLEST_SAMPLE = 100

Pair = tuple[str, Any, Any]  # the name of a comparison, the real value and the simulator's value
Placed = list[tuple[Object, str]]


class RealOutcome(StrEnum):
    """What the real scheduler did with a pod, which determines what can be compared."""

    SCORED = "scored"
    ONLY_NODE = "onlyNode"
    SAMPLED = "sampled"
    BATCHED = "batched"
    REFUSED = "refused"
    PREEMPTING = "preempting"
    HELD = "held"
    NOT_MODELLED = "notModelled"


class Difference(NamedTuple):
    """The first value on which the real scheduler and the simulator (`model`) disagree for a pod."""

    what: str
    real: Any
    model: Any


class Judgement(NamedTuple):
    """The result of comparing the two schedulers on one pod. `difference` is None if they agree."""

    pod: Object
    outcome: RealOutcome
    difference: Difference | None
    placed: Placed  # in a sequence, the earlier pods and their nodes


def snapshot_of(case: Case, pods: Sequence[Object] = ()) -> Snapshot:
    release = releases.named(case.kube_version)
    return Snapshot([*case.objects, *pods], config.from_document(case.config, release), release)


def judge(recording: DecisionRecording, plugins: Plugins = None) -> list[Judgement]:
    """Compare the simulator with a recording, pod by pod. `plugins` replaces built-in plugins by name."""
    trial = _Trial(recording.case, plugins)
    verdicts = [trial.verdict(pod, recording.answers[key(pod)]) for pod in recording.case.pods]
    # A replay chooses its own devices, so it could stray from a real scheduler that chose among equals.
    if (
        trial.placed
        and not trial.had_tied_devices
        and not any(verdict.difference or verdict.outcome is RealOutcome.NOT_MODELLED for verdict in verdicts)
    ):
        replayed = replay(trial.snapshot, trial.placed, trial.plugins)
        if not replayed.holds:
            verdicts[-1] = verdicts[-1]._replace(difference=Difference("replay", "holds", replayed.problem))
    return verdicts


class _Trial:
    """Runs the simulator on one case in two ways: with all pods pending (`explain`), and with only one (`simulate`)."""

    def __init__(self, case: Case, plugins: Plugins) -> None:
        self.case = case
        self.plugins = plugins
        self.snapshot = snapshot_of(case)
        self.placed: Placed = []
        self.had_tied_devices = False
        self._explaining: Scheduler | None = None
        # The real total scores of the nodes that OpportunisticBatching has not yet used.
        self._runners_up: dict[str, int] = {}
        settings = self.snapshot.config
        # Whether the real search still starts at the first node and finds nodes in order, so that ties are predictable.
        self._in_order = (
            not self.snapshot.release.ties_drawn_by_lot
            and settings.document["parallelism"] == 1
            and all(profile.plugins["score"] for profile in settings.profiles)
            and sum(obj["kind"] == "Node" for obj in case.objects) < SMALLEST_SAMPLE
        )

    def verdict(self, pod: Object, real: RealDecision) -> Judgement:
        outcome, difference, before = _outcome(real), None, list(self.placed)
        # A search that is limited to named nodes moves the next search's start.
        self._in_order &= "matchFields" not in str(pod["spec"].get("affinity"))
        try:
            explained = self._explain(pod)
            if real.message in _filter_errors(explained):  # the real scheduler reports whichever it meets first
                real = replace(real, message=explained.message)
            if real.node and real.feasible_nodes < len(explained.feasible) and self._may_stop_early(pod, real):
                outcome = RealOutcome.SAMPLED
            if outcome is RealOutcome.ONLY_NODE and len(explained.feasible) > 1 and self._may_batch(pod, explained):
                outcome, pairs = RealOutcome.BATCHED, list(self._batched(real, explained))
            else:
                pairs = [*_explained(real, explained, outcome), *self._simulated(pod, real, explained, outcome)]
                pairs += self._devices(pod, real)
            difference = next((Difference(what, theirs, ours) for what, theirs, ours in pairs if theirs != ours), None)
        except NotModelled:
            outcome = RealOutcome.NOT_MODELLED
        except InputError as error:
            difference = Difference("input", "accepted", str(error))
        if outcome is not RealOutcome.BATCHED:
            self._runners_up = {node: sum(scores.values()) for node, scores in real.scores.items()}
        self._runners_up.pop(real.node or "", None)
        if self.case.sequence and real.node:
            self.placed.append((pod, real.node))
            allocations.allocate(self._cluster, real.allocations, pod)
            if self._explaining:
                allocations.allocate(self._explaining.cluster, real.allocations, pod)
                self._explaining.place(key(pod), real.node)
        return Judgement(pod, outcome, difference, before)

    def _may_stop_early(self, pod: Object, real: RealDecision) -> bool:
        """Whether the real search may have stopped early: it had a full sample, or the profile has no Score plugins."""
        name = pod["spec"].get("schedulerName", "default-scheduler")
        [profile] = [each for each in self.snapshot.config.profiles if each.scheduler_name == name]
        return real.feasible_nodes >= SMALLEST_SAMPLE or not profile.plugins["score"]

    def _may_batch(self, pod: Object, explained: Explanation) -> bool:
        """Whether the real scheduler may have batched this pod with the last. That also depends on their timing."""
        if not (self.snapshot.release.batching and self.placed and self._runners_up and self._explaining):
            return False
        (last, node), scheduler = self.placed[-1], self._explaining
        pipeline = scheduler.profiles.pipeline(scheduler.cluster.pods[key(pod)].template)
        return last["spec"] == pod["spec"] and node not in explained.feasible and is_signable(pipeline)

    def _batched(self, real: RealDecision, explained: Explanation) -> Iterator[Pair]:
        yield "the runner-up is feasible", True, real.node in explained.feasible
        yield "the runner-up's total", self._runners_up.get(real.node or ""), max(self._runners_up.values())

    def _explain(self, pod: Object) -> Explanation:
        """Explain the pod. A nominated pod gets its own scheduler, since it would take capacity from the other pods."""
        if "status" in pod:
            return self._scheduler([pod]).explain(key(pod))
        self._explaining = self._explaining or self._scheduler([pod for pod in self.case.pods if "status" not in pod])
        return self._explaining.explain(key(pod))

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster.of(self.case.objects, self.snapshot.release)

    def _scheduler(self, pending: Sequence[Object]) -> Scheduler:
        """Return a simulated scheduler with these pending pods. As in the real run, no controllers are running."""
        cluster = self._cluster.copy()
        for pod in pending:
            cluster.update(pod)
        return Scheduler(cluster, self.snapshot.config, self.snapshot.release, plugins=self.plugins)

    def _after_earlier_pods(self, pod: Object) -> Scheduler:
        scheduler = self._scheduler([*(earlier for earlier, _ in self.placed), pod])
        for earlier, node in self.placed:
            scheduler.place(key(earlier), node)
        return scheduler

    def _devices(self, pod: Object, real: RealDecision) -> Iterator[Pair]:
        if real.node and pod["spec"].get("resourceClaims"):
            any_order = allocations.depends_on_order(self._cluster, real.node)
            self.had_tied_devices |= any_order
            chosen = allocations.chosen_by(self._after_earlier_pods(pod), key(pod), real.node)
            theirs, ours = (allocations.comparable(each, any_order=any_order) for each in (real.allocations, chosen))
            yield "devices", theirs, ours

    def _simulated(
        self, pod: Object, real: RealDecision, explained: Explanation, outcome: RealOutcome
    ) -> Iterator[Pair]:
        attempt = self._after_earlier_pods(pod).first_attempt(key(pod))
        yield "simulated attempt", real.attempted, attempt is not None
        if attempt is None:
            return
        yield "simulated feasibleNodes", real.feasible_nodes, attempt.feasible
        yield "simulated message", _with_sorted_errors(real.message), _with_sorted_errors(attempt.message)
        yield "simulated nominated node", real.nominated_node, attempt.nominated if attempt.victims else None
        yield "simulated victims", real.victims, sorted(attempt.victims)
        if real.node and outcome is not RealOutcome.SAMPLED:
            yield "simulated node is among the best", True, attempt.node in explained.best
        if outcome is RealOutcome.SCORED and self._in_order:
            yield "simulated winner of a tie", real.node, attempt.node


def _filter_errors(model: Explanation) -> list[str]:
    """Return the message that each node's error would give, if the attempt ends in one of them."""
    failed = (each for each in model.rejected.values() if each.code == Code.ERROR)
    messages = [f'running "{each.plugin}" filter plugin: {each.reasons[0]}' for each in failed]
    return messages if model.message in messages else []


def _with_sorted_errors(message: str | None) -> str | None:
    """Sort the list of preemption errors in a message, since the real scheduler's order depends on thread timing."""
    head, found, errors = (message or "").partition("preemption: [")
    return f"{head}{found}{', '.join(sorted(errors.removesuffix(']').split(', ')))}]" if found else message


def _outcome(real: RealDecision) -> RealOutcome:
    if not real.attempted:
        return RealOutcome.HELD
    if real.node:
        return RealOutcome.ONLY_NODE if real.feasible_nodes == 1 else RealOutcome.SCORED
    return RealOutcome.PREEMPTING if real.nominated_node else RealOutcome.REFUSED


def _explained(real: RealDecision, model: Explanation, outcome: RealOutcome) -> Iterator[Pair]:
    found = sorted(real.scores) or ([real.node] if real.node else [])
    if outcome is RealOutcome.SAMPLED:
        # The search's start is unknown, and scores are normalised over the sample, so only feasibility is compared.
        yield "feasible nodes among those found", found, sorted(set(found) & set(model.feasible))
        return
    if outcome is RealOutcome.SCORED and not real.scores:  # with no Score plugins, only the chosen node is logged
        yield "feasibleNodes", real.feasible_nodes, len(model.feasible)
        yield "best nodes", sorted(model.feasible), sorted(model.best)
        yield "the chosen node is feasible", True, real.node in model.feasible
        return
    yield "feasible nodes", found, sorted(model.feasible)
    for node, scores in real.scores.items():
        yield f"scores on {node}", scores, {name: score for name, score in model.scores.get(node, {}).items() if score}
    totals = {node: sum(real.scores.get(node, {}).values()) for node in found}
    yield "best nodes", [node for node in found if totals[node] == max(totals.values())], sorted(model.best)
    if real.attempted or real.message:  # a pod that names a missing scheduler has no real message
        yield "message", _with_sorted_errors(real.message), _with_sorted_errors(model.message)
    yield "nominated node", real.nominated_node, model.preemption.node if model.preemption else None
    yield "victims", real.victims, sorted(model.preemption.victims) if model.preemption else []
