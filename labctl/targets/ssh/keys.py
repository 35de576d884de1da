"""Key files and certificates in the formats that `ssh` reads. paramiko alone reads only some of them."""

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

CERTIFICATE = "-cert.pub"  # ends the name of a key's certificate
CERTIFIED = "-cert-v01@openssh.com"  # ends the name of its type

_CLASSES = {"ssh-rsa": paramiko.RSAKey, "ssh-ed25519": paramiko.Ed25519Key}


class Locked(Exception):
    """The key needs a passphrase, or another one."""


class UnusableKey(Exception):
    """The message says why, and quotes nothing of the file."""


def load(path: Path, passphrase: str = "") -> Any:
    """OpenSSH's own format, PEM or PKCS#8."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UnusableKey(f"{error.strerror}.") from None
    own = b"BEGIN OPENSSH" in data
    read = serialization.load_ssh_private_key if own else serialization.load_pem_private_key
    try:
        key = read(data, passphrase.encode() or None)
        text = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, serialization.NoEncryption()).decode()
        kind = _CLASSES.get(_type(public_blob(key.public_key())), paramiko.ECDSAKey)
        return kind(file_obj=io.StringIO(text))
    except TypeError:  # cryptography's way to say that the key is encrypted
        raise Locked from None
    except (ValueError, UnsupportedAlgorithm, paramiko.SSHException):
        if passphrase:
            raise Locked from None
        raise UnusableKey(
            "it is no RSA, ECDSA or Ed25519 key in a format that labctl reads. "
            "If `ssh` takes it, as it does a hardware key, give it to your agent with ssh-add."
        ) from None


def from_agent(key: Any) -> Any:
    """An agent can hold a certificate, for which paramiko would offer the bare key."""
    if key.name.endswith(CERTIFIED):
        key.public_blob, key.inner_key = PublicBlob(key.name, key.blob), None
    return key


def with_certificates(key: Any, paths: Iterable[Path]) -> Iterator[Any]:
    """The key with each certificate among `paths` that is its own, and then as it is."""
    for blob in dict.fromkeys(blob for path in paths for blob in _blobs(path)):
        if (found := certificate(blob)) and public_blob(found.public_key()) == key.asbytes():
            certified = object.__new__(type(key))
            vars(certified).update(vars(key), public_blob=PublicBlob(_type(blob), blob))
            yield certified
    yield key


def holds(path: Path, key: Any) -> bool:
    """Whether an identity or certificate file is an agent's key's. Even an encrypted one shows the public half."""
    blobs = [*_blobs(path), *_blobs(path.with_name(f"{path.name}.pub"))]
    certified = [public_blob(found.public_key()) for found in map(certificate, blobs) if found]
    bare = public_blob(found.public_key()) if (found := certificate(key.blob)) else key.blob
    return any(key.blob in blob or bare in blob for blob in [*blobs, *certified])


def certificate(blob: bytes) -> SSHCertificate | None:
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(found := serialization.load_ssh_public_identity(line(blob)), SSHCertificate):
            return found
    return None


def public_blob(key: Any) -> bytes:
    """One of cryptography's public keys, as SSH sends it."""
    return base64.b64decode(key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).split()[1])


def line(blob: bytes) -> bytes:
    """As in a .pub file."""
    return _type(blob).encode() + b" " + base64.b64encode(blob)


def _type(blob: bytes) -> str:
    return str(paramiko.Message(blob).get_text())


def _blobs(path: Path) -> list[bytes]:
    """What a key file has in base64, if it can be read."""
    with suppress(OSError, ValueError, IndexError):
        data = path.read_bytes()
        return [base64.b64decode(b"".join(data.strip().splitlines()[1:-1]) if b"-----" in data else data.split()[1])]
    return []
