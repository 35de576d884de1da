"""Creates, restarts and deletes labctl's own kind cluster.

The cluster's name has a random part, and is saved before anything is created. So labctl can always finish deleting the
cluster, and never mistakes one of the user's clusters for it.
"""

import os
import secrets
import shutil
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from labctl.common import paths
from labctl.common.errors import InputError, LabError, Overdue, TargetError
from labctl.common.progress import Progress
from labctl.common.writing import write_atomically
from labctl.kube.versions import releases
from labctl.targets.base import wait
from labctl.targets.fakes import stored
from labctl.targets.fakes import topology as topologies
from labctl.targets.inventory import KIND
from labctl.targets.kind import engine, layout, shaping
from labctl.targets.kind.engine import Engine
from labctl.targets.kind.program import KindProgram
from labctl.targets.kind.target import KindTarget
from labctl.targets.kubeadm.target import is_ready

DEFAULT_TOPOLOGY = "workhorse"
FORMAT = 1
RESTART_PATIENCE = 120  # seconds
LOCK_PATIENCE = 30
NO_CLUSTER = "labctl has no kind cluster yet.\nCreate it with: labctl kind up"


class KindRequest(Struct, frozen=True):
    """What the user has asked of the cluster. None means the default for a new cluster, and any for an existing one."""

    folder: Path  # holds the user's own topologies/
    topology: str | None = None
    kube_version: str | None = None
    image: str | None = None
    config: Path | None = None


class SavedCluster(Struct, frozen=True):
    """What labctl stores about its kind cluster."""

    version: int
    name: str
    engine: str
    topology: str
    image: str
    complete: bool = False  # false while the cluster is being created or deleted


class KindSummary(Struct):
    """What `labctl kind up` reports."""

    name: str
    version: str
    engine: str
    topology: str
    kubeconfig: str
    kubectl: str  # the command to type, which runs inside a node if the user has no kubectl


def kubeconfig_path() -> Path:
    return _folder() / "kubeconfig"


def find(progress: Progress) -> KindTarget:
    """Return the cluster as a target that is not yet connected. Raise TargetError unless its control plane runs."""
    if not ((saved := _load()) and _exists(saved)):
        raise TargetError(NO_CLUSTER)
    return _target(saved, progress)


def up(request: KindRequest, progress: Progress, *, create: bool = True) -> KindTarget:
    """Start the cluster's stopped nodes, or with `create` make the cluster if there is none. Return it connected."""
    with _lock():
        if (saved := _load()) and _exists(saved):
            _refuse_other_request(saved, request)
            return _restart(saved, request, progress)
        if saved and saved.complete:
            raise TargetError(f"{_not_found(saved)}\nIf it was deleted, run `labctl kind down`, and then try again.")
        if not create:
            raise TargetError(NO_CLUSTER)
        if saved:
            _delete(saved, progress)
        return _create(request, progress)


def down(progress: Progress) -> str | None:
    """Delete the cluster, and return its name. Return None if there is none."""
    with _lock():
        if saved := _load():
            if saved.complete and not _exists(saved):
                progress.warn(f"{_not_found(saved)}\nThere, `kind delete cluster --name {saved.name}` deletes it.")
            _delete(saved, progress)
    return saved.name if saved else None


def summary(target: KindTarget) -> KindSummary:
    inside = f"{target.engine.program} exec -i {target.hosts[0].name} kubectl --kubeconfig /etc/kubernetes/admin.conf"
    return KindSummary(
        name=target.nodes[0].cluster,
        version=target.version,
        engine=target.engine.program,
        topology=target.built_from or "",
        kubeconfig=str(kubeconfig_path()),
        kubectl="kubectl" if shutil.which("kubectl") else inside,
    )


def connect(target: KindTarget, kube_version: str | None) -> KindTarget:
    """Connect to the cluster, and raise InputError if it does not run the release that the user asked for."""
    with ExitStack() as close_on_failure:
        close_on_failure.enter_context(closing(target.connect()))
        if kube_version and releases.named(kube_version).name != target.release.name:
            raise InputError(
                f"labctl's kind cluster runs Kubernetes {target.version}, not {kube_version}.\n"
                f"To replace it, run `labctl kind down` and `labctl kind up --kube-version {kube_version}`."
            )
        close_on_failure.pop_all()
    return target


def _create(request: KindRequest, progress: Progress) -> KindTarget:
    topology = request.topology or DEFAULT_TOPOLOGY
    loaded = topologies.load(topology, [request.folder / "topologies"])
    nodes = layout.nodes_of(loaded)
    if ignored := layout.ignored_fields(loaded):
        progress.note(f"warning: real nodes cannot be given these, so they are ignored: {', '.join(ignored)}")
    image = request.image or os.environ.get("LABCTL_KIND_IMAGE") or layout.image_for(request.kube_version)
    settings = request.config or os.environ.get("LABCTL_KIND_CONFIG")
    config = layout.config(nodes, layout.read_settings(Path(settings) if settings else None))
    found = engine.find()
    layout.check_fits(nodes, found.machine_size(), topology)
    saved = SavedCluster(FORMAT, f"labctl-{secrets.token_hex(3)}", found.program, topology, image)
    kind = _program(saved, progress)
    progress.note(
        f"Creating the kind cluster {saved.name} with {found.program}, from {image} and the topology {topology}."
    )
    with ExitStack() as on_failure:
        on_failure.callback(_delete_unfinished, saved, progress)
        _save(saved)
        kind.create(image, config)
        target = on_failure.enter_context(closing(connect(_target(saved, progress), request.kube_version)))
        shaping.shape(target, nodes, progress)
        _save(replace(saved, complete=True))
        on_failure.pop_all()
    return target


def _restart(saved: SavedCluster, request: KindRequest, progress: Progress) -> KindTarget:
    found = Engine(saved.engine)
    commands = engine.start_commands(found.nodes(saved.name))
    for command in commands:
        with progress.waiting("the stopped kind nodes to start"):
            found.run(*command)
    target = connect(_target(saved, progress), request.kube_version)

    def is_back() -> bool:
        with suppress(TargetError):
            return all(map(is_ready, target.api.list("Node"))) and all(host.configz() for host in target.hosts)
        return False

    try:
        if commands:
            wait(target.clock, progress, "the control plane to start", is_back, RESTART_PATIENCE)
    except Overdue as error:  # The user may need this target to undo the change that keeps it from starting.
        progress.note(f"warning: {error}")
    return target


def _refuse_other_request(saved: SavedCluster, request: KindRequest) -> None:
    for what, has, wanted in (("topology", saved.topology, request.topology), ("image", saved.image, request.image)):
        if wanted not in (None, has):
            raise InputError(
                f"labctl's kind cluster has the {what} {has}, not {wanted}.\n"
                "To replace it, run `labctl kind down` first."
            )


def _delete(saved: SavedCluster, progress: Progress) -> None:
    Engine(saved.engine).nodes(saved.name)  # If the engine is not running, this says so more clearly than kind does.
    _save(replace(saved, complete=False))
    _program(saved, progress).delete()
    shutil.rmtree(_folder())


def _delete_unfinished(saved: SavedCluster, progress: Progress) -> None:
    """Delete a cluster whose creation failed, without hiding the reason for that failure."""
    try:
        _delete(saved, progress)
    except LabError as error:
        progress.warn(f"{error}\nThe unfinished cluster {saved.name} may remain. `labctl kind down` deletes it.")


def _exists(saved: SavedCluster) -> bool:
    return saved.complete and bool(Engine(saved.engine).nodes(saved.name))


def _not_found(saved: SavedCluster) -> str:
    return f"{saved.engine} cannot find labctl's kind cluster {saved.name}. It may be running in another context."


def _target(saved: SavedCluster, progress: Progress) -> KindTarget:
    return KindTarget(KIND, Engine(saved.engine), saved.name, progress, built_from=saved.topology)


def _program(saved: SavedCluster, progress: Progress) -> KindProgram:
    return KindProgram(Engine(saved.engine), saved.name, kubeconfig_path(), progress)


def _folder() -> Path:
    return paths.state_dir() / "kind"


def _lock() -> BinaryIO:
    return stored.lock(paths.state_dir() / "kind.lock", "its kind cluster", LOCK_PATIENCE)


def _load() -> SavedCluster | None:
    cure = "Remove that file, and delete the cluster labctl-... with `kind delete cluster --name`."
    return stored.load(_folder() / "cluster.json", SavedCluster, FORMAT, cure)


def _save(saved: SavedCluster) -> None:
    write_atomically(_folder() / "cluster.json", msgspec.json.encode(saved))
