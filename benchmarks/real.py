"""Measures how long the real scheduler takes for a workload, with no API rate limits."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from labctl.common.errors import TargetError
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import named
from labctl.targets.local.control_plane import CONTROLLERS, ControlPlane

UNLIMITED_API = (
    "--enable-priority-and-fairness=false",
    "--max-requests-inflight=0",
    "--max-mutating-requests-inflight=0",
)
POLL = 0.2
QUIET = 3  # seconds without a new placement, after which unschedulable pods are assumed to stay so
TIMEOUT = 1800


class Result(NamedTuple):
    seconds: float
    placed: int


def schedule(objects: list[Object], pending: int) -> Result:
    """Time kube-scheduler from its start until each of the `pending` pods is placed or stays unschedulable."""
    with TemporaryDirectory() as folder, ControlPlane(Path(folder), named("1.34"), UNLIMITED_API) as plane:
        create(plane, objects, pending)
        started = start(plane)
        plane.wait_ready(SCHEDULER)
        return _watch(plane, pending, started)


def start(plane: ControlPlane) -> float:
    """Start kube-scheduler, and return its start time on the monotonic clock."""
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 100_000, "burst": 100_000},
        "leaderElection": {"leaderElect": False},
    }
    (path := plane.folder / "scheduler.json").write_bytes(msgspec.json.encode(config))
    started = time.monotonic()
    plane.start(SCHEDULER, [f"--config={path}"])
    return started


def create(plane: ControlPlane, objects: list[Object], pending: int) -> None:
    api = plane.api()
    with ThreadPoolExecutor(4) as pool:
        for kind in dict.fromkeys(obj["kind"] for obj in objects):
            list(pool.map(api.create, (obj for obj in objects if obj["kind"] == kind)))
    if sum(obj["kind"] == "Pod" and "nodeName" not in obj["spec"] for obj in objects) < pending:
        plane.start(CONTROLLERS)
        deadline = time.monotonic() + TIMEOUT
        while sum(each["status"].get("replicas", 0) for each in api.list("Deployment")) < pending:
            pause(deadline, "the Deployments' pods")
        plane.stop(CONTROLLERS)


def _watch(plane: ControlPlane, pending: int, started: float) -> Result:
    answered = None
    while True:
        metrics = (plane.ask(SCHEDULER, "/metrics") or b"").decode()
        elapsed = time.monotonic() - started
        placed = _metric(metrics, 'scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"}')
        refused = _metric(metrics, 'scheduler_pending_pods{queue="unschedulable"}')
        if answered and answered.placed != placed:
            answered = None
        if placed + refused >= pending:
            answered = answered or Result(elapsed, placed)
            if placed == pending or elapsed - answered.seconds > QUIET:
                return answered
        pause(started + TIMEOUT, "the scheduler")


def _metric(metrics: str, name: str) -> int:
    found = re.search(rf"^{re.escape(name)} (\S+)", metrics, re.MULTILINE)
    return int(float(found[1])) if found else 0


def pause(deadline: float, what: str) -> None:
    if time.monotonic() > deadline:
        raise TargetError(f"gave up after {TIMEOUT} s of waiting for {what}")
    time.sleep(POLL)
