"""A cluster at one moment, with its scheduler's config."""

from msgspec import Struct
from msgspec.structs import replace

from labctl.errors import TargetError
from labctl.kube import config as configs
from labctl.kube.component import flags, gateflags, startup
from labctl.kube.component.staticpod import SCHEDULER
from labctl.kube.config import Config
from labctl.kube.config.registry import NO_EXTRAS, Known
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.objects.redact import redact
from labctl.kube.versions.releases import Release
from labctl.surgery import manifests
from labctl.targets.base import Host, Target


class Snapshot(Struct, frozen=True):
    objects: list[Object]
    config: Config
    release: Release


def take(target: Target, *, extra_plugins: Known = NO_EXTRAS) -> Snapshot:
    config = _running_config(target, extra_plugins)
    return Snapshot(objects_of(target), config, target.release.with_gates(config.feature_gates))


def objects_of(target: Target) -> list[Object]:
    kinds = [name for name, kind in KINDS.items() if kind.bears_on_scheduling]
    return [redact(obj) for kind in kinds for obj in target.api.list(kind)]


def _running_config(target: Target, extra_plugins: Known) -> Config:
    """The files may have changed since the scheduler started, so it is asked. Where there are several, the leader."""
    running = [
        (host, configs.from_configz(answer, target.release, extra_plugins=extra_plugins))
        for host in target.hosts
        if (answer := host.configz())
    ]
    if not running:
        raise TargetError(f"No scheduler answers on {target.name}. `labctl doctor --on {target.name}` can say why.")
    host, config = running[0]
    if len(running) > 1:
        leader = _leader(target, config)
        host, config = next((each for each in running if each[0].node_name() == leader), running[0])
    return replace(config, feature_gates=_feature_gates(host, target.release))


def _leader(target: Target, config: Config) -> str:
    election = config.document["leaderElection"]
    lease = target.api.get("Lease", election["resourceName"], election["resourceNamespace"]) or {}
    return str(lease.get("spec", {}).get("holderIdentity")).rpartition("_")[0]


def _feature_gates(host: Host, release: Release) -> dict[str, bool]:
    path = manifests.find(host, SCHEDULER)
    given = flags.parse(startup.read_static_pod(host.read(path) or b"", path).args)
    return dict(
        gateflags.applied(release, given.all("feature-gates"), given.all("emulated-version"), custom=True).moved_gates
    )
