"""The local cluster's fake kubelet, a background process that keeps working between labctl commands.

It restarts a component whose manifest has changed or whose process has died, marks bound pods as running, and finishes
deleting terminating pods. It exits when etcd does.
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
from labctl.targets.fake_nodes import is_unreachable
from labctl.targets.fakes import stored
from labctl.targets.fakes.kubelet import KubeletHost
from labctl.targets.local.control_plane import ETCD, ControlPlane
from labctl.targets.local.files import FolderFiles
from labctl.targets.local.processes import Process, spawn
from labctl.targets.local.runtime import LocalRuntime
from labctl.targets.staticpods import static_pods

KUBELET = "kubelet"
PERIOD = 0.4  # seconds between checks of the manifests
BACK_OFF = 10  # seconds before a dead component is restarted, like a real kubelet's first back-off
PATIENCE = 300  # seconds to wait for a restart that another process is making


class LocalHost(KubeletHost):
    """The local cluster's control-plane host. labctl and the fake kubelet both start processes, under one lock."""

    def __init__(self, plane: ControlPlane, progress: Progress = SILENT) -> None:
        self.folder = FolderFiles(plane.folder / "host")
        super().__init__("cp", self.folder, LocalRuntime(plane, self.folder, progress))
        self._plane = plane
        self._acted_on = plane.folder / "manifests.json"

    def component(self, name: str) -> Component:
        with self.process_lock():
            return super().component(name)

    def reconcile(self) -> None:
        with self.process_lock():
            write_atomically(self._acted_on, self.digests())
            super().reconcile()

    def kill(self, name: str) -> None:
        with self.process_lock():
            super().kill(name)

    def digests(self) -> bytes:
        """Return the digest of each static pod manifest, as JSON."""
        return msgspec.json.encode({name: pod.digest for name, pod in static_pods(self.files).items()}, order="sorted")

    def has_acted_on(self, digests: bytes) -> bool:
        """Whether the last reconcile saw the manifests with these digests."""
        return self._acted_on.exists() and self._acted_on.read_bytes() == digests

    def all_run(self) -> bool:
        """Whether every component that has a manifest is running."""
        return all(map(self._plane.running, static_pods(self.files).keys() & {APISERVER, SCHEDULER}))

    @contextmanager
    def process_lock(self) -> Iterator[None]:
        """Hold the lock under which processes are started and stopped."""
        with stored.lock(self._plane.folder / "kubelet.lock", "the local cluster's processes", PATIENCE):
            yield


def running_process(plane: ControlPlane) -> Process | None:
    """Return the fake kubelet's process, or None if it is not running."""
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
    """Stop the fake kubelet. Wait for any restart to finish first, so that no process is left unrecorded."""
    if process := running_process(plane):
        with LocalHost(plane).process_lock():
            process.end()


def _serve(plane: ControlPlane) -> None:
    """Run the fake kubelet until etcd exits."""
    from labctl.targets.local.api import FakeKubeletApi, seconds_to_terminate

    api = FakeKubeletApi(plane.server, plane.tls(), grace_period=0)

    def follow(path: str, sync: Callable[[Object], object]) -> None:
        while True:
            with suppress(LabError):  # The API server is unreachable while it restarts.
                for event in api.watch(f"{path}?watch=true"):
                    if event["type"] in ("ADDED", "MODIFIED"):
                        sync(event["object"])
            time.sleep(PERIOD)

    def sync(pod: Object) -> None:
        if seconds := seconds_to_terminate(pod):
            Timer(seconds + 0.01, sync_later, (pod,)).start()
        else:
            api.sync_pod(pod)

    def sync_later(pod: Object) -> None:
        with suppress(LabError):
            api.sync_pod(pod)

    unreachable: set[str] = set()

    def sync_node(node: Object) -> None:
        name = api.follow_cordon(node)["metadata"]["name"]
        if is_unreachable(node):
            unreachable.add(name)
        elif name in unreachable:  # Its terminating pods can now be removed.
            api.sync_pods()
            unreachable.remove(name)

    Thread(target=follow, args=("/api/v1/pods", sync), daemon=True).start()
    Thread(target=follow, args=("/api/v1/nodes", sync_node), daemon=True).start()
    _keep_components(plane)


def _keep_components(plane: ControlPlane) -> None:
    """Restart a component when its manifest changes, or BACK_OFF seconds after it dies."""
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
