"""Verifies a host's SSH key against known_hosts as OpenSSH does. Fabric by itself would trust any key."""

import base64
import ipaddress
import os
import shlex
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import paramiko
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import SSHCertificateType

from labctl.common.errors import TargetError
from labctl.common.writing import write_atomically
from labctl.targets.ssh import keys
from labctl.targets.ssh.route import Hop, openssh

COMMAND = "KnownHostsCommand"
_CURVE = "curve25519-sha256"


class HostKeyError(TargetError):
    """A host's key is unknown, changed or revoked, or could not be checked."""


class KnownKey(NamedTuple):
    """One line of a known_hosts file. `marker` is `@cert-authority`, `@revoked` or empty."""

    file: str
    marker: str
    kind: str
    key: str


class _Transport(paramiko.Transport):  # type: ignore[misc]
    """A transport that also offers curve25519-sha256. paramiko has only its old name, which hardened servers omit."""

    _kex_info = paramiko.Transport._kex_info | {_CURVE: paramiko.Transport._kex_info[f"{_CURVE}@libssh.org"]}
    _preferred_kex = (*paramiko.Transport._preferred_kex, _CURVE)


class KnownHost:
    """The paramiko host key policy for one host: it accepts only a key that known_hosts vouches for."""

    def __init__(self, hop: Hop) -> None:
        self._hop = hop
        self._own = list(_entries(hop.known_as, hop.known_hosts))
        # If known_hosts has no entry for a non-standard port, ssh uses the host's entry for port 22.
        by_port = hop.known_as.startswith("[")
        self._entries = self._own or list(_entries(hop.host, hop.known_hosts if by_port else []))
        self._exempt = False

    def transport(self, sock: Any, **kwargs: Any) -> Any:
        """Create a transport that prefers a host certificate if a CA is known, and then the known types of key."""
        hop, transport = self._hop, _Transport(sock, **kwargs)
        if hop.setting("NoHostAuthenticationForLocalhost") and not (hop.proxy_command or hop.setting("HostKeyAlias")):
            direct = isinstance(sock, socket.socket)
            self._exempt = direct and ipaddress.ip_address(sock.getpeername()[0]).is_loopback
        entries = [*self._entries, *self._from_command("ORDER")]
        known = {entry.kind for entry in entries if not entry.marker}
        options = transport.get_security_options()
        kinds = sorted(
            options.key_types, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in known
        )
        if any(entry.marker == "@cert-authority" for entry in entries):
            kinds = [*(kind + keys.CERTIFIED for kind in kinds), *kinds]
        options.key_types = kinds
        return transport

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        """Raise HostKeyError unless the key is trusted. paramiko knows no keys itself, so it always calls this."""
        if self._exempt:
            return
        entries = [*self._entries, *self._from_command("HOSTNAME", key)]
        certificate = key.public_blob and keys.certificate(key.public_blob.key_blob)
        signer = certificate and keys.public_blob(certificate.signature_key())
        markers, signer_markers = (
            {entry.marker for entry in entries if blob and entry.key == base64.b64encode(blob).decode()}
            for blob in (key.asbytes(), signer)
        )
        which = f"the host key of {self._hop.name} ({key.get_name()} {key.fingerprint})"
        if "@revoked" in markers | signer_markers:
            raise HostKeyError(f"{which} is revoked in known_hosts.\nGive the host a new key.")
        if self._listed_as_revoked(key):
            raise HostKeyError(f"{which} is in RevokedHostKeys, or that file is unreadable.\nGive the host a new key.")
        if "" in markers:
            return
        if "@cert-authority" not in signer_markers:
            raise HostKeyError(f"{which} {self._why_untrusted()}")
        if problem := self._certificate_problem(certificate):
            raise HostKeyError(f"{which} has a certificate that {problem}.\nSign the host's key again.")

    def _certificate_problem(self, certificate: Any) -> str | None:
        name = self._hop.setting("HostKeyAlias") or self._hop.host
        try:
            certificate.verify_cert_signature()
        except (InvalidSignature, ValueError):
            return "its authority did not sign"
        if certificate.type is not SSHCertificateType.HOST or certificate.critical_options:
            return "is not a plain host certificate"
        if not certificate.valid_after <= time.time() < certificate.valid_before:
            return "has expired, or is not valid yet"
        names = certificate.valid_principals or [b"*"]
        return None if any(fnmatchcase(name.encode(), each) for each in names) else f"does not name {name}"

    def _from_command(self, reason: str, key: Any = None) -> list[KnownKey]:
        """Return the keys that KnownHostsCommand prints. Like ssh, labctl runs it before and after the key exchange."""
        hop = self._hop
        if not (command := hop.setting(COMMAND)):
            return []
        shown = (key.get_name(), key.fingerprint, key.get_base64()) if key else ("NONE",) * 3
        tokens = dict(zip("tfK", shown, strict=True), H=hop.known_as, I=reason)
        try:
            words = [hop.expand(os.path.expandvars(word), **tokens) for word in shlex.split(command)]
            done = openssh(*words)
        except (ValueError, OSError, TargetError):
            done = None
        if done is None or done.returncode:
            raise HostKeyError(f"the {COMMAND} of {hop.name} failed.\nCorrect it in ssh_config.")
        with _as_file(done.stdout) as file:
            found = list(_entries(hop.known_as, [file])) or list(_entries(hop.host, [file]))
        return [entry._replace(file=COMMAND) for entry in found]

    def _listed_as_revoked(self, key: Any) -> bool:
        """Whether the key is in RevokedHostKeys, which is a key revocation list or a file with one key per line."""
        if not (path := self._hop.path("RevokedHostKeys")):
            return False
        try:
            listed = path.read_bytes()
        except OSError:
            return True
        shown = key.public_blob.key_blob if key.public_blob else key.asbytes()
        if not listed.startswith(b"SSHKRL"):
            signers = [keys.public_blob(found.signature_key())] if (found := keys.certificate(shown)) else []
            return any(base64.b64encode(blob) in listed for blob in (key.asbytes(), *signers))
        with _as_file(keys.line(shown).decode()) as file:
            return openssh("ssh-keygen", "-Q", "-f", str(path), file).returncode != 0

    def _why_untrusted(self) -> str:
        hop = self._hop
        accept = f"run `{shlex.join(hop.by_hand)}` once, and accept the key if it is the host's"
        if files := [entry.file for entry in self._own if not entry.marker]:
            forget = shlex.join(["ssh-keygen", "-R", hop.known_as, "-f", files[0]])
            return (
                "is not the one in known_hosts: the host was rebuilt, or something else answers in its place.\n"
                f"If it was rebuilt, run `{forget}`. Then {accept}."
            )
        if hop.settings.get("userknownhostsfile") in ("/dev/null", "none"):
            cure = f"Take UserKnownHostsFile and StrictHostKeyChecking out of ssh_config. Then {accept}."
            return f"is unknown, and labctl always checks it.\n{cure}"
        if hop.setting("VerifyHostKeyDNS"):
            add = (
                f"Run `{shlex.join(['ssh', '-o', 'VerifyHostKeyDNS=ask', *hop.by_hand[1:]])}` once, and accept the key."
            )
            return f"is unknown, and labctl does not use VerifyHostKeyDNS.\n{add}"
        if hop.setting("StrictHostKeyChecking") in ("", "accept-new"):
            return f"is unknown, and labctl checks it whatever StrictHostKeyChecking says.\nFirst {accept}."
        return f"is unknown{f', also to the {COMMAND}' if hop.setting(COMMAND) else ''}.\nFirst {accept}."


@contextmanager
def _as_file(text: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="labctl-") as folder:
        write_atomically(path := Path(folder, "known_hosts"), text.encode())
        yield str(path)


def _entries(name: str, files: list[str]) -> Iterator[KnownKey]:
    """Yield a host's known_hosts entries. ssh-keygen finds them, because paramiko ignores wildcards and markers."""
    for file in files:
        for line in openssh("ssh-keygen", "-F", name, "-f", file).stdout.splitlines():
            fields = line.split()
            marker = fields.pop(0) if line.startswith("@") else ""
            if len(fields) >= 3 and not line.startswith("#"):
                yield KnownKey(file, marker, fields[1], fields[2])
