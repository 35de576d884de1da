"""Prefers nodes that already hold the pod's images: the more so for large images that many nodes have."""

import numpy as np

from labctl.kube.objects.types import PodSpec
from labctl.scheduler.framework.interface import MAX_SCORE, Handle, Ints, Plugin, Score, Template, View

LEAST = 23 * 2**20
MOST_FOR_A_CONTAINER = 1000 * 2**20


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _holders(handle: Handle) -> dict[str, tuple[int, dict[int, None]]]:
    """By image name: the size that was reported first, and the rows that hold it, in the order of their arrival."""
    found: dict[str, tuple[int, dict[int, None]]] = {}
    for node in handle.cluster.nodes.values():
        for image in node.images:
            for name in image.names:
                found.setdefault(name, (image.size_bytes, {}))[1][handle.nodes.rows[node.name]] = None
    return found


def _scores(handle: Handle, images: tuple[str, ...], counted: int) -> Ints:
    table = handle.nodes
    holders = table.cached("images", lambda: _holders(handle))
    total = np.zeros(table.size, np.int64)
    for size, rows in (holders[name] for name in map(_tagged, images) if name in holders):
        known = np.full(len(rows), len(rows)) if handle.release.image_spread_is_current else np.arange(len(rows)) + 1
        total[list(rows)] += (size * (known / table.size)).astype(np.int64)
    most = MOST_FOR_A_CONTAINER * counted
    scores: Ints = MAX_SCORE * (total.clip(LEAST, most) - LEAST) // (most - LEAST)
    return scores


def _image_volumes(spec: PodSpec) -> tuple[str, ...]:
    sources = [volume["image"] for volume in spec.volumes if isinstance(volume.get("image"), dict)]
    return tuple([str(source.get("reference", "")) for source in sources])


class ImageLocality(Plugin, Score):
    local = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        containers = pod.spec.containers + (pod.spec.init_containers if handle.release.init_images_count else ())
        images = tuple([container.image for container in containers])
        if pod.spec.volumes and handle.release.image_volumes_count:
            images += _image_volumes(pod.spec)
        counted = len(images if handle.release.image_volumes_raise_ceiling else containers)
        self._scores = handle.nodes.cached(("image scores", images, counted), lambda: _scores(handle, images, counted))

    def score(self, pod: Template, nodes: View) -> Ints:
        return self._scores[nodes.index]
