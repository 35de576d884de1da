"""`capacity --spare`: finds a set of nodes that can all be drained, and says why each other node must stay."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from labctl.analysis.capacity.drain_trial import DrainTrial
from labctl.analysis.capacity.protected import protected_nodes
from labctl.analysis.run import NodeChanges, Run, count_pending
from labctl.analysis.simulate import seeds
from labctl.analysis.simulate.simulation import Simulation, simulate_once
from labctl.analysis.usage import Share, Usage, usage
from labctl.cluster.files.read import ClusterFiles
from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config

EASY_LOAD = 0.8  # pods almost always fit in a pool of which no more than this share is requested
MOST_TRIES = 4  # to drain the emptiest nodes together, and to find a set that passes its proof
MARGIN = 25  # in each pool, one in this many spare nodes stays, as a real drain of so many packs less tightly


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
    """Drain nodes for as long as that does no harm, the emptiest first, and then prove the set in a full simulation."""
    if not files.cluster.nodes:
        raise InputError("The files hold no Node, so none can be spare.")
    settled = Run(files, config, seed).settle()
    cluster = settled.cluster
    excluded = protected_nodes(settled.engine.store, config)
    # A node that fails the proof may be all that kept another from being spare, so the search is repeated without it.
    for _ in range(MOST_TRIES):
        spare, kept = _search(cluster, config, seed, excluded, progress)
        tried = list(spare)
        with progress.waiting("the drain of the spare nodes to be simulated"):
            problems = _prove(files, config, seed, spare, kept)
        if problems or spare == tried:
            break
        excluded |= {name: kept[name] for name in tried if name in kept}
    reasons = {name: kept[name] for name in cluster.nodes if name in kept}
    return SpareNodes(cluster.release.version, sorted(spare), reasons, count_pending(cluster), problems)


def _search(
    cluster: Cluster, config: Config, seed: int, excluded: dict[str, str], progress: Progress
) -> tuple[list[str], dict[str, str]]:
    """Return the nodes that can be drained one after another, and why each other node must stay."""
    kept = dict(excluded)
    used = usage(cluster)
    # Nodes that are cordoned already go first, as they take no pods.
    candidates = sorted(
        cluster.nodes.keys() - kept.keys(),
        key=lambda name: (not cluster.nodes[name].unschedulable, _load(used.nodes[name]), name),
    )
    with progress.waiting("the emptiest nodes to be drained"):
        trial, first = _drained_together(cluster, config, seed, _probably_spare(candidates, used))
    spare, candidates = list(first), [name for name in candidates if name not in first]
    with progress.counting("nodes", len(candidates)) as advance:
        for name in candidates:
            if len(spare) + 1 == len(cluster.nodes):
                kept[name] = trial.drain(name) or "the cluster needs at least one node"
            elif why := trial.drain(name):
                kept[name] = why
            else:
                spare.append(name)
            advance(1)
    for name in _margin(spare, used):
        spare.remove(name)
        kept[name] = "it is kept as a margin, since so large a drain may pack the pods less tightly"
    return spare, kept


def _load(share: Share) -> float:
    return max((share.requested.get(key, 0) / size for key, size in share.allocatable.items() if size), default=0)


def _probably_spare(candidates: list[str], used: Usage) -> dict[str, None]:
    """Return the first candidates without which each pool still has plenty of free capacity."""
    left = {name: Counter(pool.allocatable) for name, pool in used.pools.items()}
    found: dict[str, None] = {}
    for name in candidates:
        node = used.nodes[name]
        rest = left[node.pool] - Counter(node.allocatable)
        if rest and all(amount <= EASY_LOAD * rest[key] for key, amount in used.pools[node.pool].requested.items()):
            left[node.pool], found[name] = rest, None
    return found


def _drained_together(
    cluster: Cluster, config: Config, seed: int, nodes: dict[str, None]
) -> tuple[DrainTrial, dict[str, None]]:
    """Return a trial in which as many of these nodes as possible are drained already, and those nodes.

    That moves each pod once. One node at a time, pods would move again and again, to the next node to be drained.
    """
    for _ in range(MOST_TRIES):
        trial = DrainTrial(cluster, config, seed)
        if not (blamed := trial.drain_together(nodes)):
            return trial, nodes
        nodes = {name: None for name in nodes if name not in blamed}
    return DrainTrial(cluster, config, seed), {}


def _margin(spare: list[str], used: Usage) -> list[str]:
    """Return the last few spare nodes of each pool that has many."""
    by_pool = defaultdict(list)
    for name in reversed(spare):
        by_pool[used.nodes[name].pool].append(name)
    return [name for names in by_pool.values() for name in names[: len(names) // MARGIN]]


def _prove(files: ClusterFiles, config: Config, seed: int, spare: list[str], kept: dict[str, str]) -> dict[str, str]:
    """Move nodes from `spare` to `kept` until the drain of the rest passes. Return the problems if none does.

    Pods that are evicted all at once may pack less tightly than they did one node at a time.
    """
    count = 1 + len(spare) // MARGIN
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
