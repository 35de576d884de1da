"""Host commands and API calls carry on through a short SSH outage, and no write takes effect twice."""

import errno
import json
import os
import socket
import threading
import time

import paramiko
import pytest
import urllib3

from labctl.common.errors import ApiError, TargetError
from labctl.targets.base import Access
from labctl.targets.kubeadm import host as host_module
from labctl.targets.kubeadm import outage
from labctl.targets.kubeconfig import context
from labctl.targets.ssh import link
from labctl.targets.ssh.hostkeys import HostKeyError

MINE = Access(0o640, os.getuid(), os.getgid())
PODS = "/api/v1/namespaces/default/pods"
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "uid": "first"}, "spec": {}}


@pytest.fixture
def sshd(laptop, monkeypatch):
    monkeypatch.setattr(outage, "RETRY_EVERY", 0.01)
    return laptop.serve("cp")


@pytest.fixture
def host(laptop, sshd):
    connected = laptop.host("cp")
    connected.shell.open()
    return connected


def cut(sshd, refusals=2):
    sshd.refusals = refusals
    sshd.hang_up()


def cut_by_script(sshd, tmp_path):
    """Return shell code that starts an outage the first time that it runs, and continues once the connection is cut."""
    started, done = tmp_path / "started", tmp_path / "cut"
    os.mkfifo(started)
    threading.Thread(target=lambda: (started.read_text(), cut(sshd), done.touch()), daemon=True).start()
    return f"if [ ! -e {done} ]; then echo >{started}; until [ -e {done} ]; do sleep 0.01; done; first=yes; fi\n"


def test_a_command_waits_through_an_outage_and_says_so(host, sshd, laptop):
    cut(sshd)
    assert host.stat("/").kind == "folder"
    lost, back = laptop.notes
    assert lost == "Lost the connection to cp. Waiting up to 60 s to reconnect."
    assert back.startswith("Reconnected to cp after")


def test_an_outage_of_the_host_behind_a_jump_host(laptop, sshd):
    laptop.serve("jump")
    laptop.configure("Host cp\n ProxyJump jump")
    host = laptop.host("cp")
    host.shell.open()
    cut(sshd)
    assert host.stat("/").kind == "folder"


def test_closing_raises_in_no_thread_when_the_jump_host_has_gone(laptop, sshd, monkeypatch):
    def gone(message):
        raise EOFError

    laptop.serve("jump")
    laptop.configure("Host cp\n ProxyJump jump")
    opened, open_channel = [], paramiko.Transport.open_channel
    monkeypatch.setattr(
        paramiko.Transport, "open_channel", lambda jump, *a, **k: opened.append(jump) or open_channel(jump, *a, **k)
    )
    monkeypatch.setattr(threading, "excepthook", (errors := []).append)
    connection = laptop.host("cp").transport
    inner = connection.open()
    opened[0]._send_user_message = gone
    connection.close()
    inner.join()
    assert errors == []


def test_a_delayed_write_cannot_overwrite_a_later_one(host, sshd, tmp_path):
    script = cut_by_script(sshd, tmp_path) + '[ -z "$first" ] || sleep 2; echo old >>"$1"'
    host.shell.run("write", script, f"{tmp_path}/file")
    assert (tmp_path / "file").read_text() == "old\nold\n", "the first attempt is still running"


def test_a_file_created_just_before_the_outage_counts_as_created(host, sshd, tmp_path, monkeypatch):
    monkeypatch.setattr(host_module, "_CREATE", host_module._CREATE + cut_by_script(sshd, tmp_path))
    assert host.create(f"{tmp_path}/file", b"ours", MINE)
    assert host.shell.interruptions == 1
    assert not host.create(f"{tmp_path}/file", b"ours", MINE)


def test_a_long_outage_is_waited_for_once(host, sshd, laptop, monkeypatch):
    monkeypatch.setattr(outage, "MAX_OUTAGE", 0.2)
    cut(sshd, refusals=10**6)
    with pytest.raises(TargetError, match=r"tried to reconnect for 0\.2 s"):
        host.stat("/")
    sshd.refusals = 1
    with pytest.raises(TargetError, match="cannot connect to cp"):
        host.stat("/")
    assert host.stat("/").kind == "folder"


def test_a_silent_host_is_connected_to_again(host, sshd, tmp_path, monkeypatch):
    call = host.transport.call

    def times_out_once(work):
        monkeypatch.setattr(host.transport, "call", call)
        transport = host.transport.open()
        with monkeypatch.context() as patch:
            patch.setattr(link, "TIMEOUT", 0.05)
            return call(transport.join)

    monkeypatch.setattr(host.transport, "call", times_out_once)
    assert host.stat("/").kind == "folder"
    assert len(sshd.logins) == 2


def test_a_host_that_never_answered_is_not_waited_for(laptop, sshd):
    sshd.refusals = 1
    with pytest.raises(TargetError, match="cannot connect to cp"):
        laptop.host("cp").stat("/")


def test_another_host_key_after_an_outage_is_refused(host, sshd):
    sshd.host_key = paramiko.ECDSAKey.generate()
    cut(sshd)
    with pytest.raises(HostKeyError):
        host.stat("/")


def test_closing_a_tunnel_as_data_arrives_keeps_the_ssh_connection(host, sshd, monkeypatch):
    """paramiko closes a channel's pipe before it marks the pipe as closed. This widens that gap."""

    def close_slowly(pipe):
        os.close(pipe._rfd)
        os.close(pipe._wfd)
        closing.set()
        time.sleep(0.5)
        pipe._closed = True

    closing = threading.Event()
    monkeypatch.setattr(paramiko.pipe.PosixPipe, "close", close_slowly)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host.transport.dial(*listener.getsockname()).close()
        with listener.accept()[0] as far:
            closing.wait(0.2)
            far.sendall(b"late")
            time.sleep(0.1)
    assert host.stat("/").kind == "folder"
    assert len(sshd.logins) == 1


@pytest.fixture
def server(apis):
    apis[0].answers |= {PODS: POD, f"{PODS}/p": POD, f"{PODS}/p/binding": POD, f"{PODS}/p/eviction": POD}
    return apis[0]


@pytest.fixture
def api(server, host):
    return context.load(json.dumps(server.kubeconfig()).encode(), "admin.conf", None).api(host.transport.dial)


@pytest.fixture
def lose_answer(server, sshd):
    """Make the first write lose its answer to an outage, and its repeat get `status`. Returns the writes' bodies."""

    def arrange(status, stored):
        writes = []

        def on_request(method, body):
            if method == "GET":
                return None
            writes.append(body)
            if len(writes) > 1:
                return status
            server.answers[f"{PODS}/p"] = stored(server.headers[-1]["User-Agent"])
            cut(sshd)
            return 200

        server.on_request = on_request
        return writes

    return arrange


def test_api_reads_and_watches_wait_through_an_outage(api, sshd):
    for call in (lambda: api.get("Pod", "p"), lambda: next(api.watch(f"{PODS}/p"))):
        api.version()
        cut(sshd)
        assert call() == POD


def test_an_api_that_is_reached_directly_is_waited_for_while_its_host_is_cut_off(server, host, sshd, monkeypatch):
    def connect(*args, **options):
        if sshd.refusals:
            raise OSError(errno.ENETUNREACH, "Network is unreachable")
        return real_connect(*args, **options)

    real_connect = urllib3.util.connection.create_connection
    monkeypatch.setattr(urllib3.util.connection, "create_connection", connect)
    api = context.load(json.dumps(server.kubeconfig()).encode(), "admin.conf", None).api(None, host.await_network)
    api.version()
    api.close()
    cut(sshd, refusals=6)
    assert api.get("Pod", "p") == POD


def test_a_guarded_write_is_not_sent_if_its_check_expired_during_the_outage(api, server, sshd, laptop):
    def check():
        if laptop.notes:
            raise TargetError("the Lease has expired")

    cut(sshd)
    with pytest.raises(TargetError, match="the Lease has expired"):
        api.guarded(check).create(POD)
    assert not server.requests


def pod_with(**metadata):
    return POD | {"metadata": POD["metadata"] | metadata}


LABEL = {"metadata": {"resourceVersion": "1", "labels": {"a": "b"}}}
WRITES = {
    "create": (
        lambda api: api.create(POD),
        lambda manager: pod_with(managedFields=[{"manager": manager}]),
        lambda _: pod_with(managedFields=[{"manager": "labctl"}]),
    ),
    "patch": (
        lambda api: api.patch("Pod", "p", None, LABEL),
        lambda _: pod_with(resourceVersion="2", labels={"a": "b"}),
        lambda _: pod_with(resourceVersion="2", labels={"a": "c"}),
    ),
    "bind": (
        lambda api: api.bind("p", "default", {"name": "w1"}, uid="first"),
        lambda _: POD | {"spec": {"nodeName": "w1"}},
        lambda _: POD | {"spec": {"nodeName": "w2"}},
    ),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_write_whose_answer_was_lost_succeeds_unless_the_conflict_is_real(api, lose_answer, name):
    write, our_result, other_result = WRITES[name]
    lose_answer(409, our_result)
    write(api)
    lose_answer(409, other_result)
    with pytest.raises(ApiError) as raised:
        write(api)
    assert raised.value.status == 409


@pytest.mark.parametrize("status", [404, 409])
@pytest.mark.parametrize("remove", [lambda api: api.delete("Pod", "p"), lambda api: api.evict("p", "default")])
def test_a_repeated_deletion_spares_a_replacement_with_the_same_name(api, lose_answer, remove, status):
    writes = lose_answer(status, lambda _: pod_with(uid="second"))
    remove(api)
    assert [body.get("deleteOptions", body)["preconditions"] for body in writes] == [{"uid": "first"}] * 2
