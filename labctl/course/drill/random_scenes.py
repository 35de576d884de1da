"""Generates random clusters for puzzles, with round numbers that suit mental arithmetic."""

from collections.abc import Callable
from random import Random
from typing import Any, TypeVar

from labctl.course.drill.scene import Scene, SceneNode, ScenePod

APPS = ("cache", "db", "etl", "log", "mail", "queue", "search", "shop")
DISKS = ("ssd", "hdd")
TEAMS = ("db", "gpu")
PORTS = (80, 443, 8080)
GI = 1024

T = TypeVar("T")


class RandomScenes(Random):
    """A seeded random generator of nodes, pods and scenes."""

    def nodes(self, count: int, *, identical: bool = False) -> tuple[SceneNode, ...]:
        sizes = [self.choice((2, 4, 4, 8)) for _ in range(count)]
        return tuple(
            SceneNode(f"w{number}", cores * 1000, cores * 2 * GI)
            for number, cores in enumerate(sizes[:1] * count if identical else sizes, 1)
        )

    def between(self, least: int, most: int, step: int) -> int:
        return self.randrange(least, max(least, most) + 1, step)

    def with_free_capacity(self, pod: ScenePod) -> Scene:
        """Return three nodes with one running pod each, and just enough free capacity for `pod`, or a little more."""
        nodes = self.nodes(3)
        running = tuple(
            ScenePod(
                f"{app}-1",
                max(node.cpu - pod.cpu - self.between(0, 1000, 250), 250),
                max(node.memory - pod.memory - self.between(0, 2 * GI, GI), GI),
                node.name,
            )
            for node, app in zip(nodes, self.sample(APPS, 3), strict=True)
        )
        return Scene(nodes, running, pod)

    def crowded(self, level: int) -> Scene:
        """Return a scene with an obstacle to the pending pod on every node. At level 3, a node can have two."""
        pod = ScenePod("web", self.between(500, 1500, 250), self.between(GI, 3 * GI, GI))
        extras = ["selects", "tolerates"] + ["port", "init_cpu", "cpu_limit"] * (level > 1) + ["avoids"] * (level > 2)
        has = self.sample(extras, min(level, 2))
        scene = self.with_free_capacity(self.having(pod, has))
        obstacles = [
            _short_of_cpu,
            _short_of_memory,
            _tainted,
            _cordoned,
            *(_OBSTACLE_FOR[each] for each in has if each in _OBSTACLE_FOR),
        ]
        obstacles += obstacles[4:]
        scene = self._with_decoys(scene)
        for index in range(3):
            for obstacle in self.sample(obstacles, self.choice((1, 2, 2)) if level > 2 else 1):
                scene = obstacle(self, scene, index)
        return scene

    def having(self, pod: ScenePod, extras: list[str]) -> ScenePod:
        """Return the pod with a random value for each field named in `extras`."""

        def drawn(name: str, *values: object) -> dict[str, Any]:
            return {name: self.choice(values)} if name in extras else {}

        fields = (
            drawn("selects", *DISKS)
            | drawn("tolerates", *TEAMS)
            | drawn("port", *PORTS)
            | drawn("init_cpu", 250, pod.cpu + 250, pod.cpu + 500)
            | drawn("cpu_limit", 4000, 8000)
            | drawn("avoids", "batch")
        )
        return pod._replace(**fields)

    def _with_decoys(self, scene: Scene) -> Scene:
        """Add harmless details that look like obstacles: a matching label, a tolerated taint, and another port."""
        scene = scene._replace(nodes=tuple(node._replace(disk=scene.pod.selects) for node in scene.nodes))
        scene = scene.with_node(self.choice(scene.nodes)._replace(taint=scene.pod.tolerates))
        return (
            _with_running_pod(scene, self.randrange(3), port=other(PORTS, scene.pod.port)) if scene.pod.port else scene
        )


def other(values: tuple[T, ...], than: object) -> T:
    """Return the first of `values` that differs from `than`."""
    return next(value for value in values if value != than)


def _with_running_pod(scene: Scene, index: int, **changes: Any) -> Scene:
    """Return the scene with changes to the running pod on the node at `index`."""
    running = [pod._replace(**changes) if at == index else pod for at, pod in enumerate(scene.running)]
    return scene._replace(running=tuple(running))


def _short_of_cpu(dice: RandomScenes, scene: Scene, index: int) -> Scene:
    free = max(scene.pod.cpu, scene.pod.init_cpu) - dice.choice((100, 250, 400))
    return _with_running_pod(scene, index, cpu=scene.nodes[index].cpu - free)


def _short_of_memory(dice: RandomScenes, scene: Scene, index: int) -> Scene:
    return _with_running_pod(scene, index, memory=scene.nodes[index].memory - scene.pod.memory + GI)


def _tainted(dice: RandomScenes, scene: Scene, index: int) -> Scene:
    return scene.with_node(scene.nodes[index]._replace(taint=other(TEAMS, scene.pod.tolerates)))


def _cordoned(dice: RandomScenes, scene: Scene, index: int) -> Scene:
    return scene.with_node(scene.nodes[index]._replace(cordoned=True))


def _unlabelled(dice: RandomScenes, scene: Scene, index: int) -> Scene:
    return scene.with_node(scene.nodes[index]._replace(disk=dice.choice(("", other(DISKS, scene.pod.selects)))))


def _port_taken(dice: RandomScenes, scene: Scene, index: int) -> Scene:
    return _with_running_pod(scene, index, port=scene.pod.port)


def _avoided(dice: RandomScenes, scene: Scene, index: int) -> Scene:
    return _with_running_pod(scene, index, name=f"{scene.pod.avoids}-{index + 1}")


_OBSTACLE_FOR: dict[str, Callable[[RandomScenes, Scene, int], Scene]] = {
    "selects": _unlabelled,
    "port": _port_taken,
    "avoids": _avoided,
    "init_cpu": _short_of_cpu,
}
