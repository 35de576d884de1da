"""labctl reaches the clusters that kubectl reaches, with the same credentials, and refuses those that it refuses."""

import json
import ssl
import subprocess
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
import trustme

from labctl.common.errors import LabError
from labctl.kube.versions.releases import DEFAULT
from labctl.targets.kubeconfig import named
from labctl.targets.local import binaries

EXEC_VERSION = "client.authentication.k8s.io/v1"
CREDENTIAL = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential"}
REFUSED = None


def plugin(script, **more):
    return {"apiVersion": EXEC_VERSION, "interactiveMode": "Never", "command": "sh", "args": ["-c", script], **more}


def printing(**status):
    """Return a plugin that prints this status. The shell expands variables in it."""
    return plugin(f"cat <<END\n{json.dumps(CREDENTIAL | {'spec': None, 'status': status})}\nEND")


def bearer(token):
    return [f"authorization: Bearer {token}"]


def case(sent, *, user=None, ca="root", scheme="https", after="", **cluster):
    """`sent` is the identifying headers that the server gets. `after` is text at the end of the kubeconfig."""
    return (
        sent,
        {"token": "t"} if user is None else user,
        {"certificate-authority": f"{ca}.crt"} | cluster,
        scheme,
        after,
    )


CASES = {
    "root": case(bearer("t")),
    "intermediate": case(bearer("t"), ca="intermediate"),
    "pinned leaf": case(bearer("t"), ca="leaf"),
    "pinned leaf, other name": case(REFUSED, ca="leaf", **{"tls-server-name": "other.example"}),
    "another leaf of the same issuer": case(REFUSED, ca="sibling"),
    "another root": case(REFUSED, ca="stranger"),
    "token and tokenFile": case(bearer("from-file"), user={"token": "t", "tokenFile": "token"}),
    "token and missing tokenFile": case(bearer("t"), user={"token": "t", "tokenFile": "gone"}),
    "token and empty tokenFile": case(bearer("t"), user={"token": "t", "tokenFile": "empty"}),
    "missing tokenFile": case(REFUSED, user={"tokenFile": "gone"}),
    "null in the credential": case(
        bearer("t"), user={"exec": printing(token="t", clientKeyData=None, clientCertificateData=None)}
    ),
    "only null in the credential": case(REFUSED, user={"exec": printing(token=None)}),
    "credential in YAML": case(
        bearer("t"),
        user={"exec": plugin(f"echo 'apiVersion: {EXEC_VERSION}\nkind: ExecCredential\nstatus: {{token: t}}'")},
    ),
    "variables with no value": case(
        bearer("t"), user={"exec": printing(token="t$A$B") | {"env": [{"name": "A"}, {"name": "B", "value": None}]}}
    ),
    "password": case(["authorization: Basic YTpi"], user={"username": "a", "password": "b"}),
    "impersonation": case(
        [
            *bearer("t"),
            *("impersonate-extra-example.com%2fscopes: 1", "impersonate-extra-example.com%2fscopes: 2"),
            *("impersonate-group: x", "impersonate-group: y", "impersonate-user: me"),
        ],
        user={"token": "t", "as": "me", "as-groups": ["x", "y"], "as-user-extra": {"example.com/scopes": ["1", "2"]}},
    ),
    "scheme in capitals": case(bearer("t"), scheme="HTTPS"),
    "plain HTTP gets no token": case([], scheme="http"),
    "plain HTTP runs no plugin": case([], scheme="http", user={"exec": plugin("exit 1")}),
    "a second document": case(bearer("t"), after="\n---\nkind: Config\n"),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        headers = (f"{name.lower()}: {value}" for name, value in self.headers.items())
        self.server.sent = sorted(each for each in headers if each.startswith(("authorization", "impersonate")))
        self.send_response(200)
        self.send_header("Content-Length", 2)
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *args):
        pass


def server_tls():
    """Return the server's TLS context, and write each certificate that a kubeconfig might trust."""
    root = trustme.CA()
    intermediate = root.create_child_ca()
    leaf, sibling = intermediate.issue_cert("127.0.0.1"), intermediate.issue_cert("127.0.0.1")
    for name, ca in {"root": root, "intermediate": intermediate, "stranger": trustme.CA()}.items():
        ca.cert_pem.write_to_path(f"{name}.crt")
    leaf.cert_chain_pems[0].write_to_path("leaf.crt")
    sibling.cert_chain_pems[0].write_to_path("sibling.crt")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    leaf.configure_cert(tls)
    return tls


def with_labctl():
    with suppress(LabError), closing(named.find("lab", None)[1].api()) as api:
        api.request("GET", "/version")


def with_kubectl():
    subprocess.run([binaries.ensure(DEFAULT) / "kubectl", "--context=lab", "get", "--raw=/version"], input=b"")


@pytest.mark.parametrize("connect", [with_labctl, pytest.param(with_kubectl, marks=pytest.mark.binaries)])
@pytest.mark.parametrize(("sent", "user", "cluster", "scheme", "after"), CASES.values(), ids=CASES)
def test_what_the_server_gets(connect, sent, user, cluster, scheme, after, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.sent, tls = REFUSED, server_tls()
        if scheme != "http":
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        kubeconfig = {
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [
                {"name": "lab", "cluster": cluster | {"server": f"{scheme}://127.0.0.1:{server.server_port}"}}
            ],
            "users": [{"name": "lab", "user": user}],
        }
        text = "".join(f"{field}: {json.dumps(value)}\n" for field, value in kubeconfig.items()) + after
        for name, content in {
            "lab.yaml": text,
            "notes": "# No entries.\n",
            "token": "from-file\n",
            "empty": "",
        }.items():
            Path(name).write_text(content)
        monkeypatch.setenv("KUBECONFIG", "notes:lab.yaml")
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            connect()
        finally:
            server.shutdown()
    assert server.sent == sent
