"""Turns drafts of pods into templates, by running admission and working out requests and affinity terms."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from labctl.kube import admission
from labctl.kube.objects import unknown_fields
from labctl.kube.objects.fields import FieldError, without_nulls
from labctl.kube.objects.pods import Draft, Role, Template, Term
from labctl.kube.objects.resources import LARGEST_AMOUNT, Demand, Resize, check_amounts, demand
from labctl.kube.objects.selectors import Labels, Requirement, flatten
from labctl.kube.objects.types import PodAffinityTerm, PodSpec
from labctl.kube.validation import pod_spec
from labctl.kube.validation.names import check_labels
from labctl.kube.versions.releases import Release


class Templates:
    """A cache of templates, so that each distinct draft goes through admission once."""

    def __init__(self, policies: admission.Policies, release: Release) -> None:
        self._policies, self._release = policies, release
        self._templates: dict[Draft, Template] = {}
        self._on_nodes: dict[tuple[Template, tuple[tuple[str, str], ...]], Template] = {}
        self._specs: dict[tuple[Any, ...], tuple[PodSpec, Demand, list[str]]] = {}

    def of(self, draft: Draft) -> Template:
        if (template := self._templates.get(draft)) is None:
            template = self._templates[draft] = self._template(draft)
        return template

    def with_topology_labels(self, template: Template, node_labels: Labels, keys: Sequence[str]) -> Template:
        """Return a template with its node's topology labels copied onto it, as the PodTopologyLabels plugin does."""
        copied = tuple([(key, node_labels[key]) for key in keys if key in node_labels])
        if not copied:
            return template
        if (found := self._on_nodes.get((template, copied))) is None:
            found = self._on_nodes[template, copied] = replace(template, labels=template.labels | dict(copied))
        return found

    def keep_only(self, live: set[Template]) -> None:
        """Drop the cached templates that are not in `live`."""
        specs = {id(each.spec) for each in live}
        self._templates = {draft: each for draft, each in self._templates.items() if each in live}
        self._on_nodes = {key: each for key, each in self._on_nodes.items() if key[0] in live}
        self._specs = {key: admitted for key, admitted in self._specs.items() if id(admitted[0]) in specs}

    def _template(self, draft: Draft) -> Template:
        labels = dict(draft.labels)
        if not self._may_be_newer(draft):
            unknown_fields.refuse_mistakes(draft.unknown)
        check_labels(labels, "metadata.labels")
        spec_key = draft.spec, draft.namespace in self._policies.limits and draft.namespace, draft.stored, draft.resize
        if (admitted := self._specs.get(spec_key)) is None:
            admitted = self._specs[spec_key] = self._admitted(draft)
        spec, wants, unmodelled = admitted
        terms = _terms(spec, draft.namespace, labels, draft.stored)
        why = ", ".join([*unmodelled, *map(unknown_fields.Unknown.in_words, draft.unknown)])
        identity = draft.owner, draft.terminating, draft.name, draft.uid
        return Template(
            draft.namespace, labels, spec, spec.priority or 0, wants, terms, *identity, why, draft.local_volumes
        )

    def _may_be_newer(self, draft: Draft) -> bool:
        return draft.stored or self._release.is_newer_than_proved

    def _admitted(self, draft: Draft) -> tuple[PodSpec, Demand, list[str]]:
        raw = msgspec.json.decode(draft.spec)
        if b"null" in draft.spec:
            raw = without_nulls(raw)
        admit = partial(admission.admit_spec, raw, draft.namespace, self._policies, self._release, stored=draft.stored)
        try:
            spec, unmodelled = admit(), []
        except FieldError:
            if not (self._may_be_newer(draft) and (unmodelled := pod_spec.remove_unknown(raw))):
                raise
            spec = admit()
        resize = None
        if draft.resize and self._release.resize_status_counts:
            resize = msgspec.json.decode(draft.resize, type=Resize)
            for index, status in enumerate((*resize.containers, resize.pod)):
                amounts = status.allocated_resources | (status.resources.requests if status.resources else {})
                where = "status" if status is resize.pod else f"status.containerStatuses[{index}]"
                check_amounts(amounts, f"{where}.resources")
        wants = demand(spec, self._release, resize)
        if max(wants.for_fit.values()) > LARGEST_AMOUNT:
            raise FieldError("spec.containers", "the requests add up to too large an amount")
        return spec, wants, unmodelled + _unmodelled_features(spec)


def _unmodelled_features(spec: PodSpec) -> list[str]:
    """Describe the features in a pod spec that are not simulated, because their feature gates are off by default."""
    found = ["gang scheduling (spec.schedulingGroup)"] if spec.scheduling_group else []
    if spec.workload_ref:
        found.append("gang scheduling (spec.workloadRef)")
    operators = {
        f"the toleration operator {each.operator}" for each in spec.tolerations if each.operator in ("Gt", "Lt")
    }
    return found + sorted(operators)


def _terms(spec: PodSpec, namespace: str, labels: Labels, stored: bool) -> dict[Term, int]:
    affinity, anti = spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity
    weights: dict[Term, int] = {}
    for rules, role, sign in ((affinity, Role.REQUIRED, 1), (anti, Role.FORBIDDEN, -1)):
        for term in rules.required:
            key = _term(role, term, namespace, labels, stored)
            weights[key] = weights.get(key, 0) + 1
        for each in rules.preferred:
            key = _term(Role.PREFERRED, each.pod_affinity_term, namespace, labels, stored)
            weights[key] = weights.get(key, 0) + sign * each.weight
    return weights


def _term(role: Role, term: PodAffinityTerm, namespace: str, labels: Labels, stored: bool) -> Term:
    selector = flatten(term.label_selector)
    if selector is not None and (term.match_label_keys or term.mismatch_label_keys):
        # The API server merges these keys into the selector, so a stored pod may have them there already.
        keys = labels.keys() - {each.key for each in selector}
        selector += tuple(Requirement(key, "In", (labels[key],)) for key in term.match_label_keys if key in keys)
        # The selector may have its own requirement on a mismatched key, such as `tenant` Exists.
        merged = [each for each in selector if each.operator == "NotIn"]
        for each in (Requirement(key, "NotIn", (labels[key],)) for key in term.mismatch_label_keys if key in labels):
            if not any(other == each or (stored and other.key == each.key) for other in merged):
                selector += (each,)
    own = not term.namespaces and term.namespace_selector is None
    namespaces = frozenset([namespace] if own else term.namespaces)
    return Term(role, term.topology_key, selector, namespaces, flatten(term.namespace_selector))
