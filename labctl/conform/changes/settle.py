"""Waits until a real control plane has settled. It checks that work is done, and does not rely on a fixed delay."""

import re
import time
from calendar import timegm
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from labctl.common.errors import TargetError
from labctl.common.writing import write_atomically
from labctl.conform.changes import fakes
from labctl.conform.changes.cases import Pace
from labctl.conform.changes.fakes import ApiKubelet, try_request
from labctl.conform.changes.mirror import OWN_NAMESPACE, WatchedObjects, path_of
from labctl.conform.changes.pod_counts import WORKLOADS, owner_of
from labctl.conform.generate.choices import make
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.targets import fake_nodes
from labctl.targets.local.control_plane import CONTROLLERS, ControlPlane
from labctl.targets.rest import RestApi

PATIENCE = 300  # the seconds that a cluster may take to settle
BACK_OFF = 1  # the scheduler's back-off in seconds, which is the shortest that it accepts
# In seconds: the Job controller's delay after a pod event, and its first back-off after a pod fails.
JOB_BATCH, JOB_BACK_OFF = 1.2, 10
JOB_ENDS = ("Complete", "Failed", "FailureTarget")
_QUEUE = re.compile(rb'^scheduler_pending_pods\{queue="(\w+)"\} (\S+)', re.MULTILINE)
_ECHO = make(
    "ReplicaSet",
    "echo",
    OWN_NAMESPACE,
    spec={
        "replicas": 0,
        "selector": {"matchLabels": {"app": "echo"}},
        "template": {"metadata": {"labels": {"app": "echo"}}, "spec": {"containers": [{"name": "c", "image": "none"}]}},
    },
)


def seconds_of(timestamp: str) -> int:
    return timegm(time.strptime(timestamp, "%Y-%m-%dT%H:%M:%SZ"))


class Settler:
    """Starts the controller manager and the scheduler, and drives the fakes until nothing more changes."""

    def __init__(self, plane: ControlPlane, api: RestApi, mirror: WatchedObjects) -> None:
        self._plane = plane
        self._api = api
        self._mirror = mirror
        self._stamp = 0
        self._seen: dict[str, tuple[object, float]] = {}
        self._deadline = 0.0
        self._more_flags: tuple[str, ...] = ()
        api.create(_ECHO)

    def start_controllers(self) -> None:
        self._plane.start(CONTROLLERS, ["--controllers=attachdetach", *self._more_flags])

    @contextmanager
    def also_running(self, *flags: str) -> Iterator[None]:
        """Restart the controller manager with more flags for the block, and without them afterwards."""
        self._more_flags = flags
        self.start_controllers()
        try:
            yield
        finally:
            self._more_flags = ()
            self.start_controllers()

    def start_scheduler(self) -> None:
        config = self._plane.folder / "config.json"
        text = (
            "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
            f"clientConnection: {{kubeconfig: {self._plane.kubeconfig.name}, qps: 1000, burst: 1000}}\n"
            f"leaderElection: {{leaderElect: false}}\npodMaxBackoffSeconds: {BACK_OFF}\n"
        )
        write_atomically(config, text.encode())
        self._plane.start(SCHEDULER, [f"--config={config}"])

    def settle(self, kubelet: ApiKubelet, evict: Callable[[], bool] = bool) -> None:
        """Run until nothing more changes.

        Whenever the control plane is idle, do what would come next on a real cluster: start pods, or else retry
        evictions, or else end grace periods, or else retry everything.
        """
        self._deadline = time.monotonic() + PATIENCE
        while True:
            self._until_idle(kubelet)
            if not (kubelet.start_pods() or evict() or self._pass_time(kubelet) or self._retry_all(kubelet)):
                return

    def _until_idle(self, kubelet: ApiKubelet) -> None:
        """Wait until no object changes during three round trips to the controller manager, and no component has queued
        work.
        """
        quiet = 0
        while quiet < 3:
            if time.monotonic() > self._deadline:
                raise TargetError(f"the cluster did not settle within {PATIENCE} s")
            events = self._mirror.events
            acted = fakes.provision(self._api, self._mirror) | fakes.attach(self._api, self._mirror)
            acted |= kubelet.pace is Pace.HASTY and kubelet.start_pods()
            time.sleep(0.015)
            if not acted and events == self._mirror.events:
                self._echo()
            quiet = 0 if acted or events != self._mirror.events else quiet + 1
            if quiet == 2 and (self._controllers_behind() or self._scheduler_busy()):
                time.sleep(0.15)
                quiet = 1

    def _echo(self) -> None:
        """Edit a helper ReplicaSet, and wait until the controller manager has seen the edit.

        Unlike a fixed delay, this wait grows with the machine's load.
        """
        self._stamp += 1
        sent = self._api.request("PATCH", path_of(_ECHO), {"spec": {"minReadySeconds": self._stamp}})
        generation = sent["metadata"]["generation"]
        self._mirror.wait(
            CONTROLLERS, lambda: self._mirror.own("echo").get("status", {}).get("observedGeneration") == generation
        )

    def _controllers_behind(self) -> bool:
        for obj in self._mirror.of("Deployment", "ReplicaSet", "PodDisruptionBudget"):
            if obj["status"].get("observedGeneration") != obj["metadata"]["generation"]:
                return True
        if fakes.attachments_behind(self._mirror):
            return True
        pods = self._mirror.of("Pod")
        of_jobs = [pod for pod in pods if owner_of(pod).get("kind") == "Job"] + self._mirror.of("Job")
        if any(quota["status"].get("hard") != quota["spec"]["hard"] for quota in self._mirror.of("ResourceQuota")):
            return True
        return bool(of_jobs) and self._unchanged_for("jobs", of_jobs) < JOB_BATCH

    def _unchanged_for(self, name: str, value: object) -> float:
        if name not in self._seen or self._seen[name][0] != value:
            self._seen[name] = value, time.monotonic()
        return time.monotonic() - self._seen[name][1]

    def _unbound(self) -> list[Object]:
        return [pod for pod in self._mirror.of("Pod") if not (pod["spec"].get("nodeName") or fakes.is_over(pod))]

    def _scheduler_busy(self) -> bool:
        """Whether the scheduler's metrics show an unbound pod that is queued, backing off or being scheduled."""
        if not (unbound := self._unbound()):
            return False
        if (metrics := self._plane.ask(SCHEDULER, "/metrics")) is None and not self._plane.running(SCHEDULER):
            raise TargetError(f"{SCHEDULER} ended: {self._plane.last_words(SCHEDULER)}")
        queues = {name: float(count) for name, count in _QUEUE.findall(metrics or b"")}
        return queues.get(b"unschedulable", 0) + queues.get(b"gated", 0) != len(unbound)

    def _pass_time(self, kubelet: ApiKubelet) -> bool:
        """Move on to the end of the next grace period or Job back-off, and return whether there was one."""
        end, job = kubelet.next_end(), min(self._job_waits(), default=None)
        if job is not None and (end is None or kubelet.now + job < end):
            time.sleep(job)
            kubelet.now += job
        elif end is not None:
            self.outlast_back_offs()
            kubelet.end_pods(end)
        return job is not None or end is not None

    def outlast_back_offs(self) -> None:
        """Wait for the scheduler's back-offs to end, before virtual time jumps ahead.

        Otherwise a new pod could overtake a pod that is backing off.
        """
        if self._unbound():
            time.sleep(BACK_OFF)

    def _job_waits(self) -> list[float]:
        """Return the seconds to wait for each Job that is backing off. A Job's back-off passes in real time."""
        waits: list[float] = []
        for job in self._mirror.of("Job"):
            spec, uid = job["spec"], job["metadata"]["uid"]
            pods = [pod for pod in self._mirror.of("Pod") if owner_of(pod).get("uid") == uid]
            active = sum("deletionTimestamp" not in pod["metadata"] for pod in pods)
            wanted = min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
            ended = spec["suspend"] or any(fake_nodes.condition(job, each) for each in JOB_ENDS)
            # The status may lack failures: a policy can ignore them, and the API can refuse it during a back-off.
            lost = max(job["status"].get("failed", 0), self._mirror.lost[uid] + len(pods) - active)
            if lost and active < wanted and not ended:
                left = JOB_BACK_OFF * 2 ** (lost - 1) + JOB_BATCH - self._unchanged_for(uid, lost)
                if left > 0:
                    waits.append(min(left, 1))
                elif any(map(fakes.is_over, pods)):  # the Job controller has not removed the pod's finalizer yet
                    waits.append(1)
        return waits

    def _retry_all(self, kubelet: ApiKubelet) -> bool:
        """Force the retries that a real cluster would make minutes later, and return whether anything changed."""
        before = self._outline()
        if quotas := self._mirror.of("ResourceQuota"):
            # Only a restart recounts quota usage and retries ephemeral claims. The recount removes the dummy limit that
            # is set here, which shows when it is done.
            self._plane.stop(CONTROLLERS)
            for quota in quotas:
                self._api.request("PATCH", f"{path_of(quota)}/status", {"status": {"hard": {"count/secrets": "1"}}})
            self.start_controllers()
            self._until_idle(kubelet)
        self._stamp += 1
        claims = [each for each in self._mirror.of("PersistentVolumeClaim") if each["status"]["phase"] == "Pending"]
        for obj in (*self._mirror.of(*WORKLOADS[1:], "ReplicaSet"), *claims):
            try_request(self._api, "PATCH", path_of(obj), {"metadata": {"annotations": {"retry": str(self._stamp)}}})
        if self._unbound():
            self.start_scheduler()
        self._until_idle(kubelet)
        return self._outline() != before

    def _outline(self) -> object:
        """Return the state of pods and claims, to compare before and after the retries."""
        pods = [
            (pod["metadata"]["uid"], pod["metadata"].get("deletionTimestamp"), pod["spec"].get("nodeName"))
            for pod in self._mirror.of("Pod")
        ]
        return pods, [claim["status"]["phase"] for claim in self._mirror.of("PersistentVolumeClaim")]
