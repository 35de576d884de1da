"""Warns about applied objects that the API server would refuse, for example for an invalid name or probe.

Such faults do not affect placement, so a draft manifest still gets an answer. It does fail `simulate --check`.
"""

from collections.abc import Iterable, Iterator, Mapping

from labctl.analysis.inputs.ignored_kinds import BUILT_IN, described
from labctl.cluster.files import helm, ownership
from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import KINDS, Object, is_stored
from labctl.kube.validation import schema
from labctl.kube.validation.objects import check_details
from labctl.kube.versions.releases import Release
from labctl.kube.versions.removed_apis import removal

_REFUSED = "the API server would refuse it"
_HOW_TO_RENDER = "If the chart chooses the version, give `helm template` --kube-version and --api-versions"
_CLAIM = "PersistentVolumeClaim"
_NOT_APPLIED = ("Node", "Event", "Config", "Status", "APIGroup", "APIVersions")


class ValidationWarnings:
    """Collects the validation errors of the objects that the API server would refuse.

    `namespace` is the default for objects that name none, and `by_helm` means that Helm applies all objects.
    """

    def __init__(self, release: Release, namespace: str, *, by_helm: bool) -> None:
        self._release, self._namespace, self._by_helm = release, namespace, by_helm
        # Each of these is keyed by an object's file and name.
        self.why: dict[str, str] = {}  # the error for each object
        self.unjudged: dict[str, str] = {}  # why a chart's object may be refused
        self.dropped_by_helm_3: dict[str, str] = {}  # an unknown field of a chart's object
        self.sources_of_pods: set[str] = set()  # the files that hold pods that the user wrote
        self._claims: list[tuple[Object, str]] = []  # each with its file, for `check_claims`

    def among(self, objects: Iterable[Object], source: str) -> Iterator[Object]:
        """Yield the objects unchanged, and validate each that the user wrote."""
        for obj in objects:
            yield obj  # before validating, so that an object that the simulator cannot read raises its own error
            if _is_user_written(obj) and obj["kind"] not in _NOT_APPLIED and not helm.is_unused_hook(obj):
                if obj["kind"] == "Pod":
                    self.sources_of_pods.add(source)
                if obj["kind"] == _CLAIM:
                    self._claims.append((obj, source))
                else:
                    self._check(obj, source)

    def check_claims(self, cluster: Cluster) -> None:
        """Validate the claims, once all files are read.

        A manifest may give only the new size of a claim that no tool has applied, such as a StatefulSet's.
        """
        for claim, source in self._claims:
            stored = cluster.objects[_CLAIM].get(described(claim, self._namespace).removeprefix(f"{_CLAIM} "))
            if stored and is_stored(stored) and ownership.of(stored).guessed and isinstance(claim.get("spec"), dict):
                kept = {name: stored["spec"].get(name) for name in ("accessModes", "resources")}
                claim = claim | {"spec": kept | claim["spec"]}
            self._check(claim, source)

    def _check(self, obj: Object, source: str) -> None:
        if "sops" in obj:  # its values are encrypted until it is applied
            return
        kind = obj["kind"]
        version = str(obj.get("apiVersion") or (KINDS[kind].api_version if kind in KINDS else ""))
        is_built_in = kind in BUILT_IN.get(version.rpartition("/")[0], "").split()
        try:
            unknown = (check_details if is_built_in else schema.check)(obj, self._release)
        except InputError as error:
            self.why[self._subject(obj, source)] = f"{_REFUSED}: {error}"
            return
        if removed := removal(version, kind, self._release):
            if self._is_from_a_chart(obj):
                self.unjudged[self._subject(obj, source)] = f"{removed}. {_HOW_TO_RENDER}"
            else:
                self.why[self._subject(obj, source)] = f"{_REFUSED}: {removed}"
        elif unknown:
            if self._is_from_a_chart(obj):
                self.dropped_by_helm_3[self._subject(obj, source)] = unknown[0]
            else:
                self.why[self._subject(obj, source)] = f"{_REFUSED}: {unknown[0]}"

    def _is_from_a_chart(self, obj: Object) -> bool:
        labels = (obj.get("metadata") or {}).get("labels") or {}
        return self._by_helm or "Helm" in (labels.get("app.kubernetes.io/managed-by"), labels.get("heritage"))

    def _subject(self, obj: Object, source: str) -> str:
        return f"{source}: {described(obj, self._namespace)}"


def warn(refused: Mapping[str, str], progress: Progress) -> None:
    """Name the first refused object. `simulate` needs no warning, because it reports each as a problem."""
    if refused:
        (subject, why), *others = refused.items()
        progress.note(f"warning: {subject}: {why}{' (`simulate --check` lists more)' if others else ''}")


def _is_user_written(obj: Object) -> bool:
    """Whether the object comes from a user's manifest, and not from an API server or a controller."""
    metadata = obj.get("metadata")
    return not (isinstance(metadata, dict) and (metadata.get("uid") or metadata.get("ownerReferences")))
