"""ImageLocality prefers nodes that already have the pod's images, especially large images that many nodes have."""

import numpy as np

from labctl.kube.objects.types import PodSpec
from labctl.kube.versions.releases import Release
from labctl.scheduler.framework.interface import MAX_SCORE, Handle, Ints, Plugin, Score, Template, View

LEAST = 23 * 2**20
MOST_FOR_A_CONTAINER = 1000 * 2**20
_ZERO = np.array(0)


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


class _Image:
    """One image. On each node that has it, it is worth its size times the fraction of nodes that have it."""

    def __init__(self, size: int) -> None:
        self.size = size  # the size that the first node reported
        self.rows: dict[int, None] = {}  # the nodes that have the image, in the order in which they joined
        self._worth: tuple[Ints, Ints] | None = None

    def add_to(self, total: Ints, release: Release) -> None:
        if self._worth is None:
            known = len(self.rows) if release.image_spread_is_current else np.arange(len(self.rows)) + 1
            self._worth = np.array(list(self.rows)), np.array(self.size * (known / len(total)), np.int64)
        total[self._worth[0]] += self._worth[1]


def _images(handle: Handle) -> dict[str, _Image]:
    found: dict[str, _Image] = {}
    for node in handle.cluster.nodes.values():
        row = handle.nodes.rows[node.name]
        for image in node.images:
            for name in image.names:
                if name not in found:
                    found[name] = _Image(image.size_bytes)
                found[name].rows[row] = None
    return found


def _scores(handle: Handle, names: tuple[str, ...], counted: int) -> Ints:
    table, span = handle.nodes, MOST_FOR_A_CONTAINER * counted - LEAST
    held = list(filter(None, map(table.cached(_images, lambda: _images(handle)).get, map(_tagged, names))))
    # Most images are on too few nodes to reach the minimum, and so score 0 everywhere.
    if sum([max(image.size, 0) * len(image.rows) for image in held]) <= LEAST * table.size:
        return _ZERO
    total = np.full(table.size, -LEAST)
    for image in held:
        image.add_to(total, handle.release)
    scores: Ints = np.minimum(np.maximum(total, _ZERO), span) * MAX_SCORE // span
    return scores


def _image_volumes(spec: PodSpec) -> tuple[str, ...]:
    sources = [volume["image"] for volume in spec.volumes if isinstance(volume.get("image"), dict)]
    return tuple([str(source.get("reference", "")) for source in sources])


class ImageLocality(Plugin, Score):
    local = static = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        containers = pod.spec.containers + (pod.spec.init_containers if handle.release.init_images_count else ())
        images = tuple([container.image for container in containers])
        if pod.spec.volumes and handle.release.image_volumes_count:
            images += _image_volumes(pod.spec)
        counted = len(images if handle.release.image_volumes_raise_ceiling else containers)
        self._scores = handle.nodes.cached(("image scores", images, counted), lambda: _scores(handle, images, counted))

    def score(self, pod: Template, nodes: View) -> Ints:
        return nodes.of(self._scores)
