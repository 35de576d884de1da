"""Finds the reasons behind a simulation's problems, and their cures."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from labctl.analysis.cures import reasons
from labctl.analysis.cures.remedy import Remedy
from labctl.analysis.cures.search import MOST_WORKLOADS, CureSearch, Judge, situations
from labctl.analysis.run import Run
from labctl.analysis.simulate import seeds
from labctl.analysis.simulate.findings import Finding, Severity
from labctl.kube.objects.kinds import Ref


class FailedRun(NamedTuple):
    """A finished run, with its findings and the workloads that had downtime in it."""

    run: Run
    findings: list[Finding]
    down: Collection[Ref]


class Advice(NamedTuple):
    """The cures and the reasons, by subject, and the workloads and pods for which the search for cures was cut off."""

    cures: dict[str, list[Remedy]]
    reasons: dict[str, list[str]]
    cut_off: list[str]


def advise(
    found: Sequence[Finding],
    runs: Sequence[FailedRun],
    findings_of: Callable[[Run], list[Finding]],
    seeds_of: Callable[[Run], Sequence[int]],
) -> Advice:
    """Return the cures and the reasons for what was `found`, by subject. Each is taken from the first run that has it.

    `findings_of` carries out a new run, and `seeds_of` gives the other seeds with which it may end differently.
    """

    def problems_of(run: Run) -> set[Hashable]:
        return set(map(seeds.subject_of, findings_of(run)))

    cures: dict[object, list[Remedy]] = {}
    why: dict[object, list[str]] = {}
    cut_off: set[Ref] = set()
    known = set(map(seeds.subject_of, found))
    wanted = {seeds.subject_of(each) for each in found if not each.ignored}
    for run, findings, down in runs:
        certain = (each.objects[-1] for each in findings if each.objects and each.severity is not Severity.UNKNOWN)
        refs = sorted((ref for ref in dict.fromkeys(certain) if ref not in why), key=lambda ref: ref not in wanted)
        troubled = [*map(situations(run), refs[:MOST_WORKLOADS])]
        why |= {each.ref: reasons.of_workload(each) for each in troubled}
        judge = Judge(problems_of, known, seeds.runs_for_cures(run), seeds_of)
        search = CureSearch(run, down, judge)
        proved = search.cures([each for each in troubled if each.ref in wanted])
        cures |= {ref: [each.remedy for each in some] for ref, some in proved.items()}
        cut_off |= search.cut_off | {ref for ref in refs[MOST_WORKLOADS:] if ref in wanted}
    return Advice(
        {each.subject: cures.get(seeds.subject_of(each), []) for each in found},
        {each.subject: said for each in found if (said := why.get(seeds.subject_of(each)))},
        sorted("/".join(ref) for ref in cut_off if not cures.get(ref)),
    )
