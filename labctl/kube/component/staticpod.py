"""Reads a static pod's manifest, to find the arguments and host files that its process gets."""

import posixpath
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache
from hashlib import sha256

import msgspec
from msgspec import Struct

from labctl.common.errors import InputError
from labctl.kube.component import flags
from labctl.kube.component.descriptor import COMPONENTS
from labctl.kube.encoding import documents
from labctl.kube.encoding.first_document import split_first
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object

REVISION = "labctl/revision"
RUNNERS = ("go-runner", "kube-log-runner")
SHELLS = ("sh", "bash", "ash", "dash", "zsh")
MAX_BYTES = 1 << 20
_STOCK_IMAGE = r"(.*/)?kube-(scheduler|apiserver)(-(amd64|arm64|arm|ppc64le|s390x))?(:v?1\.[^/]*|@.*)?"


class Mount(Struct, frozen=True):
    """A volume mount of the component's container."""

    name: str
    path: str  # the mount path in the container
    volume_path: str | None  # the path on the host, or None if the volume is not a hostPath
    type: str  # the hostPath type, such as File or FileOrCreate, or ""
    sub_path: str


class StaticPod(Struct, frozen=True, dict=True):
    """A parsed static pod manifest, with the details of the container that runs the component."""

    pod: Object  # the manifest's first document; do not modify it
    more_documents: bool
    name: str
    namespace: str
    annotations: dict[str, str]
    container: int  # the index of the container that runs the component
    image: str
    binary: str  # the program, after any wrapper such as go-runner, or "" if the image's entrypoint is used
    first_arg: int  # the index of args[0] in the container's command and args, taken as one list
    args: list[str]  # with $(VAR) expanded
    unresolved: set[int]  # the indices of the args that use a variable which only the kubelet can expand
    mounts: list[Mount]
    working_dir: str
    as_root: bool

    @property
    def revision(self) -> str | None:
        return self.annotations.get(REVISION)

    @cached_property
    def digest(self) -> str:
        """A hash of the pod that changes when the kubelet would restart it.

        Comments and formatting do not affect it.
        """
        return sha256(msgspec.json.encode(self.pod, order="sorted")).hexdigest()[:16]

    @property
    def stock_minor(self) -> int | None:
        """The minor version in the image's tag, or None if the tag has none or the image is a custom build."""
        found = re.search(r":v?1\.([0-9]+)\.[0-9]", self.image)
        return int(found[1]) if found and not self.custom else None

    @property
    def custom(self) -> bool:
        """Whether the image is a custom build, which may have plugins and flags that the stock image does not."""
        return not re.fullmatch(_STOCK_IMAGE, self.image) or "scheduler-plugins" in self.image

    def absolute(self, path: str) -> str:
        return _normal(posixpath.join(self.working_dir, path))

    def mount_of(self, path: str) -> Mount | None:
        path = self.absolute(path)
        covering = [mount for mount in self.mounts if posixpath.commonpath((mount.path, path)) == mount.path]
        return max(covering, key=lambda mount: len(mount.path), default=None)

    def host_path(self, path: str) -> str | None:
        """Return the host path of the file that the container sees at `path`, or None if it is not on a hostPath."""
        mount = self.mount_of(path)
        if not mount or mount.volume_path is None:
            return None
        return _normal(f"{mount.volume_path}/{mount.sub_path}/{self.absolute(path).removeprefix(mount.path)}")


class _Env(Struct, rename="camel"):
    name: str
    value: str | None = None
    value_from: Object | None = None


class _VolumeMount(Struct, rename="camel"):
    name: str
    mount_path: str
    sub_path: str = ""
    sub_path_expr: str = ""


class _Security(Struct, rename="camel"):
    run_as_user: int | None = None


class _Container(Struct, rename="camel"):
    name: str
    image: str
    command: list[str] = []
    args: list[str] = []
    env: list[_Env] = []
    volume_mounts: list[_VolumeMount] = []
    working_dir: str = "/"
    security_context: _Security | None = None


class _HostPath(Struct):
    path: str
    type: str = ""


class _Volume(Struct, rename="camel"):
    name: str
    host_path: _HostPath | None = None


class _Spec(Struct, rename="camel"):
    containers: list[_Container]
    volumes: list[_Volume] = []
    security_context: _Security | None = None


class _Metadata(Struct):
    name: str
    namespace: str = ""
    annotations: dict[str, str] = {}


class _Pod(Struct):
    metadata: _Metadata
    spec: _Spec


@lru_cache(maxsize=32)
def read_static_pod(manifest: bytes, source: str) -> StaticPod:
    """Parse a static pod manifest. Raise InputError if the kubelet would not run a pod from this file."""
    document, pod, more = _read(manifest, source)
    containers = pod.spec.containers
    index = max(range(len(containers)), key=lambda index: _likeness(containers[index]))
    container = containers[index]
    env = _environment(container)
    words = [_expand(word, env) for word in container.command + container.args]
    start = _first_arg([word for word, _ in words], bool(container.command))
    users = [context.run_as_user for context in (container.security_context, pod.spec.security_context) if context]
    return StaticPod(
        pod=document,
        more_documents=more,
        name=pod.metadata.name,
        namespace=pod.metadata.namespace or "default",
        annotations=pod.metadata.annotations,
        container=index,
        image=container.image,
        binary=words[start - 1][0] if start else "",
        first_arg=start,
        args=[word for word, _ in words[start:]],
        unresolved={at for at, (_, resolved) in enumerate(words[start:]) if not resolved},
        mounts=[_mount(mount, pod.spec.volumes, env, source) for mount in container.volume_mounts],
        working_dir=container.working_dir,
        as_root=not next((user for user in users if user is not None), 0),
    )


def _read(manifest: bytes, source: str) -> tuple[Object, _Pod, bool]:
    if len(manifest) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES >> 20} MiB for a manifest")
    first, more = split_first(documents.text(manifest, source))
    document, *others = documents.load(first.encode(), source) or [None]
    if not isinstance(document, dict) or (document.get("apiVersion"), document.get("kind")) != ("v1", "Pod"):
        raise InputError(f"{source}: not a static pod's manifest: expected apiVersion v1 and kind Pod")
    try:
        pod = convert(document, _Pod)
    except FieldError as error:
        raise InputError(f"{source}: the kubelet cannot read this pod: {error}") from None
    if not pod.spec.containers:
        raise InputError(f"{source}: spec.containers: Required value")
    return document, pod, more or bool(others)


def _likeness(container: _Container) -> tuple[bool, bool]:
    """Rank a container as the likely component: first by whether it runs the binary, and then by its name."""
    runs = any(posixpath.basename(word) in COMPONENTS for word in container.command + container.args if word[:1] != "-")
    return runs, container.name in COMPONENTS


def _first_arg(words: list[str], has_command: bool) -> int:
    """Return the index of the first argument: after the component's binary or a shell, or else after the program."""
    for at, word in enumerate(words):
        # In `--leader-elect-resource-name kube-scheduler` the name is a value.
        is_value = at > 0 and words[at - 1].removeprefix("--") in flags.TAKING_VALUES
        if posixpath.basename(word) in (*COMPONENTS, *SHELLS) and not word.startswith("-") and not is_value:
            return at + 1
    if words and posixpath.basename(words[0]) in RUNNERS:
        return next((at + 1 for at, word in enumerate(words) if at and not word.startswith("-")), 1)
    return 1 if has_command or (words and not words[0].startswith("-")) else 0


def _environment(container: _Container) -> dict[str, str | None]:
    """Return the container's environment variables, with None for a value that only the kubelet can know."""
    env: dict[str, str | None] = {}
    for variable in container.env:
        value, resolved = _expand(variable.value or "", env)
        env[variable.name] = value if resolved and not variable.value_from else None
    return env


def _expand(text: str, env: Mapping[str, str | None]) -> tuple[str, bool]:
    """Expand $(VAR) as the kubelet does, and return the text with whether all of its values were known.

    $$ becomes $, and an undefined variable is left as it was written.
    """
    resolved = True

    def substitute(found: re.Match[str]) -> str:
        nonlocal resolved
        value = "$" if found[1] is None else env.get(found[1], found[0])
        resolved &= value is not None
        return found[0] if value is None else value

    return re.sub(r"\$\$|\$\(([^)]*)\)", substitute, text), resolved


def _mount(mount: _VolumeMount, volumes: list[_Volume], env: Mapping[str, str | None], source: str) -> Mount:
    volume = next((volume for volume in volumes if volume.name == mount.name), None)
    if not volume:
        raise InputError(f'{source}: volumeMounts: Not found: "{mount.name}" (spec.volumes has no such volume)')
    host, sub_path = volume.host_path, mount.sub_path or _expand(mount.sub_path_expr, env)[0]
    return Mount(
        mount.name, _normal(mount.mount_path), host.path if host else None, host.type if host else "", sub_path
    )


def _normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))
