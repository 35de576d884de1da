"""What the HTML page says for `simulate`, and for `compare`."""

from collections.abc import Mapping

from labctl.analysis.compare.comparison import Comparison
from labctl.analysis.simulate.simulation import Simulation
from labctl.report.analysis import compare, simulate
from labctl.report.analysis.page import Troubles, page
from labctl.report.wording import counted, grouped


def of_simulation(result: Simulation) -> bytes:
    stuck = [([simulate.standing(name, each)], each.why) for name, each in result.workloads.items() if each.why]
    pending = {key: each.message or "" for key, each in result.pods.items() if not each.node}
    evicted = {
        key: f"by {each.by}" + ", and no controller brings it back" * (not each.has_controller)
        for key, each in result.evicted.items()
    }
    told = {*pending, *evicted, *result.not_modelled, *result.unread}
    told |= {name for name, each in result.workloads.items() if each.why}
    troubles = [
        Troubles(f"{counted(len(stuck), 'workload')} stuck", stuck),
        _of_pods(pending, "Pending"),
        _of_pods(evicted, "evicted"),
        Troubles(f"{len(result.not_modelled):,} not modelled", grouped(result.not_modelled)),
        _of_unread(result.unread),
        Troubles("Other problems", grouped({name: why for name, why in result.problems.items() if name not in told})),
    ]
    lines = [simulate.headline(result), f"Kubernetes {result.kube_version}."]
    return page("labctl simulate", lines, troubles, {"before": result.before, "after": result.after})


def of_comparison(result: Comparison) -> bytes:
    lines = [compare.headline(result), compare.verdict(result), *result.notes]
    lines += [
        f"{side.name}: {', '.join(f'{what} {figure}' for what, figure in compare.totals(side).items())}."
        for side in result.configs
    ]
    lines.append(f"Kubernetes {result.kube_version}. The pictures are of the first trial.")
    troubles = [_of_pods(side.stuck, f"Pending with {side.name}") for side in result.configs]
    troubles.append(_of_unread(result.unread))
    return page(
        "labctl compare",
        lines,
        troubles,
        {"before": result.before} | {side.name: side.usage for side in result.configs},
    )


def _of_unread(kinds: Mapping[str, str]) -> Troubles:
    return Troubles("Kinds that the snapshot lacks, and that could change this", grouped(kinds))


def _of_pods(reasons: Mapping[str, str], state: str) -> Troubles:
    return Troubles(f"{counted(len(reasons), 'pod')} {state}", grouped(reasons))
