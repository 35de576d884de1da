"""The simulated scheduler. Its caller supplies the time, and applies the effects that the scheduler yields."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from random import Random

import numpy as np
from msgspec.structs import replace

from labctl.common.errors import InputError, NotModelled
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.versions.releases import Release
from labctl.scheduler.binding import Binding
from labctl.scheduler.cache.cache import Cache
from labctl.scheduler.cache.table import Ints
from labctl.scheduler.cycle.causes import causes
from labctl.scheduler.cycle.explanation import explain
from labctl.scheduler.cycle.pipeline import Pipeline
from labctl.scheduler.cycle.profiles import Profiles
from labctl.scheduler.cycle.schedule_one import Cycle, FitError
from labctl.scheduler.cycle.selection import Selector
from labctl.scheduler.effects import Attempt, Effect, Evict, Nominate
from labctl.scheduler.framework.causes import Cause
from labctl.scheduler.framework.interface import Event, FilterError, PluginError, Rejected
from labctl.scheduler.informer import Informer
from labctl.scheduler.observer import Observer, Scores
from labctl.scheduler.plugins.default_preemption import without_lower_priority
from labctl.scheduler.queue.scheduling_queue import Queue
from labctl.scheduler.results import Explanation

__all__ = ["Attempt", "Explanation", "Scheduler", "raise_fault"]


class Scheduler:
    """A simulated kube-scheduler for one cluster.

    It reads `cluster` but never changes it. After `watch` is called, it also follows the cluster's changes. `plugins`
    maps plugin names to classes, which are added to the built-in plugins or replace them.
    """

    def __init__(
        self,
        cluster: Cluster,
        config: Config,
        release: Release,
        *,
        seed: int = 0,
        plugins: Mapping[str, type] | None = None,
        observer: Observer | None = None,
    ) -> None:
        release = release.with_gates(config.feature_gates)
        self.cluster, self._release, self._observer = cluster, release, observer
        self.cache = Cache(cluster)
        self.profiles = Profiles(config, plugins or {}, self.cache)
        backoff = config.document["podInitialBackoffSeconds"], config.document["podMaxBackoffSeconds"]
        self.queue = Queue(backoff, pops_from_backoff=release.pops_from_backoff, observer=observer)
        self._informer = Informer(self.cache, self.profiles, self.queue)
        self._random = Random(seed)
        self._selector = Selector(release, self._random)
        self._now = 0.0
        self._start = 0  # the node row at which the next search for feasible nodes starts
        self._bindings: dict[str, Binding] = {}  # the binding cycles that are waiting at Permit or PreBind, by pod key
        # The last FitError of each template, which is reused while `_state` is unchanged.
        self._fit_errors: dict[Template, tuple[tuple[int, int], FitError]] = {}
        # For each pod that failed in its binding cycle or with an error, the value of `_progress` at that time.
        self._futile: dict[str, int] = {}
        self._bound = 0
        self._skips_retries = False
        self._informer.enqueue_all()

    def watch(self) -> None:
        """Subscribe to changes of the cluster's pods, nodes and other objects."""
        self.cluster.on_pod.append(self._informer.pod_changed)
        self.cluster.on_node.append(self._informer.node_changed)
        self.cluster.on_object.append(self._informer.object_changed)

    def stop(self) -> None:
        """Run Unreserve for the pods that are waiting at Permit or PreBind, and stop watching the cluster."""
        for binding in self._bindings.values():
            binding.pipeline.unreserve(binding.pod, binding.node)
        self.cluster.on_pod.remove(self._informer.pod_changed)
        self.cluster.on_node.remove(self._informer.node_changed)
        self.cluster.on_object.remove(self._informer.object_changed)

    def trim(self) -> None:
        """Free the memory that is cached for deleted pods. A long-running caller should call this between steps."""
        self.cache.trim()
        self.profiles.trim()
        self._fit_errors.clear()
        self._futile = {key: progress for key, progress in self._futile.items() if key in self.cluster.pods}

    def keep_lost_nodes(self) -> None:
        """Keep deleted nodes in the node table, marked as lost, instead of rebuilding the table after each deletion.

        This is for a caller that taints, removes and restores nodes many times. A lost node takes no pod, is in no
        topology domain and is counted in no message. The call does nothing if a profile lacks the NodeUnschedulable
        filter, which rejects lost nodes, or has a user's plugin, which would see them.
        """
        if all(
            "NodeUnschedulable" in each.points["filter"] and not each.users for each in self.profiles.by_name.values()
        ):
            self.cache.keeps_lost_nodes = True
            self.cache.table()

    def skip_futile_retries(self, skip: bool) -> None:
        """Start or stop skipping the retries that are certain to fail, for a caller that needs only the end result.

        The last message of a Pending pod may be out of date until the skipping stops and the cluster settles again.
        """
        self._skips_retries = skip
        if not skip:
            self._informer.blocked.unblock_all()

    def pending(self) -> list[str]:
        """Return the keys of all pods that have no node, in queue order."""
        return [pod.key for pod in sorted(self._unbound(), key=lambda pod: self.profiles.rank(pod.template))]

    def held(self) -> dict[str, str]:
        """Return the pending pods that will not be attempted, such as gated pods, each with the reason."""
        return {pod.key: why for pod in self._unbound() if (why := self.profiles.hold(pod.template, strict=True))}

    def unmodelled(self) -> dict[str, str]:
        """Return the pending pods that use something the simulator does not model, each with what that is."""
        causes: dict[Template, str] = {}
        for template in {pod.template: None for pod in self._unbound() if not self.profiles.hold(pod.template)}:
            try:
                self.profiles.pipeline(template)
            except NotModelled as error:
                causes[template] = error.cause
        return {pod.key: causes[pod.template] for pod in self._unbound() if pod.template in causes}

    def explain(self, key: str) -> Explanation:
        """Filter and score every node for a pending pod, without changing any state."""
        return self.judge(self._pending(key))

    def judge(self, pod: Pod) -> Explanation:
        """Do what `explain` does for a pod that need not be in the cluster, such as an edited copy of a pod."""
        if why := self.profiles.hold(pod.template, strict=True):
            return Explanation(message=why)
        try:
            return explain(self._cycle(self.profiles.pipeline(pod.template), pod), self.cache.table().names)
        except NotModelled as error:
            raise NotModelled(f"pod {pod.key}: {error.cause}") from None

    def causes(self, key: str) -> dict[str, list[Cause]]:
        """Return, for each node, the rules and objects that keep a pending pod off it.

        The pod must not be in `held`.
        """
        pod = self._pending(key)
        nominees = map(self.cache.pending, self.cache.nominator.nodes)
        return causes(self.profiles.pipeline(pod.template), pod, list(nominees), self._nominees(pod))

    def refusing(self, pod: Pod, node: str) -> set[str]:
        """Return the plugins that would keep a pod off this node even if it preempted all that it could."""
        table, cycle = self.cache.table(), self._cycle(self.profiles.pipeline(pod.template), pod)
        row = table.rows[node]
        if excluding := {each.plugin for each in cycle.exclusions() if each.nodes[row]}:
            return excluding
        emptied = without_lower_priority(table, np.array([row]), pod.template.priority)
        return {each.plugin for each in cycle.refusals(emptied) if each.nodes[0]}

    def place(self, key: str, node: str) -> None:
        """Assume that a pending pod runs on this node from now on, without running the filters."""
        pod = self._pending(key)
        if node not in self.cluster.nodes:
            raise InputError(f"there is no node {node} to place {key} on")
        self.queue.remove(key)
        if not self.profiles.hold(pod.template):
            with suppress(NotModelled):
                self.profiles.pipeline(pod.template).reserve(pod, node)
        self._note_assumed(pod, self.cache.assume(Pod(key, pod.template, node)), node)

    def step(self, now: float) -> Iterator[Effect]:
        """Schedule every pod that can be attempted at time `now`, and yield the effects.

        After any Attempt, the caller may change the cluster or stop iterating.
        """
        self._now = now
        self.queue.flush(now)
        while True:
            if self._bindings:
                yield from self._resume()
            self._informer.wake(now)
            if not self.queue.ready():
                return
            yield from self._drain()

    def first_attempt(self, key: str) -> Attempt | None:
        """Run the pod's next scheduling cycle and return its result, without waiting at Permit or PreBind.

        The caller does not have to apply any effect.
        """
        effects = (effect for effect in self.step(self._now) if isinstance(effect, Attempt) and effect.pod == key)
        return next(effects, None) or (self._bindings[key].attempt if key in self._bindings else None)

    def waiting(self) -> list[str]:
        """Return the keys of the pods that are waiting at Permit or PreBind."""
        return list(self._bindings)

    def next_due(self) -> float:
        """Return the time of the next back-off, flush or wait to expire, or infinity if there is none."""
        return min((self.queue.next_due(), *(binding.deadline for binding in self._bindings.values())))

    def is_settled(self) -> bool:
        """Whether every future attempt would only repeat an earlier failure. Call this after a step."""
        retried = (*self.queue.backoff, *self._bindings)
        return all(self._futile.get(key) == self._progress() for key in retried) and not self.queue.any_failed_before(
            self._informer.loosened
        )

    def forget(self, key: str) -> None:
        """Release an assumed pod that the caller failed to bind, and retry the pod after its back-off."""
        if assumed := self.cache.assumed.get(key):
            pod = self.cluster.pods[key]
            self._unassume(self.profiles.pipeline(pod.template), pod, assumed.node)
            self.queue.note(Event.POD_DELETED)
            self.queue.add_errored(key, self.profiles.rank(assumed.template), self._now)

    def _drain(self) -> Iterator[Effect]:
        """Attempt pods until the queue has none ready.

        The queued pods of each template and spec are counted, so that their plugin instances and cached results can be
        freed after the last of them.
        """
        templates = [self.cluster.pods[key].template for key in self.queue.active]
        by_template, by_spec = dict(Counter(templates)), dict(Counter([id(each.spec) for each in templates]))
        while (key := self.queue.pop()) is not None:
            pod = self.cache.pending(key)
            template, spec = pod.template, id(pod.template.spec)
            if self._observer:
                self._observer.attempting(pod)
            try:
                pipeline = self.profiles.pipeline(template)
                pipeline.cached.waiting = by_spec.get(spec, 1)
                outcome = self._schedule(pipeline, pod)
            except (NotModelled, PluginError, FilterError) as error:
                yield self._errored(pod, error)
                continue
            if isinstance(outcome, Attempt):
                yield outcome
            elif outcome:
                yield from self._refused(pipeline, pod, outcome)
                if key in self.queue.active or self.queue.retried(key):
                    continue
            by_template[template] = left = by_template.get(template, 1) - 1
            by_spec[spec] = by_spec.get(spec, 1) - 1
            if left <= 0:
                self.profiles.forget(template, spec_too=by_spec[spec] <= 0)

    def _schedule(self, pipeline: Pipeline, pod: Pod) -> Attempt | FitError | None:
        """Run one scheduling cycle. Return None if the pod got a node but is waiting at Permit or PreBind."""
        if (known := self._fit_errors.get(pod.template)) and known[0] == self._state() and not pod.nominated:
            return known[1]
        names, profile, cycle = pipeline.everywhere.table.names, pipeline.profile, self._cycle(pipeline, pod)
        start, selector = self._start % (len(names) or 1), self._selector  # nodes may have been deleted
        if selector.batch and (rows := selector.hint(pipeline, pod, cycle, self._now)) is not None:
            evaluated, local_points = 1, None
        else:
            rows, evaluated, local_points = cycle.search(start)
            self._start = (start + evaluated) % (len(names) or 1)
        if not len(rows):
            fit_error = cycle.fit_error(self._random)
            if not (pipeline.stages.users or pod.nominated):
                self._fit_errors[pod.template] = self._state(), fit_error
            return fit_error
        node = names[selector.select(pipeline, cycle, rows, local_points, start, self._now)]
        if self._observer and len(rows) > 1:
            self._observer.scored(pod, partial(_scores, cycle, rows, names))
        attempt = Attempt(pod.key, node, None, evaluated, len(rows), profile.name)
        assumed = self.cache.assume(profile.bind(pod, node))
        if pipeline.stages.binds_at_once:
            self._note_assumed(pod, assumed, node)
            self._bound += 1
            return attempt
        binding = Binding(pipeline, pod, node, attempt, self._now)
        ended = binding.advance(self.cluster, self._now)
        # A pod that is rejected immediately must not requeue other pods, since no other cycle saw it on the node.
        # Otherwise two pods that are always rejected would requeue each other forever.
        if not binding.rejected:
            self._note_assumed(pod, assumed, node)
        if ended:
            return self._conclude(binding)
        self._bindings[pod.key] = binding
        return None

    def _resume(self) -> Iterator[Effect]:
        """Advance the binding cycles that are waiting, and yield their patches and results.

        Patches are yielded here, after a whole batch of pods, because each changed object makes the scheduler set up
        its plugins again.
        """
        for key, binding in list(self._bindings.items()):
            if key not in self.cache.assumed:  # the pod was deleted, or someone else bound it
                del self._bindings[key]
                binding.pipeline.unreserve(binding.pod, binding.node)
                self.profiles.objects_changed()
            elif binding.advance(self.cluster, self._now):
                del self._bindings[key]
                if binding.rejected:
                    self.queue.note(Event.POD_DELETED)
                    yield from binding.undo
                yield self._conclude(binding)
            else:
                yield from binding.take_patches()

    def _conclude(self, binding: Binding) -> Attempt:
        """Return the result of a binding cycle that has ended. A rejected pod is released and requeued."""
        pipeline, pod, attempt = binding.pipeline, binding.pod, binding.attempt
        if (rejected := binding.rejected) is None:
            self._bound += 1
            return attempt
        self._unassume(pipeline, pod, binding.node)
        rank = self.profiles.rank(pod.template)
        if rejected.error:
            self.queue.add_errored(pod.key, rank, self._now)
        else:
            self.queue.add_unschedulable(pod.key, rank, {rejected.plugin: pipeline.plugins[rejected.plugin]}, self._now)
        self._futile[pod.key] = self._progress()
        fault = rejected.plugin if rejected.error and rejected.plugin in pipeline.profile.users else None
        return replace(attempt, node=None, message=rejected.message, error=rejected.error, fault=fault)

    def _note_assumed(self, pod: Pod, assumed: Template, node: str) -> None:
        """Record the queue events for an assumed pod. A pod that leaves its nominated node frees capacity there."""
        self.queue.note_placed(assumed)
        if pod.nominated and pod.nominated != node:
            self._informer.note(Event.POD_DELETED)

    def _unassume(self, pipeline: Pipeline, pod: Pod, node: str) -> None:
        pipeline.unreserve(pod, node)
        self.cache.forget(pod.key)
        self.profiles.objects_changed()

    def _errored(self, pod: Pod, error: NotModelled | PluginError | FilterError) -> Attempt:
        """Return the result of an attempt that raised an error. The pod is retried unless it is not modelled."""
        cause = error.cause if isinstance(error, NotModelled) else None
        if cause:
            self.queue.remove(pod.key)
        else:
            self.queue.add_errored(pod.key, self.profiles.rank(pod.template), self._now)
            self._futile[pod.key] = self._progress()
        name, fault = pod.template.spec.scheduler_name, error.plugin if isinstance(error, PluginError) else None
        return Attempt(pod.key, None, str(error), 0, 0, name, pod.nominated or None, (), True, fault, cause)

    def _refused(self, pipeline: Pipeline, pod: Pod, fit_error: FitError) -> Iterator[Effect]:
        """Mark a pod that fits on no node as unschedulable, and yield the effects, including any preemption."""
        message, plugins, result = fit_error
        rank, nominated = self.profiles.rank(pod.template), pod.nominated if result.node is None else result.node
        self.queue.add_unschedulable(pod.key, rank, {name: pipeline.plugins[name] for name in plugins}, self._now)
        if self._skips_retries:
            self._informer.blocked.note_failure(pod.key)
        if nominated != pod.nominated:
            self.cache.nominate(pod, nominated)
        if result.node:
            yield from self._preempt(pod, result.node, result.victims)
        yield from result.patches
        size, name = pipeline.everywhere.table.size, pipeline.profile.name
        yield Attempt(pod.key, None, message, size, 0, name, nominated or None, result.victims)
        # Victims with no grace period are already deleted, so the preemptor is retried at once, ahead of other pods of
        # its priority.
        if (
            result.victims
            and pod.key in self.queue.unschedulable
            and self.cluster.pods.keys().isdisjoint(result.victims)
        ):
            self.queue.add(pod.key, rank, Event.POD_DELETED, ahead=True)

    def _preempt(self, preemptor: Pod, node: str, victims: tuple[str, ...]) -> Iterator[Effect]:
        """Evict the victims, and clear the nominations of lower-priority pods to the same node.

        A victim that is still waiting at Permit is rejected instead of evicted.
        """
        for victim in victims:
            if (binding := self._bindings.get(victim)) and not binding.permitted:
                binding.rejected = Rejected(binding.pipeline.stages.permits[0], "preempted", error=False)
            else:
                yield Evict(victim, node, preemptor.key)
        for key, template in list(self.cache.nominator.pods[node].items()):
            if template.priority < preemptor.template.priority:
                self.cache.nominate(self.cluster.pods[key], "")
                yield Nominate(key, "")

    def _cycle(self, pipeline: Pipeline, pod: Pod) -> Cycle:
        return Cycle(pipeline, pod, self._nominees(pod) if self.cache.nominator.nodes else None, self._release)

    def _nominees(self, pod: Pod) -> Ints | None:
        return self.cache.nominator.ahead_of(pod, self.cache.table())

    def _state(self) -> tuple[int, int]:
        """Return counters that change whenever a cached FitError could become out of date."""
        return self.cache.generation, self._informer.objects_seen

    def _progress(self) -> int:
        """Return a counter of the changes that could alter an attempt's result.

        A failed attempt does not increase it.
        """
        return self._bound + self._informer.objects_seen + self._informer.pods_seen

    def _unbound(self) -> Iterator[Pod]:
        return (pod for pod in self.cluster.pods.values() if not pod.node and pod.key not in self.cache.assumed)

    def _pending(self, key: str) -> Pod:
        pod = self.cluster.pods.get(key)
        if pod is None or pod.node or key in self.cache.assumed:
            raise InputError(f"{key} is not a pending pod")
        return self.cache.pending(key)


def raise_fault(attempt: Attempt) -> None:
    """Raise PluginError if a user's plugin failed in this attempt, so that the failure is not shown as a prediction."""
    if attempt.fault:
        raise PluginError(attempt.fault, f"pod {attempt.pod}: {attempt.message}")


def _scores(cycle: Cycle, rows: Ints, names: list[str]) -> Scores:
    by_plugin = {plugin: scores.tolist() for plugin, scores in cycle.scores(rows).items()}
    return {
        names[row]: {plugin: scores[place] for plugin, scores in by_plugin.items()}
        for place, row in enumerate(rows.tolist())
    }
