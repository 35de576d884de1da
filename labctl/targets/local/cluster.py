"""Starts and removes the user's local clusters, one for each release. They keep running between labctl commands."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from labctl.common import paths
from labctl.common.errors import InputError, TargetError
from labctl.common.progress import SILENT, Progress
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.versions import releases
from labctl.kube.versions.releases import Release
from labctl.targets.fakes import manifests, stored
from labctl.targets.local import binaries, kubelet
from labctl.targets.local.control_plane import CONTROLLERS, ETCD, NAMES, ControlPlane
from labctl.targets.local.files import FolderFiles

PATIENCE = 30


class LocalSummary(Struct):
    """What `labctl local up` reports about a running cluster."""

    version: str
    server: str
    kubeconfig: str
    kubectl: str
    folder: str
    pids: dict[str, int]


class Removed(Struct):
    """What `labctl local down` reports about one cluster: its version, and the processes that were stopped."""

    version: str
    ended: list[str]


class LocalCluster:
    """The local cluster of one Kubernetes release, whether or not it is running."""

    def __init__(self, release: Release, progress: Progress = SILENT, own: binaries.Own | None = None) -> None:
        binaries.check_platform()
        self.plane = ControlPlane(_home() / release.name, release, own=own)
        self.host = kubelet.LocalHost(self.plane, progress)
        self.files = self.host.folder
        self._progress = progress

    @contextmanager
    def up(self) -> Iterator[None]:
        """Start any component that is not running, and hold the cluster's lock.

        The cluster keeps running afterwards.
        """
        self.plane.programs(self._progress)
        with self._lock():
            self.plane.check_programs()
            self._start()
            yield

    def _lock(self) -> BinaryIO:
        return stored.lock(Path(f"{self.plane.folder}.lock"), "the local cluster", PATIENCE)

    def _start(self) -> None:
        """Start the missing processes. API objects and the host's files are kept from before, even after a reboot."""
        plane = self.plane
        if not plane.running(ETCD):
            self._stop()
            plane.prepare()
            if not self.files.root.exists():
                self._create_host_files()
            self.files.replace(manifests.SCHEDULER_KUBECONFIG, plane.kubeconfig.read_bytes())
            plane.start(ETCD)
        self.host.reconcile()
        if not plane.running(ETCD):
            self._stop()
            raise TargetError(f"etcd exited: {plane.last_words(ETCD)}\nRun `labctl local down` to start over.")
        if plane.running(APISERVER):
            plane.wait_ready(APISERVER)
            with self.host.process_lock():
                if not plane.running(CONTROLLERS):
                    plane.start(CONTROLLERS)
        if not kubelet.running_process(plane):
            kubelet.start(plane)

    def _stop(self) -> None:
        kubelet.stop(self.plane)  # Stop the fake kubelet first, or it would restart the other processes.
        self.plane.stop()

    def problems(self) -> list[str]:
        """Return a line for kube-apiserver and for kube-scheduler if that component is not running."""
        found = {name: self.host.component(name) for name in (APISERVER, SCHEDULER)}
        return [
            f"{name} is {now.state}" + (now.cause and f": {now.cause}")
            for name, now in found.items()
            if now.state != "running"
        ]

    def summary(self) -> LocalSummary:
        plane = self.plane
        processes = {name: plane.process(name) for name in NAMES} | {kubelet.KUBELET: kubelet.running_process(plane)}
        pids = {name: process.pid for name, process in processes.items() if process}
        kubectl = shutil.which("kubectl", path=plane.programs()) or "kubectl"
        return LocalSummary(plane.version, plane.server, str(plane.kubeconfig), kubectl, str(plane.folder), pids)

    def down(self) -> Removed:
        """Stop the cluster's processes, and delete its folder."""
        with self._lock():
            ran = [name for name in NAMES if self.plane.running(name)]
            ran += [kubelet.KUBELET] * bool(kubelet.running_process(self.plane))
            removed = Removed(self.plane.version, ran)
            self._stop()
            if self.plane.folder.exists():
                shutil.rmtree(self.plane.folder)
        return removed

    def _create_host_files(self) -> None:
        staged = FolderFiles(self.plane.folder / "new-host")
        for path, data in manifests.stock(self.plane.release).items():
            staged.replace(path, data)
        staged.make_folder("/root")
        staged.root.rename(self.files.root)


def _home() -> Path:
    return paths.state_dir() / "local"


def existing() -> list[Release]:
    """Return the releases that have a local cluster."""
    return [releases.named(folder.name) for folder in sorted(_home().glob("1.[0-9][0-9]")) if folder.is_dir()]


def chosen(kube_version: str | None, folder: Path | None, progress: Progress = SILENT) -> LocalCluster:
    """Return the cluster that --kube-version and --binaries select. With neither, prefer one made with --binaries."""
    if folder:
        own = binaries.own(folder, kube_version)
        return LocalCluster(own.release, progress, own)
    made = [] if kube_version else [each for each in existing() if LocalCluster(each).plane.own]
    if len(made) > 1:
        names = " and ".join(release.name for release in made)
        raise InputError(f"There are local clusters of {names}, made with --binaries. Choose one with --kube-version.")
    return LocalCluster(made[0] if made else releases.named(kube_version), progress)


def take_down(unwanted: Iterable[Release]) -> list[Removed]:
    return [cluster.down() for cluster in map(LocalCluster, unwanted) if cluster.plane.folder.exists()]
