"""The checks that labctl can use a real cluster, whichever way its hosts are reached."""

from functools import partial

from labctl.common.errors import ApiError, TargetError
from labctl.doctor.findings import Diagnosis, Warn
from labctl.surgery.managed_labels import NAMESPACE, OURS, PAUSE
from labctl.targets.kubeadm import identity
from labctl.targets.kubeadm.host import KubeadmHost
from labctl.targets.kubeadm.target import KubeadmTarget, is_ready
from labctl.targets.kubeadm.transport import ForwardingOff


def check_kubeadm(host: KubeadmHost) -> str:
    identity.require_control_plane(host.name, host.facts)
    return f"the host is a kubeadm control plane, and its node is {host.node_name()}"


def check_api(found: Diagnosis, target: KubeadmTarget) -> bool:
    """Check that labctl is an administrator of the cluster, and return whether the API server answers."""
    return found.check("API access", None, partial(_access, target), vital=True)


def check_workloads(found: Diagnosis, target: KubeadmTarget) -> None:
    """Check that the exercises' pods will be admitted, and have nodes to run on."""
    found.check("nodes", None, partial(_nodes, target))
    found.check("pods", None, partial(_pods, target))


def _access(target: KubeadmTarget) -> str:
    manual = target.hosts[0].manual
    expiry = f"`{manual.command('kubeadm certs check-expiration', terminal=True)}`"
    anything = {"resourceAttributes": {"group": "*", "resource": "*", "verb": "*"}}
    try:
        review = target.api.request(
            "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {"spec": anything}
        )
    except ForwardingOff:
        raise
    except TargetError as error:
        if isinstance(error, ApiError) and error.status == 401:
            cure = f"The credentials may have expired: see {expiry}."
        elif target.tunnelled:
            cure = f"On the host, check that the kubelet and kube-apiserver are running, and run {expiry}."
        else:
            cure = "Check the kubeconfig's server, or leave `kubeconfig` out of the inventory to go through SSH."
        raise TargetError(f"{error}\n{cure}") from None
    if not review["status"]["allowed"]:
        raise Warn("the kubeconfig's user is not a cluster administrator.\nExercises may be refused. Use admin.conf.")
    way = f"`{manual.program} exec`" if manual.container else "SSH"
    return f"labctl has administrator access to {target.api.server}" + (f", through {way}" if target.tunnelled else "")


def _nodes(target: KubeadmTarget) -> str:
    nodes = target.api.list("Node")
    if unready := [node["metadata"]["name"] for node in nodes if not is_ready(node)]:
        raise Warn(
            f"these nodes are not Ready: {', '.join(unready[:10])}.\n"
            "Exercises place no pods there. On a new cluster, install a pod network add-on."
        )
    return f"every node is Ready ({len(nodes)} in all)"


def _pods(target: KubeadmTarget) -> str:
    """Check by server-side dry run that pods are admitted in labctl's namespace, or in `default` if it is missing."""
    namespace = NAMESPACE if target.api.get("Namespace", NAMESPACE) else "default"
    spec = {"containers": [{"name": "pause", **PAUSE}], "automountServiceAccountToken": False}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "labctl-", "labels": OURS}, "spec": spec}
    try:
        target.api.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
    except ApiError as error:
        raise (TargetError if namespace == NAMESPACE else Warn)(
            f"a dry run of an exercise's pod in {namespace} was refused: {' '.join(str(error).split())}\n"
            f"Exempt the namespace {NAMESPACE} from that policy or quota. You can create it yourself beforehand."
        ) from None
    return f"an exercise's pod was admitted in a dry run in the namespace {namespace}"
