"""Has a real kube-scheduler schedule each pod of a case, and restores the cluster before the next pod."""

import copy
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import msgspec

from labctl.common.progress import Progress
from labctl.common.writing import write_atomically
from labctl.conform.cases import VERSION, Case, DecisionRecording, RealDecision
from labctl.conform.load_case import CaseLoader, idle_pod, where
from labctl.conform.log import VERBOSITY, LogLine, RealSchedulerLog
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.objects.claims import CLAIM, status_of
from labctl.kube.objects.kinds import Object, key
from labctl.kube.versions.releases import Release
from labctl.targets.local import binaries
from labctl.targets.local.control_plane import ControlPlane

ATTEMPT = "Attempting to schedule pod"
BOUND = "Successfully bound pod to node"
REFUSED = (
    "Unable to schedule pod; no fit; waiting",
    "Unable to schedule pod, possibly due to node not found; waiting",
    "Error scheduling pod; retrying",
)
CACHED = "Adding object to assume cache"
VOLUME_UPDATES = re.compile(
    rb'scheduler_event_handling_duration_seconds_count\{event="PersistentVolume\w*Update"\} (\d+)'
)
# Without the watch cache, the scheduler's initial lists are never stale and are sorted by name.
APISERVER_FLAGS = ("--watch-cache=false", "--enable-priority-and-fairness=false")
BARRIER = idle_pod("barrier")
LATER = idle_pod("later", nodeName="", nodeSelector={"nowhere": "true"})
NO_RETRY = 3600  # seconds of back-off: longer than any case, so that a pod is tried once


@contextmanager
def real_scheduler(release: Release, progress: Progress, own: binaries.Own | None = None) -> Iterator["RealScheduler"]:
    """Start a temporary control plane for conformance cases, and remove its folder afterwards."""
    if not own:
        binaries.ensure(release, progress)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="labctl-conform-"))
        with progress.waiting(f"kube-apiserver {release.version}"):
            plane = stack.enter_context(ControlPlane(Path(folder), release, APISERVER_FLAGS, own))
        yield RealScheduler(plane, CaseLoader(stack.enter_context(closing(plane.api()))))


class RealScheduler:
    def __init__(self, plane: ControlPlane, stage: CaseLoader) -> None:
        self._plane = plane
        self.stage = stage

    def ask(self, case: Case) -> DecisionRecording:
        self.stage.set([obj for obj in (*case.objects, BARRIER) if not _is_nominee(obj)])
        self._start(case.config)
        try:
            with self._plane.log_path(SCHEDULER).open("rb") as file:
                run = _CaseRun(
                    case, self._plane, self.stage, RealSchedulerLog(file, lambda: self._plane.running(SCHEDULER))
                )
                return DecisionRecording(VERSION, case, {key(pod): run.ask(pod) for pod in case.pods})
        finally:
            self._plane.stop(SCHEDULER)

    def _start(self, config: Object) -> None:
        """Start kube-scheduler with the case's config, plus settings that do not affect a pod's first attempt."""
        config = copy.deepcopy(config) | {
            "clientConnection": {"kubeconfig": str(self._plane.kubeconfig), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "podInitialBackoffSeconds": NO_RETRY,
            "podMaxBackoffSeconds": NO_RETRY,
        }
        for profile in config["profiles"]:
            # No controller here would bind a claim, so the scheduler must not wait for that.
            profile.setdefault("plugins", {})["preBind"] = {"disabled": [{"name": "VolumeBinding"}]}
        path = self._plane.folder / "config.json"
        write_atomically(path, msgspec.json.encode(config))
        release = self._plane.release
        off = ["SchedulerPopFromBackoffQ"] * release.pops_from_backoff + ["WatchListClient"] * release.streams_lists
        gates = [f"--feature-gates={gate}=false" for gate in off]
        self._plane.start(SCHEDULER, [f"--config={path}", *VERBOSITY, *gates])


class _CaseRun:
    """Runs one case on one scheduler process. Each pod is created only after the log shows all earlier changes."""

    def __init__(self, case: Case, plane: ControlPlane, stage: CaseLoader, log: RealSchedulerLog) -> None:
        self._case = case
        self._plane = plane
        self._volume_updates = 0
        self._stage = stage
        self._log = log
        self._profiles = [profile["schedulerName"] for profile in case.config["profiles"]]
        self._stamps = map(str, itertools.count())
        for node in self._of_kind("Node"):
            log.wait(0, "Add event for node", node=key(node))
        # Later releases do not log these, but they schedule no pod until their caches are filled.
        if plane.release.logs_cached_volumes:
            self._await_volumes(0, self._of_kind("PersistentVolume", "PersistentVolumeClaim"))
        log.wait(0, "Add event for scheduled pod", pod=key(BARRIER))
        self._await_pods()
        for pod in filter(_is_nominee, case.objects):
            # Set the nomination only after the pod is rejected, or the scheduler's own status update could clear it.
            stage.add({name: value for name, value in pod.items() if name != "status"})
            self._await_refusal(pod)
            stage.api.patch(*where(pod), {"status": pod["status"]}, status=True)

    def ask(self, pod: Object) -> RealDecision:
        if _is_nominee(pod):
            self._unmark_victims()
        namespace, entries = pod["metadata"].get("namespace"), pod["spec"].get("resourceClaims", ())
        claims = [f"{namespace}/{entry['resourceClaimName']}" for entry in entries]
        earlier, mark = self._allocations(claims), self._log.mark()
        stored = self._create(pod)
        is_gated = stored["spec"].get("schedulingGates") or not all(self._stage.has(CLAIM, each) for each in claims)
        if is_gated or stored["spec"]["schedulerName"] not in self._profiles:
            return self._held(stored, mark)
        answer = self._answer(pod, mark)
        if not (answer.node and self._case.sequence):
            self._undo(pod, answer, mark)
        allocations = {claim: each for claim, each in self._allocations(claims).items() if claim not in earlier}
        return msgspec.structs.replace(answer, allocations=allocations)

    def _allocations(self, claims: list[str]) -> dict[str, Object]:
        """Return the allocations of those of these ResourceClaims that have one."""
        found = {claim: self._stage.api.get(CLAIM, *reversed(claim.split("/"))) or {} for claim in claims}
        return {claim: allocation for claim, obj in found.items() if (allocation := status_of(obj).get("allocation"))}

    def _unmark_victims(self) -> None:
        """Remove DisruptionTarget from earlier victims that are still terminating, since a nominated pod waits for
        them.
        """
        for other in self._of_kind("Pod"):
            if "finalizers" in other["metadata"]:
                conditions = other.get("status", {}).get("conditions")
                self._stage.api.patch(*where(other), {"status": {"conditions": conditions}}, status=True)
        self._await_pods()

    def _create(self, pod: Object) -> Object:
        claims = self._stage.claims_of(pod)
        if not claims and "status" not in pod:
            return self._stage.add(pod)
        # A scheduling gate holds the pod until its status is set and its ephemeral claims have its UID.
        mark = self._log.mark()
        self._stage.add(pod | {"spec": pod["spec"] | {"schedulingGates": [{"name": "claims"}]}})
        self._await_volumes(mark, claims)
        return self._stage.api.patch(*where(pod), {"spec": {"schedulingGates": None}})

    def _held(self, stored: Object, mark: int) -> RealDecision:
        """Check that a pod is not attempted, by scheduling a later pod, which the idle queue would otherwise try
        second.
        """
        self.ask(LATER)
        attempted = bool(self._log.find(mark, ATTEMPT, pod=key(stored)))
        self._stage.remove(stored)
        conditions = stored["status"].get("conditions", [{}])
        return RealDecision(attempted=attempted, message=conditions[0].get("message"))

    def _answer(self, pod: Object, mark: int) -> RealDecision:
        outcome = self._log.wait(mark, BOUND, *REFUSED, pod=key(pod))
        entries = list(itertools.takewhile(lambda entry: entry is not outcome, self._log.since(mark)))
        if outcome["msg"] == BOUND:
            return RealDecision(
                node=outcome["node"], feasible_nodes=int(outcome["feasibleNodes"]), scores=_scores(entries)
            )
        candidates = [entry for entry in entries if entry["msg"] == "Pod is a potential preemption victim on node"]
        if not candidates:
            return RealDecision(message=outcome["err"])
        node = self._await_refusal(pod)["nominatedNodeName"]
        victims = sorted(entry["pod"] for entry in candidates if entry["node"] == node)
        for victim in victims:
            if "finalizers" not in self._stage.written("Pod", victim)["metadata"]:
                self._log.wait(mark, "Delete event for scheduled pod", pod=victim)
        return RealDecision(message=outcome["err"], nominated_node=node, victims=victims)

    def _await_refusal(self, pod: Object) -> Object:
        """Wait until the pod is marked Unschedulable, and return its status, which then has any new nomination."""

        def refused() -> Object | None:
            status: Object = (self._stage.api.get(*where(pod)) or {})["status"]
            return status if "Unschedulable" in [each.get("reason") for each in status.get("conditions", ())] else None

        return self._log.until(f"mark {key(pod)} as unschedulable", refused)

    def _undo(self, pod: Object, answer: RealDecision, mark: int) -> None:
        assumed = self._log.find(mark, "Assumed object")
        self._stage.remove(pod)
        mark = self._log.mark()
        changed = []
        for victim in (self._stage.written("Pod", victim_key) for victim_key in answer.victims):
            if "finalizers" not in victim["metadata"]:
                self._stage.add(victim)
                changed += self._stage.claims_of(victim)
        for name in {entry.get("cacheKey") or entry["key"] for entry in assumed}:
            # A newer version from the API makes the scheduler forget what it assumed.
            changed.append(self._stage.written("PersistentVolumeClaim" if "/" in name else "PersistentVolume", name))
            self._touch(changed[-1])
        for other in self._of_kind("Pod") if answer.node and _has_ports(pod) else ():
            # The scheduler keeps a node's host ports in a set. With NodePorts disabled, deleting this pod may have
            # freed another pod's port, so update that pod to add it back.
            if other["spec"].get("nodeName") == answer.node and _has_ports(other):
                self._touch(other)
        self._await_volumes(mark, changed)
        if answer.node or answer.victims:
            self._await_pods()

    def _await_pods(self) -> None:
        """Wait until the scheduler has processed all events of bound pods.

        One handler processes them in order, so it is enough to update the barrier pod and wait for that event.
        """
        mark = self._log.mark()
        self._touch(BARRIER)
        self._log.wait(mark, "Update event for scheduled pod", pod=key(BARRIER))

    def _await_volumes(self, mark: int, objects: list[Object]) -> None:
        """Wait until the scheduler has seen the one change that each of these objects has had since `mark`."""
        if self._plane.release.logs_cached_volumes:
            for obj in objects:  # each profile has caches of its own
                self._log.wait(mark, CACHED, times=len(self._profiles), cacheKey=key(obj))
        elif objects:
            self._volume_updates += len(objects)
            self._log.until("count the changes to volumes", lambda: self._counted_updates() >= self._volume_updates)

    def _counted_updates(self) -> int:
        return sum(map(int, VOLUME_UPDATES.findall(self._plane.ask(SCHEDULER, "/metrics") or b"")))

    def _touch(self, obj: Object) -> None:
        self._stage.api.patch(*where(obj), {"metadata": {"annotations": {"touched": next(self._stamps)}}})

    def _of_kind(self, *kinds: str) -> list[Object]:
        return [obj for obj in self._case.objects if obj["kind"] in kinds]


def _has_ports(pod: Object) -> bool:
    return any("ports" in each for each in pod["spec"]["containers"] + pod["spec"].get("initContainers", []))


def _is_nominee(obj: Object) -> bool:
    return "nominatedNodeName" in obj.get("status", {})


def _scores(entries: Iterable[LogLine]) -> dict[str, dict[str, int]]:
    scores: dict[str, dict[str, int]] = {}
    for entry in entries:
        if entry["msg"] == "Plugin scored node for pod":
            row = scores.setdefault(entry["node"], {})
            if score := int(entry["score"]):
                row[entry["plugin"]] = score
    return scores
