"""Whether a host is who it claims to be. Fabric would trust any key."""

import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

import paramiko

from labctl.errors import TargetError
from labctl.targets.ssh.route import Hop, openssh


class HostKeyError(TargetError):
    pass


class KnownKey(NamedTuple):
    file: str
    marker: str
    kind: str
    key: str


class KnownHost:
    """A paramiko host key policy."""

    def __init__(self, hop: Hop) -> None:
        self._hop = hop
        self._own = list(_entries(hop.known_as, hop.known_hosts))
        # Where nothing is on record for another port, ssh takes the key that it knows from port 22.
        by_port = hop.known_as.startswith("[")
        self._entries = self._own or list(_entries(hop.host, hop.known_hosts if by_port else []))

    def transport(self, *args: Any, **kwargs: Any) -> Any:
        """A host has several keys: ask first for a type that is on record."""
        transport = paramiko.Transport(*args, **kwargs)
        known = {entry.kind for entry in self._entries if not entry.marker}
        options = transport.get_security_options()
        options.key_types = sorted(
            options.key_types, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in known
        )
        return transport

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        markers = {entry.marker for entry in self._entries if entry.key == key.get_base64()}
        which = f"the host key of {self._hop.name} ({key.get_name()} {key.fingerprint})"
        if "@revoked" in markers:
            raise HostKeyError(f"{which} is revoked in known_hosts.\nGive the host a new key.")
        if "" not in markers:
            raise HostKeyError(f"{which} {self._why_not()}")

    def _why_not(self) -> str:
        hop = self._hop
        accept = f"run `{shlex.join(hop.by_hand)}` once, and accept the key if it is the host's"
        if files := [entry.file for entry in self._own if not entry.marker]:
            forget = shlex.join(["ssh-keygen", "-R", hop.known_as, "-f", files[0]])
            return (
                "is not the one in known_hosts: the host was rebuilt, or something else answers in its place.\n"
                f"If it was rebuilt, run `{forget}`. Then {accept}."
            )
        if any(entry.marker == "@cert-authority" for entry in self._entries):
            return f"is unknown, and labctl cannot check certificates.\nAdd the key to known_hosts, as {hop.known_as}."
        if not hop.remembers_keys:
            return (
                f"is unknown, and labctl always checks it.\nTake UserKnownHostsFile out of ssh_config. Then {accept}."
            )
        return f"is unknown.\nFirst {accept}."


def _entries(name: str, files: list[str]) -> Iterator[KnownKey]:
    """ssh-keygen does the look-up, since paramiko knows neither wildcards nor markers."""
    for file in files:
        for line in openssh("ssh-keygen", "-F", name, "-f", file).stdout.splitlines():
            fields = line.split()
            marker = fields.pop(0) if line.startswith("@") else ""
            if len(fields) >= 3 and not line.startswith("#"):
                yield KnownKey(file, marker, fields[1], fields[2])
