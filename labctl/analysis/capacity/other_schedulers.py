"""Pods that are for a scheduler which the config does not describe. Where that one would put them is not known."""

from collections.abc import Iterable

from labctl.kube.config import Config
from labctl.kube.objects.pods import Pod


def foreign(pods: Iterable[Pod], config: Config) -> dict[str, str]:
    """Those of them that are pending, each with the cause."""
    own = {profile.scheduler_name for profile in config.profiles}
    names = {pod.key: pod.template.spec.scheduler_name for pod in pods if not pod.node}
    return {key: f'it is for the scheduler "{name}"' for key, name in names.items() if name not in own}
