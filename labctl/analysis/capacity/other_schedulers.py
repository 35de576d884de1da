"""Finds pods whose schedulerName matches no profile in the config. The simulator cannot tell where they would go."""

from collections.abc import Iterable

from labctl.kube.config import Config
from labctl.kube.objects.pods import Pod


def foreign(pods: Iterable[Pod], config: Config) -> dict[str, str]:
    """Return the pending pods that ask for another scheduler, each with the reason to report for it."""
    own = {profile.scheduler_name for profile in config.profiles}
    names = {pod.key: pod.template.spec.scheduler_name for pod in pods if not pod.node}
    return {key: f'it is for the scheduler "{name}"' for key, name in names.items() if name not in own}
