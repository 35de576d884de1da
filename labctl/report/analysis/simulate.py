"""Where the pods went, and why the others did not."""

from collections import Counter, defaultdict

from rich.console import Console

from labctl.analysis.simulate import Simulation, by_zone
from labctl.kube.cluster import Cluster
from labctl.report.analysis.explain import show_message
from labctl.report.bars import ROWS, bars, histogram
from labctl.report.console import indented, table
from labctl.report.wording import counted, shared_domain, some

PODS = 20  # up to this many are listed one by one
REASONS = 10


def show(out: Console, result: Simulation, before: Cluster) -> None:
    domain = shared_domain(before.nodes)
    placed = {key: outcome.node.removesuffix(domain) for key, outcome in result.pods.items() if outcome.node}
    counts = result.by_node()
    nodes = f"{len(counts):,} of {counted(len(before.nodes), 'node')}"
    out.print(f"Placed {len(placed):,} of {counted(len(result.pods), 'pod')}, on {nodes}.", style="bold")
    if 0 < len(placed) <= PODS:
        out.print("", table(["pod", "node"], placed.items()))
    if placed:
        _show_counts(out, counts, before)
    _show_evictions(out, result, domain)
    _show_pending(out, result)
    if len(placed) > PODS:
        out.print("\nFor each pod's node, add -o json.", style="dim")


def _show_counts(out: Console, counts: Counter[str], before: Cluster) -> None:
    series = {"placed": counts}
    if earlier := Counter(pod.node for pod in before.pods.values() if pod.node in before.nodes):
        series["there already"] = earlier
    by_node = {label: {node: each[node] for node in sorted(before.nodes)} for label, each in series.items()}
    out.print("", bars(by_node))
    if len(before.nodes) > ROWS:
        out.print("", histogram(by_node))
    if len(by_zone(before, {})) > 1:
        out.print("", bars({label: by_zone(before, each) for label, each in series.items()}, of="zone"))


def _show_evictions(out: Console, result: Simulation, domain: str) -> None:
    if result.evicted:
        out.print(f"\n{counted(len(result.evicted), 'pod')} evicted", style="bold yellow")
        rows = [(victim, each.node.removesuffix(domain), each.by) for victim, each in result.evicted.items()]
        out.print(table(["pod", "from", "for"], rows[:PODS]))
        if len(rows) > PODS:
            out.print(f" and {len(rows) - PODS:,} more", style="dim")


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
