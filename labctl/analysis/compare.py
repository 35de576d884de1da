"""Two configs on one cluster, each over many seeds, so that their difference can be told from that of ties."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from labctl.analysis import chance
from labctl.analysis.chance import Matrix
from labctl.analysis.simulate import Run, by_zone, zone_of
from labctl.cluster.drain import is_workload
from labctl.cluster.files.read import Files
from labctl.errors import NotModelled
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config


class Spread(Struct, frozen=True, gc=False):
    """A count over the trials."""

    first: int
    mean: float
    min: int
    max: int


class Side(Struct, frozen=True, rename="camel"):
    name: str
    placed: Spread
    pending: Spread
    evicted: Spread
    nodes_in_use: Spread  # with any pod but DaemonSet and static ones
    most_on_one_node: Spread
    nodes: dict[str, Spread]
    zones: dict[str, Spread]


class Comparison(Struct, frozen=True, rename="camel"):
    pods: int
    trials: int
    more_than_ties: bool | None  # None: too few trials to tell
    p_value: float
    identical: bool  # in each trial, both configs put every pod on the same node
    configs: list[Side]


class _Trials:
    """One config's outcomes, with a row for each trial."""

    def __init__(self, cluster: Cluster, config: Config, seeds: range, advance: Callable[[int], None]) -> None:
        self.names = sorted(cluster.nodes)
        self.zone_names = list(by_zone(cluster, {}))
        column = {name: index for index, name in enumerate([*self.names, ""])}
        pending = [key for key, pod in cluster.pods.items() if not pod.node]
        choices, extras = [], []
        for seed in seeds:
            run = Run(Files(cluster), config, seed).to_rest()
            if unmodelled := next((each for each in run.attempts.values() if each.not_modelled), None):
                raise NotModelled(f"pod {unmodelled.pod}: {unmodelled.not_modelled}")
            pods = run.cluster.pods
            choices.append(np.array([column[pods[key].node if key in pods else ""] for key in pending], np.int32))
            used = {pod.node for pod in pods.values() if is_workload(pod)}
            extras.append((len(run.engine.store.disruptions), len(used & cluster.nodes.keys())))
            advance(1)
        self.choices: Matrix = np.array(choices)
        counts = np.array([np.bincount(row, minlength=len(column)) for row in choices])
        self.nodes, self.pending = counts[:, :-1], counts[:, -1]
        self.evicted, self.in_use = np.array(extras).T
        zones = np.array([zone_of(cluster, name) for name in self.names], np.str_)
        self.zones = np.zeros((len(seeds), len(self.zone_names)), np.int64)
        for index, zone in enumerate(self.zone_names):
            self.zones[:, index] = self.nodes[:, zones == zone].sum(axis=1)

    def measures(self) -> list[Matrix]:
        """Sorted counts show packing even where a tie picks the node that is filled, which leaves the means level."""
        totals = np.column_stack([self.pending, self.evicted, self.in_use])
        return [self.nodes, np.sort(self.nodes), self.zones, np.sort(self.zones), totals]

    def side(self, name: str) -> Side:
        totals = self.nodes.sum(axis=1), self.pending, self.evicted, self.in_use, self.nodes.max(axis=1, initial=0)
        placed, pending, evicted, in_use, most = _spreads(np.column_stack(totals))
        nodes = dict(zip(self.names, _spreads(self.nodes), strict=True))
        zones = dict(zip(self.zone_names, _spreads(self.zones), strict=True))
        return Side(name, placed, pending, evicted, in_use, most, nodes, zones)


def usual_trials(pods: int) -> int:
    """With many pods a trial is slow, and ties average out within it."""
    return 20 if pods <= 2000 else 8


def compare(
    cluster: Cluster, configs: Sequence[tuple[str, Config]], seeds: range, advance: Callable[[int], None]
) -> Comparison:
    """Both configs get the same seeds, so two that decide alike come out identical."""
    a, b = (_Trials(cluster, config, seeds, advance) for _, config in configs)
    views = [chance.closeness(np.vstack(pair)) for pair in zip(a.measures(), b.measures(), strict=True)]
    p_value = chance.p_value([*views, chance.agreement(np.vstack([a.choices, b.choices]))])
    identical = np.array_equal(a.choices, b.choices) and np.array_equal(a.evicted, b.evicted)
    differ = p_value <= chance.LEVEL
    verdict = differ if differ or identical or len(seeds) >= chance.FEWEST_TRIALS else None
    names = [name for name, _ in configs] if configs[0][0] != configs[1][0] else ["A", "B"]
    sides = [a.side(names[0]), b.side(names[1])]
    return Comparison(a.choices.shape[1], len(seeds), verdict, p_value, identical, sides)


def _spreads(counts: Matrix) -> list[Spread]:
    """One for each column."""
    rows = counts[0], counts.mean(axis=0).round(2), counts.min(axis=0), counts.max(axis=0)
    return list(map(Spread, *(row.tolist() for row in rows)))
