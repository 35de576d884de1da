"""Times `labctl scheduler serve` and kube-scheduler as each binds the same pods through a real API server."""

import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from benchmarks import real
from labctl.analysis.prediction import unbound
from labctl.common.errors import LabError
from labctl.kube.cluster import Cluster
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.config import default
from labctl.kube.objects.kinds import Object, key
from labctl.kube.versions.releases import DEFAULT
from labctl.scheduler.scheduler import Scheduler
from labctl.targets.base import MANIFESTS
from labctl.targets.local.cluster import LocalCluster
from labctl.targets.local.control_plane import ControlPlane

NAME = "racer"


class Race(NamedTuple):
    """The seconds that each scheduler took from its start until all pods were bound, and labctl's wrong placements."""

    labctl: float
    kube_scheduler: float
    strays: int  # the number of pods that labctl did not put on a highest-scoring node
    overcommitted: int  # the number of nodes whose pods request more than is allocatable


def race(objects: list[Object]) -> Race:
    """Run each scheduler on its own `local` cluster, with the API server's default limits and no client rate limit."""
    named = [obj | {"spec": obj["spec"] | {"schedulerName": NAME}} if obj["kind"] == "Pod" else obj for obj in objects]
    pending = sum(obj["kind"] == "Pod" for obj in objects)
    with _local() as plane:
        real.create(plane, objects, pending)
        theirs = _until_bound(plane, real.start(plane))
    with _local() as plane:
        real.create(plane, named, pending)
        started = time.monotonic()
        command = [sys.executable, "-m", "labctl", "scheduler", "serve", "--name", NAME, "--on", "local"]
        # In a session of its own, as kube-scheduler is, since Linux shares out a busy CPU by session.
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
            try:
                ours = _until_bound(plane, started)
                order = _decided(plane, pending, started)
            finally:
                process.terminate()
        api = plane.api()
        return Race(ours, theirs, *_judged(api.list("Node"), {key(pod): pod for pod in api.list("Pod")}, order))


@contextmanager
def _local() -> Iterator[ControlPlane]:
    """Start a cluster as `labctl local up` does, and stop its kube-scheduler."""
    with TemporaryDirectory() as folder, patch.dict(os.environ, LABCTL_STATE_DIR=folder):
        cluster = LocalCluster(DEFAULT)
        try:
            with cluster.up():
                cluster.files.remove(str(Path(MANIFESTS, f"{SCHEDULER}.yaml")))
                cluster.host.reconcile()
            yield cluster.plane
        finally:
            cluster.down()


def _until_bound(plane: ControlPlane, started: float) -> float:
    api = plane.api()
    while api.request("GET", "/api/v1/pods?fieldSelector=spec.nodeName%3D&resourceVersion=0&limit=1")["items"]:
        real.pause(started + real.TIMEOUT, "the pods to be bound")
    return time.monotonic() - started


def _decided(plane: ControlPlane, pending: int, started: float) -> list[str]:
    """Return the pods in the order of the scheduling decisions, taken from their Events, since bindings can be
    reordered.
    """
    api = plane.api()
    while len(events := [each for each in api.list("Event") if each["reason"] == "Scheduled"]) < pending:
        real.pause(started + real.TIMEOUT, "the Events")
    if others := {each["reportingComponent"] for each in events} - {NAME}:
        raise LabError(f"pods were bound by {', '.join(others)}")
    about = (each["involvedObject"] for each in sorted(events, key=lambda each: each["eventTime"]))
    return [f"{pod['namespace']}/{pod['name']}" for pod in about]


def _judged(nodes: list[Object], pods: dict[str, Object], order: list[str]) -> tuple[int, int]:
    """Replay the decisions, and count the pods that are not on a best node and the nodes that are overcommitted."""
    waiting = [each | {"spec": each["spec"] | {"schedulerName": ""}} for each in map(unbound, pods.values())]
    cluster = Cluster.of([*nodes, *waiting], DEFAULT)
    model, strays = Scheduler(cluster, default(DEFAULT), DEFAULT), 0
    asked: Counter[tuple[str, str]] = Counter()
    for name in order:
        node = pods[name]["spec"]["nodeName"]
        strays += node not in model.explain(name).best
        asked.update({(node, what): n for what, n in (cluster.pods[name].template.requests | Counter(pods=1)).items()})
        model.place(name, node)
    return strays, len({node for (node, what), n in asked.items() if n > cluster.nodes[node].allocatable[what]})
