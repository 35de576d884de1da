"""Acts on one of labctl's answers in a real cluster, and asserts that it was right.

Each check gives labctl `dump`, and returns what it confirmed, in words.
"""

from itertools import chain, islice

import labctl
from labctl.analysis.inputs import scenario
from labctl.analysis.inputs.files import File
from labctl.analysis.run import NodeChanges, Run
from labctl.analysis.simulate.simulation import simulate_once
from labctl.common.progress import SILENT
from labctl.conform.changes.judge import MOST_SEEDS, SEEDS
from labctl.conform.changes.pod_counts import selected
from labctl.kube.encoding.documents import load
from tests.conform.answers.cluster import name_of

# The reasons for keeping a node that are labctl's policy, and that no drain can confirm.
POLICIES = ("it holds the data", "the cluster needs at least one node")


def simulate(dump, case, **options):
    nodes = {"drain": case.drain, "lose": case.lose, "unreachable": case.unreachable}
    return labctl.simulate(dump, case.files, kube_version=case.kube_version, **nodes, **options)


def blamed(result):
    return {"/".join(each.objects[-1]) for each in result.findings if each.objects}


def is_certain(result):
    """Whether labctl says that the result does not depend on a tie or a race."""
    return result.verdict != "unknown" and not any("a tie or a race" in why.lower() for why in result.problems.values())


def cures_of(result):
    """Return the first workload that has cures, and those."""
    cured = (each for each in result.findings if result.cures[each.subject])
    return next((("/".join(each.objects[-1]), result.cures[each.subject]) for each in cured), (None, []))


def check_cures(cluster, result):
    """The change fails for the workload, and with each cure it no longer does, and harms nothing else."""
    workload, cures = cures_of(result)
    failed = cluster.change() | cluster.worse_off()
    assert workload in failed, f"{workload} needs no cure"
    for cure in cures:
        cluster.go_back()
        try:
            left = _with_cure(cluster, cure) | cluster.worse_off()
        finally:
            cluster.delete_new_classes()
        assert left <= (failed | blamed(result)) - {workload}, f"{cure.changes} is no cure: {left} went wrong"
    return [f"cure: {', and '.join(cure.changes)}" for cure in cures]


def _with_cure(cluster, cure):
    """Make the change with a cure's YAML: in the files if they have the object, and otherwise in the cluster."""
    files, once_stuck = {name_of(obj): obj for obj in cluster.case.files}, []
    for edit in cure.edits:
        if edit.action == "create":
            cluster.create(load(edit.yaml.encode(), "the cure")[0] if edit.yaml else edit.patch)
        elif edit.action == "delete":
            is_budget = edit.object.startswith("PodDisruptionBudget/")
            cluster.delete(edit.object) if is_budget else once_stuck.append(edit.object)
        elif edit.object in files:
            files[edit.object] = cluster.patched(files[edit.object], edit.yaml)
        else:
            {"patch": cluster.patch, "recreate": cluster.recreate}[edit.action](edit.object, edit.yaml)
    force = any(change.startswith("force-delete") for change in cure.changes)
    return cluster.change(once_stuck, force, files=list(files.values()))


def with_each_seed(steps, case, change):
    """Yield the simulated result for each seed. `steps` are lists of objects, each like a file of `simulate`."""
    inputs = scenario.Inputs([File("a file", step) for step in steps], kube_version=case.kube_version)
    files, [(_, config)] = scenario.read(inputs, [None], SILENT)
    return (simulate_once(Run(files, config, seed), change) for seed in range(MOST_SEEDS))


def check_rolling_drain(cluster, dump, result):
    """The verdict is right. With some seed, so are the node where it stops, the problems, and who waits for a node."""
    case, stopped_at, waiting, blocking, down = cluster.case, None, {}, set(), set()
    for node in (node["metadata"]["name"] for each in case.drain for node in selected(dump, [each])):
        running = cluster.running()
        if blocking := cluster.change(drain=[node]):
            stopped_at = node
            break
        stopped = running - cluster.running()
        if waited := cluster.uncordon(node):
            waiting[node] = sorted(waited)
            down |= {name for name in waited & stopped if not name.startswith("Job/")}
    problems = blocking | down | cluster.worse_off()
    assert result.verdict == ("fail" if problems else "pass"), f"the verdict is wrong: {problems or 'nothing'} failed"
    results = chain([result], with_each_seed([dump], case, NodeChanges(case.drain, rolling=True)))
    outcomes = []
    for each in results:
        outcomes.append((each.rolling.stopped_at, each.rolling.waiting, blamed(each)))
        if outcomes[-1] == (stopped_at, waiting, problems):
            return [f"rolling drain: {result.verdict}, {outcomes[-1]}, after {len(outcomes) - 1} other seeds"]
    raise AssertionError(f"no seed gives {stopped_at, waiting, problems}. The first gives {outcomes[0]}")


def needed_nodes(dump, case, answer):
    """Return the nodes that labctl keeps as their drain does harm, apart from those where a tie or a race decides."""

    def is_tie(node):
        results = islice(with_each_seed([dump], case, NodeChanges([*answer.spare, node])), SEEDS)
        return len({each.verdict for each in results}) > 1

    kept = (node for node, why in answer.kept.items() if not why.startswith(POLICIES))
    return [node for node in kept if "a tie or a race" not in answer.kept[node].lower() and not is_tie(node)]


def check_spare(cluster, answer, needed):
    """Draining the spare nodes does no harm, and then draining one of the `needed` nodes does."""

    def harm(nodes):
        return cluster.change(drain=nodes) | cluster.worse_off() or cluster.has_preempted()

    if answer.spare:
        assert not (harmed := harm(answer.spare)), f"{answer.spare} are not spare: {harmed}"
    for node in needed[:1]:
        assert harm([node]), f"{node} is spare too, but labctl says: {answer.kept[node]}"
    return [f"spare: {answer.spare}", *(f"must stay: {node}: {answer.kept[node]}" for node in needed[:1])]
