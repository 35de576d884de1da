"""Checks and interprets a simulated kube-apiserver's flags. apiflags.txt is recorded from the real binaries."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from labctl.common.errors import InputError
from labctl.kube.component import flags, gateflags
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
    """Return the type of each `--flag` of the release. An unverified release uses the closest verified one's flags."""
    rows = [row.split() for row in TABLE.read_text().splitlines() if not row.startswith("#")]
    minor = release.closest_proved.minor
    return {name: kind for name, kind, first, last in rows if int(first) <= minor <= int(last)}


def check(args: Sequence[str], release: Release, proven: Sequence[str] = ()) -> None:
    """Raise the error that the real kube-apiserver would give for these arguments, if any.

    Unknown flags and feature gates are accepted if they are in `proven`, the arguments that a real server ran with.
    """
    types, given = known(release), flags.parse(args)
    trusted = {flag.name for flag in flags.parse(proven)}
    for flag in given:
        if (kind := types.get(f"--{flag.name}")) is None and flag.name not in trusted and release.proved:
            raise InputError(f"unknown flag: --{flag.name}")
        try:
            _READERS.get(kind or "", str)(flag.text)
        except ValueError as error:
            raise InputError(f'invalid argument {gotext.quote(flag.text)} for "--{flag.name}" flag: {error}') from None
    ran_with = gateflags.asked(release, flags.parse(proven).all("feature-gates"))
    nothing_new = (
        gateflags.asked(release, given.all("feature-gates")).keys() - gates.stages(release.minor).keys()
        <= ran_with.keys()
    )
    gateflags.applied(release, given.all("feature-gates"), given.all("emulated-version"), custom=nothing_new)


def topology_labels(args: Sequence[str], release: Release) -> tuple[str, ...]:
    """Return the node labels that an API server with these arguments copies onto pods when they are bound."""
    given = flags.parse(args)
    running = gateflags.applied(release, given.all("feature-gates"), given.all("emulated-version"), custom=True)
    return running.topology_labels if running.copies_topology_labels else ()
