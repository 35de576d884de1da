"""What the model says of a scene."""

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
    def __init__(self, release: Release) -> None:
        self._release, self._config = release, config.default(release)

    def judge(self, scene: Scene) -> Explanation:
        return self._scheduler(scene).explain(scene.pod.key)

    def explain(self, scene: Scene) -> PodAnswer:
        """With the causes of each refusal, as `labctl explain` gives them."""
        return Explainer(self._cluster(scene), self._config, []).all().pods[scene.pod.key]

    def fill(self, scene: Scene) -> tuple[Counter[str], Scene | None]:
        """How many replicas each node takes, and the scene that the first one which is left over meets."""
        scheduler, placed = self._scheduler(scene), list[ScenePod]()
        for pod in scene.pending:
            if not (best := scheduler.explain(pod.key).best):
                return Counter(each.node for each in placed), Scene(scene.nodes, (*scene.running, *placed), pod)
            scheduler.place(pod.key, best[0])
            placed.append(pod._replace(node=best[0]))
        return Counter(each.node for each in placed), None

    def _cluster(self, scene: Scene) -> Cluster:
        return Cluster.of([*scene.standing(), *map(pod_object, scene.pending)], self._release)

    def _scheduler(self, scene: Scene) -> Scheduler:
        return Scheduler(self._cluster(scene), self._config, self._release)
