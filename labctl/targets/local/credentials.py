"""Random keys and certificates for one control plane. The CA's key is never stored."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from labctl.common.writing import write_atomically

CA = x509.Name.from_rfc4514_string("CN=labctl-local")
SUBJECTS = {"server": "CN=localhost", "admin": "CN=labctl,O=system:masters"}
Key = ec.EllipticCurvePrivateKey


def generate(folder: Path) -> None:
    """Write ca.crt, server.crt and .key, admin.crt and .key, and sa.key."""
    ca_key = ec.generate_private_key(ec.SECP256R1())
    signing_only = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    ca = _certificate(CA, ca_key, ca_key, x509.BasicConstraints(ca=True, path_length=0), signing_only)
    write_atomically(folder / "ca.crt", ca)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    for name, subject in SUBJECTS.items():
        key = _new_key(folder / f"{name}.key")
        certificate = _certificate(x509.Name.from_rfc4514_string(subject), key, ca_key, loopback)
        write_atomically(folder / f"{name}.crt", certificate)
    _new_key(folder / "sa.key")


def _new_key(path: Path) -> Key:
    key = ec.generate_private_key(ec.SECP256R1())
    write_atomically(path, key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
    return key


def _certificate(subject: x509.Name, key: Key, ca_key: Key, *critical: x509.ExtensionType) -> bytes:
    now = datetime.now(UTC)
    builder = (
        x509.CertificateBuilder()
        .issuer_name(CA)
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=3650))
        # Python 3.13 refuses a chain without key identifiers.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False)
    )
    for extension in critical:
        builder = builder.add_extension(extension, critical=True)
    return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)
