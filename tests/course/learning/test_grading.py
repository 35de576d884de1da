import csv
import json
import os
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest

from labctl.analysis import parallel
from labctl.course.grading import marks as grading
from labctl.course.learning import handins, work, worksheets
from tests.course.learning.sheets import worksheet


@pytest.fixture(autouse=True)
def course(exercise):
    exercise("100", "lab.note('n', 1)", "check.equal('n', seen.facts['n'], 1)")


def hand_in(file, name, *sheets):
    made = work.hand_in(name, [], {})
    made.worksheets, made.written = list(sheets), file
    handins.write(Path("class", file), made)


def graded(cli, code=0):
    return json.loads(cli("grade", "class", "-o", "json", code=code).stdout)


def test_from_a_learners_state_to_their_marks(cli):
    worksheets.save(worksheet("100", "2", "2"))
    cli("run", "009")
    cli("report")
    with open("notebook.md", "a") as notebook:
        notebook.write("It surprised me.\n")
    cli("report", "--hand-in", "class/ada.json", "--name", " Ada  Lovelace")
    (ada,) = graded(cli)["learners"]
    assert (ada["name"], ada["learned"], ada["notes"]) == ("Ada Lovelace", 1, {"100": "It surprised me."})
    assert cli("grade", "class").stdout.splitlines()[1].split() == ["Ada", "Lovelace", "ran", "2/2*", "1"]
    assert [each["learned"] for each in json.loads(cli("list", "-o", "json").stdout)["exercises"]].count(True) == 1

    before = Path("notebook.md").read_bytes()
    assert "would overwrite" in cli("report", "--hand-in", "notebook.md", "--name", "Ada", code=2).stderr
    assert Path("notebook.md").read_bytes() == before
    cli("report", "--hand-in", "x.json", code=2)
    cli("report", "--hand-in", "x.json", "--name", " ", code=2)


def test_marks_and_verdicts_are_worked_out_again(cli):
    hand_in("a", "Ada", worksheet("100", "2", "2", seed=1))
    hand_in("b", "Bob", worksheet("100", "2", "3", seed=2))
    hand_in("c", "Cy", worksheet("100", "2", "2", seed=3, n=9))
    hand_in("d", "Di", worksheet("100", "0", "0", seed=4))
    grades = graded(cli)
    marks = [each["exercises"]["100"] for each in grades["learners"]]
    assert [(each["right"], each["verdict"], each["learned"]) for each in marks] == [
        (2, "pass", True),
        (1, "pass", False),
        (2, "fail", False),
        (0, "pass", False),
    ]
    assert [(each["topic"], each["missed"], each["asked"]) for each in grades["missed"]] == [
        ("topic 1", 2, 4),
        ("topic 0", 1, 4),
    ]
    assert grades["problems"] == []
    rows = csv.DictReader(cli("grade", "class", "-o", "csv").stdout.splitlines())
    assert [row["exercise 100 %"] for row in rows] == ["100", "50", "FAIL", "0"]
    assert cli("grade", "class", "-o", "csv", "--missed").stdout.splitlines()[1] == '"\'100","topic 1","How many?",2,4'


def test_damaged_and_doubled_files_are_reported_and_the_rest_graded(cli):
    hand_in("1", "Ada", worksheet("100", "3", seed=1))
    hand_in("late/2", "ADA", worksheet("100", "2", seed=2))
    hand_in("3", "Bob", worksheet("100", "2", seed=2))
    hand_in("4", "Cy", worksheet("../777", "2"))
    good = Path("class/3").read_bytes()
    Path("class/3").write_bytes(good.decode().encode("utf-16"))
    damaged = {"cut": good[:80], "empty": b"", "pdf": b"%PDF\xff", "deep": b"[" * 10**5, "list": b"[]"}
    damaged |= {"later": good.replace(b'"handIn":2', b'"handIn":3'), "nameless": good.replace(b"Bob", b"")}
    for name, data in (damaged | {".DS_Store": b"x"}).items():
        Path("class", name).write_bytes(data)
    grades = graded(cli, code=1)
    assert [(each["name"], each["learned"]) for each in grades["learners"]] == [("ADA", 1), ("Bob", 1), ("Cy", 0)]
    assert [(each["kind"], each["files"]) for each in grades["problems"]] == [
        *(("damaged", [f"class/{name}"]) for name in sorted(damaged)),
        ("doubled", ["class/1", "class/late/2"]),
        ("doubled", ["class/late/2", "class/3"]),
        ("not judged", ["class/4"]),
    ]
    assert "class/cut is damaged" in cli("grade", "class", code=1).stdout
    assert "None of these files is a hand-in" in cli("grade", "class/cut", code=2).stderr
    shutil.rmtree("class")
    assert "no file or folder" in cli("grade", "class", code=2).stderr


def test_grades_are_the_same_on_any_number_of_cores(cli, monkeypatch):
    for number, exercise in enumerate(["100", "777", "100", "777", "100"]):
        hand_in(str(number), f"Learner {number}", worksheet(exercise, str(number), seed=number))
    Path("class/cut").write_bytes(b"{")
    alone = graded(cli, code=1)
    monkeypatch.setattr(parallel, "cores", lambda: 3)
    monkeypatch.setattr(grading, "HAND_INS_PER_PROCESS", 1)
    assert graded(cli, code=1) == alone
    assert [each["files"] for each in alone["problems"]] == [["class/cut"], ["class/1", "class/3"]]


def test_names_stay_text(cli):
    names = ['=HYPERLINK("x")', "+1", "-1", "@SUM(A1)", "007", "\x1b[2Jé [red]", 'O"Neil, Pat']
    for number, name in enumerate(names):
        hand_in(str(number), name, worksheet("100", "2", seed=number))
    cells = [row[0] for row in csv.reader(cli("grade", "class", "-o", "csv").stdout.splitlines()[1:])]
    assert {*(f"'{name}" for name in names[:5]), names[-1]} < set(cells)
    assert all(cell[0] in "'O" and cell.isprintable() for cell in cells)
    shown = cli("grade", "class").stdout
    assert "[red]" in shown
    assert "\x1b" not in shown


def test_a_name_that_reads_as_a_date_stays_text(cli):
    for number, name in enumerate(["April 2", "Mary Jones", "True"]):
        hand_in(str(number), name, worksheet("100", "2", seed=number))
    rows = csv.DictReader(cli("grade", "class", "-o", "csv").stdout.splitlines())
    assert [row["name"] for row in rows] == ["'April 2", "Mary Jones", "'True"]


def test_nothing_in_the_folder_is_passed_over_unnamed(cli):
    hand_in("../elsewhere/ada", "Ada", worksheet("100", "2", seed=1))
    hand_in("bob", "Bob", worksheet("100", "2", seed=2))
    Path("class/bob").rename(os.fsdecode(b"class/Jos\x82"))
    for link, to in {"linked": "../elsewhere", "loop": ".", "dead": "nowhere"}.items():
        Path("class", link).symlink_to(to)
    os.mkfifo("class/pipe")
    with ZipFile("class/cy.zip", "w") as packed:
        packed.write("elsewhere/ada")
    grades = graded(cli, code=1)
    assert [each["file"] for each in grades["learners"]] == ["class/linked/ada", "class/Jos\ufffd"]
    assert [each["files"] for each in grades["problems"]] == [["class/cy.zip"], ["class/dead"], ["class/pipe"]]
    assert "Unpack it" in grades["problems"][0]["message"]


def test_a_record_emptied_of_what_is_checked_is_not_learned(cli, exercise):
    exercise("101", expect="[check.equal(name, value, 1) for name, value in seen.facts.items()]")
    sheet = worksheet("101", "2")
    sheet.record.facts.clear()
    hand_in("a", "Ada", sheet)
    grades = graded(cli, code=1)
    assert (grades["learners"][0]["learned"], grades["problems"][0]["kind"]) == (0, "not judged")


def test_a_hand_in_names_the_runs_that_it_lacks(cli):
    worksheets.save(worksheet("100", "2"))
    cli("run", "009", "--kube-version", "1.36")
    assert "Left out: 009" in cli("report", "--hand-in", "ada.json", "--name", "Ada").stdout
    assert "Left out" not in cli("report", "--hand-in", "ada.json", "--name", "Ada", "--kube-version", "1.36").stdout
    assert "not UTF-8" in cli("report", "--hand-in", "ada.json", "--name", os.fsdecode(b"Jos\x82"), code=2).stderr


def test_a_hand_in_says_when_it_cannot_find_the_notes_in_a_notebook(cli):
    worksheets.save(worksheet("100", "2"))
    assert "notebook.md has none" in cli("report", "--hand-in", "ada.json", "--name", "Ada").stdout
    Path("notebook.md").write_text("My notes, with the comments taken out.")
    assert "lacks the comments" in cli("report", "--hand-in", "ada.json", "--name", "Ada").stdout
