"""Plans labctl's own kind cluster: its nodes, its image and kind's config. Nothing here runs a command."""

import re
from pathlib import Path

from labctl.common.errors import InputError, TargetError
from labctl.kube.encoding import documents
from labctl.kube.objects import quantity
from labctl.kube.objects.kinds import Object
from labctl.kube.versions import releases
from labctl.targets.fake_nodes import CONTROL_PLANE
from labctl.targets.fakes.topology import Group, Topology, TopologyTaint
from labctl.targets.kind.engine import MachineSize

MIB = 1 << 20
SIZED = ("cpu", "memory", "pods")  # the resources whose allocatable amount the kubelet's config can set
# The memory to allow for a node's own processes and the exercises' pods, by the node's role.
FOOTPRINT = {"control-plane": 1024 * MIB, "worker": 256 * MIB}

# kind publishes images for only some patch releases. For each minor release, this is the one that labctl uses.
_IMAGE_PATCH = {25: 3, 26: 15, 27: 13, 28: 15, 29: 4, 30: 2, 31: 4, 32: 3, 33: 4, 34: 3, 35: 1, 36: 1}
_HEADER = {"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4"}
_ADDED_CONTROL_PLANE = Group(
    "control-plane", "2", "2048Mi", control_plane=True, taints=(TopologyTaint(CONTROL_PLANE, "NoSchedule"),)
)


def image_for(kube_version: str | None) -> str:
    """Return the node image for a --kube-version. A version with a patch number names that very image."""
    release = releases.named(kube_version)
    if exact := re.fullmatch(r"v?(1\.\d+\.\d+)", kube_version or ""):
        return f"kindest/node:v{exact[1]}"
    if release.minor not in _IMAGE_PATCH:
        raise InputError(f"labctl knows no kind image for Kubernetes {release.name}. Name one with --image.")
    return f"kindest/node:v{release.name}.{_IMAGE_PATCH[release.minor]}"


def nodes_of(topology: Topology) -> list[Object]:
    """Return the Node objects that the cluster should have. A topology without a control plane gets a tainted one."""
    nodes = topology.nodes()
    return nodes if any(role(node) == "control-plane" for node in nodes) else [_ADDED_CONTROL_PLANE.node(1), *nodes]


def ignored_fields(topology: Topology) -> list[str]:
    """Return what the topology asks for that a real node cannot be given. Extended resources, with a `/`, can be."""
    resources = {name for group in topology.groups for name in group.resources if "/" not in name}
    return sorted(resources - set(SIZED)) + ["devices"] * any(group.devices for group in topology.groups)


def role(node: Object) -> str:
    return "control-plane" if CONTROL_PLANE in node["metadata"]["labels"] else "worker"


def check_fits(nodes: list[Object], machine: MachineSize, topology: str) -> None:
    """Raise TargetError if the engine's machine is too small. Nodes share it, but none can be larger than it is."""
    sizes = [node["status"]["allocatable"] for node in nodes]
    memory = max(sum(FOOTPRINT[role(node)] for node in nodes), *(quantity.value(size["memory"]) for size in sizes))
    cpus = max(quantity.value(size["cpu"]) for size in sizes)
    lacks = [f"{memory // MIB} MiB of memory, and has {machine.memory // MIB} MiB"] * (memory > machine.memory)
    lacks += [f"{cpus} CPUs, and has {machine.cpus}"] * (cpus > machine.cpus)
    if lacks:
        raise TargetError(
            f"For the topology {topology}, the container engine needs {'. It also needs '.join(lacks)}.\n"
            "Give it more in Docker Desktop's Settings > Resources, or with `podman machine set --memory MIB --cpus N`."
            " Or choose a smaller topology with `labctl kind up --topology NAME`."
        )


def read_settings(path: Path | None) -> Object:
    """Read the user's own kind config, which may set anything but the cluster's name and nodes."""
    if path is None:
        return {}
    try:
        found = documents.load(path.read_bytes(), str(path), unique_keys=True)
    except OSError as error:
        raise InputError(f"cannot read the kind config {path}: {error.strerror}") from None
    if len(found) != 1 or not isinstance(found[0], dict) or found[0].get("kind") != "Cluster":
        raise InputError(f"{path} is not a kind config: it must be one document, with `kind: Cluster`")
    if taken := [field for field in ("name", "nodes") if field in found[0]]:
        raise InputError(
            f"{path}: remove {' and '.join(taken)}. labctl names the cluster, and --topology sets its nodes."
        )
    return found[0]


def config(nodes: list[Object], settings: Object) -> Object:
    """Return kind's config for these nodes. Each registers under its name in the topology, and not its container's."""

    def entry(node: Object) -> Object:
        registration = {"nodeRegistration": {"name": node["metadata"]["name"]}}
        patches = [documents.dump({"kind": kind} | registration) for kind in ("InitConfiguration", "JoinConfiguration")]
        return {"role": role(node), "kubeadmConfigPatches": patches}

    return _HEADER | settings | {"nodes": [entry(node) for node in nodes]}
