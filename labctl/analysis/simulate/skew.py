"""Finds rollouts that end with their pods spread less evenly than a DoNotSchedule constraint asks.

The scheduler checks the skew only when it places a pod, and it counts old pods that the rollout then deletes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

import msgspec

from labctl.analysis.run import Run
from labctl.analysis.simulate.findings import Finding, Severity
from labctl.kube.cluster import Cluster
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.selectors import equal_to, flatten, matches
from labctl.kube.objects.types import SpreadConstraint, barring_taint


def exceeded(run: Run) -> Iterator[Finding]:
    """Yield a finding for each applied workload that ends above its maxSkew, and more skewed than it was."""
    owners, pods = run.engine.store.owners, run.cluster.pods
    placed = (pods[key].template for key, attempt in run.attempts.items() if attempt.node and key in pods)
    spread = dict.fromkeys(each for each in placed if each.owner and each.spec.topology_spread_constraints)
    before, after = _Skews(run.files.cluster), _Skews(run.cluster)
    for ref, pod in {owners.top(owners.of_pod(each).ref): each for each in spread}.items():
        for constraint in hard_constraints(pod) if ref in run.files.applied else ():
            if (skew := after.of(pod, constraint)) > constraint.max_skew and skew > before.of(pod, constraint):
                cause = f"it ends with a skew of {skew} over {constraint.topology_key}, above its maxSkew"
                yield Finding.about(ref, Severity.SKEWED, f"{cause}, because old pods count while new ones are placed")


class _Skews:
    """Computes the skew of a pod's constraints in one cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._known_domains: dict[bytes, dict[str, str]] = {}

    def of(self, pod: Template, constraint: SpreadConstraint) -> int:
        if (selector := flatten(constraint.label_selector)) is None:
            return 0
        selector += equal_to({key: pod.labels[key] for key in constraint.match_label_keys if key in pod.labels})
        domains = self._domains(pod, constraint)
        counts = Counter(dict.fromkeys(domains.values(), 0))
        for other in self._by_namespace[pod.namespace]:
            if other.node in domains and matches(selector, other.template.labels):
                counts[domains[other.node]] += 1
        return max(counts.values(), default=0) - min(counts.values(), default=0)

    def _domains(self, pod: Template, constraint: SpreadConstraint) -> dict[str, str]:
        """Return the domain of each node that the constraint counts. Most workloads share one answer."""
        spec, keys = pod.spec, [each.topology_key for each in hard_constraints(pod)]
        policy = constraint.topology_key, constraint.node_affinity_policy, constraint.node_taints_policy
        inputs = msgspec.json.encode((keys, policy, spec.node_selector, spec.affinity.node_affinity, spec.tolerations))
        if inputs not in self._known_domains:
            nodes = (node for node in self._cluster.nodes.values() if _counts(node, pod, constraint))
            self._known_domains[inputs] = {node.name: node.labels[constraint.topology_key] for node in nodes}
        return self._known_domains[inputs]

    @cached_property
    def _by_namespace(self) -> dict[str, list[Pod]]:
        found = defaultdict(list)
        for pod in self._cluster.pods.values():
            if not pod.template.terminating:
                found[pod.template.namespace].append(pod)
        return found


def hard_constraints(pod: Template) -> list[SpreadConstraint]:
    return [each for each in pod.spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]


def _counts(node: Node, pod: Template, constraint: SpreadConstraint) -> bool:
    """Whether a node belongs to one of the constraint's domains."""
    return (
        all(each.topology_key in node.labels for each in hard_constraints(pod))
        and (constraint.node_affinity_policy == "Ignore" or pod.spec.selects(node.name, node.labels))
        and not (constraint.node_taints_policy == "Honor" and barring_taint(pod.spec.tolerations, node.taints))
    )
