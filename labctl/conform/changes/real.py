"""Runs changes on a real control plane. Each run has a new namespace, which is renamed to `default` in recordings."""

import copy
import itertools
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from random import Random

import msgspec

from labctl.cluster.files import helm
from labctl.common.errors import InputError, TargetError
from labctl.common.progress import Progress
from labctl.conform.changes import charts, generate
from labctl.conform.changes.cases import (
    FORMAT,
    PLACED,
    Action,
    ChangeCase,
    ChangeRecording,
    Counts,
    Pace,
    PastEvent,
    RealRun,
)
from labctl.conform.changes.devices import DEVICE_CLASS
from labctl.conform.changes.fakes import ApiKubelet, KubectlDrain, try_request
from labctl.conform.changes.mirror import TIMEOUT, WatchedObjects, path_of, watched
from labctl.conform.changes.outage import Outage
from labctl.conform.changes.pod_counts import bound_pods, census, owner_of, selected
from labctl.conform.changes.settle import Settler, seconds_of
from labctl.conform.generate.choices import make
from labctl.conform.load_case import CaseLoader
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.objects.claims import CLAIM
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release
from labctl.targets import rest
from labctl.targets.local import binaries
from labctl.targets.local.control_plane import CONTROLLERS, ControlPlane
from labctl.targets.rest import RestApi

APISERVER_FLAGS = ("--enable-priority-and-fairness=false",)
SET_BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation")


@contextmanager
def real_cluster(release: Release, progress: Progress, own: binaries.Own | None = None) -> Iterator["RealCluster"]:
    """Start a control plane in a temporary folder, and stop and remove it afterwards."""
    kubectl = (Path(own.folder) if own else binaries.ensure(release, progress)) / "kubectl"
    if not kubectl.is_file():
        raise InputError(f"Changes are applied with kubectl, and {kubectl.parent} has none.")
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="labctl-conform-"))
        with progress.waiting(f"kube-apiserver {release.version}"):
            plane = stack.enter_context(ControlPlane(Path(folder), release, APISERVER_FLAGS, own))
            cluster = RealCluster(plane, stack.enter_context(closing(plane.api())), kubectl)
        yield cluster


class RealCluster:
    """A real control plane that records changes, and is emptied between them."""

    def __init__(self, plane: ControlPlane, api: RestApi, kubectl: Path) -> None:
        self._plane = plane
        self._api = api
        self._kubectl = kubectl
        self._namespaces = (f"labctl-run-{number:06}" for number in itertools.count())
        self._namespace = ""
        classes = generate.CLASSES + [DEVICE_CLASS] * plane.release.has_device_api
        CaseLoader(api).set(classes)
        self._classes = [api.request("GET", path_of(obj)) for obj in classes]
        for obj in self._classes:
            del obj["metadata"]["managedFields"]
        self._mirror = WatchedObjects(api, watched(plane.release))
        self._settler = Settler(plane, api, self._mirror)
        self._settler.start_controllers()
        self._settler.start_scheduler()

    def record(self, change: ChangeCase) -> ChangeRecording:
        """Build the case's cluster from its history, run the change once, and return the recording."""
        random = Random(change.name)
        before = self.build(change, random)
        return ChangeRecording(FORMAT.version, change, before, [self._run(change, Pace.STEADY, random)])

    def build(self, change: ChangeCase, random: Random) -> list[Object]:
        """Replace the cluster with the one that the case's history gives, and return its dump."""
        self._clear()
        kubelet = ApiKubelet(self._api, self._mirror, Pace.HASTY, random, long_ago=True)
        for files in change.history:
            self._apply(files, change.helm)
            self._settler.settle(kubelet)
        for event in change.past:
            self._enact(event, kubelet)
            self._settler.settle(kubelet)
        return self._dump()

    def again(self, recording: ChangeRecording, pace: Pace) -> ChangeRecording:
        """Return the recording with one more real run.

        The cluster is restored from the recording, because repeating its history could give a different cluster.
        """
        random = Random(f"{recording.change.name} {len(recording.runs)}")
        self.go_back_to(recording.before, recording.change, random)
        run = self._run(recording.change, pace, random)
        if not recording.counts_placed:
            del run.rest[PLACED]
        return msgspec.structs.replace(recording, runs=[*recording.runs, run])

    def go_back_to(self, dump: Sequence[Object], change: ChangeCase, random: Random) -> None:
        """Replace the cluster with the one in a dump that `build` returned for this case."""
        self._clear()
        self._restore(dump, change)
        self._settler.settle(ApiKubelet(self._api, self._mirror, Pace.STEADY, random))
        if _placement(self._dump()) != _placement(dump):
            raise TargetError(f"the cluster of {change.name} changed after it was restored for another run")

    def _enact(self, event: PastEvent, kubelet: ApiKubelet) -> None:
        if event.action in (Action.RESTART, Action.UNDO):
            self._outlast(self._mirror.of("ReplicaSet"))
            self._run_kubectl([], "rollout", event.action, f"{event.kind}/{event.name}")
        else:
            pods = [pod for pod in self._mirror.of("Pod") if pod["metadata"]["name"].startswith(f"{event.name}-")]
            kubelet.act(event.action, pods)

    def _run(self, change: ChangeCase, pace: Pace, random: Random) -> RealRun:
        bound_before = bound_pods(self._mirror.of("Pod"))
        with self._settled_after(change, pace, random) as drain:
            objects = self._mirror.of(*self._mirror.kinds)
        counts = census(objects, {pod["metadata"]["uid"] for pod in drain.left})
        return RealRun(pace, counts | {PLACED: Counts(len(bound_pods(objects) - bound_before))}, _placement(objects))

    @contextmanager
    def _settled_after(self, change: ChangeCase, pace: Pace, random: Random) -> Iterator[KubectlDrain]:
        """Make the change and let the cluster settle. Any outage lasts until the end of the block."""
        self._settler.outlast_back_offs()
        self._apply(change.files, change.helm)
        if change.files and (change.lose or change.drain or change.unreachable):
            self._settler.settle(ApiKubelet(self._api, self._mirror, pace, random))
            self._settler.outlast_back_offs()
        nodes = self._mirror.of("Node")
        for node in selected(nodes, change.lose):
            self._api.request("DELETE", path_of(node))
        silent = [node["metadata"]["name"] for node in selected(nodes, change.unreachable)]
        with Outage(self._plane, self._api, self._mirror, silent).running(self._settler):
            drain = KubectlDrain(self._api, self._mirror, selected(nodes, change.drain), random)
            self._settler.settle(ApiKubelet(self._api, self._mirror, pace, random), drain.evict)
            yield drain

    def _apply(self, files: Sequence[Object], helm_version: int) -> None:
        if not files:
            return
        if any(obj["kind"] == "Deployment" for obj in files):
            self._outlast(self._mirror.of("ReplicaSet"))
        chart = [obj for obj in files if helm_version and obj["kind"] in charts.KINDS]
        if others := [obj for obj in files if obj not in chart]:
            self._run_kubectl(others, "apply", "--openapi-patch=false")
        if chart:
            charts.upgrade(helm_version, chart, self._plane.kubeconfig, self._namespace)

    def _run_kubectl(self, files: Sequence[Object], *command: str) -> bytes:
        options = [f"--kubeconfig={self._plane.kubeconfig}", f"--cache-dir={self._plane.folder / 'kubectl'}"]
        options += ["-f", "-"] if files else []
        options += ["--validate=false"] if command[0] in ("apply", "create") else []
        done = subprocess.run(
            [self._kubectl, *command, *options, f"--namespace={self._namespace}"],
            input=msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": files}),
            capture_output=True,
            env={},
        )
        if done.returncode:
            raise TargetError(f"kubectl {command[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    @staticmethod
    def _outlast(replica_sets: Sequence[Object]) -> None:
        """Wait until a new ReplicaSet would be younger than these. A Deployment orders them by age in whole seconds."""
        newest = max((seconds_of(each["metadata"]["creationTimestamp"]) for each in replica_sets), default=0)
        time.sleep(max(0, newest + 1 - time.time()))

    def _dump(self) -> list[Object]:
        text = msgspec.json.encode([*self._classes, *self._mirror.of(*self._mirror.kinds)])
        return msgspec.json.decode(text.replace(self._namespace.encode(), b"default"), type=list[Object])

    def _clear(self) -> None:
        """Delete the last case's objects, and switch to a new namespace, which no controller or admission cache has
        seen.
        """
        at_once = "?gracePeriodSeconds=0&propagationPolicy=Background"
        deadline = time.monotonic() + TIMEOUT
        while left := {obj["kind"] for obj in self._mirror.of(*self._mirror.kinds)}:
            if time.monotonic() > deadline:
                raise TargetError(f"objects of the last change were still there after {TIMEOUT} s: {sorted(left)}")
            for kind in self._mirror.kinds:
                if kind in left:
                    try_request(self._api, "DELETE", rest.path_of(kind, self._namespace) + at_once)
            time.sleep(0.05)
            for obj in self._mirror.of(
                "Pod", "PersistentVolumeClaim", "PersistentVolume", *{CLAIM} & {*self._mirror.kinds}
            ):
                try_request(self._api, "PATCH", path_of(obj), {"metadata": {"finalizers": None}})
        self._namespace = next(self._namespaces)
        self._api.create(make("Namespace", self._namespace))

    def _restore(self, dump: Sequence[Object], change: ChangeCase) -> None:
        """Create a dump's objects while the controllers and the scheduler are stopped.

        The objects get new UIDs and creation times, in their original order.
        """
        self._plane.stop(CONTROLLERS, SCHEDULER)
        uids: dict[str, str] = {}
        oldest_first = sorted(dump, key=lambda obj: obj["metadata"]["creationTimestamp"])
        try:
            self._restore_release(change)
            for kind in self._mirror.kinds:
                objects = [obj for obj in oldest_first if obj["kind"] == kind]
                if kind != "ControllerRevision":
                    self._create_all(objects, uids)
                elif objects:  # their data is compared byte for byte, and kubectl writes JSON as the controllers do
                    self._run_kubectl([self._renewed(obj, uids) for obj in objects], "create")
        finally:
            self._settler.start_controllers()
            self._settler.start_scheduler()

    def _restore_release(self, change: ChangeCase) -> None:
        """Give Helm its record of the last chart that it installed, without that chart's objects."""
        steps = ([obj for obj in step if obj["kind"] in charts.KINDS] for step in reversed(change.history))
        if change.helm and (chart := next(filter(None, steps), None)):
            charts.upgrade(change.helm, chart, self._plane.kubeconfig, self._namespace)
            for obj in chart:
                path = rest.path_of(obj["kind"], self._namespace, obj["metadata"]["name"])
                self._api.request("DELETE", f"{path}?propagationPolicy=Background")

    def _create_all(self, objects: Sequence[Object], uids: dict[str, str]) -> None:
        made: list[Object] = []
        for obj in objects:
            if obj["kind"] == "ReplicaSet":
                self._outlast([each for each in made if owner_of(each)["name"] == owner_of(obj)["name"]])
            made.append(self._api.request("POST", rest.path_of(obj["kind"], self._namespace), self._renewed(obj, uids)))
            uids[obj["metadata"]["uid"]] = made[-1]["metadata"]["uid"]
            if managed := obj["metadata"].get("managedFields"):  # creating the object has made labctl their owner
                self._api.request("PATCH", path_of(made[-1]), {"metadata": {"managedFields": managed}})
            if status := obj.get("status"):
                # The controller does not update observedGeneration for a budget whose status it cannot compute.
                generation = int(obj["kind"] == "PodDisruptionBudget")
                unseen: Object = {"observedGeneration": generation} if "observedGeneration" in status else {}
                if "reservedFor" in status:
                    unseen["reservedFor"] = [each | {"uid": uids[each["uid"]]} for each in status["reservedFor"]]
                self._api.request("PATCH", f"{path_of(made[-1])}/status", {"status": status | unseen})

    def _renewed(self, obj: Object, uids: dict[str, str]) -> Object:
        """Return a dumped object ready to be created again, with the new namespace and its owners' new UIDs."""
        metadata = {name: value for name, value in obj["metadata"].items() if name not in SET_BY_THE_SERVER}
        metadata["ownerReferences"] = [
            each | {"uid": uids[each["uid"]]} for each in metadata.get("ownerReferences", ())
        ]
        if "namespace" in metadata:
            metadata["namespace"] = self._namespace
        if helm.release_of(obj):
            metadata["annotations"] = metadata["annotations"] | {helm.RELEASE_NAMESPACE: self._namespace}
        spec = copy.deepcopy(obj.get("spec", {}))
        for constraint in spec.get("topologySpreadConstraints", ()):
            constraint["labelSelector"].pop("matchExpressions", None)  # the API adds them, for matchLabelKeys
        if claim := spec.get("claimRef"):
            uid = uids.get(claim["uid"], claim["uid"])
            spec["claimRef"] = {"namespace": self._namespace, "name": claim["name"], "uid": uid}
        if obj["kind"] == "Job":
            spec["manualSelector"] = True  # its labels keep the old UID
        return obj | {"metadata": metadata} | ({"spec": spec} if spec else {})


def _placement(objects: Sequence[Object]) -> dict[str, str | None]:
    return {obj["metadata"]["name"]: obj["spec"].get("nodeName") for obj in objects if obj["kind"] == "Pod"}
