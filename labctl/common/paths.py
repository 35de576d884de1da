"""Where labctl keeps things on the user's own machine."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from labctl.common.errors import InputError

if TYPE_CHECKING:
    from platformdirs import PlatformDirsABC


def state_dir() -> Path:
    """Run records and the sim and local clusters. Asking for it does not create it."""
    return Path(os.environ.get("LABCTL_STATE_DIR") or _usual().user_state_path).absolute()


def cache_dir() -> Path:
    """Downloaded Kubernetes binaries."""
    return Path(os.environ.get("LABCTL_CACHE_DIR") or _usual().user_cache_path).absolute()


def config_dir() -> Path:
    return _usual().user_config_path


def _usual() -> "PlatformDirsABC":
    from platformdirs import PlatformDirs

    return PlatformDirs("labctl")


@cache
def shipped(folder: str) -> Path:
    """`exercises` or `topologies`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def write_atomically(path: Path, data: bytes) -> None:
    """A reader sees the old bytes or the new ones, even if labctl is killed. Only the user can read them."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    staged = path.with_name(f".{path.name}.{os.getpid()}")
    staged.touch(mode=0o600)
    staged.write_bytes(data)
    staged.replace(path)


def write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
