"""`labctl doctor`: checks that labctl can work on a target, and says how to fix each problem. It changes nothing."""

from contextlib import closing

from labctl.common.progress import Progress
from labctl.doctor import cluster
from labctl.doctor.findings import Diagnosis
from labctl.targets.connect import connect
from labctl.targets.inventory import KIND, KIND_PREFIX, Inventory


def examine(inventory: Inventory, on: str | None, kube_version: str | None, progress: Progress) -> Diagnosis:
    """Run every check that applies to the target that `--on` names."""
    found = Diagnosis(inventory.target_name(on))
    name = found.target
    if name in inventory.clusters:
        from labctl.doctor import ssh
        from labctl.targets.ssh.target import SshTarget

        with closing(SshTarget(inventory, name, progress)) as target:
            if ssh.examine(found, target):
                cluster.examine(found, target)
    elif name.startswith(KIND_PREFIX):
        from labctl.doctor import kind
        from labctl.targets.kind import engine
        from labctl.targets.kind.target import KindTarget

        kind.examine(found, lambda: KindTarget(name, engine.find(), name.removeprefix(KIND_PREFIX), progress))
    elif name == KIND:
        from labctl.doctor import kind
        from labctl.targets.kind.cluster import find

        kind.examine(found, lambda: find(progress))
    else:
        with closing(connect(inventory, on, kube_version, progress, read_only=True)) as built_in:
            cluster.examine(found, built_in)
    return found
