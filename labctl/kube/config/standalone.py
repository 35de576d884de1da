"""Checks a scheduler config file on its own, without a static pod manifest."""

from collections.abc import Iterator

from msgspec import Struct

from labctl.common.errors import InputError
from labctl.kube.config.effective import Config
from labctl.kube.config.loader import load
from labctl.kube.config.registry import Binary
from labctl.kube.versions.releases import Release


class ConfigCheck(Struct, frozen=True):
    """The result of checking one config file against one release."""

    file: str
    release: str
    accepted: bool
    error: str | None = None
    warnings: list[str] = []
    weights: dict[str, dict[str, int]] = {}  # the Score plugins' weights, by profile
    percentages: list[int] = []  # the values of percentageOfNodesToScore that the profiles use


def check(data: bytes, source: str, release: Release) -> ConfigCheck:
    binary = Binary(release)
    try:
        config = load(data, binary, source)
    except InputError as error:
        return ConfigCheck(source, release.name, False, str(error))
    weights = {profile.scheduler_name: dict(profile.plugins["score"]) for profile in config.profiles}
    return ConfigCheck(
        source,
        release.name,
        True,
        None,
        [*filter(None, [release.caveat]), *config.warnings, *_cautions(config)],
        weights,
        sorted(config.percentages),
    )


def _cautions(config: Config) -> Iterator[str]:
    if not config.document["clientConnection"]["kubeconfig"]:
        yield (
            "clientConnection.kubeconfig is not set, and a scheduler in a static pod cannot start without it."
            " `labctl scheduler plan` and `apply` fill it in from the manifest"
        )
    if config.extenders:
        yield "extenders are not modelled, so labctl cannot predict where this scheduler puts pods"
