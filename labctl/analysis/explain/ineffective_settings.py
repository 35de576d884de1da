"""Finds scheduling settings of a pod that the API server accepts, but that have no effect in this cluster."""

from collections.abc import Iterator
from functools import cached_property

from labctl.kube.cluster import Cluster
from labctl.kube.objects.pods import Role, Template, Term
from labctl.kube.objects.selectors import NodeSelector, flatten, matches, written
from labctl.kube.objects.types import SpreadConstraint, Taint, tolerates


class IneffectiveSettings:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._domains: dict[str, int] = {}

    def of(self, pod: Template) -> list[str]:
        """Return a warning for each of the pod's settings that has no effect."""
        if not self._cluster.nodes:
            return []
        found = [why for each in pod.spec.topology_spread_constraints for why in self._spreading(pod, each)]
        found += [why for term, weight in pod.terms.items() for why in self._term(term, weight)]
        return list(dict.fromkeys([*found, *self._preferences(pod), *self._tolerations(pod)]))

    def _spreading(self, pod: Template, given: SpreadConstraint) -> Iterator[str]:
        key, selector = given.topology_key, flatten(given.label_selector)
        what = f"the spread constraint on {key}"
        if selector is None:
            yield f"{what} has no labelSelector, so it counts no pod and does nothing to spread them"
        elif not selector and not given.match_label_keys and self._cluster.release.empty_spread_selector_counts_nothing:
            yield f"{what} has an empty labelSelector, so it counts no pod and does nothing to spread them"
        elif not matches(selector, pod.labels):
            yield f"{what} selects {written(selector)}, which the pod's labels lack, so it does not spread its replicas"
        if not self._count(key) and given.when_unsatisfiable == "ScheduleAnyway":
            yield f"{what} does nothing: no node has that label"
        elif self._count(key) == 1 and len(self._cluster.nodes) > 1 and (given.min_domains or 1) == 1:
            yield f"{what} spreads nothing: that label has only one value"

    def _term(self, term: Term, weight: int) -> Iterator[str]:
        """Yield a warning if a pod affinity term has no effect.

        Required affinity is skipped, because it rejects nodes if unmet.
        """
        if term.role is Role.REQUIRED:
            return
        anti = term.role is Role.FORBIDDEN or weight < 0
        what = f"the {'preferred ' * (term.role is Role.PREFERRED)}pod {'anti-' * anti}affinity by {term.topology_key}"
        if term.selector is None:
            yield f"{what} has no labelSelector, so it does nothing"
        elif not self._count(term.topology_key):
            yield f"{what} does nothing: no node has that label"
        elif not any(
            term.selects(other, self._cluster.namespace_labels(other.namespace))
            for other in self._in_namespaces_of(term)
        ):
            yield f"{what} does nothing: no pod in its namespaces has {written(term.selector)}, not even this one"

    def _preferences(self, pod: Template) -> Iterator[str]:
        for each in pod.spec.affinity.node_affinity.preferred:
            selector, needs = NodeSelector((each.preference,)), each.preference.match_expressions
            if not any(selector.selects(name, node.labels) for name, node in self._cluster.nodes.items()):
                needs += each.preference.match_fields
                yield f"the preferred node affinity for {written(needs or None)} does nothing: no node matches"

    def _tolerations(self, pod: Template) -> Iterator[str]:
        """Yield a warning for each toleration that has a taint's key but does not tolerate it.

        Other unused tolerations are normal.
        """
        for each in pod.spec.tolerations:
            taints = self._taints.get(each.key, ()) if not each.key.startswith("node.kubernetes.io/") else ()
            if taints and not any(tolerates([each], taint) for taint in taints):
                given = f"{each.key}{'=' * bool(each.value)}{each.value}{':' * bool(each.effect)}{each.effect}"
                yield f"the toleration of {given} does nothing: the nodes' taint is {min(map(str, taints))}"

    def _count(self, key: str) -> int:
        """Return how many different values the nodes have for a label."""
        if key not in self._domains:
            self._domains[key] = len({node.labels.get(key) for node in self._cluster.nodes.values()} - {None})
        return self._domains[key]

    def _in_namespaces_of(self, term: Term) -> Iterator[Template]:
        spaces = self._templates if term.namespace_selector is not None else term.namespaces
        return (template for space in spaces for template in self._templates.get(space, ()))

    @cached_property
    def _templates(self) -> dict[str, set[Template]]:
        found: dict[str, set[Template]] = {}
        for pod in self._cluster.pods.values():
            found.setdefault(pod.template.namespace, set()).add(pod.template)
        return found

    @cached_property
    def _taints(self) -> dict[str, set[Taint]]:
        found: dict[str, set[Taint]] = {}
        for node in self._cluster.nodes.values():
            for taint in node.taints:
                found.setdefault(taint.key, set()).add(taint)
        return found
