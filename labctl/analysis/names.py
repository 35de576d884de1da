"""Finds the pods, workloads and nodes that a name on the command line refers to."""

from labctl.cluster.api.owners import Owners
from labctl.common.errors import InputError, suggestion
from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import Ref

_SHORT = {
    "Pod": "po",
    "Deployment": "deploy",
    "ReplicaSet": "rs",
    "ReplicationController": "rc",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
}


def means(name: str, ref: Ref) -> bool:
    """Whether a name that the user typed refers to the object `ref`.

    The name is `name` or `namespace/name`, optionally after a kind or kubectl's short name for it, as in `deploy/web`.
    A space may follow the kind, as it does in labctl's own output.
    """
    kind, key = ref
    own = key, key.partition("/")[2]
    word, _, rest = name.replace(" ", "/", 1).partition("/")
    if rest in own and word.lower().partition(".")[0] in (kind.lower(), f"{kind.lower()}s", _SHORT.get(kind)):
        return True
    return name in own


def find_node(cluster: Cluster, name: str) -> str:
    """Return a node's full name. `name` may lack the DNS suffix, as it does in labctl's tables."""
    found = [name] if name in cluster.nodes else [each for each in cluster.nodes if each.partition(".")[0] == name]
    if not found:
        raise InputError(f'There is no node "{name}"{suggestion(name, cluster.nodes)}.')
    if len(found) > 1:
        raise InputError(f'"{name}" could be {found[0]} or {found[1]}. Give the full name of the node.')
    return found[0]


def find(cluster: Cluster, name: str, *, needed: bool = True) -> list[str]:
    """Return the keys of the pods that `name` refers to.

    It tries pods with that name, then the pods of a workload with that name, then pods whose names start with `name-`.
    If none matches and `needed` is true, it raises InputError.
    """
    if found := [key for key in cluster.pods if means(name, Ref("Pod", key))]:
        return found
    owners = Owners(cluster)
    owned = (each for ref, each in owners.pods.items() if means(name, ref) or means(name, owners.top(ref)))
    names = {key: key if "/" in name else key.partition("/")[2] for key in cluster.pods}
    found = [pod.key for each in owned for pod in each] or [key for key in names if names[key].startswith(f"{name}-")]
    if needed and not found:
        raise InputError(f'No running or pending pod is named "{name}"{suggestion(name, names.values())}.')
    return found
