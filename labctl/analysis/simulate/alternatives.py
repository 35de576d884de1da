"""Combines the findings of two simulations, where the input does not show how a workload is applied."""

from collections.abc import Mapping

from labctl.analysis.simulate.findings import Finding, Severity
from labctl.cluster.files.uncertain import Alternative
from labctl.cluster.workload_status import Workload
from labctl.kube.objects.kinds import Ref


def outcome(findings: list[Finding], workloads: Mapping[str, Workload]) -> set[object]:
    """Return what matters of a simulation: which subjects have a problem, and how many pods each workload has."""
    counts = {(name, each.wanted, each.running, each.pending) for name, each in workloads.items()}
    return {*counts, *(each.subject for each in findings)}


def combined(
    alternatives: Mapping[Ref, Alternative], findings: list[Finding], ours: set[object], other: set[object]
) -> list[Finding]:
    """Return the `findings` that hold either way. If the two outcomes differ, the alternatives become unknowns."""
    if ours == other:
        return findings
    certain = [each for each in findings if each.subject in other]
    unknown = (
        Finding.about(ref, Severity.UNKNOWN, f"cannot be judged: {each.why}") for ref, each in alternatives.items()
    )
    return certain + [each for each in unknown if all(each.subject != known.subject for known in certain)]
