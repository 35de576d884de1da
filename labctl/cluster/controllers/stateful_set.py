"""The StatefulSet controller: it creates a pod and claims for each ordinal, and updates pods from the highest down."""

from bisect import bisect_left, bisect_right
from collections import Counter

from labctl.cluster.api.owners import Owned
from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base
from labctl.cluster.controllers.base import WorkloadController
from labctl.common.errors import NotModelled
from labctl.kube.objects.controllers import REVISION_LABEL, Controller
from labctl.kube.objects.kinds import Object, Ref, amended, key
from labctl.kube.objects.pods import Pod


def revision_object(stateful_set: Object, revision: str, template: Object) -> Object:
    """Build a ControllerRevision. It keeps the old template, from which pods below a partition are recreated."""
    metadata = base.owned_by(stateful_set, _revision_name(stateful_set, revision), {REVISION_LABEL: revision})
    return base.with_template({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata}, template)


def _revision_name(stateful_set: Object, revision: str) -> str:
    prefix = f"{stateful_set['metadata']['name']}-"
    return prefix + revision.removeprefix(prefix)


def ordinal_of(pod_key: str) -> int:
    """Return the number at the end of a pod's name, or -1 if there is none."""
    digits = pod_key.rpartition("-")[2]
    return int(digits) if digits.isdecimal() and len(digits) < 10 else -1


class _Ordinals:
    """The state of each ordinal for one version of a StatefulSet.

    It is updated pod by pod, because an ordered StatefulSet takes many syncs.
    """

    def __init__(self, obj: Object, typed: Controller, owned: Owned) -> None:
        self.obj, self._owned = obj, owned
        self.revision = base.revision_of(obj["spec"]["template"])
        self.wanted = range(typed.spec.ordinals.start, typed.spec.ordinals.start + typed.spec.replicas)
        # These four lists of ordinals are sorted.
        self.unhealthy = list(self.wanted)  # missing, terminating or not Ready
        self.missing = list(self.wanted)
        self.outdated: list[int] = []
        self.condemned: list[int] = []
        self._revisions: dict[int, str] = {}  # the revision of each pod that is not being deleted
        self._counts: Counter[str] = Counter()  # how many of those pods have each revision
        owned.changed = {pod.key: pod for pod in owned}
        self.current_replicas = self.count(typed.status.current_revision)  # status.currentReplicas after the last sync

    def count(self, revision: str) -> int:
        self.catch_up()
        return self._counts[revision]

    def pod(self, ordinal: int) -> Pod | None:
        return self._owned.get(f"{self._owned.ref.key}-{ordinal}")

    def healthy(self, pod: Pod | None) -> bool:
        return bool(pod and pod.key not in self._owned.unready and not pod.template.terminating)

    def catch_up(self) -> None:
        """Update the lists for the pods that have changed since the last call."""
        changed, self._owned.changed = self._owned.changed or {}, {}
        for ordinal in map(ordinal_of, changed):
            pod, wanted = self.pod(ordinal), ordinal in self.wanted
            if ordinal in self._revisions:
                self._counts[self._revisions.pop(ordinal)] -= 1
            if pod and not pod.template.terminating:
                self._revisions[ordinal] = revision = pod.template.labels.get(REVISION_LABEL, "")
                self._counts[revision] += 1
            for group, member in (
                (self.unhealthy, wanted and not self.healthy(pod)),
                (self.missing, wanted and pod is None),
                (self.outdated, wanted and pod and pod.template.labels.get(REVISION_LABEL, "") != self.revision),
                (self.condemned, not wanted and pod),
            ):
                group[bisect_left(group, ordinal) : bisect_right(group, ordinal)] = [ordinal] if member else []


class StatefulSetController(WorkloadController):
    def __init__(self, store: Store, kind: str) -> None:
        super().__init__(store, kind)
        self._known: dict[str, _Ordinals] = {}
        self._leaving: dict[str, list[str]] = {}  # by scaled-down pod, the claims to delete once it is gone
        store.on_pod.append(self._pod_changed)

    def sync(self, obj: Object, typed: Controller, owned: Owned) -> None:
        ordinals = self._known.get(owned.ref.key)
        if ordinals is None or ordinals.obj["spec"] is not obj["spec"]:
            ordinals = self._known[owned.ref.key] = _Ordinals(obj, typed, owned)
        ordinals.catch_up()
        self._record_revisions(obj, typed, ordinals)
        try:
            self._act(obj, typed, ordinals, owned)
        finally:
            ordinals.current_replicas = ordinals.count(typed.status.current_revision)

    def _act(self, obj: Object, typed: Controller, ordinals: _Ordinals, owned: Owned) -> None:
        if typed.spec.pod_management_policy == "Parallel":
            size = self.next_batch(owned.ref, len(ordinals.missing))
            for ordinal in self._in_batches(ordinals)[:size]:
                self._create(obj, typed, ordinals, ordinal)
            if size < len(ordinals.missing):  # scaling down and updating wait until all pods are created
                return
            for ordinal in ordinals.condemned:
                self._condemn(typed, ordinals, ordinal)
        elif ordinals.unhealthy:
            if ordinals.pod(first := ordinals.unhealthy[0]) is None:
                self._create(obj, typed, ordinals, first)
            return
        elif ordinals.condemned:
            pod = ordinals.pod(last := ordinals.condemned[-1])
            others = (ordinals.pod(each) for each in ordinals.condemned if each != last)
            if ordinals.healthy(pod) or (pod and pod.template.terminating) or all(map(ordinals.healthy, others)):
                self._condemn(typed, ordinals, last)
            return
        if typed.spec.update_strategy.type != "OnDelete":
            self._update(typed, ordinals)

    def _in_batches(self, ordinals: _Ordinals) -> list[int]:
        """Return the missing ordinals in order of creation.

        Newer releases create batches of 1, 2, 4 and so on, in any order within a batch.
        """
        if not self.cluster.release.parallel_pods_made_in_batches:
            return ordinals.missing
        start, random = ordinals.wanted.start, self.store.random.random
        return sorted(ordinals.missing, key=lambda each: ((each - start + 1).bit_length(), random()))

    def _update(self, typed: Controller, ordinals: _Ordinals) -> None:
        """Delete the outdated pod with the highest ordinal, once all pods above it are healthy."""
        target = max(ordinals.outdated[-1:], default=-1)
        lowest = ordinals.wanted.start + typed.spec.update_strategy.rolling_update.partition
        if target >= lowest and target >= max(ordinals.unhealthy[-1:], default=-1) and (pod := ordinals.pod(target)):
            self.store.delete_pod(pod)

    def _record_revisions(self, obj: Object, typed: Controller, ordinals: _Ordinals) -> None:
        revision = revision_object(obj, ordinals.revision, obj["spec"]["template"])
        if key(revision) not in self.cluster.objects["ControllerRevision"]:
            self.store.put(revision)
        finished = not (ordinals.unhealthy or ordinals.outdated or ordinals.condemned)
        current = ordinals.revision if finished or not typed.status.current_revision else typed.status.current_revision
        if (current, ordinals.revision) != (typed.status.current_revision, typed.status.update_revision):
            self.store.put(amended(obj, status={"currentRevision": current, "updateRevision": ordinals.revision}))

    def _version(self, obj: Object, typed: Controller, ordinals: _Ordinals, ordinal: int) -> tuple[Object, str]:
        """Return the template and revision for a new pod.

        If the strategy is RollingUpdate with no `rollingUpdate` field, upstream uses status.currentReplicas as the
        partition.
        """
        strategy, current = obj["spec"].get("updateStrategy") or {}, typed.status.current_revision
        bare = strategy.get("type") == "RollingUpdate" and strategy.get("rollingUpdate") is None
        partition = ordinals.current_replicas if bare else typed.spec.update_strategy.rolling_update.partition
        if not current or ordinal >= ordinals.wanted.start + partition:
            return obj["spec"]["template"], ordinals.revision
        namespace = typed.metadata.namespace or "default"
        if kept := self.cluster.objects["ControllerRevision"].get(f"{namespace}/{_revision_name(obj, current)}"):
            return base.template_in(kept), current
        raise NotModelled(f"below its partition it makes pods of the revision {current}, which no pod here has")

    def _create(self, obj: Object, typed: Controller, ordinals: _Ordinals, ordinal: int) -> None:
        name, namespace = f"{typed.metadata.name}-{ordinal}", typed.metadata.namespace or "default"
        template, revision = self._version(obj, typed, ordinals, ordinal)
        identity = {
            REVISION_LABEL: revision,
            "statefulset.kubernetes.io/pod-name": name[-63:].lstrip("-."),
            "apps.kubernetes.io/pod-index": str(ordinal),
        }
        pod = base.pod_of(obj, template, identity)
        volumes = {volume.get("name"): volume for volume in pod["spec"].get("volumes") or ()}
        for wanted in typed.spec.volume_claim_templates:
            volume = wanted["metadata"]["name"]
            volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
            claim = f"{namespace}/{volume}-{name}"
            if claim not in self.cluster.objects["PersistentVolumeClaim"] and claim not in self.cluster.gaps.claims:
                self.store.create(base.claim_of(wanted, {"name": f"{volume}-{name}", "namespace": namespace}))
        self.store.create_pods(amended(pod, spec={"volumes": list(volumes.values()) or None}), [name])

    def _condemn(self, typed: Controller, ordinals: _Ordinals, ordinal: int) -> None:
        """Delete a pod whose ordinal is no longer wanted."""
        if pod := ordinals.pod(ordinal):
            if typed.spec.persistent_volume_claim_retention_policy.when_scaled == "Delete":
                namespace, _, name = pod.key.partition("/")
                volumes = (each["metadata"]["name"] for each in typed.spec.volume_claim_templates)
                self._leaving[pod.key] = [f"{namespace}/{volume}-{name}" for volume in volumes]
            self.store.delete_pod(pod)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and not new and old.key in self._leaving:
            self.store.clock.soon(self._delete_claims, old.key)

    def _delete_claims(self, pod_key: str) -> None:
        for claim in self._leaving.pop(pod_key):
            self.store.delete(Ref("PersistentVolumeClaim", claim))
