"""What a change leads to: the workloads, who is evicted, and where the pods went."""

import re
from collections import Counter, defaultdict

from rich.console import Console

from labctl.analysis.simulate import Simulation, by_zone
from labctl.cluster.workloads import Workload
from labctl.kube.cluster import Cluster
from labctl.report.analysis.explain import show_message
from labctl.report.bars import ROWS, bars, histogram
from labctl.report.console import indented, table
from labctl.report.wording import counted, shared_domain, some

PODS = 20  # up to this many are listed one by one
REASONS = 10


def show(out: Console, result: Simulation, after: Cluster, *, checking: bool = False) -> None:
    """The answer comes first: what is stuck, what finishes, and who is evicted. Then where the pods went."""
    domain = shared_domain(after.nodes)
    placed = {key: outcome.node.removesuffix(domain) for key, outcome in result.pods.items() if outcome.node}
    counts = result.by_node()
    _show_workloads(out, result)
    if result.pods:
        nodes = f"{len(counts):,} of {counted(len(after.nodes), 'node')}"
        out.print(f"Placed {len(placed):,} of {counted(len(result.pods), 'pod')}, on {nodes}.", style="bold")
    elif not (result.evicted or result.problems or any(each.why for each in result.workloads.values())):
        out.print("No pod is pending, and none is made. To place the running pods again, add --reschedule.")
    _show_evictions(out, result, domain)
    _show_pending(out, result)
    _show_listed(out, "not modelled", result.not_modelled, "bold yellow")
    if 0 < len(placed) <= PODS:
        out.print("", table(["pod", "node"], placed.items()))
    if placed:
        _show_counts(out, counts, after)
    more = " For each pod's node, add -o json." if len(placed) > PODS else ""
    out.print(f"\nKubernetes {result.kube_version}.{more}", style="dim")
    if checking:
        _show_listed(out, "failed the check", result.problems, "bold red")
        if not result.problems:
            out.print("The check passes: nothing is left worse off or stuck.", style="bold green")


def _show_workloads(out: Console, result: Simulation) -> None:
    stuck = {name: each for name, each in result.workloads.items() if each.why}
    done = [name for name in result.changed if name not in stuck]
    if stuck:
        out.print(f"{counted(len(stuck), 'workload')} stuck", style="bold red")
        for name in sorted(stuck, key=lambda name: name not in result.problems)[:REASONS]:
            earlier = "" if name in result.problems else ", as before"
            out.print(indented(f"{_titled(name)}: {_counts(stuck[name])}{earlier}", " - "))
            out.print(indented(re.sub(r"(\.) (no new claims|preemption: 0/).*", r"\1", str(stuck[name].why))))
        _show_rest(out, len(stuck), REASONS)
    if done:
        out.print(f"{counted(len(done), 'workload')} finished", style="bold green")
        for name in done[:REASONS]:
            out.print(indented(f"{_titled(name)}: {_counts(result.workloads[name])}", " - "))
        _show_rest(out, len(done), REASONS)
    if stuck or done:
        out.print()


def _titled(workload: str) -> str:
    return workload.replace("/", " ", 1)


def _counts(workload: Workload) -> str:
    old = workload.running - workload.updated
    parts = [f"{workload.running:,} of {workload.wanted:,} running" + (f" ({old:,} old)" if old else "")]
    return ", ".join(parts + [f"{workload.pending:,} Pending"] * bool(workload.pending))


def _show_listed(out: Console, title: str, reasons: dict[str, str], style: str) -> None:
    if reasons:
        out.print(f"\n{len(reasons):,} {title}", style=style)
        for name, why in list(reasons.items())[:REASONS]:
            out.print(indented(f"{name}: {why}", " - "))
        _show_rest(out, len(reasons), REASONS)


def _show_rest(out: Console, count: int, shown: int) -> None:
    if count > shown:
        out.print(f" and {count - shown:,} more", style="dim")


def _show_counts(out: Console, counts: Counter[str], after: Cluster) -> None:
    series = {"placed": counts}
    if earlier := Counter(pod.node for pod in after.pods.values() if pod.node in after.nodes) - counts:
        series["there already"] = earlier
    by_node = {label: {node: each[node] for node in sorted(after.nodes)} for label, each in series.items()}
    out.print("", bars(by_node))
    if len(after.nodes) > ROWS:
        out.print("", histogram(by_node))
    if len(by_zone(after, {})) > 1:
        out.print("", bars({label: by_zone(after, each) for label, each in series.items()}, of="zone"))


def _show_evictions(out: Console, result: Simulation, domain: str) -> None:
    if result.evicted:
        out.print(f"\n{counted(len(result.evicted), 'pod')} evicted", style="bold yellow")
        for_good = sorted(result.evicted.items(), key=lambda item: item[1].has_controller)
        rows = [
            (victim, each.node.removesuffix(domain), each.by, "" if each.has_controller else "will not come back")
            for victim, each in for_good[:PODS]
        ]
        out.print(table(["pod", "from", "for", ""], rows))
        _show_rest(out, len(result.evicted), PODS)


def _show_pending(out: Console, result: Simulation) -> None:
    same: dict[str, list[str]] = defaultdict(list)
    for key, outcome in result.pods.items():
        if not outcome.node:
            same[outcome.message or ""].append(key)
    if not same:
        return
    out.print(f"\n{counted(sum(map(len, same.values())), 'pod')} Pending", style="bold red")
    ranked = sorted(same.items(), key=lambda item: -len(item[1]))
    for message, keys in ranked[:REASONS]:
        out.print(indented(some(keys), " - "))
        show_message(out, message)
    if hidden := sum(len(keys) for _, keys in ranked[REASONS:]):
        out.print(f" and {hidden:,} more, with other messages", style="dim")
