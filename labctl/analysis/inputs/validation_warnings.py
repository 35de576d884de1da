"""Warns about applied objects that the API server would refuse, for example for an invalid name or probe.

Such faults do not affect placement, so a draft manifest still gets an answer. It does fail `simulate --check`.
"""

from collections.abc import Mapping
from contextlib import suppress

from labctl.analysis.inputs.ignored_kinds import BUILT_IN, described
from labctl.analysis.inputs.manifests import Manifests, differs_only_in_name
from labctl.cluster.files import helm, ownership
from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.kube.cluster import affects_scheduling
from labctl.kube.objects.fields import convert, map_at
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.validation import schema, services
from labctl.kube.validation.names import check_name
from labctl.kube.validation.objects import check_details
from labctl.kube.versions.releases import Release
from labctl.kube.versions.removed_apis import removal

_REFUSED = "the API server would refuse it"
_HOW_TO_RENDER = "If the chart chooses the version, give `helm template` --kube-version and --api-versions"
_CLAIM = "PersistentVolumeClaim"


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
        self._updates: list[tuple[Object, str]] = []  # each with its file, for `check_updates`
        self._valid_pod: Object = {}  # the last pod that had no fault

    def check(self, obj: Object, source: str) -> None:
        """Validate an object that the user wrote."""
        if obj["kind"] == "Pod":
            self.sources_of_pods.add(source)
            self._check_pod(obj, source)
        elif obj["kind"] == _CLAIM or (obj["kind"] == "Service" and affects_scheduling(obj)):
            self._updates.append((obj, source))
        else:
            self._check(obj, source)

    def check_updates(self, manifests: Manifests) -> None:
        """Validate the claims and Services, whose rules depend on the stored object, once all files are read.

        A manifest may give only the new size of a claim that no tool has applied, such as a StatefulSet's.
        """
        for obj, source in self._updates:
            stored = manifests.original(obj)
            if stored and obj["kind"] == "Service":
                self._check(services.without_fields_of_old_type(stored, obj), source, old_service=stored)
                continue
            if stored and ownership.of(stored).guessed and isinstance(obj.get("spec"), dict):
                kept = {name: map_at(stored, "spec").get(name) for name in ("accessModes", "resources")}
                obj = obj | {"spec": kept | obj["spec"]}
            self._check(obj, source)

    def _check_pod(self, pod: Object, source: str) -> None:
        """Validate a pod. Of a copy of a valid pod, only the name can be wrong."""
        with suppress(InputError):
            if differs_only_in_name(pod, self._valid_pod):
                return check_name(convert(pod["metadata"]["name"], str), "metadata.name", "subdomain")
        self._check(pod, source)
        subject = self._subject(pod, source)
        if not any(subject in faults for faults in (self.why, self.unjudged, self.dropped_by_helm_3)):
            self._valid_pod = pod
        return None

    def _check(self, obj: Object, source: str, old_service: Object | None = None) -> None:
        if "sops" in obj:  # its values are encrypted until it is applied
            return
        kind = obj["kind"]
        version = str(obj.get("apiVersion") or (KINDS[kind].api_version if kind in KINDS else ""))
        is_built_in = kind in BUILT_IN.get(version.rpartition("/")[0], "").split()
        try:
            unknown = (check_details if is_built_in else schema.check)(obj, self._release)
            if old_service and not helm.is_hook(obj):  # Helm deletes a hook before it creates it again
                services.check_cluster_ip(old_service, obj)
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
