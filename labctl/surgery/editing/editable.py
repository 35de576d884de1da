"""Checking that labctl can edit a manifest, and finding where the scheduler's config file is or will be."""

from msgspec import Struct

from labctl.common.errors import InputError
from labctl.kube.component import flags, startup
from labctl.kube.component.staticpod import StaticPod, read_static_pod

NEW_CONFIG = "/etc/kubernetes/sched-config.yaml"
KOPS_FOLDER = "/var/lib/kube-scheduler/"

# Installers that regenerate the manifest at each start. Each has a path that identifies its manifests, and its own way
# to set a flag.
REGENERATED = {
    "RKE2": ("/var/lib/rancher/rke2/", "{component}-arg in /etc/rancher/rke2/config.yaml"),
    "Talos": (
        "/system/secrets/kubernetes/",
        "the component's extraArgs or config under cluster, in the machine config",
    ),
}


class Place(Struct, frozen=True):
    """The location of the scheduler's config file, inside the container and on the host."""

    path: str  # as the process sees it
    host_path: str
    named: bool  # whether the manifest has --config already
    mounted: bool


def editable(manifest: bytes, source: str, component: str) -> StaticPod:
    """Return the manifest's static pod, or raise InputError if labctl cannot safely edit the manifest."""
    pod = read_static_pod(manifest, source)
    with startup.blaming(source):
        if pod.more_documents:
            raise InputError(
                "it holds more than one YAML document, and the kubelet runs only the first. Give each pod its own file"
            )
        if pod.name != component:
            raise InputError(f"this is another pod, {pod.namespace}/{pod.name}, and not the cluster's {component}")
        words = " ".join([*pod.args, *(mount.path for mount in pod.mounts)])
        for installer, (sign, setting) in REGENERATED.items():
            if sign in words or f"-{installer.lower()}" in pod.image:
                cure = setting.format(component=component)
                raise InputError(f"{installer} regenerates this file, so an edit would be lost. Use {cure}")
        startup.check_binary(pod, component)
        flags.parse(pod.args)
    return pod


def config_place(pod: StaticPod) -> Place:
    flag = flags.parse(pod.args).last("config")
    if not flag or not flag.text:
        host_path = pod.host_path(NEW_CONFIG)
        return Place(NEW_CONFIG, host_path or NEW_CONFIG, named=False, mounted=bool(host_path))
    if not startup.resolved(pod, flag):
        raise InputError(f"--config={flag.text} depends on a variable that only the kubelet can resolve")
    path, mount = pod.absolute(flag.text), pod.mount_of(flag.text)
    if mount and mount.volume_path is None:
        raise InputError(f"--config={flag.text} is in the volume {mount.name}, which is not a file of the host")
    return Place(path, pod.host_path(path) or path, named=True, mounted=bool(mount))
