"""The kubeadm ClusterConfiguration that keeps a change when `kubeadm upgrade` regenerates the manifests."""

from collections.abc import Mapping

from labctl.kube.component.staticpod import StaticPod
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release


def settings(section: str, args: Mapping[str, str], release: Release, volumes: list[Object]) -> str:
    extra: Object = {"extraArgs": dict(args)}
    if listed := release.kubeadm_v1beta4:
        extra["extraArgs"] = [{"name": name, "value": value} for name, value in args.items()]
    if volumes:
        extra["extraVolumes"] = volumes
    version = "v1beta4" if listed else "v1beta3"
    return documents.dump({"apiVersion": f"kubeadm.k8s.io/{version}", "kind": "ClusterConfiguration", section: extra})


def volume_for(pod: StaticPod, path: str) -> Object:
    """Return the extraVolumes entry for a file. kubeadm has no subPath, so the entry always mounts the single file."""
    mount = pod.mount_of(path)
    name = mount.name if mount and mount.path == path else "sched-config"
    return {"name": name, "hostPath": pod.host_path(path), "mountPath": path, "readOnly": True, "pathType": "File"}
