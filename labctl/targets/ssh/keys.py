"""Reads private keys and certificates in the formats that `ssh` accepts. paramiko itself reads only some of them."""

import base64
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat, SSHCertificate
from paramiko.pkey import PublicBlob

CERTIFICATE = "-cert.pub"  # the suffix of a certificate's file name
CERTIFIED = "-cert-v01@openssh.com"  # the suffix of a certificate's key type

_CLASSES = {"ssh-rsa": paramiko.RSAKey, "ssh-ed25519": paramiko.Ed25519Key}


class Locked(Exception):
    """The key is encrypted, and the passphrase is missing or wrong."""


class UnusableKey(Exception):
    """The key file cannot be used. The message says why, without quoting the file's content."""


def load(path: Path, passphrase: str = "") -> Any:
    """Load a private key in OpenSSH, PEM or PKCS#8 format as a paramiko key."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UnusableKey(f"{error.strerror}.") from None
    is_openssh = b"BEGIN OPENSSH" in data
    read = serialization.load_ssh_private_key if is_openssh else serialization.load_pem_private_key
    try:
        key = read(data, passphrase.encode() or None)
        text = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, serialization.NoEncryption()).decode()
        kind = _CLASSES.get(_type(public_blob(key.public_key())), paramiko.ECDSAKey)
        return kind(file_obj=io.StringIO(text))
    except TypeError:  # cryptography raises this for an encrypted key with no passphrase
        raise Locked from None
    except (ValueError, UnsupportedAlgorithm, paramiko.SSHException):
        if passphrase:
            raise Locked from None
        raise UnusableKey(
            "it is not an RSA, ECDSA or Ed25519 key in a format that labctl reads. "
            "If `ssh` can use it, as with a hardware key, add it to your agent with ssh-add."
        ) from None


def from_agent(key: Any) -> Any:
    """Prepare an agent's key for login. If it is a certificate, paramiko would otherwise offer only the bare key."""
    if key.name.endswith(CERTIFIED):
        key.public_blob, key.inner_key = PublicBlob(key.name, key.blob), None
    return key


def with_certificates(key: Any, paths: Iterable[Path]) -> Iterator[Any]:
    """Yield the key combined with each of its certificates in `paths`, and then the key alone."""
    for blob in dict.fromkeys(blob for path in paths for blob in _blobs(path)):
        if (found := certificate(blob)) and public_blob(found.public_key()) == key.asbytes():
            certified = object.__new__(type(key))
            vars(certified).update(vars(key), public_blob=PublicBlob(_type(blob), blob))
            yield certified
    yield key


def holds(path: Path, key: Any) -> bool:
    """Whether an identity or certificate file holds this agent key. An encrypted file still shows its public key."""
    blobs = [*_blobs(path), *_blobs(path.with_name(f"{path.name}.pub"))]
    certified = [public_blob(found.public_key()) for found in map(certificate, blobs) if found]
    bare = public_blob(found.public_key()) if (found := certificate(key.blob)) else key.blob
    return any(key.blob in blob or bare in blob for blob in [*blobs, *certified])


def certificate(blob: bytes) -> SSHCertificate | None:
    """Parse a public key in SSH wire format as a certificate. Return None if it is not a certificate."""
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(found := serialization.load_ssh_public_identity(line(blob)), SSHCertificate):
            return found
    return None


def public_blob(key: Any) -> bytes:
    """Convert a public key of the cryptography library to SSH wire format."""
    return base64.b64decode(key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).split()[1])


def line(blob: bytes) -> bytes:
    """Format a public key in SSH wire format as the line that a .pub file would have."""
    return _type(blob).encode() + b" " + base64.b64encode(blob)


def _type(blob: bytes) -> str:
    return str(paramiko.Message(blob).get_text())


def _blobs(path: Path) -> list[bytes]:
    """Return a list with the decoded base64 content of a key file, or an empty list if it cannot be read."""
    with suppress(OSError, ValueError, IndexError):
        data = path.read_bytes()
        return [base64.b64decode(b"".join(data.strip().splitlines()[1:-1]) if b"-----" in data else data.split()[1])]
    return []
