"""Real Kubernetes binaries, installed from conda-forge into the user's cache on first use."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from labctl import paths
from labctl.errors import InputError, TargetError
from labctl.kube.versions.releases import Release
from labctl.progress import SILENT, Progress

CHANNEL = "conda-forge"
ETCD = "etcd==3.4.16"


def ensure(release: Release, progress: Progress = SILENT) -> Path:
    """The folder that holds etcd, kubectl and the release's server binaries."""
    check_platform()
    prefix = paths.cache_dir() / "kubernetes" / release.version
    if not prefix.exists():
        try:
            with progress.waiting(f"Kubernetes {release.version} to install from {CHANNEL}"):
                _install_once(release, prefix)
        except OSError as error:
            raise TargetError(f"Cannot install Kubernetes {release.version} into {prefix}: {error}") from error
    return prefix / "bin"


def check_platform() -> None:
    if sys.platform != "linux":
        raise InputError("The real Kubernetes binaries run on Linux only. Use --on sim, or a cluster of your own.")


def _install_once(release: Release, prefix: Path) -> None:
    """The prefix appears by a rename, so it is never seen half made."""
    import asyncio

    from filelock import FileLock

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.parent / ".lock"):
        if prefix.exists():
            return
        for interrupted in prefix.parent.glob(".installing-*"):
            shutil.rmtree(interrupted)
        with TemporaryDirectory(prefix=".installing-", dir=prefix.parent) as work:
            asyncio.run(_install(release, Path(work)))
            Path(work, "prefix").rename(prefix)


async def _install(release: Release, work: Path) -> None:
    import rattler
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    try:
        records = await rattler.solve(
            [CHANNEL],
            [f"kubernetes-server=={release.version}", f"kubernetes-client=={release.version}", ETCD],
            gateway=rattler.Gateway(cache_dir=work / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, work / "prefix", cache_dir=work / "packages", show_progress=False)
    except SolverError as error:
        raise TargetError(f"{CHANNEL} has no Kubernetes {release.version} for this machine: {error}") from error
    except (GatewayError, InstallerError) as error:
        raise TargetError(
            f"Cannot fetch Kubernetes {release.version} from {CHANNEL}: {error}\n"
            "The first use of a release needs the network. --on sim needs none."
        ) from error
