"""The root shell and TCP connections through `exec`."""

import socket
from contextlib import closing

import pytest

from labctl.common.errors import TargetError
from labctl.targets.kind import engine
from labctl.targets.kind.transport import ExecTransport
from labctl.targets.kubeadm import outage
from labctl.targets.kubeadm.host import KubeadmHost


@pytest.fixture
def host(docker):
    docker.node("dev")
    found = engine.find()
    with closing(KubeadmHost(ExecTransport(found, found.nodes("dev")[0]))) as made:
        yield made


def test_one_process_serves_every_command(host, docker, tmp_path):
    path, data = tmp_path / "it's $(a) file", bytes(range(256)) * 2000
    assert host.shell.run("write", 'cat >"$1"', str(path), data=data) == b""
    assert host.read(str(path)) == data
    assert host.read(str(tmp_path / "missing")) is None
    assert docker.calls().count("exec") == 1


def test_a_connection_carries_data_both_ways_until_either_side_closes(host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for closes_first in (0, 1):
            ends = [host.transport.dial(*listener.getsockname()), listener.accept()[0]]
            with ends[0], ends[1]:
                for sender, receiver in (ends, ends[::-1]):
                    receiver.settimeout(60)
                    sender.sendall(b"+\0\xff")
                    assert receiver.recv(9) == b"+\0\xff"
                ends[closes_first].close()
                assert ends[1 - closes_first].recv(1) == b""
        address = listener.getsockname()
    with pytest.raises(TargetError, match="as seen from dev-control-plane"):
        host.transport.dial(*address)


def test_a_node_that_stops_is_waited_for_and_then_named(host, docker, monkeypatch):
    monkeypatch.setattr(outage, "MAX_OUTAGE", 0)
    host.shell.open()
    docker.node("dev", state="exited")
    with pytest.raises(TargetError, match="Run `docker start dev-control-plane`"):
        host.shell.run("stop", "kill -KILL $1", host.shell._processes[-1].pid)
    docker.node("dev")
    assert host.shell.run("echo", "echo back") == b"back\n"


def test_the_commands_for_a_person(host):
    assert host.manual.shell == "docker exec -it dev-control-plane bash"
    assert host.manual.command("tee '/a b'") == "docker exec -i dev-control-plane tee '/a b'"
