"""The local cluster as a Target."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack, closing

from labctl.common.errors import TargetError
from labctl.common.progress import SILENT, Progress
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import DEFAULT
from labctl.targets.fake_nodes import replace_all
from labctl.targets.local.api import FakeKubeletApi, FakeKubeletClock
from labctl.targets.local.cluster import LocalCluster
from labctl.targets.local.control_plane import ETCD
from labctl.targets.rest import RealClock, RestApi

WATCH_LAG = 0.2  # seconds for the scheduler to see new nodes, since it watches nodes and pods separately


class LocalTarget:
    """The local cluster, which always has one control-plane host. With `read_only`, its client does no kubelet work."""

    name = "local"
    disposable = True
    built_from = None

    def __init__(self, cluster: LocalCluster, held: ExitStack, read_only: bool) -> None:
        plane = cluster.plane
        self.release, self.version, self.hosts = plane.release, plane.version, [cluster.host]
        api = plane.api() if read_only else FakeKubeletApi(plane.server, plane.tls(), grace_period=0)
        self.api: RestApi = held.enter_context(closing(api))
        self.clock = FakeKubeletClock(api) if isinstance(api, FakeKubeletApi) else RealClock()
        self._held = held.pop_all()

    def set_nodes(self, nodes: Sequence[Object]) -> None:
        if replace_all(self.api, nodes):
            self.clock.sleep(WATCH_LAG)

    def close(self) -> None:
        self._held.close()


def open_local(cluster: LocalCluster, progress: Progress = SILENT, *, read_only: bool = False) -> LocalTarget:
    """Open the local cluster. Unless `read_only`, start it if needed, and hold its lock until the target is closed."""
    release = cluster.plane.release
    with ExitStack() as held:
        if not read_only:
            held.enter_context(cluster.up())
            for problem in cluster.problems():  # Not an error: the user needs this target to fix the problem.
                progress.note(problem)
        elif not cluster.plane.running(ETCD):
            option = "" if release == DEFAULT else f" --kube-version {release.name}"
            option = f" --binaries {shlex.quote(own.folder)}" if (own := cluster.plane.own) else option
            raise TargetError(f"The local cluster is not running. Start it with: labctl local up{option}")
        return LocalTarget(cluster, held, read_only)
