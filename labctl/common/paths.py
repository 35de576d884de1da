"""The folders in which labctl keeps its files on the user's machine."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from platformdirs import PlatformDirsABC


def state_dir() -> Path:
    """Return the folder for run records and for the state of the sim and local clusters. It may not exist yet."""
    return Path(os.environ.get("LABCTL_STATE_DIR") or _platform_dirs().user_state_path).absolute()


def cache_dir() -> Path:
    """Return the folder for downloaded Kubernetes binaries."""
    return Path(os.environ.get("LABCTL_CACHE_DIR") or _platform_dirs().user_cache_path).absolute()


def config_dir() -> Path:
    return _platform_dirs().user_config_path


def _platform_dirs() -> "PlatformDirsABC":
    from platformdirs import PlatformDirs

    return PlatformDirs("labctl")


@cache
def shipped(folder: str) -> Path:
    """Return the `exercises` or `topologies` folder that comes with labctl.

    It is inside the package in a wheel, and beside the package in a checkout.
    """
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder
