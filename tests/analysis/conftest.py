import json

import pytest
from typer.testing import CliRunner

from labctl.cli.main import application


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
def ask(run):
    return lambda *args: json.loads(run(*args, "-o", "json").stdout)
