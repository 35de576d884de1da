"""The releases whose real programs are at hand: those that can be installed, and any in LABCTL_TEST_BINARIES.

That is a list of folders for --binaries, separated as in PATH.
"""

import os
from pathlib import Path

from labctl.kube.versions.releases import INSTALLABLE
from labctl.targets.local import binaries

_FOLDERS = filter(None, os.environ.get("LABCTL_TEST_BINARIES", "").split(os.pathsep))
OWN = {own.release: own for own in (binaries.own(Path(folder)) for folder in _FOLDERS)}
AT_HAND = INSTALLABLE | {release.name: release for release in OWN}


def folder_of(release):
    return Path(OWN[release].folder) if release in OWN else binaries.ensure(release)
