"""Gives the pod its node."""

from labctl.kube.objects.pods import Pod


class DefaultBinder:
    def bind(self, pod: Pod, node: str) -> Pod:
        return Pod(pod.key, pod.template, node)
