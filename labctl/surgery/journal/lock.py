"""One labctl at a time on a cluster, whichever machine it runs on.

A process puts a claim with a name of its own on each host, and then looks for other claims. Of two that do so at
once, at least one sees the other. No name is used twice, so removing a dead claim can never remove a live one.
"""

import fcntl
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from labctl.common.errors import TargetError
from labctl.common.progress import Progress
from labctl.surgery.journal.entries import FORMAT, HOME, decode, encode
from labctl.targets.base import Clock, Host

PREFIX = "lock-"
EXPIRY = 180  # seconds without renewal after which a claim from another machine is dead
RENEWAL = 20
PATIENCE = 1.5


class LockError(TargetError):
    """Another process has the cluster."""


class LockClaim(Struct, frozen=True):
    name: str
    holder: str
    renewed: float
    version: int = FORMAT

    def seconds_left(self, now: float) -> float:
        """For how long it blocks others. A claim dated in the future expires too."""
        try:
            with _witness(self.name).open("rb") as witness:
                fcntl.flock(witness, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return float("inf")
        except OSError:
            return max(EXPIRY - abs(now - self.renewed), 0)
        return 0


def _witness(name: str) -> Path:
    """A file on the holder's own machine, which the kernel keeps locked for as long as the holder lives."""
    return Path(tempfile.gettempdir(), f"labctl-{name}")


def claims(host: Host, but: str = "") -> Iterator[LockClaim]:
    for name in host.list(HOME):
        if name.startswith(PREFIX) and name != but and (data := host.read(f"{HOME}/{name}")) is not None:
            yield decode(data, LockClaim, f"{host.name}:{HOME}/{name}")


class Lock:
    def __init__(self, clock: Clock, progress: Progress) -> None:
        self._clock = clock
        self._progress = progress
        self._name = PREFIX + os.urandom(8).hex()
        self._path = f"{HOME}/{self._name}"
        self._hosts: list[Host] = []
        self._renewed = clock.now()
        self._witness = _witness(self._name).open("xb")
        fcntl.flock(self._witness, fcntl.LOCK_EX)

    def take(self, hosts: Sequence[Host]) -> None:
        """Hold these hosts, and no others."""
        self._withdraw()
        for host in hosts:
            self._take(host)

    def _take(self, host: Host) -> None:
        self._hosts.append(host)
        host.create(self._path, self._claim())
        patience = self._clock.now() + PATIENCE
        # Look again after removing a claim: its holder may have been renewing it just then.
        while others := list(claims(host, but=self._name)):
            for other in others:
                if not (left := other.seconds_left(self._clock.now())):
                    host.remove(f"{HOME}/{other.name}")
                    self._progress.note(f"{host.name}: took over the lock of {other.holder}, which has stopped")
                elif self._name < other.name and self._clock.now() < patience:
                    self._clock.sleep(0.1)  # if both have just arrived, the other gives way
                else:
                    raise LockError(_held(host, other, left))

    def check(self, host: Host) -> None:
        if host.read(self._path) is None:
            raise LockError(
                f"This process lost its lock on {host.name}, so it stops. "
                "The next labctl to hold the lock undoes what was under way."
            )

    def renew(self) -> None:
        """Costs nothing until a renewal is due."""
        if self._clock.now() - self._renewed < RENEWAL:
            return
        self._renewed = self._clock.now()
        for host in self._hosts:
            # A host that does not answer fails whoever needs it, and must not hold up a rollback on the others.
            try:
                self.check(host)
                host.replace(self._path, self._claim())
            except LockError:
                self._renewed = 0
                raise
            except TargetError:
                continue

    def release(self) -> None:
        """A claim that cannot be removed keeps its witness, which shows the next process here that it is dead."""
        with self._witness:
            self._withdraw()
            if not self._hosts:
                _witness(self._name).unlink(missing_ok=True)

    def _withdraw(self) -> None:
        for host in list(self._hosts):
            with suppress(TargetError):
                host.remove(self._path)
                self._hosts.remove(host)
                host.remove(HOME)  # only if empty

    def _claim(self) -> bytes:
        return encode(LockClaim(self._name, f"process {os.getpid()} on {os.uname().nodename}", self._clock.now()))


def _held(host: Host, claim: LockClaim, left: float) -> str:
    message = f"Another labctl is changing this cluster: {claim.holder} holds the lock on {host.name}."
    if 0 < left <= EXPIRY:
        return f"{message} If it has died, the lock frees itself in {left:.0f} s."
    return f"{message} Try again when it has finished."
