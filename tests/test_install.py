"""labctl as a stranger gets it: installed into a fresh venv, and run in an empty folder."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
def test_the_wheel_holds_the_whole_course(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path / "empty", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (tmp_path / "empty").mkdir()
    tools = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", tools.parent)
    run(tools / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path / "dist", ROOT)
    run(tools / "pip", "install", *(tmp_path / "dist").glob("sched_labctl-*.whl"))

    assert str(tools.parent) in run(tools / "labctl", "show", "001")
    assert "PASS  001" in run(tools / "labctl", "run", "001")
    assert "no output of a real" not in run(tools / "labctl", "verify")
    run(tools / "labctl", "new", "100")
    run(tools / "labctl", "run", "100")
    run(
        tools / "python",
        "-c",
        "import labctl.targets.ssh.target, labctl.targets.local.target, labctl.course.source.citations",
    )
