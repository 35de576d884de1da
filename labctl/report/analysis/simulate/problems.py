"""Turns a simulation's findings into the problems that a report lists: worst first, and each cause once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from labctl.analysis.cures.remedy import Remedy
from labctl.analysis.simulate.findings import Finding, Severity
from labctl.analysis.simulate.simulation import Simulation
from labctl.cluster.workload_status import Workload
from labctl.report.analysis.plain import plain
from labctl.report.wording import counted, spoken

LABELS = {
    Severity.DOWN: "Down",
    Severity.STUCK: "Stuck",
    Severity.SHORT: "Short of pods",
    Severity.SKEWED: "Unevenly spread",
    Severity.UNKNOWN: "Unknown",
}
_EARLIER = ", as before"
# The pod and the node in a cause such as "web-0 cannot run on n1: ...". Findings that differ only in these are alike.
_POD_AND_NODE = re.compile(
    r"^\S+ (is Pending|cannot be evicted|cannot run|is evicted|comes back)(?: (?:from|on|to) \S+)?"
)
_REFUSED_POD = re.compile(r'^pods "[^"]*"')


class Problem(NamedTuple):
    """The findings that have one severity and one cause."""

    severity: Severity
    label: str
    names: list[str]  # the workloads, and the pods or other objects that belong to none
    cause: str
    reasons: list[str]  # what lies behind the cause
    cures: list[list[Remedy]]  # the cures for each of the names that has any, without repeats

    @property
    def is_earlier(self) -> bool:
        return self.label.endswith(_EARLIER)


def problems_of(result: Simulation, *, raw: bool = False) -> list[Problem]:
    """Return the problems that count, then those that are ignored, and then those that the cluster had before.

    With `raw`, the causes keep the scheduler's own words.
    """
    return [
        *_grouped(result, [each for each in result.findings if not each.ignored], "", raw=raw),
        *_grouped(result, [each for each in result.findings if each.ignored], ", ignored", raw=raw),
        *_grouped(result, result.earlier_findings, _EARLIER, raw=raw),
    ]


def owner_of(result: Simulation, finding: Finding) -> str:
    """Return the name under which a finding is reported. For a workload's pod, that is the workload's.

    A refused object keeps its subject, which names its file.
    """
    workload = "/".join(finding.objects[-1]) if finding.objects and not finding.refused else ""
    return workload if workload in result.workloads else finding.subject


def described(result: Simulation, name: str) -> str:
    """Return a name with its pod counts, such as "Deployment default/web (2 of 3 running, 1 Pending)"."""
    return spoken(name) + (f" ({_counts(result.workloads[name])})" if name in result.workloads else "")


def titles(result: Simulation, problem: Problem) -> list[str]:
    """Return the names of a problem's objects, with their pod counts if there are only a few."""
    return [described(result, name) if len(problem.names) <= 2 else spoken(name) for name in problem.names]


def _counts(workload: Workload) -> str:
    old = workload.running - workload.updated
    parts = [f"{workload.running:,} of {workload.wanted:,} running"]
    parts += [counted(old, "old pod")] * bool(old)
    parts += [f"{workload.pending:,} Pending"] * bool(workload.pending)
    parts += [f"{workload.stalled:,} bound but not running"] * bool(workload.stalled)
    return ", ".join(parts)


def _grouped(result: Simulation, findings: Sequence[Finding], remark: str, *, raw: bool) -> list[Problem]:
    rank = list(Severity).index
    by_owner: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for each in sorted(findings, key=lambda each: rank(each.severity)):
        cause = _REFUSED_POD.sub("", _POD_AND_NODE.sub(r"\1", plain(each.cause)))
        by_owner[owner_of(result, each), cause].append(each)
    alike: dict[tuple[Severity, str], dict[str, list[Finding]]] = defaultdict(dict)
    for (owner, cause), same in by_owner.items():
        alike[same[0].severity, cause][owner] = same
    return [_problem(result, group, remark, raw=raw) for group in alike.values()]


def _problem(result: Simulation, by_owner: dict[str, list[Finding]], remark: str, *, raw: bool) -> Problem:
    owner, (first, *_) = next(iter(by_owner.items()))
    cause = first.cause if raw else plain(first.cause)
    if first.subject != owner:
        cause = f"its pod {first.subject}" + (cause[2:] if cause.startswith("it ") else f": {cause}")
    elif len(by_owner) > 1 and owner in result.workloads and (_POD_AND_NODE.match(cause) or _REFUSED_POD.match(cause)):
        cause = f"for example, {cause}"
    reasons = (reason for each in by_owner[owner] for reason in result.reasons.get(each.subject, ()))
    reasons = (reason for reason in reasons if reason.split(": ", 1)[-1].rstrip(".") not in cause)  # say it once
    cures = (
        next((result.cures[each.subject] for each in same if result.cures.get(each.subject)), [])
        for same in by_owner.values()
    )
    label = ("Refused" if first.refused else LABELS[first.severity]) + remark
    return Problem(first.severity, label, list(by_owner), cause, list(dict.fromkeys(reasons)), _distinct(cures))


def _distinct(cures: Iterable[list[Remedy]]) -> list[list[Remedy]]:
    return list({repr(each): each for each in cures if each}.values())
