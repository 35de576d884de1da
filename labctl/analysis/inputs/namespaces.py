"""Finds the applied objects that their namespace would refuse, because it is missing or because of its labels."""

from collections.abc import Iterable, Iterator

from labctl.analysis.inputs.files import File
from labctl.cluster.files.helm import is_hook
from labctl.cluster.files.read import ClusterFiles
from labctl.common.errors import suggestion
from labctl.kube.cluster import Cluster
from labctl.kube.objects.fields import FieldError, describe
from labctl.kube.objects.kinds import Object, amended, is_stored, ref_of
from labctl.kube.pod_security.standard import SecurityStandard

_IN_EVERY_CLUSTER = {"default", "kube-system", "kube-public", "kube-node-lease"}
_ADMIN = "resource.kubernetes.io/admin-access"


def missing(files: ClusterFiles, *, is_snapshot: bool) -> dict[str, str]:
    """Return the namespaces that new objects are in and that the cluster lacks, if the files list all its namespaces.

    A snapshot lists them all. A dump is taken to if it has `default` and `kube-system`.
    """
    cluster = files.cluster
    stored = {name for name, obj in cluster.objects["Namespace"].items() if is_stored(obj)}
    if not (stored if is_snapshot else {"default", "kube-system"} <= stored):
        return {}
    used = {ref.namespace for ref in cluster.sources if not is_stored(cluster.objects[ref.kind].get(ref.key, {}))}
    used |= {
        pod.template.namespace for key, pod in cluster.pods.items() if not (pod.node or key in files.stored_pending)
    }
    others = [*files.cron_jobs, *(hook for hooks in files.hooks.values() for hook in hooks)]
    used |= {_namespace_of(obj, "") for obj in others}
    known = {"", *_IN_EVERY_CLUSTER, *cluster.objects["Namespace"]}
    return {
        f"Namespace/{name}": f'the API server would refuse what is applied in it: namespaces "{name}" not found'
        + suggestion(name, stored)
        for name in sorted(used - known)
    }


def insecure_pods(given: Iterable[File], cluster: Cluster, namespace: str) -> Iterator[tuple[str, str]]:
    """Yield each new pod in these files that Pod Security refuses, with the reason. `namespace` is the default."""
    standards = {name: SecurityStandard.of(cluster.namespace_labels(name)) for name in cluster.objects["Namespace"]}
    for file in given if any(standards.values()) else ():
        for obj in file.objects():
            if obj["kind"] != "Pod" or is_stored(obj) or is_hook(obj):
                continue
            pod = amended(obj, metadata={"namespace": _namespace_of(obj, namespace)})
            try:
                if standard := standards.get(pod["metadata"]["namespace"]):
                    standard.admit(pod, cluster.release)
            except FieldError as error:
                yield f"{file.source}: {describe(pod)}", f"the API server would refuse it: {error}"


def without_admin_access(cluster: Cluster) -> dict[str, str]:
    """Return the new device claims and templates that ask for admin access in a namespace that does not allow it."""
    found = {}
    for kind in ("ResourceClaim", "ResourceClaimTemplate"):
        for obj in (each for each in cluster.objects[kind].values() if not is_stored(each)):
            ref, spec = ref_of(obj), obj.get("spec") or {}
            requests = ((spec.get("spec") or spec).get("devices") or {}).get("requests") or ()
            asks = any((each.get("exactly") or {}).get("adminAccess") for each in requests)
            if (
                asks
                and ref.namespace in cluster.objects["Namespace"]
                and cluster.namespace_labels(ref.namespace).get(_ADMIN) != "true"
            ):
                found["/".join(ref)] = (
                    f"the API server would refuse it: admin access needs the label {_ADMIN}: true on its namespace"
                )
    return found


def _namespace_of(obj: Object, default: str) -> str:
    metadata = obj["metadata"] if isinstance(obj.get("metadata"), dict) else {}
    return str(metadata.get("namespace") or default)
