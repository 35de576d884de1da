"""Works out the state of a static pod from the files that the kubelet leaves on the host, without crictl or the API.

The kubelet creates a symlink in /var/log/containers for each container that it starts:

- The link's name contains the container id, which also appears in the cgroups of the container's processes.
- The link's modification time is the time when the container started.
- The link points to the log, in a folder named after the pod's UID. The UID also appears in the sandbox's cgroups.

A static pod's UID is a hash of its manifest. The mirror pod shows that hash together with the manifest's annotations.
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
from labctl.targets.kubeadm.shell import RootShell

SETTLED = 120  # seconds; enough for a kubelet to notice a manifest (20), stop the old pod (30) and start the new one
MAX_LOG = 16 << 20
BACK_OFF = "the kubelet is backing off from a container that ran before the manifest was written"

_CANNOT_START = re.compile(r"Err(or)?|ImagePullBackOff|InvalidImageName")
_FATAL = re.compile(r'^(Error|error|panic):|^F\d{4} |"command failed"')

# This script prints NUL-terminated fields: the current time, and then rows that each start with a word for their type.
# It gets times from find, because the stat of uutils can round to whole seconds.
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
# The container runtime's monitor can also be in a cgroup with the container's id, so the process name must match too.
_KILL = r"""
for file in $(grep -lsF -e "$1" /proc/[0-9]*/cgroup); do
  pid=${file#/proc/}; pid=${pid%/cgroup}
  if [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = "$2" ]; then kill -9 "$pid"; fi
done
"""
_LOG = """for file in "$1".*[0-9z] "$1"; do [ ! -f "$file" ] || gzip -dcf "$file"; done | tail -c "$2" """


class Manifest(NamedTuple):
    """When a static pod's manifest file last changed, and labctl's revision annotation in it."""

    changed: float
    revision: str | None


class StaticContainer(NamedTuple):
    """The most recently started container of a static pod."""

    started: float
    id: str
    log: str
    command: str  # the command line, which is empty once the container has exited

    @property
    def pod_uid(self) -> str:
        return self.log.rsplit("/", 2)[0].rpartition("_")[2]

    def address(self, default_port: int) -> str:
        """Return the `host:port` on which the container serves HTTPS, as seen from its own host."""
        flags = dict(re.findall(r" --(bind[-_]address|secure[-_]port)[= ](\S+)", self.command.replace("_", "-")))
        host = flags.get("bind-address", "0.0.0.0")
        host = {"0.0.0.0": "127.0.0.1", "::": "127.0.0.1"}.get(host, host)
        return f"{f'[{host}]' if ':' in host else host}:{flags.get('secure-port', default_port)}"


class Observation(NamedTuple):
    """The manifest and newest container of a static pod, as found on the host at the time `now`."""

    now: float
    manifest: Manifest | None
    container: StaticContainer | None
    in_sandbox: str = ""  # the log path of a container, running or not, whose pod sandbox is still up


class StaticPodProbe:
    """One control-plane static pod on one host. `mirror` fetches a kube-system pod from the API by name."""

    def __init__(self, name: str, node: str, shell: RootShell, mirror: Callable[[str], Object | None]) -> None:
        self._name = name
        self._node = node
        self._shell = shell
        self._mirror = mirror
        self._manifests: dict[str, Manifest | None] = {}  # by time and path
        self._revisions: dict[str, str | None] = {}  # by pod UID

    def look(self) -> Observation:
        """Read the pod's manifest and newest container from the host."""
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
        return Observation(float(now), manifest, container, dict(rows).get("sandbox", ""))

    def state(self, seen: Observation) -> Component:
        """Decide whether the pod is absent, starting, running or crashed, and for which revision of its manifest."""
        now, manifest, container, in_sandbox = seen
        if container is None or (manifest is None and not container.command):
            return self._state_before_start(manifest) if manifest else Component("absent")
        # A container from before the manifest's last change may be one that the kubelet is replacing.
        current = manifest is None or container.started > manifest.changed or now > manifest.changed + SETTLED
        uid = container.pod_uid
        if uid not in self._revisions:
            self._record_revision(container, manifest)
        revision = self._revisions.get(uid, manifest and manifest.revision)
        if container.command:
            if current or uid in self._revisions:
                return Component("running", revision, container.id)
            return Component("starting")  # The container runs, but it is not known from which manifest.
        assert manifest
        if in_sandbox and (container.started < manifest.changed or revision != manifest.revision):
            return Component("starting", manifest.revision, cause=BACK_OFF, held_by=in_sandbox)
        if current and revision == manifest.revision:
            return Component("crashed", revision, container.id, crash_reason(self.log(container, 1 << 16)))
        return self._state_before_start(manifest)

    def log(self, container: StaticContainer, limit: int = MAX_LOG) -> str:
        said = self._shell.run(f"read the log of {self._name}", _LOG, container.log, str(limit)) or b""
        return plain_log(said.decode(errors="replace"))

    def kill(self, container: StaticContainer) -> None:
        self._shell.run(f"kill {self._name}", _KILL, container.id, self._name)

    def _record_revision(self, container: StaticContainer, manifest: Manifest | None) -> None:
        annotations = self._mirror_pod().get("metadata", {}).get("annotations", {})
        if annotations.get("kubernetes.io/config.hash") == container.pod_uid:
            self._revisions[container.pod_uid] = annotations.get(REVISION)
        elif manifest and container.started > manifest.changed:
            self._revisions[container.pod_uid] = manifest.revision

    def _state_before_start(self, manifest: Manifest) -> Component:
        """Return the state of a pod with no container yet. Only the mirror pod shows if the container cannot start."""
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
        """Read the manifest that a `<time> <path>` row names. Return None unless it validly defines this component."""
        if row not in self._manifests:
            changed, path = row.split(" ", 1)
            data = self._shell.run(f"read {path}", 'cat "$1" || true', path) or b""
            defined = staticpods.defined_by(data)
            self._manifests[row] = None
            if defined and defined.pod == f"{NAMESPACE}/{self._name}":
                self._manifests[row] = Manifest(float(changed), defined.revision)
        return self._manifests[row]


def plain_log(stored: str) -> str:
    """Convert a container runtime's log file, in CRI or Docker JSON format, to the text that the process wrote."""
    pieces = []
    for line in stored.split("\n")[:-1]:
        if found := re.match(r"\S+ std(?:out|err) ([FP]) ", line):
            pieces.append(line[found.end() :] + ("\n" if found[1] == "F" else ""))
        elif line.startswith('{"log":'):
            pieces.append(json.loads(line)["log"])
    return "".join(pieces)


def crash_reason(log: str) -> str:
    """Return the log line that says why a process exited. It may be followed by usage text or a stack trace."""
    lines = [line for line in log.splitlines() if line.strip()]
    return next(filter(_FATAL.search, reversed(lines)), lines[-1] if lines else "it exited without logging anything")
