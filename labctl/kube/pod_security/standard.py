"""The Pod Security Standards: which checks apply at each level and version."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.selectors import Labels
from labctl.kube.pod_security import checks
from labctl.kube.validation.errors import Forbidden
from labctl.kube.versions.releases import Release

_LEVEL, _VERSION = "pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/enforce-version"


class SecurityStandard(NamedTuple):
    """The Pod Security Standard that a namespace enforces."""

    level: str  # "baseline" or "restricted"
    version: str  # "latest", or a release such as "v1.30"

    @classmethod
    def of(cls, namespace_labels: Labels) -> "SecurityStandard | None":
        """Return the standard that the labels enforce, if any. As upstream, an invalid label means the strictest."""
        level, version = namespace_labels.get(_LEVEL, "privileged"), namespace_labels.get(_VERSION, "")
        if level == "privileged":
            return None
        version = version if re.fullmatch(r"v1\.(0|[1-9][0-9]{0,8})", version) else "latest"
        return cls("baseline" if level == "baseline" else "restricted", version)

    def admit(self, pod: Object, release: Release) -> None:
        """Refuse a pod that breaks the standard, with the API server's message."""
        minor = release.minor if self.version == "latest" else min(int(self.version[3:]), release.minor)
        secured, restricted = convert(pod, checks.SecuredPod), self.level == "restricted"
        results = [*_baseline(secured, minor, restricted), *(_restricted(secured, minor) if restricted else ())]
        if found := ", ".join(filter(None, results)):
            raise Forbidden("", f'violates PodSecurity "{self.level}:{self.version}": {found}')


def _baseline(pod: checks.SecuredPod, minor: int, restricted: bool) -> Iterator[str]:
    """Yield the baseline checks' results in upstream's order, leaving out those that a restricted check replaces."""
    spec = pod.spec
    yield checks.app_armor(pod)
    if not (restricted and minor >= 22):
        yield checks.added_capabilities(spec)
    yield checks.host_namespaces(spec)
    if not restricted:
        yield checks.host_paths(spec)
    yield checks.host_ports(spec)
    if minor >= 34:
        yield checks.probe_hosts(spec)
    yield checks.privileged(spec)
    if not (_has_own_users(pod, minor) or (restricted and minor >= 35)):
        yield checks.proc_mount(spec)
    yield checks.se_linux(spec, minor)
    if minor < 19:
        yield checks.seccomp_annotations(pod)
    elif not restricted:
        yield checks.seccomp(spec, required=False)
    yield checks.sysctls(spec, minor)
    yield checks.host_process(spec)


def _restricted(pod: checks.SecuredPod, minor: int) -> Iterator[str]:
    spec = pod.spec
    linux = minor < 25 or spec.os.name != "windows"
    if linux and minor >= 8:
        yield checks.privilege_escalation(spec)
    if linux and minor >= 22:
        yield checks.dropped_capabilities(spec)
    if minor >= 35:
        yield checks.proc_mount(spec)
    yield checks.volume_types(spec)
    if not _has_own_users(pod, minor):
        yield checks.run_as_non_root(spec)
        if minor >= 23:
            yield checks.run_as_user(spec)
    if linux and minor >= 19:
        yield checks.seccomp(spec, required=True)


def _has_own_users(pod: checks.SecuredPod, minor: int) -> bool:
    """Whether the pod runs in a user namespace, for which newer versions of the standard relax some checks."""
    return minor >= 35 and not pod.spec.host_users
