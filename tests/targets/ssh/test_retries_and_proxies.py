"""The API through proxies, and when it is busy, odd or cut off."""

import json
import socket
import ssl
import time
from threading import Thread

import pytest

from labctl.common.errors import ApiError, InputError, TargetError
from labctl.targets.kubeconfig import context
from labctl.targets.ssh.link import relay

PODS = "/api/v1/namespaces/default/pods"
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}
CALLS = {
    "GET": lambda api: api.get("Pod", "p"),
    "POST": lambda api: api.create(POD),
    "PATCH": lambda api: api.patch("Pod", "p", None, {}),
}


@pytest.fixture
def server(apis):
    apis[0].answers |= {PODS: POD, f"{PODS}/p": POD}
    return apis[0]


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(time, "sleep", taken.append)
    return taken


def client(server, /, **cluster):
    document = server.kubeconfig()
    document["clusters"][0]["cluster"] |= cluster
    return context.load(json.dumps(document).encode(), "admin.conf", None).api()


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_a_busy_server_is_asked_again(server, pauses, call):
    server.mishaps = [(429, {"Retry-After": "2"}), (429, {}), (503, {"Retry-After": "1"})]
    assert call(client(server)) == POD
    assert pauses == [2, 1, 1]


def test_patience_ends_and_a_budget_s_refusal_is_final(server, pauses):
    server.mishaps = [(429, {"Retry-After": "20"})] * 2 + [(429, {})]
    for path in (PODS, f"{PODS}/p/eviction"):
        with pytest.raises(ApiError) as raised:
            client(server).request("POST", path, POD)
        assert raised.value.status == 429
    assert pauses == [20]


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_a_connection_that_ends_as_it_is_used(server, call):
    api = client(server)
    api.version()
    server.mishaps = [None]
    assert call(api) == POD
    server.mishaps = [None, None]
    with pytest.raises(TargetError, match="no answer"):
        call(api)


def test_a_tls_end_of_file_while_sending(server, monkeypatch):
    api, send = client(server), ssl.SSLSocket.sendall
    api.version()

    def fails_once(*args):
        monkeypatch.setattr(ssl.SSLSocket, "sendall", send)
        raise ssl.SSLEOFError(8, "EOF occurred in violation of protocol")

    monkeypatch.setattr(ssl.SSLSocket, "sendall", fails_once)
    assert api.create(POD) == POD


def test_a_creation_that_may_have_arrived_is_not_doubled_or_taken_for_another_s(server):
    server.mishaps = [None]
    with pytest.raises(TargetError, match="no answer"):
        client(server).create(POD | {"metadata": {"generateName": "p-"}})
    assert len(server.requests) == 1
    server.mishaps = [None, (409, {})]
    with pytest.raises(TargetError, match="no answer"):
        client(server).create(POD)


def test_discovery_with_nulls(server):
    odd = {"name": "odd", "kind": "Odd", "namespaced": True, "verbs": None}
    pods = {"name": "pods", "kind": "Pod", "namespaced": True, "verbs": ["list", "delete"]}
    server.answers |= {
        "/apis": {"groups": [{"preferredVersion": {"groupVersion": "empty.example/v1"}}]},
        "/apis/empty.example/v1": {"resources": None},
        "/api/v1": {"resources": [odd, pods]},
        PODS: {"items": [POD]},
    }
    assert client(server).contents("default") == ["Pod/p"]


def socks(near):
    near.recv(64)
    near.sendall(b"\5\2")
    login = near.recv(512)
    near.sendall(b"\1\0")
    asked = near.recv(512)
    near.sendall(b"\5\0\0\1" + bytes(6))
    return login + asked


def tunnel(near):
    asked = b""
    while not asked.endswith(b"\r\n\r\n"):
        asked += near.recv(512)
    near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    return asked


@pytest.mark.parametrize(
    ("scheme", "greet", "login"), [("socks5", socks, b"\3ada\3p@w"), ("http", tunnel, b"YWRhOnBAdw")]
)
def test_a_proxy_gets_its_password_and_the_server_s_name(server, scheme, greet, login):
    heard = []

    def serve():
        near, _ = listener.accept()
        heard.append(greet(near))
        relay(near, socket.create_connection(("127.0.0.1", server.server_port)))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=serve, daemon=True).start()
        proxy = f"{scheme}://ada:p%40w@127.0.0.1:{listener.getsockname()[1]}"
        settings = {"server": "https://localhost:1", "tls-server-name": "127.0.0.1", "proxy-url": proxy}
        assert client(server, **settings).version() == "1.33.4"
    assert login in heard[0]
    assert b"localhost" in heard[0]


@pytest.mark.parametrize("url", ["ftp://a:hunter2@localhost", "a:hunter2@localhost", "socks5://a:hunter2@localhost:x"])
def test_a_bad_proxy_url_is_not_quoted(server, url):
    with pytest.raises(InputError, match="proxy-url") as raised:
        client(server, **{"proxy-url": url})
    assert "hunter2" not in str(raised.value)
