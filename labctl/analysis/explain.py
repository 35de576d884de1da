"""Each pod judged alone, and the facts behind a refusal that the scheduler's own words leave out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from labctl.analysis.simulate import lifted
from labctl.errors import InputError, NotModelled, suggestion
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Template
from labctl.kube.objects.types import barring_taint
from labctl.scheduler.plugins.node_resources_fit import NodeResourcesFit
from labctl.scheduler.scheduler import Explanation, Scheduler


class Explainer:
    """`asked` are pods or their controllers, as a user names them. With none, all pending pods are meant."""

    def __init__(self, cluster: Cluster, config: Config, asked: Sequence[str]) -> None:
        self.cluster, self._config = cluster, config
        self._scheduler = Scheduler(cluster, config, cluster.release)
        self.keys = list(dict.fromkeys(key for name in asked for key in self._find(name))) or self._scheduler.pending()
        unmodelled = self._scheduler.unmodelled()
        for key in filter(unmodelled.__contains__, self.keys):
            others = ". To ask about other pods, use --pod." if set(self.keys) - unmodelled.keys() else ""
            raise NotModelled(f"pod {key}: {unmodelled[key]}{others}")

    def groups(self) -> list[list[str]]:
        """The pods, with those that must get the same answer together."""
        found: dict[object, list[str]] = defaultdict(list)
        for key in self.keys:
            pod = self.cluster.pods[key]
            found[pod.template, pod.node, pod.nominated and key].append(key)
        return list(found.values())

    def explain(self, key: str) -> Explanation:
        """A running pod is judged as if it were taken off its node."""
        if self.cluster.pods[key].node:
            return Scheduler(lifted(self.cluster, [key]), self._config, self.cluster.release).explain(key)
        return self._scheduler.explain(key)

    def clues(self, key: str, explanation: Explanation) -> dict[str, str]:
        """By refused node. Nodes that were refused for the same cause have the same clue."""
        pod = self.cluster.pods[key]
        same: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name, rejection in explanation.rejected.items():
            same[(rejection.plugin, *rejection.reasons)].append(name)
        found: dict[str, str] = {}
        for (plugin, *reasons), names in same.items():
            shortages = list(self._shortages(key, reasons, names))
            found |= {
                name: "; ".join([*_mismatch(plugin, pod.template, self.cluster.nodes[name]), *shortages])
                for name in names
            }
        return found

    def _shortages(self, key: str, reasons: list[str], names: list[str]) -> Iterator[str]:
        pod = self.cluster.pods[key]
        for resource, amount in pod.template.demand.requests.items():
            if NodeResourcesFit.reason.format(resource=resource) in reasons:
                free = max(
                    self.cluster.nodes[name].allocatable.get(resource, 0)
                    - self._requested[name, resource]
                    + amount * (name == pod.node)
                    for name in names
                )
                has = f"{'at most ' * (len(names) > 1)}{_written(resource, max(free, 0))}"
                yield f"{resource}: {_written(resource, amount)} wanted, {has} not yet requested"

    @cached_property
    def _requested(self) -> Counter[tuple[str, str]]:
        total: Counter[tuple[str, str]] = Counter()
        for pod in self.cluster.pods.values():
            for resource, amount in pod.template.demand.requests.items() if pod.node else ():
                total[pod.node, resource] += amount
        return total

    def _find(self, name: str) -> list[str]:
        """`namespace/name` or just a name. Failing a pod of that name, those whose names go on from it."""
        names = {key: key if "/" in name else key.partition("/")[2] for key in self.cluster.pods}
        found = [key for key in names if names[key] == name] or [
            key for key in names if names[key].startswith(f"{name}-")
        ]
        if not found:
            raise InputError(f'No running or pending pod is named "{name}"{suggestion(name, names.values())}.')
        return found


def _mismatch(plugin: str, pod: Template, node: Node) -> Iterator[str]:
    if plugin == "TaintToleration" and (taint := barring_taint(pod.spec.tolerations, node.taints)):
        yield f"taint {taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"
    if plugin == "NodeAffinity":
        for label, value in pod.spec.node_selector.items():
            if node.labels.get(label) != value:
                yield f"no label {label}={value}"


def _written(resource: str, amount: int) -> str:
    """Rounded down, so that what is free never looks like enough."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if resource.startswith(("memory", "ephemeral-storage", "hugepages-")) and amount >= 1 << 20:
        return f"{amount >> 20}Mi" if amount % (1 << 30) else f"{amount >> 30}Gi"
    return str(amount)
