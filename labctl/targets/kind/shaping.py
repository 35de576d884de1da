"""Makes the nodes of a new kind cluster look to the scheduler like those of a topology."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from labctl.common.progress import Progress
from labctl.kube.encoding import documents
from labctl.kube.objects import quantity
from labctl.kube.objects.kinds import Object
from labctl.targets.base import PAUSE_IMAGE, Api, wait
from labctl.targets.fake_nodes import CONTROL_PLANE
from labctl.targets.kind.layout import SIZED
from labctl.targets.kind.target import KindTarget
from labctl.targets.kind.transport import ExecTransport
from labctl.targets.kubeadm.host import KubeadmHost
from labctl.targets.kubeadm.target import is_ready

PATIENCE = 300  # seconds
KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"

_SET_BY_KUBELET = ("kubernetes.io/arch", "kubernetes.io/os")
_DEPLOYMENTS = (("coredns", "kube-system"), ("local-path-provisioner", "local-path-storage"))

# A node comes with a pause image of its own. Giving that the name which exercises use saves a download on each node.
_NAME_PAUSE_IMAGE = """
images=$(ctr -n k8s.io images list -q)
echo "$images" | grep -qxF "$1" && exit
own=$(echo "$images" | grep -m 1 /pause:) || exit 0
ctr -n k8s.io images tag "$own" "$1"
"""


def shape(target: KindTarget, nodes: list[Object], progress: Progress) -> None:
    """Give the cluster's nodes the sizes, labels and taints of `nodes`, and keep kind's add-ons from using them up."""
    api, wanted = target.api, {node["metadata"]["name"]: node for node in nodes}

    def wait_for_nodes(what: str, test: Callable[[Object], bool]) -> None:
        def probe() -> bool:
            return {node["metadata"]["name"] for node in api.list("Node") if test(node)} == wanted.keys()

        wait(target.clock, progress, what, probe, PATIENCE)

    wait_for_nodes("the nodes to be Ready", is_ready)
    found = {node["metadata"]["name"]: node for node in api.list("Node")}
    with progress.waiting("the kubelets to restart with the topology's sizes"):
        for container in target.nodes:
            if container.role in ("control-plane", "worker"):
                with closing(KubeadmHost(ExecTransport(target.engine, container, progress))) as host:
                    host.shell.run("name the pause image", _NAME_PAUSE_IMAGE, PAUSE_IMAGE)
                    _resize(host, found[host.node_name()], wanted[host.node_name()])
    settled = [_drop_kindnet_requests(api), *(_keep_on_control_plane(api, *each) for each in _DEPLOYMENTS)]
    wait_for_nodes(
        "the nodes to report their sizes",
        lambda node: is_ready(node) and _size(node) == _size(wanted[node["metadata"]["name"]]),
    )
    for node in nodes:
        _describe(api, node)
    wait(target.clock, progress, "kind's add-ons to restart", lambda: all(done() for done in settled), PATIENCE)


def _size(node: Object) -> dict[str, int]:
    return {name: quantity.milli(node["status"]["allocatable"][name]) for name in SIZED}


def _resize(host: KubeadmHost, node: Object, wanted: Object) -> None:
    """Have the kubelet reserve all that the node has beyond the wanted size. Each node reports the whole machine."""
    config = dict(documents.load(host.read(KUBELET_CONFIG) or b"", f"{KUBELET_CONFIG} on {host.name}")[0])
    reserved, now, size = dict(config.get("systemReserved") or {}), _size(node), _size(wanted)
    for name in ("cpu", "memory"):
        surplus = quantity.milli(reserved.get(name, "0")) + now[name] - size[name]
        reserved[name] = quantity.canonical(max(surplus, 0), name)
    config |= {"systemReserved": reserved, "maxPods": size["pods"] // 1000}
    host.replace(KUBELET_CONFIG, documents.dump(config).encode())
    host.shell.run("restart the kubelet", "systemctl restart kubelet")


def _describe(api: Api, node: Object) -> None:
    """Set a node's labels, taints and extended resources."""
    name = node["metadata"]["name"]
    labels = {key: value for key, value in node["metadata"]["labels"].items() if key not in _SET_BY_KUBELET}
    api.patch("Node", name, None, {"metadata": {"labels": labels}, "spec": {"taints": node["spec"].get("taints")}})
    if extended := {key: amount for key, amount in node["status"]["capacity"].items() if "/" in key}:
        api.patch("Node", name, None, {"status": {"capacity": extended, "allocatable": extended}}, status=True)


def _drop_kindnet_requests(api: Api) -> Callable[[], bool]:
    """kindnet runs on every node, and would take a tenth of a small worker's CPU."""
    if (kindnet := api.get("DaemonSet", "kindnet", "kube-system")) is None:
        return lambda: True
    containers = [each | {"resources": {}} for each in kindnet["spec"]["template"]["spec"]["containers"]]
    all_at_once = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}}
    spec = {"updateStrategy": all_at_once, "template": {"spec": {"containers": containers}}}
    api.patch("DaemonSet", "kindnet", "kube-system", {"spec": spec})
    return partial(_all_pods, api, kindnet, lambda pod: not any(each["resources"] for each in pod["containers"]))


def _keep_on_control_plane(api: Api, name: str, namespace: str) -> Callable[[], bool]:
    if (deployment := api.get("Deployment", name, namespace)) is None:
        return lambda: True
    api.patch("Deployment", name, namespace, {"spec": {"template": {"spec": {"nodeSelector": {CONTROL_PLANE: ""}}}}})
    return partial(_all_pods, api, deployment, lambda pod: CONTROL_PLANE in pod.get("nodeSelector", {}))


def _all_pods(api: Api, workload: Object, is_new: Callable[[Object], bool]) -> bool:
    """Whether the workload has pods, and the spec of each passes `is_new`."""
    pods = api.list("Pod", workload["metadata"]["namespace"], workload["spec"]["selector"]["matchLabels"])
    return bool(pods) and all(is_new(pod["spec"]) for pod in pods)
