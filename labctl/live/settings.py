"""Builds the live scheduler's config from a scheduler name, a config file and the user's plugins."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from labctl.common.errors import InputError, NotModelled
from labctl.kube.config import Config, loader
from labctl.kube.config.registry import Binary
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, Object
from labctl.kube.versions.releases import Release
from labctl.live.election import lease_name
from labctl.scheduler.framework.enabling import enabled_in, with_plugins
from labctl.scheduler.framework.interface import points_by_name
from labctl.scheduler.plugins import PLUGINS

# A pod's schedulerName is a DNS subdomain. An Event's source is a label key, and so has at most 63 characters.
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?")

EVERY_NODE = loader.EMPTY | {"percentageOfNodesToScore": 100}


class ServeSettings(NamedTuple):
    """What the user asked the live scheduler to run with.

    `document` is the KubeSchedulerConfiguration as written, without defaults, and `source` names it in errors. `name`,
    if given, becomes the schedulerName of its only profile.
    """

    name: str | None = None
    document: Object = EVERY_NODE
    source: str = "the scheduler's config"

    def config(self, release: Release, classes: Mapping[str, type]) -> Config:
        """Return the effective config with the user's plugin classes.

        If the document enables any of the classes, only what it enables is used. Otherwise every profile gets them all.
        """
        binary = Binary(release, points_by_name(classes))
        config = loader.build(self.document, binary, self.source)
        if not (election := config.document["leaderElection"])["leaderElect"]:
            # Without the Lease, two processes with one name would overcommit nodes.
            elected = {"leaderElection": election | {"leaderElect": True}}
            config = loader.build(self.document | elected, binary, self.source)
        if config.extenders:
            raise NotModelled(f"{self.source} has an extender, which only kube-scheduler can call")
        if self.name is not None and self.name not in names_of(config):
            if len(config.profiles) > 1:
                raise InputError(f"{self.source} has several profiles, which name themselves. Leave out --name.")
            profile = config.document["profiles"][0] | {"schedulerName": self.name}
            config = loader.build(config.document | {"profiles": [profile]}, binary, self.source)
        for name in names_of(config):
            if not _NAME.fullmatch(name):
                raise InputError(f'"{name}" cannot name a scheduler: use up to 63 lowercase letters, digits and dashes')
        if enabled_in(config, classes.keys() - PLUGINS.keys()):
            return replace(config, classes=dict(classes))
        return with_plugins(config, binary, classes)

    def warnings(self, config: Config) -> Iterator[str]:
        """Yield what the user should know about this config before it runs as a second scheduler."""
        # A second scheduler rightly has no profile for the default scheduler's pods.
        yield from (warning for warning in config.warnings if DEFAULT_SCHEDULER not in warning)
        asked = self.document.get("leaderElection") or {}
        leases = " and ".join(map(lease_name, names_of(config)))
        if asked.get("leaderElect") is False:
            yield f"leaderElection.leaderElect is ignored. Each schedulerName has its own Lease: {leases}."
        if asked.get("resourceName"):
            yield f"leaderElection.resourceName is ignored. Each schedulerName has its own Lease: {leases}."

    def limits(self, config: Config) -> tuple[float, int]:
        """Return the client's QPS and burst for writes.

        QPS is 0, for no limit, unless the document sets either field.
        """
        connection = config.document["clientConnection"]
        asked = self.document.get("clientConnection") or {}
        return connection["qps"] if asked.keys() & {"qps", "burst"} else 0, connection["burst"]


def names_of(config: Config) -> list[str]:
    """Return the schedulerName of each profile."""
    return [profile.scheduler_name for profile in config.profiles]
