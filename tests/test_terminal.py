import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from labctl import __version__

pytestmark = pytest.mark.slow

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
    assert on_terminal("run", "009", "--step", typed=b"\n" * 20).count("Press Enter") == 5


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
    [
        ("labctl run 01", "010 011 012 013 014 015 016 017 018 019"),
        ("labctl show 002", "002"),
        ("labctl run 001 --on ", "sim local kind homelab"),
    ],
)
def test_completion(labctl, tmp_path, words, offered):
    (tmp_path / "inventory.yaml").write_text("clusters: {homelab: {controlPlane: [cp]}}")
    env = {"_LABCTL_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert labctl(env=env).stdout.split() == offered.split()


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("command", ["run 009 --step", "status -o json"])
def test_closed_standard_streams_break_nothing(command, closed):
    done = subprocess.run(["sh", "-c", f'"$@" {closed}', "sh", *LABCTL, *command.split()], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's /dev/full")
def test_output_that_a_full_disk_lost_is_a_failure():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*LABCTL, "snapshot"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "could not be written: No space left" in done.stderr


def test_a_terminal_that_has_gone_does_not_stop_a_run(labctl):
    ours, theirs = pty.openpty()
    os.close(ours)
    assert subprocess.run([*LABCTL, "run", "009"], stdin=theirs, stdout=theirs, stderr=theirs).returncode == 0
    os.close(theirs)
    labctl("verify", "009")


def test_escape_characters_in_a_name_reach_neither_the_terminal_nor_the_notebook(labctl, tmp_path):
    labctl("new", "100")
    exercise = tmp_path / "exercises" / "100.py"
    shows = "def observe(lab):\n    lab.show.table('a\\x1b]0;x\\x07', ['b\\x9b2J'], [['c\\x1b[2J']])\n"
    exercise.write_text(exercise.read_text() + shows)
    said = labctl("run", "100").stdout + labctl("show", "\x1b[2J\x9b", code=2).stderr
    labctl("report", "--out", "notebook.md")
    said += (tmp_path / "notebook.md").read_text()
    assert said.count("c\ufffd") == 2
    assert not re.search("[\x1b\x07\x9b]", said)
