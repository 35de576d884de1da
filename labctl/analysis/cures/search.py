"""Searches for the cures of a run's problems. Each cure is proved by running the whole change again with it."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple

from labctl.analysis.cures import workload_fixes
from labctl.analysis.cures.cured_run import CuredRun, Versions, edited, watch_downtime
from labctl.analysis.cures.fix import Fix, Rank
from labctl.analysis.cures.patches import strategic_patch
from labctl.analysis.cures.reasons import lost_data
from labctl.analysis.cures.remedy import ObjectEdit, Remedy
from labctl.analysis.cures.situation import Situation
from labctl.analysis.run import Run
from labctl.common.errors import InputError
from labctl.kube.encoding.documents import dump
from labctl.kube.objects.claims import CLAIM, CLAIM_TEMPLATE
from labctl.kube.objects.kinds import Object, Ref, is_stored, ref_of
from labctl.scheduler.effects import Attempt
from labctl.scheduler.framework.causes import listed
from labctl.scheduler.scheduler import Scheduler

MOST_WORKLOADS = 30  # callers look into no more than these
MOST_CURES = 3  # for each problem
MOST_TRIES = 12  # for each problem
MOST_STEPS = 3  # how many times a cure may grow because it has uncovered another obstacle
_RECREATED = ("PersistentVolumeClaim", CLAIM, CLAIM_TEMPLATE)  # kinds whose spec cannot be patched
_TOGETHER = "It was tested together with the fixes for other problems, and may need them."


class Judge(NamedTuple):
    """How the caller decides whether a cure works."""

    problems: Callable[[Run], Collection[Hashable]]  # carries out a new run, and returns what goes wrong in it
    known: Collection[Hashable]  # what goes wrong without a cure. Anything else is the cure's fault
    runs: int  # how many runs the search can afford
    seeds: Callable[[Run], Sequence[int]] = lambda _: ()  # the other seeds with which a run may end differently


class ProvedCure(NamedTuple):
    """A cure, with what its proof showed."""

    remedy: Remedy
    fixes: list[Fix]
    versions: Versions
    placed: Attempt | None  # the last placement of one of the workload's pods


class _Candidate(NamedTuple):
    fixes: list[Fix]
    topics: frozenset[str]  # of the fixes that could be tried in its place, and so need not be added to it
    step: int = 1
    repeats: bool = False  # whether the earlier steps were proposed again, and so did too little


class _Outcome(NamedTuple):
    run: Run
    problems: set[Hashable]
    down: set[Ref]
    situation: Callable[[Ref], Situation]


def situations(run: Run) -> Callable[[Ref], Situation]:
    """Return a function that describes a workload at the end of a run. They all share one scheduler."""
    scheduler = cache(partial(Scheduler, run.cluster, run.config, run.cluster.release))
    return cache(lambda ref: Situation(run.engine, ref, scheduler))


class CureSearch:
    """Finds cures for the workloads of a finished run. `down` holds those that had downtime in it.

    `cut_off` gains each workload that has no cure, and had candidates left when the search reached a limit.
    """

    def __init__(self, run: Run, down: Collection[Ref], judge: Judge) -> None:
        self._run, self._down, self._judge = run, down, judge
        self.cut_off: set[Ref] = set()

    def cures(self, troubled: Sequence[Situation]) -> dict[Ref, list[ProvedCure]]:
        """Return each workload's cures, the mildest first."""
        if not self._judge.runs:  # no cure could be proved, and proposing them reads every node for each workload
            self.cut_off.update(each.ref for each in troubled)
            return {}
        queues = {each.ref: found for each in troubled if (found := self._candidates(each))}
        if sum(min(len(each), MOST_TRIES) for each in queues.values()) > self._judge.runs:
            crowd = sum(each.missing for each in troubled)  # they will all compete for the free capacity
            return self._together({each.ref: _strongest(self._candidates(each, crowd=crowd)) for each in troubled})
        seeds = self._judge.runs // (MOST_CURES * len(queues) + 1) if queues else 0
        return {ref: self._alone(ref, queue, seeds) for ref, queue in queues.items()}

    def _candidates(self, situation: Situation, after: _Candidate | None = None, crowd: int = 0) -> list[_Candidate]:
        """Return what to try for a workload. If `after` has failed and left this situation, that is added to."""
        sets = workload_fixes.propose(situation, self._run.config, crowd)
        topics = frozenset(fix.topic for fixes in sets for fix in fixes)
        found = [_Candidate(fixes, topics) for fixes in sets]
        if after:
            new = (fixes for fixes in sets if not any(fix.topic in after.topics or fix.last_resort for fix in fixes))
            repeats = any(fix.topic in topics for fix in after.fixes)
            found = [_Candidate(after.fixes + fixes, topics | after.topics, after.step + 1, repeats) for fixes in new]
        return [each for each in found if edited(self._run, each.fixes) is not None]

    def _grown(self, ref: Ref, failed: _Candidate, outcome: _Outcome) -> list[_Candidate]:
        if failed.step == MOST_STEPS or _rank(failed.fixes) >= Rank.ADDS_NODES or ref not in outcome.problems:
            return []
        return self._candidates(outcome.situation(ref), failed)

    def _alone(self, ref: Ref, queue: list[_Candidate], seeds: int) -> list[ProvedCure]:
        """Try one workload's candidates, each in runs of its own."""
        found: list[ProvedCure] = []
        for _ in range(MOST_TRIES):
            queue = [each for each in queue if not any(_is_needless(each.fixes, cure.fixes) for cure in found)]
            if not queue or len(found) == MOST_CURES:
                break
            candidate = queue.pop(0)
            if (outcome := self._try(candidate.fixes, self._run.seed)) is None:
                continue
            if self._solves(outcome, ref):
                cure = self._with_other_seeds(ref, *self._pruned(ref, candidate.fixes, outcome), seeds)
                if cure and not any(_is_needless(cure.fixes, each.fixes) for each in found):
                    found.append(cure)
            else:
                queue = sorted(queue + self._grown(ref, candidate, outcome), key=lambda each: _rank(each.fixes))
        if queue and not found:
            self.cut_off.add(ref)
        return sorted(found, key=lambda each: max(_rank(each.fixes), Rank.INTERRUPTS * each.remedy.causes_downtime))

    def _pruned(self, ref: Ref, fixes: list[Fix], outcome: _Outcome) -> tuple[list[Fix], _Outcome]:
        """Return the fixes without those that turn out to be unnecessary, and the outcome with the rest."""
        for fix in list(fixes):
            fewer = [each for each in fixes if each is not fix]
            if fewer and (smaller := self._try(fewer, self._run.seed)) and self._solves(smaller, ref):
                fixes, outcome = fewer, smaller
        return fixes, outcome

    def _with_other_seeds(self, ref: Ref, fixes: list[Fix], first: _Outcome, most: int) -> ProvedCure | None:
        """Return the cure, if it does not owe its success to a tie or a race."""
        down = set(first.down)
        for seed in self._judge.seeds(first.run)[:most]:
            if not ((outcome := self._try(fixes, seed)) and self._solves(outcome, ref)):
                return None
            down |= outcome.down
        return self._proved(ref, fixes, first, down)

    def _together(self, queues: dict[Ref, list[_Candidate]]) -> dict[Ref, list[ProvedCure]]:
        """Find one cure for each workload, and try a candidate of each in the same run."""
        found: dict[Ref, list[ProvedCure]] = {}
        for _ in range(min(self._judge.runs, MOST_TRIES)):
            tried = {ref: queue.pop(0) for ref, queue in queues.items() if queue and ref not in found}
            if not tried:
                break
            sets = [*(cures[0].fixes for cures in found.values()), *(each.fixes for each in tried.values())]
            fixes = list({(fix.target, fix.text): fix for each in sets for fix in each}.values())
            if (outcome := self._try(fixes, self._run.seed)) is None:
                continue
            for ref, candidate in tried.items():
                if self._solves(outcome, ref):
                    caveat = _TOGETHER * (len(fixes) > len(candidate.fixes))
                    found[ref] = [self._proved(ref, candidate.fixes, outcome, outcome.down & {ref}, caveat)]
                else:  # go on from it only if it has removed its own obstacle
                    grown = self._grown(ref, candidate, outcome)
                    queues[ref][:0] = [each for each in _strongest(grown)[:1] if not each.repeats]
        self.cut_off.update(ref for ref, queue in queues.items() if queue and ref not in found)
        return found

    def _try(self, fixes: Sequence[Fix], seed: int) -> _Outcome | None:
        """Run the change with the fixes. Return None if the API refuses one, or if the result is not modelled."""
        if (versions := edited(self._run, fixes)) is None:
            return None
        try:
            run = CuredRun(self._run, fixes, versions, seed)
            down = watch_downtime(run.engine.store)
            return _Outcome(run, set(self._judge.problems(run)), down, situations(run))
        except InputError:
            return None

    def _solves(self, outcome: _Outcome, ref: Ref) -> bool:
        return ref not in outcome.problems and outcome.problems <= {*self._judge.known, *self._later_blockers(outcome)}

    def _later_blockers(self, outcome: _Outcome) -> list[Ref]:
        """Return the workloads that block a rolling drain at a node which it reaches only with the cure."""
        before, after = self._run.rolling, outcome.run.rolling
        if not (before and after and len(after.drained) > len(before.drained)):
            return []
        return sorted(each for each in outcome.problems if isinstance(each, Ref) and outcome.situation(each).blocked)

    def _proved(self, ref: Ref, fixes: list[Fix], outcome: _Outcome, down: set[Ref], caveat: str = "") -> ProvedCure:
        versions = edited(self._run, fixes) or {}
        interrupted = sorted(" ".join(each) for each in down if each not in self._down)
        caveats, is_said = [*(fix.caveat for fix in fixes), caveat], any(fix.causes_downtime for fix in fixes)
        if interrupted and not is_said:
            caveats.append(f"It causes downtime: for a while, {listed(interrupted)} has no Ready pod.")
        if outcome.run.rolling and (later := [" ".join(each) for each in self._later_blockers(outcome)]):
            caveats.append(f"The rolling drain then stops at {outcome.run.rolling.stopped_at}, for {listed(later)}.")
        if emptied := _newly_emptied(self._run, outcome.run, ref):
            caveats.append(f"The drain then loses the data in the emptyDir {listed(emptied)} of {' '.join(ref)}.")
        remedy = Remedy(
            changes=[fix.text for fix in fixes],
            edits=_edits(fixes, versions, self._run.files.stored_pending),
            loses_data=any(fix.loses_data for fix in fixes) or bool(emptied),
            causes_downtime=is_said or bool(interrupted),
            caveats=list(dict.fromkeys(filter(None, caveats))),
        )
        attempts = (outcome.run.attempts.get(pod.key) for pod in reversed(outcome.situation(ref).pods))
        return ProvedCure(remedy, fixes, versions, next((each for each in attempts if each and each.node), None))


def _newly_emptied(before: Run, cured: Run, ref: Ref) -> list[str]:
    """Return the emptyDir volumes of a workload's pods that blocked a drain, and that it evicts with the cure."""
    lost, blocked = lost_data(cured.engine.store), situations(before)(ref).blocked
    return sorted({name for pod in blocked for name in lost.get(pod.key, ())})


def _rank(fixes: Sequence[Fix]) -> Rank:
    return max(fix.rank for fix in fixes)


def _strongest(candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """Of the candidates that differ only in their amounts, keep the last, which is the likeliest to work."""
    return list({tuple(fix.topic for fix in each.fixes): each for each in candidates}.values())


def _is_needless(fixes: Sequence[Fix], cure: Sequence[Fix]) -> bool:
    """Whether the fixes are not worth trying once this cure is known."""
    adds_nodes_too = _rank(fixes) is _rank(cure) is Rank.ADDS_NODES
    includes_it = {fix.topic for fix in cure} <= {fix.topic for fix in fixes}
    return adds_nodes_too or includes_it or _rank(fixes) is Rank.LAST_RESORT


def _edits(fixes: Sequence[Fix], versions: Versions, stored_pods: Collection[str]) -> list[ObjectEdit]:
    def shown(ref: Ref, action: Literal["patch", "recreate", "create"], patch: Object) -> ObjectEdit:
        return ObjectEdit("/".join(ref), action, patch, dump(patch))

    edits = []
    for ref, (before, after) in versions.items():
        is_fixed = ref.key in stored_pods if ref.kind == "Pod" else ref.kind in _RECREATED and is_stored(before)
        edits.append(shown(ref, "recreate" if is_fixed else "patch", strategic_patch(before, after)))
    for fix in fixes:
        if fix.rank is Rank.ADDS_NODES:  # nobody adds a node by applying its YAML
            edits += [ObjectEdit("/".join(ref_of(obj)), "create", obj) for obj in fix.create]
        else:
            edits += [shown(ref_of(obj), "create", obj) for obj in fix.create]
        edits += [ObjectEdit(name, "delete") for name in fix.delete]
    return edits
