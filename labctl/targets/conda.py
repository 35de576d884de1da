"""Installs programs from conda-forge into labctl's cache, on their first use."""

import platform
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from labctl.common.errors import TargetError
from labctl.common.progress import Progress

CHANNEL = "conda-forge"


def ensure(what: str, packages: Sequence[str], prefix: Path, progress: Progress, other_way: str = "") -> Path:
    """Install packages into `prefix` unless it exists, and return the folder that holds their programs.

    Messages call the packages `what`. `other_way` tells the user what to do if there is no build for their machine.
    """
    if not prefix.exists():
        try:
            with progress.waiting(f"{what} to install from {CHANNEL}"):
                _install_once(what, packages, prefix, other_way)
        except OSError as error:
            raise TargetError(f"Cannot install {what} into {prefix}: {error}") from error
    return prefix / "bin"


def _install_once(what: str, packages: Sequence[str], prefix: Path, other_way: str) -> None:
    """Install unless another process has. The folder is renamed into place, so it is never incomplete."""
    import asyncio

    from filelock import FileLock
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.parent / ".lock"):
        if prefix.exists():
            return
        for interrupted in prefix.parent.glob(".installing-*"):
            shutil.rmtree(interrupted)
        with TemporaryDirectory(prefix=".installing-", dir=prefix.parent) as work:
            try:
                asyncio.run(_install(packages, Path(work)))
            except SolverError as error:
                if (machine := platform.machine()) != "x86_64":
                    raise TargetError(f"{CHANNEL} has no build of {what} for {machine}. {other_way}".strip()) from error
                raise TargetError(f"{CHANNEL} has no {what} for this machine: {error}") from error
            except (GatewayError, InstallerError) as error:
                raise TargetError(
                    f"Cannot fetch {what} from {CHANNEL}: {error}\n"
                    "Its first use needs the network. --on sim needs none."
                ) from error
            Path(work, "prefix").rename(prefix)


async def _install(packages: Sequence[str], work: Path) -> None:
    import rattler

    records = await rattler.solve(
        [CHANNEL],
        packages,
        gateway=rattler.Gateway(cache_dir=work / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, work / "prefix", cache_dir=work / "packages", show_progress=False)
