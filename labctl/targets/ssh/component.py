"""What a kubelet runs for a static pod, from what it leaves on the host. No runtime's own tool is needed, nor the API.

For each container that it starts, a kubelet makes a link in /var/log/containers. The link's name has the container's
id, which is also in its processes' cgroups; its time is the start; and it points to the log, in a folder named by the
pod's UID. That UID is a hash of the manifest, which the mirror pod repeats beside the manifest's annotations.
It is in the cgroups of the pod's sandbox too.
"""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from labctl.common.errors import TargetError
from labctl.kube.component.descriptor import NAMESPACE
from labctl.kube.component.startup import REVISION
from labctl.kube.objects.kinds import Object
from labctl.targets import staticpods
from labctl.targets.base import MANIFESTS, Component
from labctl.targets.ssh.shell import RootShell

SETTLED = 120  # seconds; ample for a kubelet to notice a manifest (20), stop the old pod (30) and start the new one
MAX_LOG = 16 << 20
BACK_OFF = "the kubelet is backing off from a container that ran before the manifest was written"

_CANNOT_START = re.compile(r"Err(or)?|ImagePullBackOff|InvalidImageName")
_FATAL = re.compile(r'^(Error|error|panic):|^F\d{4} |"command failed"')

# Prints fields that each end in NUL: the time, then rows that each start with their kind.
# Times come from find, since uutils' stat can give whole seconds.
_LOOK = r"""
date +%s.%N | tr '\n' '\0'
for file in "$3"/*; do
  if [ -f "$file" ] && grep -qsF -e "$1" "$file"; then find -L "$file" -printf 'manifest %C@ %p\0'; fi
done
for link in /var/log/containers/"$1-$2"_kube-system_"$1"-*.log; do
  log=$(readlink "$link") || continue
  uid=${log%/*/*}
  if grep -qsF -e "pod${uid##*_}" /proc/[0-9]*/cgroup; then printf 'sandbox %s\0' "$log"; fi
done
link=$(ls -td /var/log/containers/"$1-$2"_kube-system_"$1"-*.log 2>/dev/null | head -n 1)
log=$(readlink "$link") && started=$(find "$link" -printf %T@) || exit 0
id=${link##*-}; id=${id%.log}
printf 'container %s %s %s\0' "$started" "$id" "$log"
for file in $(grep -lsF -e "$id" /proc/[0-9]*/cgroup); do
  printf 'process %s\0' "$(tr '\0' ' ' 2>/dev/null <"${file%cgroup}cmdline")"
done
"""
# A runtime's own monitor can be in a cgroup with the container's id too, so the process's name must match.
_KILL = r"""
for file in $(grep -lsF -e "$1" /proc/[0-9]*/cgroup); do
  pid=${file#/proc/}; pid=${pid%/cgroup}
  if [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = "$2" ]; then kill -9 "$pid"; fi
done
"""
_LOG = """for file in "$1".*[0-9z] "$1"; do [ ! -f "$file" ] || gzip -dcf "$file"; done | tail -c "$2" """


class Manifest(NamedTuple):
    changed: float
    revision: str | None


class StaticContainer(NamedTuple):
    started: float
    id: str
    log: str
    command: str  # empty once it has ended

    @property
    def pod_uid(self) -> str:
        return self.log.rsplit("/", 2)[0].rpartition("_")[2]

    def address(self, default_port: int) -> str:
        """Where it serves, as seen from its host."""
        flags = dict(re.findall(r" --(bind[-_]address|secure[-_]port)[= ](\S+)", self.command.replace("_", "-")))
        host = flags.get("bind-address", "0.0.0.0")
        host = {"0.0.0.0": "127.0.0.1", "::": "127.0.0.1"}.get(host, host)
        return f"{f'[{host}]' if ':' in host else host}:{flags.get('secure-port', default_port)}"


class Sighting(NamedTuple):
    now: float
    manifest: Manifest | None
    container: StaticContainer | None
    in_sandbox: str = ""  # the log of a container whose pod is up, whether or not it runs itself


class SshComponent:
    def __init__(self, name: str, node: str, shell: RootShell, mirror: Callable[[str], Object | None]) -> None:
        self._name = name
        self._node = node
        self._shell = shell
        self._mirror = mirror
        self._manifests: dict[str, Manifest | None] = {}  # by time and path
        self._revisions: dict[str, str | None] = {}  # by pod UID

    def look(self) -> Sighting:
        said = self._shell.run(f"look at {self._name}", _LOOK, self._name, self._node, MANIFESTS) or b""
        now, *lines = said.decode(errors="surrogateescape").split("\0")
        rows = [line.partition(" ")[::2] for line in lines]
        manifests = [found for kind, row in rows if kind == "manifest" and (found := self._manifest(row))]
        command = " ".join(row for kind, row in rows if kind == "process").strip()
        container = None
        if row := dict(rows).get("container"):
            started, container_id, log = row.split(" ", 2)
            container = StaticContainer(float(started), container_id, log, command)
        manifest = max(manifests, key=lambda manifest: manifest.changed, default=None)
        return Sighting(float(now), manifest, container, dict(rows).get("sandbox", ""))

    def state(self, seen: Sighting) -> Component:
        now, manifest, container, in_sandbox = seen
        if container is None or (manifest is None and not container.command):
            return self._awaited(manifest) if manifest else Component("absent")
        # A container from before the manifest's last change may be one that the kubelet is replacing.
        current = manifest is None or container.started > manifest.changed or now > manifest.changed + SETTLED
        uid = container.pod_uid
        if uid not in self._revisions:
            self._learn(container, manifest)
        revision = self._revisions.get(uid, manifest and manifest.revision)
        if container.command:
            if current or uid in self._revisions:
                return Component("running", revision, container.id)
            return Component("starting")  # It runs, but nothing tells for which manifest.
        assert manifest
        if in_sandbox and (container.started < manifest.changed or revision != manifest.revision):
            return Component("starting", manifest.revision, cause=BACK_OFF, held_by=in_sandbox)
        if current and revision == manifest.revision:
            return Component("crashed", revision, container.id, last_words(self.log(container, 1 << 16)))
        return self._awaited(manifest)

    def log(self, container: StaticContainer, limit: int = MAX_LOG) -> str:
        said = self._shell.run(f"read the log of {self._name}", _LOG, container.log, str(limit)) or b""
        return plain_log(said.decode(errors="replace"))

    def kill(self, container: StaticContainer) -> None:
        self._shell.run(f"kill {self._name}", _KILL, container.id, self._name)

    def _learn(self, container: StaticContainer, manifest: Manifest | None) -> None:
        annotations = self._mirror_pod().get("metadata", {}).get("annotations", {})
        if annotations.get("kubernetes.io/config.hash") == container.pod_uid:
            self._revisions[container.pod_uid] = annotations.get(REVISION)
        elif manifest and container.started > manifest.changed:
            self._revisions[container.pod_uid] = manifest.revision

    def _awaited(self, manifest: Manifest) -> Component:
        """A container that cannot even be started leaves no log. Only the mirror pod can tell why."""
        pod = self._mirror_pod()
        if pod.get("metadata", {}).get("annotations", {}).get(REVISION) == manifest.revision:
            for status in pod.get("status", {}).get("containerStatuses", []):
                why = status["state"].get("waiting") or status["state"].get("terminated") or {}
                if why.get("message") and _CANNOT_START.search(why.get("reason", "")):
                    return Component("crashed", manifest.revision, cause=f"{why['reason']}: {why['message']}")
        return Component("starting", manifest.revision)

    def _mirror_pod(self) -> Object:
        try:
            return self._mirror(f"{self._name}-{self._node}") or {}
        except TargetError:
            return {}

    def _manifest(self, row: str) -> Manifest | None:
        """None for a file that only mentions the component, or that the kubelet cannot read either."""
        if row not in self._manifests:
            changed, path = row.split(" ", 1)
            data = self._shell.run(f"read {path}", 'cat "$1" || true', path) or b""
            defined = staticpods.defined_by(data)
            self._manifests[row] = None
            if defined and defined.pod == f"{NAMESPACE}/{self._name}":
                self._manifests[row] = Manifest(float(changed), defined.revision)
        return self._manifests[row]


def plain_log(stored: str) -> str:
    """As the process wrote it, from the runtime's file: CRI's lines, or Docker's JSON."""
    pieces = []
    for line in stored.split("\n")[:-1]:
        if found := re.match(r"\S+ std(?:out|err) ([FP]) ", line):
            pieces.append(line[found.end() :] + ("\n" if found[1] == "F" else ""))
        elif line.startswith('{"log":'):
            pieces.append(json.loads(line)["log"])
    return "".join(pieces)


def last_words(log: str) -> str:
    """The line that gives the cause. A usage text or a stack trace can follow it."""
    lines = [line for line in log.splitlines() if line.strip()]
    return next(filter(_FATAL.search, reversed(lines)), lines[-1] if lines else "it ended without a word")
