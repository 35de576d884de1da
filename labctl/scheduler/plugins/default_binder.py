"""DefaultBinder binds the pod to the chosen node."""

from labctl.kube.objects.pods import Pod
from labctl.scheduler.framework.interface import Bind, Plugin


class DefaultBinder(Plugin, Bind):
    def bind(self, pod: Pod, node: str) -> Pod:
        return Pod(pod.key, pod.template, node)
