import gc
import json
import os
import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from labctl.cli.main import application

# A shell starts a background job with SIGINT ignored, and nohup ignores SIGHUP. The tests' child processes need both.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_finish():
    """Collect garbage as seldom as the command does. By default it takes an eighth of the tests' time."""
    gc.freeze()
    gc.set_threshold(200_000, 50, 100)


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    """No test sees the developer's own records, inventory or clusters."""
    monkeypatch.setenv("LABCTL_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("LABCTL_INVENTORY", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def labctl():
    """Run the real command in a new process with no terminal, and check its exit code."""

    def run(*args, code=0, stdin="", env=None, timeout=600):
        done = subprocess.run(
            [sys.executable, "-m", "labctl", *map(str, args)],
            input=stdin,
            capture_output=True,
            text=True,
            env=os.environ | (env or {}),
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def run():
    """A command in this process, which is much quicker than a new one. A LabError is raised, not printed."""

    def invoke(*args, columns=80):
        done = CliRunner().invoke(
            application(), list(map(str, args)), catch_exceptions=False, env={"COLUMNS": str(columns)}
        )
        assert done.exit_code == 0, done.output
        return done

    return invoke


@pytest.fixture
def one_run(monkeypatch):
    """`simulate` tries no other seed and no cure, which are most of its work, for a test that reads neither."""
    monkeypatch.setattr("labctl.analysis.simulate.seeds.MOST_SEEDS", 1)
    monkeypatch.setattr("labctl.analysis.simulate.seeds.runs_for_cures", lambda run: 0)


@pytest.fixture
def ask(run):
    return lambda *args: json.loads(run(*args, "-o", "json").stdout)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs every prerequisite, so there a skip means that something did not get tested."""
    report = yield
    if report.skipped and os.environ.get("LABCTL_FAIL_ON_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"skipped, but LABCTL_FAIL_ON_SKIP is set: {report.longrepr}"
    return report
