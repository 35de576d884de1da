"""Access to a control-plane host's files and static pods, through its root shell."""

import builtins
import stat
from collections.abc import Callable
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from labctl.common.errors import TargetError
from labctl.kube.component.descriptor import APISERVER, COMPONENTS, SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.targets.base import ROOT_ONLY, Access, Component, FileInfo
from labctl.targets.kubeadm import identity
from labctl.targets.kubeadm.component import StaticPodProbe
from labctl.targets.kubeadm.shell import NOTHING, RootShell
from labctl.targets.kubeadm.transport import ForwardingOff, Transport
from labctl.targets.kubeconfig.context import Context
from labctl.targets.rest import RestApi

_LIST = f"""[ -d "$1" ] || exit {NOTHING}; find "$1/" -mindepth 1 -maxdepth 1 -printf '%f\\0'"""
_STAT = f"""[ -e "$1" ] || [ -L "$1" ] || exit {NOTHING}; stat -c '%f %u %g' "$1" """
_READ = f"""[ -f "$1" ] || exit {NOTHING}; cat "$1" """
_REMOVE = """if [ -d "$1" ] && [ ! -L "$1" ]; then rmdir --ignore-fail-on-non-empty "$1"; else rm -f "$1"; fi"""

# A file is first written to a temporary name and flushed to disk. The temporary file is in the destination folder,
# because a rename cannot cross file systems. Its name starts with a dot, because the kubelet reads every other file in
# manifests/ as a pod. Without -d, the sync of uutils would flush every file on the machine.
_STAGE = """
folder=${1%/*}/
mkdir -p "$folder"
staged=$(mktemp "$folder.labctl-XXXXXXXX")
trap 'rm -f "$staged"' EXIT
trap 'exit 1' HUP INT TERM PIPE
[ ! -f "$1" ] || cp --attributes-only --preserve=all "$1" "$staged" || true  # keeps any ACLs and SELinux labels
cat >"$staged"; chown "$3" "$staged"; chmod "$2" "$staged"; sync -d "$staged"
"""
_REPLACE = _STAGE + """mv -fT "$staged" "$1"; sync -d "$folder" """
_CREATE = f"""{_STAGE}
ln -T "$staged" "$1" || {{ [ -e "$1" ] || [ -L "$1" ] && exit {NOTHING}; exit 1; }}
sync -d "$folder"
"""


class KubeadmHost:
    """The Host interface for a real control-plane host, over any transport."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.name, self.manual = transport.name, transport.manual
        self.shell = RootShell(transport)
        # KubeadmTarget.prepare sets these two, once it has read from the hosts how to reach the API server.
        self.admin: Context
        self.mirror: Callable[[str], Object | None]
        self._pods: dict[str, StaticPodProbe] = {}
        self._endpoints: dict[str, RestApi] = {}  # by address; kept open, since a new connection may cost a process

    @cached_property
    def facts(self) -> identity.Facts:
        return identity.facts(self.shell)

    @property
    def state_folder(self) -> str:
        return self.facts.state_folder

    def node_name(self) -> str:
        return self.facts.node

    def await_network(self) -> None:
        """Return once the host answers, after waiting through an outage if there is one."""
        self.shell.run("get an answer", "true")

    def list(self, folder: str) -> builtins.list[str]:
        names = self._run("list", _LIST, folder) or b""
        return sorted(names.decode(errors="surrogateescape").split("\0")[:-1])

    def stat(self, path: str) -> FileInfo | None:
        if (said := self._run("look at", _STAT, path)) is None:
            return None
        raw, uid, gid = said.split()
        mode = int(raw, 16)
        access = Access(stat.S_IMODE(mode), int(uid), int(gid))
        return FileInfo("link" if stat.S_ISLNK(mode) else "folder" if stat.S_ISDIR(mode) else "file", access)

    def read(self, path: str) -> bytes | None:
        return self._run("read", _READ, path)

    def create(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> bool:
        interruptions = self.shell.interruptions
        created = self._write(_CREATE, path, data, access)
        # After a lost connection, the second attempt may have found the file that the first attempt created.
        return created or (self.shell.interruptions > interruptions and self.read(path) == data)

    def replace(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> None:
        self._write(_REPLACE, path, data, access)

    def remove(self, path: str) -> None:
        self._run("remove", _REMOVE, path)

    def component(self, name: str) -> Component:
        pod = self._pod(name)
        seen = pod.look()
        found = pod.state(seen)
        if name == APISERVER and found.state == "running" and seen.container:
            ready = self._get(seen.container.address(COMPONENTS[name].port), COMPONENTS[name].health) == "ok"
            return found if ready else replace(found, state="starting")
        return found

    def log(self, name: str) -> str:
        container = self._pod(name).look().container
        return self._pod(name).log(container) if container else ""

    def configz(self) -> Object | None:
        answer = self._get_from_scheduler("/configz")
        return answer if isinstance(answer, dict) else None

    def metrics(self) -> str | None:
        answer = self._get_from_scheduler("/metrics")
        return answer if isinstance(answer, str) else None

    def kill(self, name: str) -> None:
        if container := self._pod(name).look().container:
            self._pod(name).kill(container)

    def close(self) -> None:
        for endpoint in self._endpoints.values():
            endpoint.close()
        self.transport.close()

    def _get_from_scheduler(self, path: str) -> Any:
        container = self._pod(SCHEDULER).look().container
        return (
            self._get(container.address(COMPONENTS[SCHEDULER].port), path) if container and container.command else None
        )

    def _get(self, address: str, path: str) -> Any:
        if address not in self._endpoints:
            self._endpoints[address] = self.admin.endpoint(address, self.transport.dial)
        try:
            return self._endpoints[address].request("GET", path)
        except ForwardingOff:
            raise
        except TargetError:
            return None

    def _pod(self, name: str) -> StaticPodProbe:
        if name not in self._pods:
            self._pods[name] = StaticPodProbe(name, self.node_name(), self.shell, self.mirror)
        return self._pods[name]

    def _write(self, script: str, path: str, data: bytes, access: Access) -> bool:
        return (
            self._run("write", script, path, f"{access.mode:o}", f"+{access.uid}:+{access.gid}", data=data) is not None
        )

    def _run(self, verb: str, script: str, path: str, *args: str, data: bytes = b"") -> bytes | None:
        if not path.startswith("/") or "\0" in path:
            raise TargetError(f"cannot {verb} {path!r} on {self.name}: it is not an absolute path")
        return self.shell.run(f"{verb} {path}", script, path, *args, data=data)
