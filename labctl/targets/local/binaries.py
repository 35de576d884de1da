"""Finds the Kubernetes binaries: the user's own, or conda-forge's, which are installed in the cache on first use."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from labctl.common import paths
from labctl.common.errors import InputError
from labctl.common.progress import SILENT, Progress
from labctl.kube.versions import releases
from labctl.kube.versions.releases import INSTALLABLE, Release
from labctl.targets import conda

ETCD = "etcd==3.4.16"
HELM = {3: "3.19.0", 4: "4.2.0"}  # by major version
SERVERS = ("kube-apiserver", "kube-scheduler", "kube-controller-manager")
BRING_YOUR_OWN = (
    "Put etcd and the Kubernetes server programs in a folder, and run `labctl local up --binaries FOLDER`."
    " They are published at https://kubernetes.io/releases/download/ and https://github.com/etcd-io/etcd/releases"
)


class Own(Struct, frozen=True):
    """A folder of Kubernetes binaries that the user gave with --binaries, and their version."""

    folder: str
    version: str

    @property
    def release(self) -> Release:
        return releases.named(self.version)


def own(folder: Path, kube_version: str | None = None, servers: Sequence[str] = SERVERS) -> Own:
    """Check a --binaries folder, and read the version from its programs. `kube_version`, if given, must match."""
    check_platform()
    folder = folder.absolute()
    if not folder.is_dir():
        raise InputError(f"--binaries {folder}: there is no such folder")
    if missing := [name for name in ("etcd", *servers) if not (folder / name).is_file()]:
        raise InputError(f"--binaries {folder}: it has no {', '.join(missing)}. {BRING_YOUR_OWN}")
    _reported(folder / "etcd", r"etcd Version: (\S+)")
    versions = {name: _reported(folder / name, r"Kubernetes v(1\.\d+\.\d+)") for name in servers}
    if len({releases.named(version) for version in versions.values()}) > 1:
        listed = ", ".join(f"{name} is {version}" for name, version in versions.items())
        raise InputError(f"--binaries {folder}: the programs must be of one release, but {listed}")
    found = Own(str(folder), versions["kube-scheduler"])
    if kube_version and releases.named(kube_version).name != found.release.name:
        raise InputError(f"--binaries {folder} holds Kubernetes {found.version}, not {kube_version}. Give one of them.")
    return found


def _reported(program: Path, pattern: str) -> str:
    """Run `program --version`, and return the version that `pattern` captures."""
    try:
        done = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        cure = "" if os.access(program, os.X_OK) else " Make it executable: chmod +x"
        raise InputError(f"Cannot run {program}: {getattr(error, 'strerror', error)}.{cure}") from None
    if not (found := re.search(pattern, done.stdout.decode(errors="replace"))):
        raise InputError(f"{program} --version does not print a version of {program.name}")
    return found[1]


def ensure(release: Release, progress: Progress = SILENT) -> Path:
    """Return the folder with etcd, kubectl and the release's server binaries, installing them if needed."""
    check_platform()
    if release.name not in INSTALLABLE:
        have = f"{conda.CHANNEL} has no Kubernetes {release.name}: labctl can install {', '.join(INSTALLABLE)}"
        raise InputError(f"{have}. {BRING_YOUR_OWN}")
    prefix = paths.cache_dir() / "kubernetes" / release.version
    packages = [f"kubernetes-server=={release.version}", f"kubernetes-client=={release.version}", ETCD]
    return conda.ensure(f"Kubernetes {release.version}", packages, prefix, progress, BRING_YOUR_OWN)


def ensure_helm(major: int, progress: Progress = SILENT) -> Path:
    """Return the program of Helm 3 or 4, installing it if needed."""
    check_platform()
    version = HELM[major]
    prefix = paths.cache_dir() / "helm" / version
    return conda.ensure(f"Helm {version}", [f"kubernetes-helm=={version}"], prefix, progress) / "helm"


def check_platform() -> None:
    if sys.platform != "linux":
        raise InputError("The real Kubernetes binaries run on Linux only. Use --on sim, or a cluster of your own.")
