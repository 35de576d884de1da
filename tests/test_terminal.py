import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from labctl import __version__

LABCTL = [sys.executable, "-m", "labctl"]
COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:3|9)\d")


def on_terminal(*arguments, typed=b"", **env):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*LABCTL, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"} | env
    )
    os.close(theirs)
    os.write(ours, typed)
    screen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # Linux ends a terminal with an error
        while chunk := terminal.read(65536):
            screen += chunk
    assert process.wait() == 0
    return screen.decode()


def test_version(labctl):
    assert labctl("--version").stdout == f"labctl {__version__}\n"


def test_colour_unless_no_color(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert COLOUR.search(on_terminal("run", "001"))
    assert not COLOUR.search(on_terminal("run", "001", NO_COLOR="1"))


def test_step_waits_on_a_terminal():
    assert on_terminal("run", "009", "--step", typed=b"\n" * 3).count("Press Enter") == 3


def test_a_narrow_terminal_loses_no_figure(labctl):
    shown = labctl("run", "009", env={"COLUMNS": "40"}).stdout
    assert max(len(line) for line in shown.splitlines() if not line.startswith("Record: ")) <= 40
    assert "…" not in shown


def test_a_terminal_without_unicode(labctl):
    assert "##########" in labctl("run", "001", env={"PYTHONIOENCODING": "ascii"}).stdout
    labctl("show", "007", env={"PYTHONIOENCODING": "ascii"})


@pytest.mark.parametrize("command", ["list", "run 001", "run 001 -o json", "snapshot"])
def test_a_closed_pipe_is_quiet_and_breaks_nothing(labctl, command):
    process = subprocess.Popen([*LABCTL, *command.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    process.stdout.close()
    said = process.stderr.read()
    assert process.wait() == 0 or "json" in command or command == "snapshot"
    assert "Error" not in said
    assert "error:" not in said
    labctl("run", "001")


@pytest.mark.parametrize(
    ("words", "offered"),
    [("labctl run 01", "010 011"), ("labctl show 002", "002"), ("labctl run 001 --on ", "sim local homelab")],
)
def test_completion(labctl, tmp_path, words, offered):
    (tmp_path / "inventory.yaml").write_text("clusters: {homelab: {controlPlane: [cp]}}")
    env = {"_LABCTL_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert labctl(env=env).stdout.split() == offered.split()
