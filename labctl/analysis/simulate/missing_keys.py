"""Finds the containers that read a key which an applied ConfigMap or Secret lacks. No value is ever read."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from labctl.cluster.files.helm import is_hook
from labctl.cluster.files.read import Manifest
from labctl.kube.objects.fields import map_at, maps_at
from labctl.kube.objects.kinds import LAST_APPLIED, Object, Ref, is_stored

_FILLED_BY_KUBERNETES = "kubernetes.io/service-account-token"


class MissingKey(NamedTuple):
    """Why a container cannot start, and whether the files prove that the key will be missing."""

    cause: str
    is_certain: bool


class AppliedKeys:
    """The applied ConfigMaps and Secrets. With `before_the_chart`, Helm has created only those that are hooks."""

    def __init__(self, manifests: Iterable[Manifest], *, before_the_chart: bool = False) -> None:
        sources = [each for each in manifests if each.ref.kind in ("ConfigMap", "Secret")]
        sources.sort(key=lambda each: is_hook(each.obj) == before_the_chart)  # the last of each name counts
        self.sources = {each.ref: each for each in sources if each.obj.get("apiVersion", "v1") == "v1"}
        self._before_the_chart = before_the_chart

    def missing(self, spec: Object, namespace: str) -> MissingKey | None:
        """Return a key that a pod with this spec needs and would not find. A certain one comes first."""
        found = []
        for container, kind, name, key in _reads(spec) if self.sources else ():
            source = self.sources.get(Ref(kind, f"{namespace}/{name}"))
            if source is None or key in _keys(source.obj) or source.obj.get("type") == _FILLED_BY_KUBERNETES:
                continue
            # An empty object is often there for a controller to fill.
            is_certain = bool(_keys(source.obj)) and (is_hook(source.obj) or not self._before_the_chart)
            if source.original and key in _keys(source.original) and not is_stored(source.obj):
                if (last := _last_applied(source.original)) and key not in _keys(last):
                    continue  # someone else has set the key, so it stays
                is_certain = bool(last)
            cause = f'container {container} reads the key "{key}", which the applied {kind} {name} lacks'
            found.append(MissingKey(cause, is_certain))
        return max(found, key=lambda each: each.is_certain, default=None)


def _reads(spec: Object) -> Iterator[tuple[object, str, object, str]]:
    """Yield each key that a pod cannot start without: the container's name, the source's kind and name, and the key."""
    for container in maps_at(spec, "initContainers") + maps_at(spec, "containers"):
        mounted = [each.get("name") for each in maps_at(container, "volumeMounts")]
        volumes = [each for each in maps_at(spec, "volumes") if each.get("name") in mounted]
        volumes += [source for each in volumes for source in maps_at(each, "projected", "sources")]
        for kind, field in (("ConfigMap", "configMap"), ("Secret", "secret")):
            variables = [map_at(each, "valueFrom", f"{field}KeyRef") for each in maps_at(container, "env")]
            for reference in variables + [map_at(each, field) for each in volumes]:
                name = reference.get("name") or reference.get("secretName")
                for item in () if reference.get("optional") else (reference, *maps_at(reference, "items")):
                    if item.get("key"):
                        yield container.get("name"), kind, name, str(item["key"])


def _keys(obj: Object) -> set[str]:
    return {str(key) for field in ("data", "stringData", "binaryData") for key in map_at(obj, field)}


def _last_applied(obj: Object) -> Object:
    """Return the manifest that kubectl last applied, or an empty one if the object does not show it."""
    try:
        return msgspec.json.decode(str(map_at(obj, "metadata", "annotations").get(LAST_APPLIED)), type=Object)
    except msgspec.DecodeError:
        return {}
