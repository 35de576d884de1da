"""The checks of the Pod Security Standards. Each returns upstream's words for what a pod does wrong, or ""."""

from collections.abc import Callable, Collection, Iterable, Iterator

from msgspec import field

from labctl.kube.objects.kinds import Object
from labctl.kube.objects.types import Loose

_DEFAULT_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_CONFINING_PROFILES = (None, "RuntimeDefault", "Localhost")
_SAFE_VOLUMES = {
    *("configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim"),
    *("projected", "secret"),
}
# These two tables give the first version of the standard that allows each value.
_SE_LINUX_TYPES = {"": 0, "container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
_SAFE_SYSCTLS = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
}


class _Name(Loose, frozen=True):
    name: str = ""


class _Profile(Loose, frozen=True):
    type: str | None = None


class _Capabilities(Loose, frozen=True):
    add: frozenset[str] = frozenset()
    drop: frozenset[str] = frozenset()


class _SeLinux(Loose, frozen=True):
    type: str = ""
    user: str = ""
    role: str = ""


class _Windows(Loose, frozen=True):
    host_process: bool = False


class _Context(Loose, frozen=True):
    """The securityContext of a pod or a container."""

    allow_privilege_escalation: bool = True
    app_armor_profile: _Profile = _Profile()
    capabilities: _Capabilities = _Capabilities()
    privileged: bool = False
    proc_mount: str = "Default"
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    se_linux_options: _SeLinux = _SeLinux()
    seccomp_profile: _Profile = _Profile()
    sysctls: tuple[_Name, ...] = ()
    windows_options: _Windows = _Windows()


class _Address(Loose, frozen=True):
    host: str = ""


class _Handler(Loose, frozen=True):
    http_get: _Address = _Address()
    tcp_socket: _Address = _Address()


class _Lifecycle(Loose, frozen=True):
    post_start: _Handler = _Handler()
    pre_stop: _Handler = _Handler()


class _Port(Loose, frozen=True):
    container_port: int = 0
    host_port: int = 0


class _Container(_Name, frozen=True):
    security_context: _Context = _Context()
    ports: tuple[_Port, ...] = ()
    liveness_probe: _Handler = _Handler()
    readiness_probe: _Handler = _Handler()
    startup_probe: _Handler = _Handler()
    lifecycle: _Lifecycle = _Lifecycle()

    def hosts(self) -> set[str]:
        """Return the hosts that the container's probes and lifecycle hooks name."""
        hooks = self.lifecycle.post_start, self.lifecycle.pre_stop
        handlers = self.liveness_probe, self.readiness_probe, self.startup_probe, *hooks
        return {address.host for each in handlers for address in (each.http_get, each.tcp_socket)} - {""}


class _Spec(Loose, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    security_context: _Context = _Context()
    volumes: tuple[Object, ...] = ()
    os: _Name = _Name()
    host_network: bool = False
    host_pid: bool = field(default=False, name="hostPID")
    host_ipc: bool = field(default=False, name="hostIPC")
    host_users: bool = True

    @property
    def all_containers(self) -> tuple[_Container, ...]:
        return self.init_containers + self.containers

    def contexts(self) -> list[_Context]:
        return [self.security_context, *(each.security_context for each in self.all_containers)]

    def containers_with(self, is_bad: Callable[[_Context], object]) -> str:
        """Name the containers whose securityContext is bad, as in `containers "a", "b"`."""
        return _named("container", [each.name for each in self.all_containers if is_bad(each.security_context)])

    def setters_of(self, is_bad: Callable[[_Context], object]) -> str:
        """Like `containers_with`, but name the pod too if its own securityContext is bad."""
        return _joined(" and ", "pod" * bool(is_bad(self.security_context)), self.containers_with(is_bad))


class _Metadata(Loose, frozen=True):
    annotations: dict[str, str] = {}


class SecuredPod(Loose, frozen=True):
    """The fields of a pod that Pod Security reads."""

    spec: _Spec
    metadata: _Metadata = _Metadata()


def app_armor(pod: SecuredPod) -> str:
    annotations = sorted(
        f'{name}="{value}"'
        for name, value in pod.metadata.annotations.items()
        if name.startswith("container.apparmor.security.beta.kubernetes.io/")
        and value not in ("", "runtime/default")
        and not value.startswith("localhost/")
    )
    types = {each.app_armor_profile.type for each in pod.spec.contexts()}
    if not (values := sorted(map(str, types.difference(_CONFINING_PROFILES))) + annotations):
        return ""
    who = pod.spec.setters_of(lambda each: each.app_armor_profile.type not in _CONFINING_PROFILES)
    who = _joined(" and ", who, _plural("annotation", annotations) if annotations else "")
    reason = _plural("forbidden AppArmor profile", values)
    return f"{reason} ({who} must not set AppArmor profile type to {_quoted(values)})"


def added_capabilities(spec: _Spec) -> str:
    return _violation("non-default capabilities", _adding_other_than(spec, _DEFAULT_CAPABILITIES))


def dropped_capabilities(spec: _Spec) -> str:
    who = spec.containers_with(lambda each: "ALL" not in each.capabilities.drop)
    keeping = who and f'{who} must set securityContext.capabilities.drop=["ALL"]'
    adding = _adding_other_than(spec, {"NET_BIND_SERVICE"})
    return _violation("unrestricted capabilities", _joined("; ", keeping, adding))


def host_namespaces(spec: _Spec) -> str:
    shared = {"hostNetwork": spec.host_network, "hostPID": spec.host_pid, "hostIPC": spec.host_ipc}
    return _violation("host namespaces", ", ".join(f"{name}=true" for name, is_set in shared.items() if is_set))


def host_paths(spec: _Spec) -> str:
    return _violation(
        "hostPath volumes", _named("volume", [name for name, kind in _volumes(spec) if kind == "hostPath"])
    )


def volume_types(spec: _Spec) -> str:
    unsafe = {name: kind for name, kind in _volumes(spec) if kind not in _SAFE_VOLUMES}
    kinds = _named("restricted volume type", sorted(set(unsafe.values())))
    return _violation("restricted volume types", _using("volume", unsafe, kinds))


def host_ports(spec: _Spec) -> str:
    used = {  # on the host's network, the API server makes every container port a host port
        each.name: {str(port.host_port or port.container_port * spec.host_network) for port in each.ports} - {"0"}
        for each in spec.all_containers
    }
    ports, users = sorted(set().union(*used.values())), [name for name in used if used[name]]
    return _violation("hostPort", _using("container", users, f"{_plural('hostPort', ports)} {', '.join(ports)}"))


def probe_hosts(spec: _Spec) -> str:
    used = {each.name: hosts for each in spec.all_containers if (hosts := each.hosts())}
    hosts_named = _named("probe or lifecycle host", sorted(set().union(*used.values())))
    return _violation("probe or lifecycle host", _using("container", sorted(used), hosts_named))


def privileged(spec: _Spec) -> str:
    who = spec.containers_with(lambda each: each.privileged)
    return who and f"privileged ({who} must not set securityContext.privileged=true)"


def proc_mount(spec: _Spec) -> str:
    who = spec.containers_with(lambda each: each.proc_mount != "Default")
    types = sorted({each.security_context.proc_mount for each in spec.all_containers} - {"Default"})
    return who and f"procMount ({who} must not set securityContext.procMount to {_quoted(types)})"


def se_linux(spec: _Spec, minor: int) -> str:
    allowed = {name for name, first in _SE_LINUX_TYPES.items() if first <= minor}
    options = [each.se_linux_options for each in spec.contexts()]
    bad = [each for each in options if each.type not in allowed or each.user or each.role]
    who = spec.setters_of(lambda each: each.se_linux_options in bad)
    what = _joined(
        "; ",
        _named("type", sorted({each.type for each in bad} - allowed)),
        "user may not be set" * any(each.user for each in bad),
        "role may not be set" * any(each.role for each in bad),
    )
    return who and f"seLinuxOptions ({who} set forbidden securityContext.seLinuxOptions: {what})"


def seccomp_annotations(pod: SecuredPod) -> str:
    names = {f"container.seccomp.security.alpha.kubernetes.io/{each.name}" for each in pod.spec.all_containers}
    found = sorted(
        f'{name}="{value}"'
        for name, value in pod.metadata.annotations.items()
        if (name in names or name == "seccomp.security.alpha.kubernetes.io/pod")
        and value not in ("runtime/default", "docker/default")
        and not value.startswith("localhost/")
    )
    return f"seccompProfile (forbidden {_plural('annotation', found)} {', '.join(found)})" if found else ""


def seccomp(spec: _Spec, *, required: bool) -> str:
    path = "securityContext.seccompProfile.type"
    if who := spec.setters_of(lambda each: each.seccomp_profile.type not in _CONFINING_PROFILES):
        types = {each.seccomp_profile.type for each in spec.contexts()}.difference(_CONFINING_PROFILES)
        return f"seccompProfile ({who} must not set {path} to {_quoted(sorted(map(str, types)))})"
    if not required or spec.security_context.seccomp_profile.type:
        return ""
    who = spec.containers_with(lambda each: not each.seccomp_profile.type)
    return who and f'seccompProfile (pod or {who} must set {path} to "RuntimeDefault" or "Localhost")'


def sysctls(spec: _Spec, minor: int) -> str:
    names = (each.name for each in spec.security_context.sysctls)
    return _violation("forbidden sysctls", ", ".join(n for n in names if _SAFE_SYSCTLS.get(n, minor + 1) > minor))


def host_process(spec: _Spec) -> str:
    who = spec.setters_of(lambda each: each.windows_options.host_process)
    return who and f"hostProcess ({who} must not set securityContext.windowsOptions.hostProcess=true)"


def privilege_escalation(spec: _Spec) -> str:
    who = spec.containers_with(lambda each: each.allow_privilege_escalation)
    return who and f"allowPrivilegeEscalation != false ({who} must set securityContext.allowPrivilegeEscalation=false)"


def run_as_non_root(spec: _Spec) -> str:
    if who := spec.setters_of(lambda each: each.run_as_non_root is False):
        return f"runAsNonRoot != true ({who} must not set securityContext.runAsNonRoot=false)"
    who = spec.containers_with(lambda each: not (each.run_as_non_root or spec.security_context.run_as_non_root))
    return who and f"runAsNonRoot != true (pod or {who} must set securityContext.runAsNonRoot=true)"


def run_as_user(spec: _Spec) -> str:
    who = spec.setters_of(lambda each: each.run_as_user == 0)
    return who and f"runAsUser=0 ({who} must not set runAsUser=0)"


def _adding_other_than(spec: _Spec, allowed: set[str]) -> str:
    who = spec.containers_with(lambda each: each.capabilities.add - allowed)
    added = {name for each in spec.all_containers for name in each.security_context.capabilities.add} - allowed
    return who and f"{who} must not include {_quoted(sorted(added))} in securityContext.capabilities.add"


def _volumes(spec: _Spec) -> Iterator[tuple[str, str]]:
    """Yield each volume's name and type. A volume without a type is an emptyDir."""
    for volume in spec.volumes:
        types = (name for name, source in volume.items() if name != "name" and source is not None)
        yield str(volume.get("name")), next(types, "emptyDir")


def _violation(reason: str, detail: str) -> str:
    return detail and f"{reason} ({detail})"


def _using(noun: str, names: Collection[str], what: str) -> str:
    return f"{_named(noun, names)} {'uses' if len(names) == 1 else 'use'} {what}" if names else ""


def _named(noun: str, names: Collection[str]) -> str:
    return f"{_plural(noun, names)} {_quoted(names)}" if names else ""


def _plural(noun: str, items: Collection[str]) -> str:
    return noun if len(items) == 1 else f"{noun}s"


def _quoted(items: Iterable[str]) -> str:
    return ", ".join(f'"{each}"' for each in items)


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))
