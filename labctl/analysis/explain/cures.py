"""Searches for cures: the smallest sets of changes that let a pending pod schedule. The simulator verifies each one."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from labctl.analysis.explain.answers import Cure
from labctl.analysis.explain.device_fixes import regenerate_claims, release_claims
from labctl.analysis.explain.fixes import Fix, Fixer
from labctl.analysis.to_objects import STATE_TAINTS, daemons_of, node_like, node_object, pod_object
from labctl.common.errors import InputError
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.kinds import Object, amended
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import HOSTNAME, ZONE
from labctl.scheduler.framework.causes import Cause
from labctl.scheduler.scheduler import Scheduler

MOST_CURES = 5
LAST_RESORTS = 2  # the most drastic cures to offer, such as deleting another pod, when no milder one works
MOST_TRIES = 48  # the most combinations of failed rules to try to fix
MOST_MODELS = 4  # the most kinds of node to try adding
KEPT_SCHEDULERS = 16
# A patch replaces these fields whole, so that it also applies to a manifest that left parts of them to defaults.
WHOLE_FIELDS = frozenset(
    ("resources", "ports", "tolerations", "nodeSelector", "topologySpreadConstraints", "taints")
) | {"nodeAffinity", "podAffinity", "podAntiAffinity", "selectors", "constraints"}


class Curer:
    """Finds cures for the pending pods of one cluster. `scheduler` must be a scheduler for that cluster."""

    def __init__(self, cluster: Cluster, config: Config, scheduler: Scheduler) -> None:
        self._cluster, self._config, self._scheduler = cluster, config, scheduler
        self._changed: dict[tuple[str, ...], Scheduler] = {}  # cached, because many pods share a cure
        self._additions: dict[str, Fix] = {}

    def cures(self, pod: Pod, causes: Mapping[str, Sequence[Cause]]) -> list[Cure]:
        """Return the pod's cures, those with the fewest changes first. Every change in a cure is necessary."""
        fixer = Fixer(self._cluster, pod)
        if not causes and (fixes := self._unblocking_fixes(pod, fixer)):
            return [cure] if (cure := self._minimal_cure(pod, fixes)) else []
        found = list(islice(self._edits(pod, fixer, causes, last_resort=False), MOST_CURES - 1))
        drastic = [] if found else list(islice(self._edits(pod, fixer, causes, last_resort=True), LAST_RESORTS))
        found += islice(filter(None, (self._verified(pod, [fix]) for fix in self._new_node_fixes(causes))), 1)
        return sorted(found, key=lambda cure: len(cure.changes)) + drastic

    def _unblocking_fixes(self, pod: Pod, fixer: Fixer) -> list[Fix]:
        """Return the fixes for a pod that the scheduler never attempts: one with a gate or an unknown schedulerName."""
        spec, names = pod.template.spec, [profile.scheduler_name for profile in self._config.profiles]
        fixes = [fixer.ungate()] if spec.scheduling_gates else []
        return fixes if spec.scheduler_name in names else [*fixes, fixer.reassign(names[0])]

    def _edits(
        self, pod: Pod, fixer: Fixer, causes: Mapping[str, Sequence[Cause]], *, last_resort: bool
    ) -> Iterator[Cure]:
        """Yield cures that edit or delete objects.

        It tries every cause's first fix together, then every second fix, and so on.
        """
        seen: set[frozenset[str]] = set()
        cured: list[frozenset[str]] = []
        for rules, node, node_causes in _distinct(causes)[:MOST_TRIES]:
            choices = [
                [fix for fix in fixer.choices(cause, node) if last_resort or not fix.last_resort]
                for cause in node_causes
            ]
            if not all(choices) or any(each <= rules for each in cured):
                continue
            for turn in range(max(map(len, choices), default=0)):
                picked = [each[min(turn, len(each) - 1)] for each in choices]
                fixes = {fix.text: fix for fix in picked}
                if frozenset(fixes) in seen or last_resort != any(fix.last_resort for fix in picked):
                    continue
                cure = self._minimal_cure(pod, list(fixes.values()))
                if cure and frozenset(cure.changes) not in seen:
                    cured.append(rules)
                    seen.add(frozenset(cure.changes))
                    yield cure
                seen.add(frozenset(fixes))

    def _new_node_fixes(self, causes: Mapping[str, Sequence[Cause]]) -> Iterator[Fix]:
        """Yield fixes that add a copy of a node, the commonest kind first.

        Only nodes that would accept the pod if they were empty and healthy are copied.
        """
        kinds: dict[object, list[str]] = defaultdict(list)
        for name in sorted(causes):
            if all(map(_gone_on_a_new_node, causes[name])):
                node = self._cluster.nodes[name]
                kinds[node.allocatable.get("cpu"), len(node.allocatable), node.taints, node.labels.get(ZONE)].append(
                    name
                )
        for model, *_ in sorted(kinds.values(), key=len, reverse=True)[:MOST_MODELS]:
            if model not in self._additions:
                made = node_like(self._cluster, model)
                name = made[0]["metadata"]["name"]
                made += [_on(name, daemon) for daemon in daemons_of(self._cluster, model)]
                self._additions[model] = Fix(f"add one node like {model}", create=made)
            yield self._additions[model]

    def _minimal_cure(self, pod: Pod, fixes: list[Fix]) -> Cure | None:
        """Return a verified cure from the fixes, without those that turn out to be unnecessary, or None.

        For example, allowing more nodes can also satisfy a spread constraint.
        """
        cure = self._verified(pod, fixes)
        for fix in list(fixes) if cure else ():
            fewer = [each for each in fixes if each is not fix]
            if fewer and (smaller := self._verified(pod, fewer)):
                fixes, cure = fewer, smaller
        return cure

    def _verified(self, pod: Pod, fixes: Sequence[Fix]) -> Cure | None:
        """Apply the fixes to a copy of the cluster. Return a Cure if the pod then fits a node, and None otherwise."""
        own = f"Pod/{pod.key}"
        before = {
            fix.target: pod_object(pod) if fix.target == own else self._object(fix.target)
            for fix in fixes
            if fix.target
        }
        after = copy.deepcopy(before)
        for fix in fixes:
            if fix.edit:
                fix.edit(after[fix.target])
        try:
            changed = self._admitted(pod, before[own], after[own]) if own in after else pod
            others = [obj for target, obj in after.items() if target != own]
            answer = self._with([fix for fix in fixes if fix.target != own], others).judge(changed)
        except InputError:  # the API server would refuse the change, or the result is not modelled
            return None
        if not answer.best:
            return None
        patches = {target: list(_patch(before[target], after[target], "")) for target in after}
        return Cure(
            answer.best[0],
            len(answer.feasible),
            patches.pop(own, []),
            patches,
            [obj for fix in fixes for obj in fix.create],
            [name for fix in fixes for name in fix.delete],
            changes=[fix.text for fix in fixes],
        )

    def _object(self, target: str) -> Object:
        kind, _, key = target.partition("/")
        return node_object(self._cluster.nodes[key]) if kind == "Node" else self._cluster.objects[kind][key]

    def _admitted(self, pod: Pod, before: Object, after: Object) -> Pod:
        """Return the edited pod after admission.

        A real pod would have to be recreated, and admission may refuse or undo the edit.
        """
        try:
            self._cluster.pod_from(before)
        except InputError:  # the files lack an object that admission needs, such as the pod's RuntimeClass
            after = amended(after, metadata={"uid": "stored"})
        changed = self._cluster.pod_from(after)
        assert changed is not None
        return replace(pod, template=replace(changed.template, uid=pod.template.uid))

    def _with(self, fixes: Sequence[Fix], edited: Sequence[Object]) -> Scheduler:
        """Return a scheduler for a copy of the cluster in which the fixes to other objects have been made."""
        if not fixes:
            return self._scheduler
        texts = tuple(fix.text for fix in fixes)
        if texts not in self._changed:
            cluster = self._cluster.copy()
            for obj in (*edited, *(obj for fix in fixes for obj in fix.create)):
                cluster.update(amended(obj, metadata={"uid": "stored"}) if obj["kind"] == "Pod" else obj)
            for name in {name for fix in fixes for name in fix.delete}:
                release_claims(cluster, cluster.pods.pop(name.removeprefix("Pod/")).key)
            regenerate_claims(self._cluster, cluster)
            if len(self._changed) >= KEPT_SCHEDULERS:
                del self._changed[next(iter(self._changed))]
            self._changed[texts] = Scheduler(cluster, self._config, cluster.release)
        return self._changed[texts]


def _distinct(causes: Mapping[str, Sequence[Cause]]) -> list[tuple[frozenset[str], str, list[Cause]]]:
    """Return each set of rules that some node fails, with the node closest to passing and its causes.

    Small sets are first.
    """
    closest: dict[frozenset[str], tuple[float, str, list[Cause]]] = {}
    for node in sorted(causes):
        node_causes = _of_one_term(causes[node])
        rules, distance = frozenset(cause.kind + cause.rule for cause in node_causes), sum(map(_distance, node_causes))
        if rules not in closest or distance < closest[rules][0]:
            closest[rules] = distance, node, node_causes
    ranked = sorted(closest, key=lambda rules: (len(rules), closest[rules][:2]))
    return [(rules, *closest[rules][1:]) for rules in ranked]


def _of_one_term(causes: Sequence[Cause]) -> list[Cause]:
    """Drop the causes of all node affinity terms but the easiest, because a node needs to match only one term."""
    failures = Counter(each.facts["term"] for each in causes if each.kind == "nodeAffinity" and "needs" in each.facts)
    easiest = min(failures, key=failures.__getitem__, default=None)
    return [each for each in causes if each.kind != "nodeAffinity" or easiest in (None, each.facts["term"])]


def _distance(cause: Cause) -> float:
    """Return a rough measure of how far a node is from passing the rule. Smaller is closer."""
    facts = cause.facts
    if cause.kind == "resource":
        return float(1 - facts["free"] / max(facts["wanted"], 1))
    return (
        float(facts["skew"])
        if cause.kind == "skew"
        else 0.5 + 0.01 * (len(cause.objects) - len(facts.get("free", ())) * 2)
    )


def _gone_on_a_new_node(cause: Cause) -> bool:
    if cause.kind == "resource":
        return bool(cause.facts["wanted"] <= cause.facts["allocatable"])
    if cause.kind in ("podAntiAffinity", "othersAntiAffinity", "skew"):
        return bool(cause.facts["topologyKey"] == HOSTNAME)
    if cause.kind == "taint":
        return bool(cause.facts["key"].startswith(STATE_TAINTS))
    return cause.kind in (
        "hostPort",
        "volumeLimit",
        "disk",
        "cordon",
        "devicesInUse",
        "deviceCounter",
        "deviceCapacity",
    )


def _on(node: str, daemon: Pod) -> Object:
    """Return a copy of a DaemonSet pod or static pod, bound to the new node."""
    obj = pod_object(daemon)
    obj["metadata"]["name"] += "-new"
    obj["spec"].get("affinity", {}).pop("nodeAffinity", None)
    obj["spec"]["nodeName"] = node
    return obj


def _patch(before: Any, after: Any, path: str) -> Iterator[Object]:
    """Yield the JSON Patch operations that turn `before` into `after`. The `add` operation also replaces a field."""
    if isinstance(before, list) and isinstance(after, list):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from _patch(old, new, f"{path}/{index}")
        return
    for key in dict.fromkeys([*before, *after]):
        place = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        if key not in after:
            yield {"op": "remove", "path": place}
        elif before.get(key) == after[key]:
            continue
        elif key in before and key not in WHOLE_FIELDS and isinstance(after[key], dict | list):
            yield from _patch(before[key], after[key], place)
        else:
            yield {"op": "add", "path": place, "value": after[key]}
