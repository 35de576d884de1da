"""Generated clusters with their answers, and a cure applied to the objects as they were written."""

import copy

from msgspec.structs import replace

from labctl.analysis.explain.explainer import Explainer
from labctl.conform import generate
from labctl.conform.judge import snapshot_of
from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import key

SMALL = [number for number in range(160) if "large" not in generate.SHAPES[number % len(generate.SHAPES)]]


def explained(case, pods):
    snapshot = snapshot_of(case, pods)
    cluster = Cluster.of(snapshot.objects, snapshot.release)
    return Explainer(cluster, snapshot.config, [key(pod) for pod in pods]).all().pods


def answers(release, seed, numbers):
    """Of pods without a nomination, which would take room from the others."""
    for number in numbers:
        case = generate.case(release, seed, number)
        pods = {key(pod): pod for pod in case.pods if "status" not in pod}
        for name, answer in explained(case, list(pods.values())).items():
            yield case, pods[name], answer


def patched(obj, patch):
    obj = copy.deepcopy(obj)
    for step in patch:
        *parents, last = (part.replace("~1", "/").replace("~0", "~") for part in step["path"].split("/")[1:])
        place = obj
        for part in parents:
            place = place[int(part) if isinstance(place, list) else part]
        if step["op"] == "remove":
            del place[last]
        else:
            place[last] = step["value"]
    return obj


def applied(case, pod, cure):
    """A case that asks about the one pod."""
    named = {f"{obj['kind']}/{key(obj)}": obj for obj in case.objects}
    assert {*cure.other_patches, *cure.delete} <= named.keys()
    objects = [patched(obj, cure.other_patches.get(name, [])) for name, obj in named.items() if name not in cure.delete]
    available = {"status": {"phase": "Available"}}  # as its controller would make a new volume
    objects += [obj | available if obj["kind"] == "PersistentVolume" else obj for obj in cure.create]
    return replace(case, objects=objects, pods=[patched(pod, cure.patch)], sequence=False)
