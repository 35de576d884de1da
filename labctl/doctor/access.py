"""The checks that labctl can reach a cluster over SSH: login, host key, sudo, and access to the API server."""

from functools import partial

from labctl.common.errors import ApiError, InputError, TargetError
from labctl.doctor.findings import Diagnosis, Warn
from labctl.surgery.managed_labels import NAMESPACE, OURS, PAUSE
from labctl.targets.fake_nodes import unlisted
from labctl.targets.ssh import identity
from labctl.targets.ssh.host import SshHost
from labctl.targets.ssh.hostkeys import HostKeyError
from labctl.targets.ssh.link import ForwardingOff
from labctl.targets.ssh.target import SshTarget


def examine(found: Diagnosis, target: SshTarget) -> bool:
    """Run the access checks. Return whether the host checks can follow, which do not need the API server."""
    reached = [_reach(found, host) for host in target.hosts]
    if not all(reached):
        found.check("kind of cluster", None, target.refuse_other_kinds, vital=True)
        return False
    if not found.check("same cluster", None, partial(_same_cluster, target), vital=True):
        return False
    if found.check("API access", None, partial(_access, target), vital=True):
        found.check("control planes", None, partial(_all_listed, target))
        found.check("nodes", None, partial(_nodes, target))
        found.check("pods", None, partial(_pods, target))
    return True


def _reach(found: Diagnosis, host: SshHost) -> bool:
    hop = host.link.hop
    refused: list[HostKeyError] = []

    def ssh() -> str:
        try:
            host.link.open()
        except HostKeyError as error:
            refused.append(error)
            return "an SSH server answers"
        return f"{hop.user}@{hop.host} port {hop.port}" + (f", through {hop.via.name}" if hop.via else "")

    def host_key() -> str:
        if refused:
            raise refused[0]
        return "matches known_hosts" + (", on every hop" if hop.via else "")

    def sudo() -> str:
        host.shell.open()
        return host.shell.how

    def kubeadm() -> str:
        identity.require_control_plane(host.name, host.facts)
        return f"the host is a kubeadm control plane, and its node is {host.node_name()}"

    steps = {"SSH": ssh, "host key": host_key, "sudo": sudo, "kubeadm": kubeadm}
    return all(found.check(name, host, step, vital=True) for name, step in steps.items())


def _same_cluster(target: SshTarget) -> str:
    target.prepare()
    target.check_same_cluster()
    return f"the hosts and {'their admin.conf' if target.tunnelled else 'the kubeconfig'} belong to the same cluster"


def _access(target: SshTarget) -> str:
    anything = {"resourceAttributes": {"group": "*", "resource": "*", "verb": "*"}}
    try:
        review = target.api.request(
            "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {"spec": anything}
        )
    except ForwardingOff:
        raise
    except TargetError as error:
        if isinstance(error, ApiError) and error.status == 401:
            cure = "The credentials may have expired: see `sudo kubeadm certs check-expiration` on the host."
        elif target.tunnelled:
            cure = (
                "On the host, check that the kubelet and kube-apiserver are running, "
                "and run `sudo kubeadm certs check-expiration`."
            )
        else:
            cure = "Check the kubeconfig's server, or leave `kubeconfig` out of the inventory to go through SSH."
        raise TargetError(f"{error}\n{cure}") from None
    if not review["status"]["allowed"]:
        raise Warn("the kubeconfig's user is not a cluster administrator.\nExercises may be refused. Use admin.conf.")
    return f"labctl has administrator access to {target.api.server}" + (", through SSH" if target.tunnelled else "")


def _all_listed(target: SshTarget) -> str:
    if others := unlisted(target.api, target.hosts):
        raise InputError(
            f"the inventory leaves out {', '.join(others)}, whose scheduler could lead with an old config.\n"
            "List every control plane under controlPlane."
        )
    return "every control plane is in the inventory"


def _nodes(target: SshTarget) -> str:
    nodes = target.api.list("Node")
    ready = {
        node["metadata"]["name"]: any(
            (each["type"], each["status"]) == ("Ready", "True") for each in node["status"].get("conditions", [])
        )
        for node in nodes
    }
    if unready := [name for name, is_ready in ready.items() if not is_ready]:
        raise Warn(
            f"these nodes are not Ready: {', '.join(unready[:10])}.\n"
            "Exercises place no pods there. On a new cluster, install a pod network add-on."
        )
    return f"every node is Ready ({len(nodes)} in all)"


def _pods(target: SshTarget) -> str:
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
