"""`capacity --spare`: finds a set of nodes that can all be drained, and says why each other node must stay."""

from collections.abc import Iterator

from msgspec import Struct

from labctl.analysis.capacity.drain_trial import DrainTrial
from labctl.analysis.capacity.protected import protected_nodes
from labctl.analysis.run import NodeChanges, Run, count_pending
from labctl.analysis.simulate import seeds
from labctl.analysis.simulate.simulation import Simulation, simulate_once
from labctl.analysis.usage import usage
from labctl.cluster.files.read import ClusterFiles
from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.kube.config import Config

FIRST_SHARE = 32  # if the whole set cannot be drained at once, one node in this many is given up, then twice as many


class SpareNodes(Struct, frozen=True, rename="camel"):
    """A set of nodes that can all be drained at once, with no workload left worse off."""

    kube_version: str
    spare: list[str]
    kept: dict[str, str]  # why each other node must stay
    pending_before: int  # how many pods are Pending even with all the nodes
    problems: dict[str, str]  # what fails or cannot be judged even with all the nodes. No node is then spare
    # Kinds that the snapshot could not list and that could change the answer, with the reason.
    unread: dict[str, str] = {}


def spare_nodes(files: ClusterFiles, config: Config, seed: int, progress: Progress) -> SpareNodes:
    """Drain one node after another, the emptiest first, and then prove the set by draining it all at once."""
    if not files.cluster.nodes:
        raise InputError("The files hold no Node, so none can be spare.")
    settled = Run(files, config, seed).to_rest()
    cluster = settled.cluster
    kept = protected_nodes(settled.engine.store, config)
    shares = usage(cluster).nodes

    def load(name: str) -> float:
        share = shares[name]
        return max((share.requested.get(key, 0) / size for key, size in share.allocatable.items() if size), default=0)

    # Nodes that are cordoned already go first, as they take no pods.
    candidates = sorted(
        cluster.nodes.keys() - kept.keys(), key=lambda name: (not cluster.nodes[name].unschedulable, load(name), name)
    )
    spare: list[str] = []
    trial = DrainTrial(cluster, config, seed)
    with progress.counting("nodes", len(candidates)) as advance:
        for name in candidates:
            if len(spare) + 1 == len(cluster.nodes):
                kept[name] = trial.drain(name) or "the cluster needs at least one node"
            elif why := trial.drain(name):
                kept[name] = why
            else:
                spare.append(name)
            advance(1)
    with progress.waiting("the drain of the spare nodes to be simulated"):
        problems = _prove(files, config, seed, spare, kept)
    reasons = {name: kept[name] for name in cluster.nodes if name in kept}
    return SpareNodes(cluster.release.version, sorted(spare), reasons, count_pending(cluster), problems)


def _prove(files: ClusterFiles, config: Config, seed: int, spare: list[str], kept: dict[str, str]) -> dict[str, str]:
    """Move nodes from `spare` to `kept` until the drain of the rest passes. Return the problems if none does.

    Pods that are evicted all at once may pack less tightly than they did one node at a time.
    """
    count = 1 + len(spare) // FIRST_SHARE
    while True:
        results = _simulations(files, config, seed, NodeChanges(drain=sorted(spare)))
        if (failed := next((each for each in results if _harm(each)), None)) is None:
            return {}
        if not spare:
            return failed.problems
        subject, cause = next(iter(_harm(failed).items()))
        for name in _most_to_blame(failed, spare)[:count]:
            spare.remove(name)
            kept[name] = f"if it is drained with the spare nodes, {subject}: {cause}"
        count *= 2


def _simulations(files: ClusterFiles, config: Config, seed: int, change: NodeChanges) -> Iterator[Simulation]:
    """Yield the result for each seed that `simulate --check` would try."""
    run = Run(files, config, seed)
    yield (first := simulate_once(run, change))
    for other in range(seed + 1, seed + 1 + seeds.worth_trying(run, change, first.before)):
        yield simulate_once(Run(files, config, other), change)


def _harm(result: Simulation) -> dict[str, str]:
    """Return a simulation's problems, or else the pods that were preempted to make room for the drained ones."""
    victims = (key for key, each in result.evicted.items() if each.reason == "preemption")
    return result.problems or dict.fromkeys(victims if result.question.drain else (), "it is preempted")


def _most_to_blame(result: Simulation, spare: list[str]) -> list[str]:
    """Return the spare nodes, the latest first, but starting with those that had pods of a workload with a problem."""
    names = tuple(ref.key for each in result.findings for ref in each.objects)
    blamed = {each.node for key, each in result.evicted.items() if key.startswith(names)}
    return sorted(spare, key=blamed.__contains__)[::-1]
