"""Adds to a pending pod's answer what only its workload shows: the reasons, and the cures that edit the workload."""

from collections.abc import Hashable, Iterable
from functools import cached_property

from msgspec.structs import asdict, replace

from labctl.analysis.cures import reasons
from labctl.analysis.cures.cured_run import watch_downtime
from labctl.analysis.cures.fix import Rank, topic_of
from labctl.analysis.cures.patches import json_patch
from labctl.analysis.cures.remedy import Remedy
from labctl.analysis.cures.search import MOST_WORKLOADS, CureSearch, Judge, ProvedCure, situations
from labctl.analysis.cures.situation import Situation
from labctl.analysis.cures.storage_fixes import own_claims
from labctl.analysis.explain.answers import Cure, PodAnswer
from labctl.analysis.run import NodeChanges, Run, count_pending
from labctl.analysis.simulate import seeds
from labctl.analysis.simulate.simulation import simulate_once
from labctl.common.errors import InputError
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod


class WorkloadAdvisor:
    """Advises on some workloads, in a run whose controllers have acted and whose scheduler has not."""

    def __init__(self, run: Run, workloads: Iterable[Ref]) -> None:
        self._run, self._situation, self._refs = run, situations(run), dict.fromkeys(workloads)
        self.cut_off: list[Ref] = []  # the workloads for which the search for cures stopped at one of its limits

    def improved(self, pod: Pod, workload: Ref, answer: PodAnswer) -> PodAnswer:
        """Return the answer for a pod that fits no node, with its workload's reasons and cures."""
        found = self._situation(workload)
        proved = self._proved.get(found.ref, []) if _has_other_cures(found) else []
        of_the_pod = {tuple(each.changes): each for each in answer.cures if _is_possible(each, pod, found)}
        cures = []
        for each in proved:
            if same := of_the_pod.pop(tuple(each.remedy.changes), None):
                cures.append(replace(same, **asdict(each.remedy)))
            elif each.placed and all(fix.rank is not Rank.ADDS_NODES for fix in each.fixes):
                cures.append(_as_cure(each))
        has_mild = any(fix.rank < Rank.ADDS_NODES for each in proved for fix in each.fixes)
        topics = [[*map(topic_of, each.changes)] for each in cures]
        for cure in of_the_pod.values():
            is_last_resort = bool(cure.caveats)
            if not (has_mild and is_last_resort) and [*map(topic_of, cure.changes)] not in topics:
                cures.append(cure)
        cures.sort(key=lambda each: each.loses_data)
        return replace(answer, cures=cures, reasons=reasons.of_workload(found))

    def remedies(self, ref: Ref) -> list[Remedy]:
        return [each.remedy for each in self._proved.get(ref, ())]

    @cached_property
    def _proved(self) -> dict[Ref, list[ProvedCure]]:
        """The cures after which a workload has all its pods, and no other is worse off."""
        if count_pending(self._run.cluster) * seeds.WORK_OF_A_PLACEMENT > seeds.WORK_BUDGET:
            self.cut_off = [ref for ref in self._refs if ref.kind != "Pod"]
            return {}
        run = Run(self._run.files, self._run.config)
        down = watch_downtime(run.engine.store)
        try:
            known = _problems(run)
        except InputError:
            return {}
        stuck = [ref for ref in self._refs if ref in known and _has_other_cures(self._situation(ref))]
        search = CureSearch(run, down, Judge(_problems, known, seeds.runs_for_cures(run)))
        proved = search.cures([*map(situations(run), stuck[:MOST_WORKLOADS])])
        self.cut_off = [*sorted(search.cut_off), *stuck[MOST_WORKLOADS:]]
        return proved


def _has_other_cures(found: Situation) -> bool:
    """Whether a simulation may find cures that the search for one pod cannot, since that runs no controllers."""
    return bool(found.typed) or any(each.kind == "unboundClaim" for causes in found.causes.values() for each in causes)


def _problems(run: Run) -> set[Hashable]:
    """Carry out a run, and return its problems, including the workloads and pods that were stuck before."""
    result = simulate_once(run, NodeChanges())
    stuck = (Ref(*name.split("/", 1)) for name, each in result.workloads.items() if each.why)
    bare = (Ref("Pod", key) for key, pod in run.cluster.pods.items() if not (pod.node or pod.template.owner))
    return {*map(seeds.subject_of, result.findings), *stuck, *bare}


def _is_possible(cure: Cure, pod: Pod, found: Situation) -> bool:
    """Whether the pod's workload could make a pod with this cure's patch."""
    if pod.key in found.outdated and found.ref.kind == "StatefulSet":
        return not cure.patch  # the template has already changed
    return not (own_claims(found, pod.key) and any("/volumes/" in step["path"] for step in cure.patch))


def _as_cure(proved: ProvedCure) -> Cure:
    assert proved.placed
    return Cure(
        proved.placed.node or "",
        proved.placed.feasible,
        [],
        {"/".join(ref): list(json_patch(*versions, "")) for ref, versions in proved.versions.items()},
        [obj for fix in proved.fixes for obj in fix.create],
        [name for fix in proved.fixes for name in fix.delete],
        **asdict(proved.remedy),
    )
