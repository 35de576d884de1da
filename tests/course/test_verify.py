import json
from itertools import permutations
from pathlib import Path

import pytest

from labctl.cli.commands import COMMANDS


@pytest.fixture
def records(cli, exercise):
    exercise("100", "lab.note('n', 1)", "check.equal('n', seen.facts['n'], 1)")
    good = Path(json.loads(cli("run", "100", "-o", "json").stdout)["exercises"][0]["record"]).read_text()
    for name, text in {"good": good, "bad": good.replace('"n": 1', '"n": 2'), "torn": good[:50]}.items():
        Path(name).write_text(text)


@pytest.mark.parametrize(("names", "code"), [(("good", "bad"), 1), (("good", "torn", "bad"), 2)])
def test_every_record_is_judged_in_any_order(cli, records, names, code):
    for order in permutations(names):
        done = cli("verify", *(f"--record={name}" for name in order), "-o", "json", code=code)
        found = [(each["record"], each["status"]) for each in json.loads(done.stdout)["exercises"]]
        assert found == [(name, "pass" if name == "good" else "fail") for name in order]


def test_ids_and_records_must_agree(cli, records):
    assert "not of 001" in cli("verify", "001", "--record", "good", code=2).stderr
    assert "No --record is a record of 001" in cli("verify", "100", "001", "--record", "good", code=2).stderr


def test_no_command_drops_the_first_of_two_values(cli):
    refused = 0
    for command in COMMANDS:
        if "--kube-version" in cli(*command.split(), "--help").stdout:
            said = cli(*command.split(), "--kube-version=1.30", "--kube-version=1.31", code=2).stderr
            refused += 1
            assert "takes --kube-version only once" in said
    assert refused > 10


def test_trying_what_has_no_record_changes_nothing(cli, records, tmp_path):
    def stored():
        return {path: path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()}

    before = stored()
    assert "PASS  009" in cli("verify", "009", "100").stdout
    assert stored() == before
