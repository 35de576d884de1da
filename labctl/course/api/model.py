"""`lab.model`: queries that labctl's scheduler simulator answers. They change nothing on the target.

The simulator is imported inside the functions that use it, to keep `labctl list` and `labctl verify` fast.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from labctl.course.records.record import ModelAnswer, Record
from labctl.course.settings import RunSettings
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, Object, key
from labctl.kube.versions import releases
from labctl.targets.base import Target

if TYPE_CHECKING:
    from labctl.analysis.inputs.snapshot import Snapshot
    from labctl.kube.config import Config, ProfileConfig
    from labctl.scheduler.scheduler import Scheduler


class Plugins(NamedTuple):
    """The plugins of one scheduler profile, with their extension points, weights and arguments."""

    multi_point: list[tuple[str, int]]
    points: dict[str, list[str]]  # each plugin's extension points, once multiPoint is expanded
    weights: dict[str, int]
    args: dict[str, Object]


class Model:
    """Runs the simulator on a snapshot of the target."""

    def __init__(self, target: Target, record: Record, settings: RunSettings, plugins: Mapping[str, type]) -> None:
        self._target, self._record, self._settings, self._plugins = target, record, settings, plugins
        self.served: list[Config] = []  # configs of schedulers started by `lab.serve`, which are simulated too

    def explain(
        self, label: str, workload: Object, *, after: int = 0, topology: str | None = None, plugins: Sequence[type] = ()
    ) -> ModelAnswer:
        """Filter and score every node for one pod, and keep the result in the record's `verdicts`.

        `after` places that many of a Deployment's replicas first. `topology` names a set of fake nodes to use instead
        of the cluster. `plugins` are added to the default profile.
        """
        from labctl.course.api.workloads import profile

        extra = {plugin.__name__: plugin for plugin in plugins}
        changed = profile(DEFAULT_SCHEDULER, weights=dict.fromkeys(extra, 1)) if extra else None
        scheduler, pending = self._scheduler(workload, changed, extra, topology)
        for pod in pending[:after]:
            scheduler.place(pod, scheduler.explain(pod).best[0])
        self._record.verdicts[label] = msgspec.convert(
            scheduler.explain(pending[after]), ModelAnswer, from_attributes=True
        )
        return self._record.verdicts[label]

    def predict(self, workload: Object, *, profile: Object | None = None) -> dict[str, int]:
        """Return the predicted number of the workload's pods on each node, with `profile` added to the scheduler."""
        from labctl.analysis.prediction import predict

        attempts = predict(
            self._hypothetical(profile, self._plugins, None), [workload], self._settings.seed, self._plugins
        )
        return Counter(attempt.node for attempt in attempts if attempt.node)

    def running(self, name: str) -> Plugins:
        """Return the plugins of one profile of the running scheduler, read from its /configz endpoint."""
        return _plugins(next(each for each in self.snapshot().config.profiles if each.scheduler_name == name))

    def defaults(self, release: str | None = None, version: str = "v1") -> Plugins:
        """Return the default plugins for a release (by default the target's) and a version of the config format."""
        from labctl.kube import config

        document = {"apiVersion": f"kubescheduler.config.k8s.io/{version}", "kind": "KubeSchedulerConfiguration"}
        return _plugins(
            config.from_document(document, releases.named(release or self._target.release.name)).profiles[0]
        )

    def snapshot(self, without: Sequence[Object] = ()) -> "Snapshot":
        """Return the cluster's objects, except those in `without`, and the scheduler's config."""
        from labctl.analysis.inputs import snapshot
        from labctl.scheduler.framework.interface import points_by_name

        taken = snapshot.take(self._target, extra_plugins=points_by_name(self._plugins))
        left_out = {(obj["kind"], key(obj)) for obj in without}
        objects = (
            [obj for obj in taken.objects if (obj["kind"], key(obj)) not in left_out] if without else taken.objects
        )
        return msgspec.structs.replace(taken, objects=objects, config=self._with_served(taken.config))

    def _scheduler(
        self, workload: Object, profile: Object | None, extra: Mapping[str, type], layout: str | None
    ) -> tuple["Scheduler", list[str]]:
        """Return a simulated scheduler in which the workload's pods are pending, and the keys of those pods."""
        from labctl.analysis.prediction import scheduler_for

        plugins = {**self._plugins, **extra}
        hypothetical = self._hypothetical(profile, plugins, layout)
        scheduler = scheduler_for(hypothetical, [workload], self._settings.seed, plugins)
        earlier = {key(obj) for obj in hypothetical.objects if obj["kind"] == "Pod"}
        return scheduler, [pod for pod in scheduler.pending() if pod not in earlier and pod.startswith(key(workload))]

    def _hypothetical(self, profile: Object | None, plugins: Mapping[str, type], layout: str | None) -> "Snapshot":
        """Return a snapshot with `profile` added, and with the topology `layout` instead of the cluster, if given."""
        from labctl.kube.config import from_document
        from labctl.scheduler.framework.interface import points_by_name
        from labctl.surgery.editing.change import SettingsChange
        from labctl.surgery.editing.moves import with_change

        taken = self.snapshot()
        objects, config = self._settings.nodes_of(layout) if layout else taken.objects, taken.config
        if profile:
            document = with_change(config.document, SettingsChange(profiles=[profile]))
            config = self._with_served(from_document(document, taken.release, extra_plugins=points_by_name(plugins)))
        return msgspec.structs.replace(taken, objects=objects, config=config)

    def _with_served(self, config: "Config") -> "Config":
        """Return `config` with the profiles of the schedulers that `lab.serve` started."""
        for other in self.served:
            every = other.percentage_of_nodes_to_score
            profiles = [msgspec.structs.replace(each, percentage_of_nodes_to_score=every) for each in other.profiles]
            config = msgspec.structs.replace(
                config, profiles=config.profiles + profiles, classes=config.classes | other.classes
            )
        return config


def _plugins(profile: "ProfileConfig") -> Plugins:
    served: dict[str, list[str]] = {name: [] for name, _ in profile.multi_point}
    for point, enabled in profile.plugins.items():
        for name, _ in enabled:
            served.setdefault(name, []).append(point)
    return Plugins(profile.multi_point, served, dict(profile.plugins["score"]), profile.args)
