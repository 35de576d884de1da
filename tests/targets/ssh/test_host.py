"""Files through the root shell, and what becomes of a call that goes wrong."""

import os
import signal
import socket
import threading

import pytest

from labctl.common.errors import TargetError
from labctl.targets.base import Access, FileInfo

MINE = Access(0o640, os.getuid(), os.getgid())


@pytest.fixture
def host(laptop):
    laptop.serve("cp").greeting = b"a banner with no newline"
    return laptop.host("cp")


@pytest.mark.parametrize(
    "name", ["plain", "a b", 'it\'s "x"', "$(touch made) `touch made`", "[x]*", "-rf", "é\n;%s\\n"]
)
def test_a_name_is_text(host, tmp_path, name):
    folder = tmp_path / "new" / name
    path, data = f"{folder}/{name}", name.encode() + bytes(range(256))
    assert (host.read(path), host.stat(path), host.list(str(folder))) == (None, None, [])
    assert host.create(path, data, MINE)
    assert not host.create(path, b"second", MINE)
    assert (folder / name).read_bytes() == host.read(path) == data
    assert host.stat(path) == FileInfo("file", MINE)
    host.replace(path, b"", MINE)
    assert (host.read(path), host.list(str(folder))) == (b"", [name])
    host.remove(path)
    assert os.listdir(folder) == []


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux's extended attributes")
def test_a_replaced_file_keeps_its_extended_attributes(host, tmp_path):
    path = tmp_path / "labelled"
    path.write_bytes(b"old")
    os.setxattr(path, "user.owner", b"platform")
    host.replace(str(path), b"new", MINE)
    assert (path.read_bytes(), os.getxattr(path, "user.owner")) == (b"new", b"platform")


def test_a_large_file(host, tmp_path):
    data = os.urandom(3 << 20)
    host.replace(f"{tmp_path}/large", data, MINE)
    assert host.read(f"{tmp_path}/large") == data


def test_folders_and_links(host, tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    (folder / ".link").symlink_to("nowhere")
    assert host.read(str(folder)) is None
    assert [host.stat(str(path)).kind for path in (folder, folder / ".link")] == ["folder", "link"]
    assert not host.create(f"{folder}/.link", b"x", MINE)
    assert not host.create(str(folder), b"x", MINE)
    host.remove(str(folder))
    assert host.list(str(folder)) == [".link"]
    for path in (folder / ".link", folder, folder):
        host.remove(str(path))
    assert not folder.exists()


def test_a_failed_write_says_why_and_leaves_nothing(host, tmp_path):
    (tmp_path / "in" / "folder").mkdir(parents=True)
    with pytest.raises(TargetError, match=r"cannot write .*folder on cp: mv: cannot overwrite directory"):
        host.replace(f"{tmp_path}/in/folder", b"x", MINE)
    assert os.listdir(tmp_path / "in") == ["folder"]


def test_a_relative_path_is_refused(host):
    with pytest.raises(TargetError, match="not an absolute path"):
        host.remove("-r")


def test_the_call_after_ctrl_c_sees_what_the_interrupted_one_did(host, tmp_path, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored if tests run in the background
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    host.shell.open()
    started = tmp_path / "started"
    os.mkfifo(started)
    main = threading.main_thread().ident
    threading.Thread(target=lambda: (started.read_text(), signal.pthread_kill(main, signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        host.shell.run("write", 'echo >"$1/started"; sleep 1; echo late >"$1/file"; echo noise', str(tmp_path))
    assert host.read(f"{tmp_path}/file") == b"late\n"


def test_dial(host, laptop):
    with socket.create_server(("127.0.0.1", 0)) as listener, host.transport.dial(*listener.getsockname()) as near:
        with listener.accept()[0] as far:
            near.sendall(b"ping")
            assert far.recv(4) == b"ping"
        assert near.recv(1) == b""
    with pytest.raises(TargetError, match=r"no answer from 127\.0\.0\.1:1, as seen from cp"):
        host.transport.dial("127.0.0.1", 1)
    laptop.servers[0].forwards = False
    with pytest.raises(TargetError, match="AllowTcpForwarding"):
        host.transport.dial("127.0.0.1", 1)
