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
from labctl.surgery.journal.entries import FORMAT, decode, encode, stored
from labctl.targets.base import Clock, Host

PREFIX = "lock-"
EXPIRY = 180  # seconds without renewal after which a claim from another machine is dead
RENEWAL = 20
PATIENCE = 1.5


class LockError(TargetError):
    """Another labctl process holds the cluster's lock."""


class LockClaim(Struct, frozen=True):
    """A file on a control-plane host that says which process holds the lock, and when it last renewed it."""

    name: str
    holder: str
    renewed: float
    version: int = FORMAT

    def seconds_left(self, now: float) -> float:
        """Return how many more seconds this claim blocks other processes. A claim dated in the future expires too."""
        try:
            with _witness(self.name).open("rb") as witness:
                fcntl.flock(witness, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return float("inf")
        except OSError:
            return max(EXPIRY - abs(now - self.renewed), 0)
        return 0


def _witness(name: str) -> Path:
    """Return the path of a local file that stays flocked for as long as the claim's process is alive."""
    return Path(tempfile.gettempdir(), f"labctl-{name}")


def claims(host: Host, but: str = "") -> Iterator[LockClaim]:
    for name in host.list(host.state_folder):
        if name.startswith(PREFIX) and name != but and (data := host.read(stored(host, name))) is not None:
            yield decode(data, LockClaim, f"{host.name}:{stored(host, name)}")


class Lock:
    """The lock that lets only one labctl process change a cluster at a time."""

    def __init__(self, clock: Clock, progress: Progress) -> None:
        self._clock = clock
        self._progress = progress
        self._name = PREFIX + os.urandom(8).hex()
        self._hosts: list[Host] = []
        self._renewed = clock.now()
        self._witness = _witness(self._name).open("xb")
        fcntl.flock(self._witness, fcntl.LOCK_EX)

    def take(self, hosts: Sequence[Host]) -> None:
        """Lock these hosts, after releasing any that were locked before."""
        self._withdraw()
        for host in hosts:
            self._take(host)

    def _take(self, host: Host) -> None:
        self._hosts.append(host)
        host.create(stored(host, self._name), self._claim())
        patience = self._clock.now() + PATIENCE
        # Look again after removing a claim: its holder may have been renewing it just then.
        while others := list(claims(host, but=self._name)):
            for other in others:
                if not (left := other.seconds_left(self._clock.now())):
                    host.remove(stored(host, other.name))
                    self._progress.note(f"{host.name}: took over the lock of {other.holder}, which has stopped")
                elif self._name < other.name and self._clock.now() < patience:
                    self._clock.sleep(0.1)  # If both processes have just started, the other one withdraws.
                else:
                    raise LockError(_held(host, other, left))

    def check(self, host: Host) -> None:
        """Raise LockError if this process's claim is no longer on the host."""
        if host.read(stored(host, self._name)) is None:
            raise LockError(
                f"This process lost its lock on {host.name}, so it stops. "
                "The next labctl to hold the lock undoes what was under way."
            )

    def renew(self) -> None:
        """Renew the claim on every host, if a renewal is due.

        Otherwise this does nothing, so it can be called often.
        """
        if self._clock.now() - self._renewed < RENEWAL:
            return
        self._renewed = self._clock.now()
        for host in self._hosts:
            # Ignore a host that does not answer, so that it cannot block a rollback on the other hosts.
            try:
                self.check(host)
                host.replace(stored(host, self._name), self._claim())
            except LockError:
                self._renewed = 0
                raise
            except TargetError:
                continue

    def release(self) -> None:
        """Remove the claims from the hosts.

        If a host cannot be reached, the local flock file is kept, so that the next process on this machine can tell
        that the claim is dead.
        """
        with self._witness:
            self._withdraw()
            if not self._hosts:
                _witness(self._name).unlink(missing_ok=True)

    def _withdraw(self) -> None:
        for host in list(self._hosts):
            with suppress(TargetError):
                host.remove(stored(host, self._name))
                self._hosts.remove(host)
                host.remove(host.state_folder)  # only if empty

    def _claim(self) -> bytes:
        return encode(LockClaim(self._name, f"process {os.getpid()} on {os.uname().nodename}", self._clock.now()))


def _held(host: Host, claim: LockClaim, left: float) -> str:
    message = f"Another labctl is changing this cluster: {claim.holder} holds the lock on {host.name}."
    if 0 < left <= EXPIRY:
        return f"{message} If it has died, the lock frees itself in {left:.0f} s."
    return f"{message} Try again when it has finished."
