"""`kubeadm upgrade` writes the manifests anew from its ClusterConfiguration. This is what that must say."""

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
    """kubeadm has no subPath, so this mounts the one file, however the manifest does it."""
    mount = pod.mount_of(path)
    name = mount.name if mount and mount.path == path else "sched-config"
    return {"name": name, "hostPath": pod.host_path(path), "mountPath": path, "readOnly": True, "pathType": "File"}
