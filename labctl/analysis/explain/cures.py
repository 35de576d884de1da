"""Searches for cures: the smallest sets of changes that let a pending pod schedule. The simulator verifies each one."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from labctl.analysis.cures import near_misses
from labctl.analysis.cures.device_fixes import regenerate_claims, release_claims
from labctl.analysis.cures.fix import Fix
from labctl.analysis.cures.patches import json_patch
from labctl.analysis.cures.pod_fixes import Fixer
from labctl.analysis.explain.answers import Cure
from labctl.analysis.to_objects import node_object, pod_object
from labctl.common.errors import InputError
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.kinds import Object, amended
from labctl.kube.objects.pods import Pod
from labctl.scheduler.framework.causes import Cause
from labctl.scheduler.scheduler import Scheduler

MOST_CURES = 5
LAST_RESORTS = 2  # the most drastic cures to offer, such as deleting another pod, when no milder one works
MOST_TRIES = 48  # the most combinations of failed rules to try to fix
KEPT_SCHEDULERS = 16


class Curer:
    """Finds cures for the pending pods of one cluster. `scheduler` must be a scheduler for that cluster."""

    def __init__(self, cluster: Cluster, config: Config, scheduler: Scheduler) -> None:
        self._cluster, self._config, self._scheduler = cluster, config, scheduler
        self._changed: dict[tuple[str, ...], Scheduler] = {}  # cached, because many pods share a cure
        self._additions: dict[str, Fix] = {}

    def cures(self, pod: Pod, causes: Mapping[str, Sequence[Cause]]) -> list[Cure]:
        """Return the pod's cures, those with the fewest changes first. Every change in a cure is necessary."""
        fixer = Fixer(self._cluster, pod)
        if not causes and (fixes := fixer.unblocking(self._config)):
            return [cure] if (cure := self._minimal_cure(pod, fixes)) else []
        found = list(islice(self._edits(pod, fixer, causes, last_resort=False), MOST_CURES - 1))
        drastic = [] if found else list(islice(self._edits(pod, fixer, causes, last_resort=True), LAST_RESORTS))
        found += islice(filter(None, (self._verified(pod, [fix]) for fix in self._new_node_fixes(causes))), 1)
        return sorted(found, key=lambda cure: len(cure.changes)) + drastic

    def _edits(
        self, pod: Pod, fixer: Fixer, causes: Mapping[str, Sequence[Cause]], *, last_resort: bool
    ) -> Iterator[Cure]:
        """Yield cures that edit or delete objects.

        It tries every cause's first fix together, then every second fix, and so on.
        """
        seen: set[frozenset[str]] = set()
        cured: list[frozenset[str]] = []
        for rules, node, node_causes in near_misses.distinct(causes)[:MOST_TRIES]:
            choices = [
                [fix for fix in fixer.choices(cause, node) if last_resort or not fix.last_resort]
                for cause in node_causes
            ]
            if any(each <= rules for each in cured):
                continue
            for picked in near_misses.in_turn(choices):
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
        """Yield fixes that add a copy of a node, the commonest kind first."""
        for model in near_misses.models(self._cluster, causes):
            if model not in self._additions:
                made = near_misses.node_with_daemons(self._cluster, model)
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
        patches = {target: list(json_patch(before[target], after[target], "")) for target in after}
        return Cure(
            answer.best[0],
            len(answer.feasible),
            patches.pop(own, []),
            patches,
            [obj for fix in fixes for obj in fix.create],
            [name for fix in fixes for name in fix.delete],
            changes=[fix.text for fix in fixes],
            loses_data=any(fix.loses_data for fix in fixes),
            causes_downtime=any(fix.causes_downtime for fix in fixes),
            caveats=[fix.caveat for fix in fixes if fix.caveat],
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
