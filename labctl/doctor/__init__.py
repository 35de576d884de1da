"""`labctl doctor`: checks that labctl can work on a target, and says how to fix each problem. It changes nothing."""

from contextlib import closing

from labctl.common.progress import Progress
from labctl.doctor import cluster
from labctl.doctor.findings import Diagnosis
from labctl.targets.connect import connect
from labctl.targets.inventory import Inventory


def examine(inventory: Inventory, on: str | None, kube_version: str | None, progress: Progress) -> Diagnosis:
    """Run every check that applies to the target that `--on` names."""
    found = Diagnosis(inventory.target_name(on))
    if found.target not in inventory.clusters:
        with closing(connect(inventory, on, kube_version, progress, read_only=True)) as built_in:
            cluster.examine(found, built_in)
        return found

    from labctl.doctor import access
    from labctl.targets.ssh.target import SshTarget

    with closing(SshTarget(inventory, found.target, progress)) as target:
        if access.examine(found, target):
            cluster.examine(found, target)
    return found
