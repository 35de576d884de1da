"""The terminal output of `labctl simulate`: the state of the workloads, the evicted pods, and where pods went."""

import re

from rich.console import Console

from labctl.analysis.simulate.findings import Severity
from labctl.analysis.simulate.simulation import Simulation
from labctl.cluster.workload_status import Workload
from labctl.report.analysis import usage
from labctl.report.analysis.explain import show_pending, show_reasons
from labctl.report.bars import ROWS, histogram
from labctl.report.console import indented, table
from labctl.report.wording import counted, shared_domain

PODS = 20  # up to this many pods are listed one by one
REASONS = 10


def show(out: Console, result: Simulation, *, checking: bool = False) -> None:
    """Print stuck and finished workloads first, then evicted and Pending pods, and then where pods went."""
    domain = shared_domain(result.before.nodes.keys() | result.after.nodes.keys())
    placed = {key: outcome.node.removesuffix(domain) for key, outcome in result.pods.items() if outcome.node}
    _show_workloads(out, result)
    if result.pods:
        out.print(headline(result), style="bold")
    elif not (result.evicted or result.problems or any(each.why for each in result.workloads.values())):
        out.print(f"{headline(result)} To place the running pods again, add --reschedule.")
    _show_evictions(out, result, domain)
    show_pending(out, {key: each.message or "" for key, each in result.pods.items() if not each.node})
    show_reasons(out, "not modelled", result.not_modelled, "bold yellow")
    if 0 < len(placed) <= PODS:
        out.print("", table(["pod", "node"], placed.items()))
    if placed and len(result.after.nodes) > ROWS:
        counts = result.by_node()
        out.print("", histogram({"placed": {node: counts[node] for node in result.after.nodes}}))
    usage.show_change(out, result.before, result.after)
    more = " For each pod's node, add -o json." if len(placed) > PODS else ""
    out.print(f"\nKubernetes {result.kube_version}.{more}", style="dim")
    if checking:
        _show_verdict(out, result)


def _show_verdict(out: Console, result: Simulation) -> None:
    ignored = {each.subject: each.cause for each in result.findings if each.ignored}
    counting = [each for each in result.findings if not each.ignored]
    unknown = {each.subject: each.cause for each in counting if each.severity is Severity.UNKNOWN}
    failed = {each.subject: each.cause for each in counting if each.severity is not Severity.UNKNOWN}
    show_reasons(out, "ignored", ignored, "bold")
    show_reasons(out, "unknown", unknown, "bold yellow")
    show_reasons(out, "failed the check", failed, "bold red")
    if result.verdict == "pass":
        out.print(f"The check passes: nothing {'else ' * bool(ignored)}is left worse off or stuck.", style="bold green")
    elif result.verdict == "unknown":
        out.print("The check does not pass: labctl cannot tell whether this change works.", style="bold yellow")


def headline(result: Simulation) -> str:
    if not result.pods:
        return "No pod is pending, and none is created."
    counts = result.by_node()
    nodes = f"{len(counts):,} of {counted(len(result.after.nodes), 'node')}"
    return f"Placed {counts.total():,} of {counted(len(result.pods), 'pod')}, on {nodes}."


def _show_workloads(out: Console, result: Simulation) -> None:
    stuck = {name: each for name, each in result.workloads.items() if each.why}
    done = [name for name in result.changed if name not in stuck]
    if stuck:
        out.print(f"{counted(len(stuck), 'workload')} stuck", style="bold red")
        for name in sorted(stuck, key=lambda name: name not in result.problems)[:REASONS]:
            earlier = "" if name in result.problems else ", as before"
            out.print(indented(f"{workload_summary(name, stuck[name])}{earlier}", " - "))
            out.print(indented(re.sub(r"(\.) (no new claims|preemption: 0/).*", r"\1", str(stuck[name].why))))
        _show_rest(out, len(stuck), REASONS)
    if done:
        out.print(f"{counted(len(done), 'workload')} finished", style="bold green")
        for name in done[:REASONS]:
            out.print(indented(workload_summary(name, result.workloads[name]), " - "))
        _show_rest(out, len(done), REASONS)
    if stuck or done:
        out.print()


def workload_summary(name: str, workload: Workload) -> str:
    """Return a line such as "Deployment default/web: 2 of 3 running, 1 Pending"."""
    old = workload.running - workload.updated
    parts = [f"{workload.running:,} of {workload.wanted:,} running" + (f" ({old:,} old)" if old else "")]
    parts += [f"{workload.pending:,} Pending"] * bool(workload.pending)
    parts += [f"{workload.stalled:,} bound but not running"] * bool(workload.stalled)
    return f"{name.replace('/', ' ', 1)}: {', '.join(parts)}"


def _show_rest(out: Console, count: int, shown: int) -> None:
    if count > shown:
        out.print(f" and {count - shown:,} more", style="dim")


def _show_evictions(out: Console, result: Simulation, domain: str) -> None:
    if result.evicted:
        out.print(f"\n{counted(len(result.evicted), 'pod')} evicted", style="bold yellow")
        unowned_first = sorted(result.evicted.items(), key=lambda item: item[1].has_controller)
        rows = [
            (victim, each.node.removesuffix(domain), each.by, "" if each.has_controller else "will not come back")
            for victim, each in unowned_first[:PODS]
        ]
        out.print(table(["pod", "from", "for", ""], rows))
        _show_rest(out, len(result.evicted), PODS)
