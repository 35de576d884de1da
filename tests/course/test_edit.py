"""`labctl edit`, with shell commands as editors."""

import re
import shlex
import tempfile
from pathlib import Path

import pytest

from labctl.targets import connect
from labctl.targets.base import Access
from tests.surgery import world as w

FILE = "/etc/kubernetes/it's $(a) file.yaml"


@pytest.fixture
def target():
    return w.cluster("ha")


@pytest.fixture
def edit(cli, target, monkeypatch, tmp_path):
    def run(editor, path=FILE, host=("--host", "cp2"), code=0, through=target):
        monkeypatch.setenv("VISUAL", editor)
        monkeypatch.setattr(connect, "connect", lambda *args, **options: through)
        return cli("edit", path, "--on", "kind:mine", *host, code=code)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    target.hosts[1].replace(FILE, b"old\n", Access(0o640, 0, 4))
    return run


def test_an_edit_keeps_the_mode_and_owner_and_the_earlier_file(edit, target, tmp_path):
    before = w.files(target)
    assert "did not change" in edit("true").stdout
    said = edit("echo new >>").stdout
    assert "Saved cp2:" in said
    earlier = shlex.split(re.search("sudo install -m 0640 -o 0 -g 4 (.*)", said)[1])[0]
    assert earlier.startswith(f"{w.HOME}/edits/")
    assert f"rm -f {w.CONFIG}" in edit("echo made >", w.CONFIG).stdout
    changed = {("cp2", FILE): (b"old\nnew\n", Access(0o640, 0, 4)), ("cp2", w.CONFIG): (b"made\n", Access())}
    assert w.files(target) == before | changed | {("cp2", earlier): (b"old\n", Access())}
    assert not list(tmp_path.glob("labctl-*"))


def test_a_file_that_changed_meanwhile_is_not_overwritten_and_the_edit_is_kept(edit, target):
    def around(call, perform):
        found = perform()
        if call.operation == "read":
            target.hosts[1].replace(FILE, b"theirs\n")
        return found

    said = edit("echo new >>", code=2, through=w.intercepted(target, around)).stderr
    assert target.hosts[1].read(FILE) == b"theirs\n"
    assert Path(re.search(r"Your edited copy is (.*)\.\n", said)[1]).read_text() == "old\nnew\n"


@pytest.mark.parametrize(
    ("editor", "options", "cause"),
    [
        ("false >", {}, "exited with 1"),
        ("rm", {}, "cannot read"),
        ("echo >", {}, "The file is empty"),
        ("echo new >", {"path": "relative.yaml"}, "not an absolute path"),
        ("echo new >", {"path": "/etc/kubernets/a.yaml"}, "folder that exists"),
        ("echo new >", {"path": "/etc/kubernetes"}, "is a folder"),
        ("echo new >", {"host": ()}, "--host: cp, cp2, cp3"),
    ],
)
def test_a_mistake_changes_nothing(edit, target, tmp_path, editor, options, cause):
    before = w.files(target)
    assert cause in edit(editor, code=2, **options).stderr
    assert w.files(target) == before
    assert not list(tmp_path.glob("labctl-*"))
