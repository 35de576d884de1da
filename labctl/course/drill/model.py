"""Runs the simulator on a puzzle's cluster, to find the right answer."""

from collections import Counter

from labctl.analysis.explain.answers import PodAnswer
from labctl.analysis.explain.explainer import Explainer
from labctl.course.drill.scene import Scene, ScenePod, pod_object
from labctl.kube import config
from labctl.kube.cluster import Cluster
from labctl.kube.versions.releases import Release
from labctl.scheduler.results import Explanation
from labctl.scheduler.scheduler import Scheduler


class SceneModel:
    """The simulator, with one release's default scheduler config."""

    def __init__(self, release: Release) -> None:
        self._release, self._config = release, config.default(release)

    def judge(self, scene: Scene) -> Explanation:
        """Return the filter results, scores and preemption plan for the scene's pending pod."""
        return self._scheduler(scene).explain(scene.pod.key)

    def explain(self, scene: Scene) -> PodAnswer:
        """Return the result for the pending pod with the causes of each rejection, as `labctl explain` gives it."""
        return Explainer(self._cluster(scene), self._config, []).all().pods[scene.pod.key]

    def fill(self, scene: Scene) -> tuple[Counter[str], Scene | None]:
        """Place replicas until one does not fit.

        Return the number placed on each node, and the scene with that replica pending, or None if all of them fit.
        """
        scheduler, placed = self._scheduler(scene), list[ScenePod]()
        for pod in scene.pending:
            if not (best := scheduler.explain(pod.key).best):
                return Counter(each.node for each in placed), Scene(scene.nodes, (*scene.running, *placed), pod)
            scheduler.place(pod.key, best[0])
            placed.append(pod._replace(node=best[0]))
        return Counter(each.node for each in placed), None

    def _cluster(self, scene: Scene) -> Cluster:
        return Cluster.of([*scene.existing_objects(), *map(pod_object, scene.pending)], self._release)

    def _scheduler(self, scene: Scene) -> Scheduler:
        return Scheduler(self._cluster(scene), self._config, self._release)
