"""What Helm does besides applying a chart's objects: it runs hooks, and removes what the chart no longer has."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from labctl.cluster.api.owners import controller_of
from labctl.common.errors import InputError, suggestion
from labctl.kube.cluster import Cluster
from labctl.kube.objects.fields import describe
from labctl.kube.objects.kinds import Object, Ref, is_stored

RELEASE_NAME = "meta.helm.sh/release-name"
RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
_HOOK = "helm.sh/hook"
_EVENTS = {
    *(f"{when}-{action}" for when in ("pre", "post") for action in ("install", "upgrade", "rollback", "delete")),
    *("test", "test-success"),
}


class HelmRelease(NamedTuple):
    """A Helm release. Its name is unique within its namespace."""

    name: str
    namespace: str


class Hook(NamedTuple):
    """An object that Helm creates before or after the chart's other objects."""

    source: str
    obj: Object

    @property
    def runs_to_an_end(self) -> bool:
        return self.obj["kind"] in ("Job", "Pod")

    def phases(self, action: str) -> list[str]:
        """Return when the hook runs in an install or an upgrade: "pre", "post", both or neither."""
        events = self._listed(_HOOK)
        return [when for when in ("pre", "post") if f"{when}-{action}" in events and events <= _EVENTS]

    def is_deleted(self, when: str) -> bool:
        """Whether the hook has a delete policy, such as hook-succeeded."""
        return when in (self._listed("helm.sh/hook-delete-policy") or {"before-hook-creation"})

    def _listed(self, annotation: str) -> set[str]:
        text = str(_annotations(self.obj).get(annotation) or "")
        return {each.strip().lower() for each in text.split(",") if text}


def is_hook(obj: Object) -> bool:
    """Whether an object is a hook in a chart's output, as opposed to one that has run in the cluster."""
    return _HOOK in _annotations(obj) and not is_stored(obj)


def is_unused_hook(obj: Object) -> bool:
    """Whether an object is a hook that neither an install nor an upgrade creates, such as a test."""
    return is_hook(obj) and not any(map(Hook("", obj).phases, ("install", "upgrade")))


def hook_notes(hooks: Collection[Hook], action: str) -> list[str]:
    """Return the notes that say what becomes of the hooks in an install or an upgrade."""
    groups = {
        "`simulate` tries these Helm hooks alone": [
            each for each in hooks if each.phases(action) and each.runs_to_an_end
        ],
        f"Ignored the hooks that `helm {action}` does not run": [each for each in hooks if not each.phases(action)],
    }
    return [f"{words}: {', '.join(describe(each.obj) for each in group)}." for words, group in groups.items() if group]


def release_of(obj: Object) -> HelmRelease | None:
    annotations = _annotations(obj)
    if RELEASE_NAME not in annotations:
        return None
    return HelmRelease(str(annotations[RELEASE_NAME]), str(annotations.get(RELEASE_NAMESPACE, "")))


class Upgrade(NamedTuple):
    """What installing or upgrading a release does to the objects that the cluster has."""

    removed: list[Ref]
    unjudged: dict[str, str]  # by object, why labctl cannot tell what Helm does with it
    notes: list[str]


def is_installed(cluster: Cluster, name: str | None, content: Collection[Ref]) -> bool:
    """Whether the cluster has a release already, going by its name or by the objects of its new `content`."""
    namespaces = {ref.namespace for ref in content}
    return any(
        ref in content or ((release := release_of(obj)) and release.name == name and release.namespace in namespaces)
        for ref, obj in _stored(cluster)
    )


def find_release(cluster: Cluster, name: str, default_namespace: str, content: Collection[Ref]) -> HelmRelease:
    """Return the release that the user means. They need not give its namespace if the chart's objects show it."""
    owners = (release_of(obj) for ref, obj in _stored(cluster) if ref in content)
    namespaces = {each.namespace for each in owners if each and each.name == name}
    namespaces = namespaces or {ref.namespace for ref in content if ref.namespace}
    return HelmRelease(name, namespaces.pop() if len(namespaces) == 1 else default_namespace)


def upgrade(cluster: Cluster, release: HelmRelease, content: Collection[Ref]) -> Upgrade:
    """Compare a release's objects in the cluster with its new `content`.

    Helm refuses to take over an object of another release, and so does this.
    """
    stored, name = dict(_stored(cluster)), release.name
    owners = {ref: release_of(stored[ref]) for ref in content if ref in stored}
    for ref, owner in owners.items():
        if owner and owner != release:
            raise InputError(
                f'{ref.kind} {ref.key} belongs to the Helm release "{owner.name}" in the namespace {owner.namespace},'
                f' so Helm would refuse to make it part of "{name}"{suggestion(name, [owner.name])}.'
            )
    why = f'the input does not show that it belongs to "{name}", and Helm refuses to take over other objects'
    removed = [
        ref
        for ref, obj in stored.items()
        if release_of(obj) == release
        and ref not in content
        and _annotations(obj).get("helm.sh/resource-policy") != "keep"
    ]
    unjudged = {"/".join(ref): why for ref, owner in owners.items() if not owner}
    unjudged |= {"/".join(ref): "Helm deletes it, with all that is in it" for ref in removed if ref.kind == "Namespace"}
    if removed and not content:
        unjudged[f"--helm-release {name}"] = "the files apply nothing, so Helm would remove the whole release"
    notes = [f"Helm removes {', '.join('/'.join(ref) for ref in removed)}."] if removed else []
    if (releases := set(filter(None, map(release_of, stored.values())))) and release not in releases:
        hint = suggestion(name, {each.name for each in releases} - {name})
        notes.append(f'The namespace {release.namespace} has no Helm release "{name}"{hint}, so nothing is removed.')
    return Upgrade(removed, unjudged, notes)


def _stored(cluster: Cluster) -> Iterator[tuple[Ref, Object]]:
    """Yield the objects that a release may own. Controllers copy a workload's annotations to what they create."""
    for kind, objects in cluster.objects.items():
        yield from ((Ref(kind, key), obj) for key, obj in objects.items() if is_stored(obj) and not controller_of(obj))
    for key, pod in cluster.pods.items():
        if not pod.template.owner and RELEASE_NAME.encode() in pod.annotations:
            yield Ref("Pod", key), {"metadata": {"annotations": msgspec.json.decode(pod.annotations)}}


def _annotations(obj: Object) -> Object:
    """Return the annotations of an object that may be malformed."""
    found = metadata.get("annotations") if isinstance(metadata := obj.get("metadata"), dict) else None
    return found if isinstance(found, dict) else {}
