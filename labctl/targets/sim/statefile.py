"""Stores the simulated cluster between commands, in one file per release that is rewritten when the target closes."""

from contextlib import ExitStack
from pathlib import Path

import msgspec

from labctl.common import paths
from labctl.common.errors import TargetError
from labctl.common.writing import write_atomically
from labctl.kube.versions.releases import Release
from labctl.targets.fake_nodes import timestamp
from labctl.targets.fakes import stored
from labctl.targets.sim.target import VERSION, SimState, SimTarget

PATIENCE = 10
EVENT_LIFE = 3600


def open_sim(release: Release, *, read_only: bool = False, seed: int = 0) -> SimTarget:
    """Open the stored simulated cluster, and lock it until it is closed. With `read_only`, neither lock nor save it."""
    path = paths.state_dir() / "sim" / f"{release.name}.json"
    if read_only:
        return _load(path, release, seed)
    with ExitStack() as opening:
        lock = opening.enter_context(stored.lock(path.with_suffix(".lock"), "the simulated cluster", PATIENCE))
        target = _load(path, release, seed)
        opening.pop_all()

    def save() -> None:
        if not lock.closed:
            with lock:
                _save(path, target.state())

    target.on_close = save
    return target


def _load(path: Path, release: Release, seed: int) -> SimTarget:
    cure = "Delete it to start with a new simulated cluster. Run records are kept elsewhere."
    state = stored.load(path, SimState, VERSION, cure)
    try:
        return SimTarget(release, state, seed=seed)
    except (KeyError, TypeError) as error:
        raise TargetError(f"{path} is damaged ({error!r}). {cure}") from error


def _save(path: Path, state: SimState) -> None:
    oldest = timestamp(state.now - EVENT_LIFE)
    state.objects = [o for o in state.objects if o["kind"] != "Event" or o["metadata"]["creationTimestamp"] > oldest]
    try:
        write_atomically(path, msgspec.json.encode(state))
    except OSError as error:
        raise TargetError(f"Cannot save the simulated cluster in {path}: {error.strerror}") from error
