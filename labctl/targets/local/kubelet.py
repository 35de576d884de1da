"""The local cluster's resident stand-in for the kubelets, which works between labctl's commands.

It restarts a component whose manifest has changed or whose process has died, starts the pods that are bound, and lets
deleted ones go. It is a process of its own, and ends with etcd.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread, Timer

import msgspec

from labctl.common import paths
from labctl.common.errors import LabError
from labctl.common.progress import SILENT, Progress
from labctl.common.writing import write_atomically
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.kube.versions import releases
from labctl.targets.base import Component
from labctl.targets.fakes import stored
from labctl.targets.fakes.kubelet import KubeletHost
from labctl.targets.local.control_plane import ETCD, ControlPlane
from labctl.targets.local.files import FolderFiles
from labctl.targets.local.processes import Process, spawn
from labctl.targets.local.runtime import LocalRuntime
from labctl.targets.staticpods import static_pods

KUBELET = "kubelet"
PERIOD = 0.4  # seconds between looks at the manifests
BACK_OFF = 10  # seconds before a dead component is started again, as a kubelet's first wait is
PATIENCE = 300  # seconds to wait for a restart that another process is making


class LocalHost(KubeletHost):
    """labctl and the resident kubelet both start processes, and take turns."""

    def __init__(self, plane: ControlPlane, progress: Progress = SILENT) -> None:
        self.folder = FolderFiles(plane.folder / "host")
        super().__init__("cp", self.folder, LocalRuntime(plane, self.folder, progress))
        self._plane = plane
        self._acted_on = plane.folder / "manifests.json"

    def component(self, name: str) -> Component:
        with self.turn():
            return super().component(name)

    def reconcile(self) -> None:
        with self.turn():
            write_atomically(self._acted_on, self.digests())
            super().reconcile()

    def kill(self, name: str) -> None:
        with self.turn():
            super().kill(name)

    def digests(self) -> bytes:
        return msgspec.json.encode({name: pod.digest for name, pod in static_pods(self.files).items()}, order="sorted")

    def has_acted_on(self, digests: bytes) -> bool:
        return self._acted_on.exists() and self._acted_on.read_bytes() == digests

    def all_run(self) -> bool:
        return all(map(self._plane.running, static_pods(self.files).keys() & {APISERVER, SCHEDULER}))

    @contextmanager
    def turn(self) -> Iterator[None]:
        with stored.lock(self._plane.folder / "kubelet.lock", "the local cluster's processes", PATIENCE):
            yield


def resident(plane: ControlPlane) -> Process | None:
    """None unless it is alive."""
    with suppress(OSError, msgspec.DecodeError):
        process = msgspec.json.decode((plane.folder / f"{KUBELET}.json").read_bytes(), type=Process)
        return process if process.alive() else None
    return None


def start(plane: ControlPlane) -> None:
    environment = {name: value for name, value in os.environ.items() if name.startswith("LABCTL_")} | {
        "LABCTL_STATE_DIR": str(paths.state_dir()),
        "LABCTL_CACHE_DIR": str(paths.cache_dir()),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    command = [sys.executable, "-m", __name__, str(plane.folder), plane.release.name]
    process = spawn(command, plane.folder, plane.log_path(KUBELET), environment)
    write_atomically(plane.folder / f"{KUBELET}.json", msgspec.json.encode(process))


def stop(plane: ControlPlane) -> None:
    """Not in the middle of a restart, which could leave a process that nobody has noted."""
    if process := resident(plane):
        with LocalHost(plane).turn():
            process.end()


def _serve(plane: ControlPlane) -> None:
    from labctl.targets.local.api import TendingApi, lingers

    api = TendingApi(plane.server, plane.tls(), grace_period=0)

    def follow(path: str, tend: Callable[[Object], object]) -> None:
        while True:
            with suppress(LabError):  # the API is away while it restarts
                for event in api.watch(f"{path}?watch=true"):
                    if event["type"] in ("ADDED", "MODIFIED"):
                        tend(event["object"])
            time.sleep(PERIOD)

    def tend(pod: Object) -> None:
        if seconds := lingers(pod):
            Timer(seconds + 0.01, tend_later, (pod,)).start()
        else:
            api.tend_pod(pod)

    def tend_later(pod: Object) -> None:
        with suppress(LabError):
            api.tend_pod(pod)

    Thread(target=follow, args=("/api/v1/pods", tend), daemon=True).start()
    Thread(target=follow, args=("/api/v1/nodes", api.follow_cordon), daemon=True).start()
    _keep_components(plane)


def _keep_components(plane: ControlPlane) -> None:
    host = LocalHost(plane)
    earlier, healthy = b"", time.monotonic()
    while plane.running(ETCD):
        try:
            digests = host.digests()
            if host.all_run():
                healthy = time.monotonic()
            # An editor may save in two writes, so a change counts once it has been seen twice.
            if digests == earlier and (not host.has_acted_on(digests) or time.monotonic() - healthy > BACK_OFF):
                healthy = time.monotonic()
                host.reconcile()
            earlier = digests
        except LabError as error:
            print(error, flush=True)
        time.sleep(PERIOD)


if __name__ == "__main__":
    _serve(ControlPlane(Path(sys.argv[1]), releases.named(sys.argv[2])))
