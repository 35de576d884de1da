import signal
import sys
from types import SimpleNamespace

import pytest

from labctl.cli.main import run
from labctl.common.errors import LabError


@pytest.fixture
def cli(monkeypatch, capfd):
    """As the `labctl` fixture, but in this process, which is quicker and can be patched."""

    def call(*args, code=0):
        with monkeypatch.context() as patch:
            patch.setattr(LabError, "tracebacks", False)
            patch.setattr(sys, "argv", ["labctl", *map(str, args)])
            handlers = {
                stop: signal.getsignal(stop) for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
            }
            found = run()
            for stop, handler in handlers.items():
                signal.signal(stop, handler)
        out, err = capfd.readouterr()
        assert found == code, out + err
        return SimpleNamespace(stdout=out, stderr=err)

    return call


@pytest.fixture
def exercise(tmp_path):
    """Write an exercise of the user's own. Line 4 is the body of `do`, and line 8 that of `expect`."""

    def write(name, do="pass", expect="check.equal('one', 1, 1)", more=""):
        path = tmp_path / "exercises" / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            f'"""Title of {name}"""\nfrom labctl.lab import deployment, pod, profile\ndef do(lab):\n    {do}\n'
            f"def observe(lab): pass\ndef teardown(lab): pass\ndef expect(seen, check):\n    {expect}\n"
            f"CLAIM = 'A claim.'\n{more}\n"
        )
        return path

    return write
