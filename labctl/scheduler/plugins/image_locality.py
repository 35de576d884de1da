"""Prefers nodes that already hold the pod's images: the more so for large images that many nodes have."""

from functools import partial

import numpy as np

from labctl.kube.objects.types import PodSpec
from labctl.scheduler.framework.interface import MAX_SCORE, Handle, Ints, Plugin, Score, Template, View

LEAST = 23 * 2**20
MOST_FOR_A_CONTAINER = 1000 * 2**20
_NO_MARKS = np.array(0)


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _holders(handle: Handle) -> dict[str, tuple[int, dict[int, None]]]:
    """By image name: the size that was reported first, and the rows that hold it, in the order of their arrival."""
    found: dict[str, tuple[int, dict[int, None]]] = {}
    for node in handle.cluster.nodes.values():
        row = handle.nodes.rows[node.name]
        for image in node.images:
            for name in image.names:
                if name not in found:
                    found[name] = image.size_bytes, {}
                found[name][1][row] = None
    return found


def _worth(handle: Handle, size: int, rows: dict[int, None]) -> Ints:
    """On each node that holds it, an image's size times the share of the nodes that do."""
    known = len(rows) if handle.release.image_spread_is_current else np.arange(len(rows)) + 1
    column = np.zeros(handle.nodes.size, np.int64)
    column[list(rows)] = size * (known / handle.nodes.size)
    return column


def _scores(handle: Handle, images: tuple[str, ...], counted: int) -> Ints:
    table, most = handle.nodes, MOST_FOR_A_CONTAINER * counted
    holders = table.cached("images", lambda: _holders(handle))
    held = [name for name in map(_tagged, images) if name in holders]
    # Most images are on too few nodes to count for anything.
    if sum(max(holders[name][0], 0) * len(holders[name][1]) for name in held) <= LEAST * table.size:
        return _NO_MARKS
    total = sum(table.cached(("image", name), partial(_worth, handle, *holders[name])) for name in held)
    scores: Ints = MAX_SCORE * (np.minimum(np.maximum(total, LEAST), most) - LEAST) // (most - LEAST)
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
