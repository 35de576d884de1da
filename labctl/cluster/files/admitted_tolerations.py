"""Infers which tolerations the cluster's admission adds to new pods, from those that running pods have been given."""

from collections.abc import Iterable

from labctl.kube.admission import extended_resource_tolerations
from labctl.kube.cluster import Cluster
from labctl.kube.objects.fields import plain
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.pods import Template
from labctl.kube.objects.types import RuntimeClass


def added_to(pods: Iterable[Template], template: Object, cluster: Cluster) -> list[Object]:
    """Return the tolerations that all these pods have from an admission plugin or webhook that labctl does not know.

    The pods must come from the template. If they show that the ExtendedResourceToleration plugin is on, that is noted
    in the cluster instead, since it then applies to every new pod.
    """
    others = iter(pods)
    first = next(others)
    keys = {each.get("key") or "" for each in template["spec"].get("tolerations") or ()}
    runtime = cluster.get("RuntimeClass", first.spec.runtime_class_name, RuntimeClass)
    added = [
        each
        for each in first.spec.tolerations
        if each.key not in keys
        and not each.key.startswith("node.kubernetes.io/")  # the API server and the DaemonSet controller add these
        and not (runtime and each in runtime.scheduling.tolerations)
    ]
    for other in others if added else ():
        added = [each for each in added if each in other.spec.tolerations]
    by_plugin = extended_resource_tolerations(first.spec) if added else []
    if by_plugin and all(each in first.spec.tolerations for each in by_plugin) and set(by_plugin) & set(added):
        cluster.tolerate_extended_resources()
    return [plain(each) for each in added if each not in by_plugin]
