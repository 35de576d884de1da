"""The modelled Kubernetes releases, and all that differs between them."""

import re

from msgspec import Struct

from labctl.errors import InputError


class Release(Struct, frozen=True):
    minor: int
    patch: int

    @property
    def name(self) -> str:
        return f"1.{self.minor}"

    @property
    def version(self) -> str:
        return f"1.{self.minor}.{self.patch}"


RELEASES = {
    release.name: release
    for release in (
        Release(25, 3),
        Release(29, 4),
        Release(30, 3),
        Release(31, 4),
        Release(32, 3),
        Release(33, 4),
        Release(34, 3),
    )
}
NEWEST = list(RELEASES.values())[-1]


def named(name: str | None) -> Release:
    """The release that a user asked for, as `1.30`, `v1.30` or `1.30.3`. The default is the newest."""
    if name is None:
        return NEWEST
    for release in RELEASES.values():
        if name.removeprefix("v") in (release.name, release.version):
            return release
    raise InputError(f"Kubernetes {name} is not modelled. Choose from {', '.join(RELEASES)}.")


def nearest(version: str) -> Release:
    """The model to use for a real cluster that reports `version`, such as `v1.28.9+k3s1`."""
    found = re.match(r"v?1\.(\d+)", version)
    if not found:
        raise InputError(f"{version!r} is not a Kubernetes version")
    return min(RELEASES.values(), key=lambda release: (abs(release.minor - int(found[1])), -release.minor))
