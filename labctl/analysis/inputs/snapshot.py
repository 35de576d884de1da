"""Takes a snapshot of a cluster: the objects that affect scheduling, and the scheduler's config."""

from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from labctl.analysis.inputs import snapshot_file
from labctl.cluster.files import autoscalers
from labctl.cluster.files.fingerprints import Redactor, redact_all
from labctl.common.errors import ApiError, LabError, TargetError
from labctl.common.progress import Progress
from labctl.kube import config as configs
from labctl.kube.component import flags, gateflags, startup
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.config import Config
from labctl.kube.config.registry import NO_EXTRAS, Known
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.versions.releases import Release, nearest
from labctl.surgery.rollout import lease
from labctl.targets import staticpods
from labctl.targets.base import Host, Target

if TYPE_CHECKING:
    from labctl.targets.rest import RestApi

PAGE = 500
_UNREAD = {403: "forbidden", 404: "not served"}


class Snapshot(Struct, frozen=True):
    """A cluster's objects at one moment, without secrets, with the config and release of its scheduler."""

    objects: list[Object]
    config: Config
    release: Release


def take(target: Target, *, extra_plugins: Known = NO_EXTRAS) -> Snapshot:
    config = _running_config(target, extra_plugins)
    return Snapshot(objects_of(target), config, target.release.with_gates(config.feature_gates))


def assumptions(target: Target) -> list[str]:
    """Return what labctl assumes about a cluster whose release the simulator has not been verified against."""
    found = [target.release.caveat] if target.release.caveat else []
    if found:
        with suppress(LabError):  # a scheduler that is down is reported by the code that needs it
            found += _running_config(target, NO_EXTRAS).assumptions
    return found


def kinds_read(release: Release) -> list[str]:
    """Return the kinds that a snapshot holds: those that affect scheduling in this release, and autoscalers."""
    found = [name for name, kind in KINDS.items() if kind.affects_scheduling and release.minor in kind.span]
    return [*found, autoscalers.KIND]


def objects_of(target: Target) -> list[Object]:
    return redact_all(obj for kind in kinds_read(target.release) for obj in target.api.list(kind))


def read_api(api: "RestApi", progress: Progress) -> Object:
    """Return a snapshot document for any cluster, using only GET requests.

    It has no scheduler config, because the API server does not serve that.
    """
    objects: list[Object] = []
    unread, redactor = {}, Redactor()
    try:
        version = api.version()
        for kind in (kinds := kinds_read(nearest(version))):
            with progress.waiting(KINDS[kind].plural):
                try:
                    objects += _all_of(api, kind, redactor)
                except ApiError as error:
                    if error.status not in _UNREAD:
                        raise
                    unread[kind] = _UNREAD[error.status]
    except ApiError as error:
        cure = " The credentials may have expired: log in again, as for kubectl." * (error.status == 401)
        raise TargetError(f"{api.server} refused: {error}.{cure}") from None
    if len(unread) == len(kinds):
        raise TargetError(f"{api.server} does not let this user list any kind across namespaces. Grant a ClusterRole.")
    if caveat := nearest(version).caveat:
        progress.note(caveat)
    for kind, why in unread.items():
        progress.note(f"warning: the snapshot has no {kind}: listing {KINDS[kind].plural} is {why}")
    return snapshot_file.saved_without_config(objects, version, unread)


def _all_of(api: "RestApi", kind: str, redactor: Redactor) -> list[Object]:
    try:
        return [redactor.redact(obj) for page in api.pages(kind, PAGE) for obj in page]
    except ApiError as error:
        if error.status != 410:
            raise
        return [redactor.redact(obj) for obj in api.list(kind)]  # The continue token expired, so list without paging.


def _running_config(target: Target, extra_plugins: Known) -> Config:
    """Return the config that the running scheduler reports, since its files may have changed after it started.

    If several schedulers run, the leader's config is used.
    """
    running = [
        (host, _config_of(host, answer, target.release, extra_plugins))
        for host in target.hosts
        if (answer := host.configz())
    ]
    if not running:
        raise TargetError(f"No scheduler answers on {target.name}. `labctl doctor --on {target.name}` can say why.")
    _, config = running[0]
    if len(running) > 1:
        leader = lease.leader(target.api, config)
        _, config = next((each for each in running if each[0].node_name() == leader), running[0])
    return config


def _config_of(host: Host, configz: Object, release: Release, extra_plugins: Known) -> Config:
    """Combine a scheduler's /configz with its manifest, because /configz shows neither flags nor feature gates."""
    path = staticpods.find(host, SCHEDULER)
    given = flags.parse(startup.read_static_pod(host.read(path) or b"", path).args)
    release = gateflags.applied(release, given.all("feature-gates"), given.all("emulated-version"), custom=True)
    config = configs.from_configz(configz, release, extra_plugins=extra_plugins)
    return startup.with_assumed_flags(config, given, release)
