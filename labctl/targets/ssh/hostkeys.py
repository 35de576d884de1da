"""Whether a host is who it claims to be. Fabric would trust any key."""

import shlex
from collections import defaultdict
from typing import Any

import paramiko

from labctl.errors import TargetError
from labctl.targets.ssh.route import Hop, openssh


class HostKeyError(TargetError):
    pass


class KnownHost:
    """A paramiko host key policy. ssh-keygen does the look-up, for its wildcards, hashes and markers."""

    def __init__(self, hop: Hop) -> None:
        self._hop = hop
        self._keys: dict[str, dict[str, str]] = defaultdict(dict)  # marker -> key -> its type
        for path in hop.known_hosts:
            for line in openssh("ssh-keygen", "-F", hop.known_as, "-f", path).stdout.splitlines():
                fields = line.split()
                marker = fields.pop(0) if line.startswith("@") else ""
                if len(fields) >= 3 and not line.startswith("#"):
                    self._keys[marker][fields[2]] = fields[1]

    def transport(self, *args: Any, **kwargs: Any) -> Any:
        """A host has several keys: ask first for a type that is on record."""
        transport = paramiko.Transport(*args, **kwargs)
        known = self._keys[""].values()
        options = transport.get_security_options()
        options.key_types = sorted(
            options.key_types, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in known
        )
        return transport

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        hop, offered = self._hop, key.get_base64()
        which = f"the host key of {hop.name} ({key.get_name()} {key.fingerprint})"
        if offered in self._keys["@revoked"]:
            raise HostKeyError(f"{which} is revoked in known_hosts.\nGive the host a new key.")
        if offered in self._keys[""]:
            return
        accept = f"run `{shlex.join(hop.by_hand)}` once and accept the key, if its fingerprint is right"
        if self._keys[""]:
            forget = shlex.join(["ssh-keygen", "-R", hop.known_as, "-f", hop.known_hosts[0]])
            raise HostKeyError(
                f"{which} is not the one in known_hosts: the host was rebuilt, or something else answers in its place."
                f"\nIf it was rebuilt, run `{forget}`, then {accept}."
            )
        if self._keys["@cert-authority"]:
            raise HostKeyError(
                f"{which} is unknown, and labctl cannot check host certificates.\n"
                f"Add the host's own key to known_hosts, as {hop.known_as}."
            )
        raise HostKeyError(
            f"{which} is unknown.\nFirst {accept}. labctl checks keys whatever StrictHostKeyChecking says, "
            "so UserKnownHostsFile cannot be /dev/null."
        )
