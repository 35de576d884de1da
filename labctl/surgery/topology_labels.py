"""The API server copies a made-up zone to any pod that arrives, and no taint keeps out one that tolerates all."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from labctl.common.errors import ApiError
from labctl.common.progress import Progress
from labctl.kube.objects.controllers import CONTROLLERS, Controller
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import LAST_APPLIED, Object, key
from labctl.kube.objects.types import Named
from labctl.surgery.journal.entries import Setting, is_ours
from labctl.targets.base import Api

PREFIXES = ("topology.kubernetes.io/", "topology.k8s.io/")


def take_back(api: Api, node: str, made_up: Mapping[str, Setting], progress: Progress) -> None:
    """A copy is removed or, where it has overwritten a pod's own value, replaced by that."""
    for pod in api.list("Pod") if made_up else ():
        metadata = pod["metadata"]
        labels = metadata.get("labels") or {}
        copied = [name for name in made_up if name in labels and is_ours(made_up[name], labels[name])]
        if pod["spec"].get("nodeName") != node or not copied:
            continue
        own, written = _own_labels(api, pod), str(metadata.get("managedFields"))  # A mere copy has no manager.
        unknown = [name for name in copied if name not in own and f"f:{name}" in written]
        for name in unknown:
            progress.note(
                f"warning: {key(pod)} set {name} itself, and has {node}'s {labels[name]} now. Check that label."
            )
        if wanted := {name: own.get(name) for name in copied if name not in unknown and own.get(name) != labels[name]}:
            try:
                api.patch("Pod", metadata["name"], metadata["namespace"], {"metadata": {"labels": wanted}})
            except ApiError as error:
                if error.status != 404:
                    raise


def _own_labels(api: Api, pod: Object) -> Object:
    """From its controller's template, or from what kubectl applied."""
    metadata = pod["metadata"]
    for owner in metadata.get("ownerReferences") or ():
        if owner["kind"] in CONTROLLERS and (found := api.get(owner["kind"], owner["name"], metadata["namespace"])):
            return convert(found, Controller).labels
    with suppress(msgspec.DecodeError):
        applied = (metadata.get("annotations") or {}).get(LAST_APPLIED, "")
        return msgspec.json.decode(applied, type=Named).metadata.labels
    return {}
