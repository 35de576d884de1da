"""What a simulated kube-apiserver makes of its flags. apiflags.txt is recorded from the real binaries."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from labctl.errors import InputError
from labctl.kube.component import flags
from labctl.kube.encoding import gotext
from labctl.kube.versions import gates
from labctl.kube.versions.releases import Release

TABLE = Path(__file__).with_suffix(".txt")
_READERS: dict[str, Callable[[str], object]] = {
    "bool": gotext.boolean,
    "duration": gotext.nanoseconds,
    "int": partial(gotext.integer, bits=64),
}


@cache
def known(release: Release) -> dict[str, str]:
    """The type of each `--flag` and feature gate that the release has. One newer than the table has the last's."""
    rows = [row.split() for row in TABLE.read_text().splitlines() if not row.startswith("#")]
    minor = min(release.minor, max(int(last) for *_, last in rows))
    return {name: kind for name, kind, first, last in rows if int(first) <= minor <= int(last)}


def check(args: Sequence[str], release: Release, proven: Sequence[str] = ()) -> None:
    """Refuse as the binary would. What is in `proven` arguments passes, since a real server ran with them."""
    types = known(release)
    trusted = {flag.name for flag in flags.parse(proven)}
    for flag in flags.parse(args):
        if (kind := types.get(f"--{flag.name}")) is None and flag.name not in trusted:
            raise InputError(f"unknown flag: --{flag.name}")
        try:
            _READERS.get(kind or "", str)(flag.text)
        except ValueError as error:
            raise InputError(f'invalid argument {gotext.quote(flag.text)} for "--{flag.name}" flag: {error}') from None
    check_gates(args, release, proven)


def check_gates(args: Sequence[str], release: Release, proven: Sequence[str] = ()) -> None:
    """This serves kube-scheduler too, which has no gate that kube-apiserver lacks."""
    asked = _gates(args, release).keys() - _gates(proven, release).keys()
    if unknown := asked and asked - known(release).keys():
        raise InputError(f"unrecognized feature gate: {min(unknown)}")


def topology_labels(args: Sequence[str], release: Release) -> tuple[str, ...]:
    """The node labels that this server copies onto pods."""
    asked = _gates(args, release)
    return release.topology_labels if asked.get("PodTopologyLabelsAdmission", asked.get("AllAlpha")) else ()


def _gates(args: Sequence[str], release: Release) -> dict[str, bool]:
    return gates.asked(release.minor, flags.parse(args).all("feature-gates"))
