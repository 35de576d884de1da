"""Builds the contents of the `--html` page for `simulate` and for `compare`."""

from collections.abc import Mapping

from labctl.analysis.compare.comparison import Comparison
from labctl.analysis.simulate.simulation import Simulation
from labctl.report.analysis import compare, simulate
from labctl.report.analysis.page import ProblemList, page
from labctl.report.wording import counted, grouped


def of_simulation(result: Simulation) -> bytes:
    stuck = [([simulate.workload_summary(name, each)], each.why) for name, each in result.workloads.items() if each.why]
    pending = {key: each.message or "" for key, each in result.pods.items() if not each.node}
    evicted = {
        key: f"by {each.by}" + ", and no controller brings it back" * (not each.has_controller)
        for key, each in result.evicted.items()
    }
    listed = {*pending, *evicted, *result.not_modelled, *result.unread}
    listed |= {name for name, each in result.workloads.items() if each.why}
    problems = [
        ProblemList(f"{counted(len(stuck), 'workload')} stuck", stuck),
        _of_pods(pending, "Pending"),
        _of_pods(evicted, "evicted"),
        ProblemList(f"{len(result.not_modelled):,} not modelled", grouped(result.not_modelled)),
        _of_unread(result.unread),
        ProblemList(
            "Other problems", grouped({name: why for name, why in result.problems.items() if name not in listed})
        ),
    ]
    lines = [simulate.headline(result), f"Kubernetes {result.kube_version}."]
    return page("labctl simulate", lines, problems, {"before": result.before, "after": result.after})


def of_comparison(result: Comparison) -> bytes:
    lines = [compare.headline(result), compare.verdict(result), *result.notes]
    lines += [
        f"{side.name}: {', '.join(f'{what} {figure}' for what, figure in compare.totals(side).items())}."
        for side in result.configs
    ]
    lines.append(f"Kubernetes {result.kube_version}. The charts show the first trial.")
    problems = [_of_pods(side.stuck, f"Pending with {side.name}") for side in result.configs]
    problems.append(_of_unread(result.unread))
    return page(
        "labctl compare",
        lines,
        problems,
        {"before": result.before} | {side.name: side.usage for side in result.configs},
    )


def _of_unread(kinds: Mapping[str, str]) -> ProblemList:
    return ProblemList("Kinds missing from the snapshot that could change this result", grouped(kinds))


def _of_pods(reasons: Mapping[str, str], state: str) -> ProblemList:
    return ProblemList(f"{counted(len(reasons), 'pod')} {state}", grouped(reasons))
