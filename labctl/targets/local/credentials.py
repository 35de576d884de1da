"""Generates the keys and certificates of one local control plane. The CA's key is never stored."""

from pathlib import Path

import trustme

from labctl.common.writing import write_atomically


def generate(folder: Path) -> None:
    """Write ca.crt, server.crt and .key, admin.crt and .key, and sa.key, which signs service account tokens."""
    ca = trustme.CA(path_length=0, organization_name="labctl", organization_unit_name="local")
    server = ca.issue_cert("127.0.0.1", organization_name="labctl", organization_unit_name="local")
    admin = ca.issue_cert("labctl", common_name="labctl", organization_name="system:masters")
    files = {
        "ca.crt": ca.cert_pem,
        "server.crt": server.cert_chain_pems[0],
        "server.key": server.private_key_pem,
        "admin.crt": admin.cert_chain_pems[0],
        "admin.key": admin.private_key_pem,
        "sa.key": ca.issue_cert("unused").private_key_pem,
    }
    for name, pem in files.items():
        write_atomically(folder / name, pem.bytes())
