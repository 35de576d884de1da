"""Opens a target by its name. The code for each kind of target is imported only when it is needed."""

from pathlib import Path

from labctl.common.progress import Progress
from labctl.kube.versions import releases
from labctl.targets.base import Target
from labctl.targets.inventory import KIND_PREFIX, Inventory


def connect(
    inventory: Inventory,
    on: str | None,
    kube_version: str | None,
    progress: Progress,
    *,
    read_only: bool = False,
    seed: int = 0,
    binaries: Path | None = None,
    create: bool = True,
) -> Target:
    """Open the target that `--on` names. Opening one of the user's clusters changes nothing on it.

    Without `create`, it is an error if labctl's kind cluster does not exist yet.
    """
    name = inventory.target_name(on)
    release = releases.named(kube_version)
    if name == "sim":
        from labctl.targets.sim import open_sim

        return open_sim(release, read_only=read_only, seed=seed)
    if name == "local":
        from labctl.targets.local.cluster import chosen
        from labctl.targets.local.target import open_local

        return open_local(chosen(kube_version, binaries, progress), progress, read_only=read_only)
    if not inventory.belongs_to_user(name):
        from labctl.targets.kind import cluster

        if read_only:
            return cluster.connect(cluster.find(progress), kube_version)
        return cluster.up(cluster.KindRequest(inventory.folder, kube_version=kube_version), progress, create=create)
    if kube_version:
        progress.note(f"--kube-version is ignored for {name}, because labctl reads the version from the cluster")
    if name.startswith(KIND_PREFIX):
        from labctl.targets.kind import engine
        from labctl.targets.kind.target import KindTarget

        return KindTarget(name, engine.find(), name.removeprefix(KIND_PREFIX), progress).connect()

    from labctl.targets.ssh.target import open_ssh

    return open_ssh(inventory, name, progress)
