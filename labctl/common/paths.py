"""Where labctl keeps things on the user's own machine."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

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
