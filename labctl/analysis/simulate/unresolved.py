"""Keeps the problems of a change that was saved with `--save`, until a later change resolves them.

In the saved cluster they look like any that it had before, and some, such as a refused object, leave no trace.
"""

from collections.abc import Container, Mapping, Sequence

from labctl.analysis.run import Run
from labctl.analysis.simulate import cron_jobs
from labctl.analysis.simulate.findings import Finding, Severity
from labctl.analysis.simulate.seeds import subject_of
from labctl.cluster.files.read import Unresolved
from labctl.cluster.workload_status import Workload
from labctl.kube.objects.kinds import Ref, is_stored, ref_of


def to_save(findings: Sequence[Finding]) -> list[Unresolved]:
    """Return the findings that are not ignored, in the form in which a saved cluster holds them."""
    return [Unresolved(each.subject, each.severity.value, each.objects) for each in findings if not each.ignored]


def remaining(
    run: Run, workloads: Mapping[Ref, Workload], touched: Container[Ref], found: Sequence[Finding]
) -> list[Finding]:
    """Return the saved problems that this run neither resolves nor has `found` again.

    `touched` has the workloads that were applied, or that had pods placed or evicted.
    """
    if not run.files.unresolved:
        return []
    applied, known = _applied(run), set(map(subject_of, found))

    def is_resolved(finding: Finding) -> bool:
        ref = finding.objects[-1] if finding.objects else None
        if ref and ref in workloads:
            return ref in touched and not workloads[ref].why
        if ref and ref.kind == "Pod":
            return ref.key in run.attempts and bool(run.attempts[ref.key].node)
        is_removed = (
            ref and ref.key in run.files.cluster.objects[ref.kind].keys() - run.cluster.objects[ref.kind].keys()
        )
        return ref in applied or bool(is_removed)

    def as_finding(saved: Unresolved) -> Finding:
        now = workloads.get(saved.objects[-1]) if saved.objects else None
        why = f": {now.why}" if now and now.why else ". To see the cause, simulate that change again"
        return Finding(
            saved.subject, Severity(saved.severity), f"the saved change left this problem{why}", saved.objects
        )

    saved = map(as_finding, run.files.unresolved)
    return [each for each in saved if subject_of(each) not in known and not is_resolved(each)]


def _applied(run: Run) -> set[Ref]:
    """Return the objects of any kind that this run applies, and so judges afresh."""
    files = run.files
    new = {ref for ref in files.cluster.sources if not is_stored(files.cluster.objects[ref.kind].get(ref.key, {}))}
    updated = (each.new for each in files.updates if isinstance(each.new, dict))
    hooks = (hook for some in files.hooks.values() for hook in some)
    return new | set(map(ref_of, (*updated, *hooks))) | set(map(cron_jobs.ref_of, files.cron_jobs))
