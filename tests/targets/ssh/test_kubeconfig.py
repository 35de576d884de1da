import json
import socket
import tempfile
from pathlib import Path

import pytest

from labctl.common.errors import InputError
from labctl.targets.http_client import Untrusted
from labctl.targets.kubeconfig import context as kubeconfig


def load(document, *args, **kwargs):
    data = document if isinstance(document, bytes) else json.dumps(document).encode()
    return kubeconfig.load(data, "admin.conf", lambda name: Path(name).read_bytes(), *args, **kwargs)


def merged(current, other):
    return current | {key: current[key] + other[key] for key in ("contexts", "clusters", "users")}


def test_the_key_is_used_without_a_file_or_a_proxy(apis, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    for name, value in {"https_proxy": "http://127.0.0.1:1", "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    context = load(apis[0].kubeconfig())
    assert context.api().version() == "1.33.4"
    assert not list((tmp_path / "tmp").iterdir())
    assert "PRIVATE" not in repr(context)


def test_credentials_in_files(apis):
    document = apis[0].kubeconfig()
    document["users"][0]["user"] = {"client-certificate": "ours/admin.crt", "client-key": "ours/admin.key"}
    assert load(document).api().version() == "1.33.4"


def test_a_server_with_another_authority_hears_nothing(apis):
    document = apis[0].kubeconfig()
    document["clusters"][0]["cluster"]["server"] = apis[1].url
    with pytest.raises(Untrusted):
        load(document).api().version()
    assert not apis[1].requests


def test_the_current_context_counts_for_nothing(apis):
    ours, theirs = apis
    document = merged(theirs.kubeconfig("production"), ours.kubeconfig("lab"))
    assert load(document, ca=ours.pem["ca.crt"]).server == ours.url
    assert load(document, "lab").server == ours.url
    with pytest.raises(InputError, match=r"(?s)several contexts.*production, lab"):
        load(document)
    with pytest.raises(InputError, match='did you mean "lab"'):
        load(document, "lap")


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"exec": {"command": "aws", "args": ["hunter2"]}}, "runs no login plugin"),
        ({"token": "hunter2\nmore"}, "token is damaged"),
        ({"client-certificate-data": "aHVudGVyMg==", "client-key-data": "aHVudGVyMg=="}, "damaged"),
        ({"client-certificate-data": "hunter2"}, "not a complete kubeconfig"),
        ({"client-certificate": "gone.crt"}, "cannot read gone.crt"),
        ({"client-certificate": "-----BEGIN\nhunter2"}, "cannot read a file"),
        ("hunter2", "not a complete kubeconfig"),
    ],
)
def test_a_bad_user_is_refused_and_not_quoted(apis, user, message):
    document = apis[0].kubeconfig()
    document["users"][0]["user"] = user
    with pytest.raises(InputError, match=message) as raised:
        load(document).api()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("data", [b"", b"[]", b"contexts: 3", b"token: *hunter2", b"a: 1\n---\nb: 2", b"\xff\x00"])
def test_what_is_no_kubeconfig(data):
    with pytest.raises(InputError, match=r"^admin\.conf is not a complete kubeconfig"):
        load(data)


def test_the_tunnel_comes_back_after_the_api_or_ssh_went_away(apis, laptop):
    server = laptop.serve("cp")
    api = load(apis[0].kubeconfig()).api(laptop.host("cp").transport.dial)
    for cut in (lambda: apis[0].clients[-1].shutdown(socket.SHUT_RDWR), laptop.links[0].close):
        assert api.get("Node", "none") is None
        cut()
        assert api.version() == "1.33.4"
    assert len(server.logins) == 2
