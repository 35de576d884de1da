"""`grade` works out each hand-in's questions again.

data/format-1.zip is never remade. It has one learner's worksheets and notebook, three honest hand-ins (of 1.25, 1.34
and 1.36) with the marks that `grade` gave them then, and two hand-ins that were edited by hand.
"""

import csv
import json
import shutil
from pathlib import Path

import msgspec
import pytest

from labctl.course.learning import handins, work, worksheets
from labctl.course.records.record import Effort
from tests.course.learning.test_learn import sit
from tests.course.world import CATALOG


def graded(cli, *arguments, code=0):
    return json.loads(cli("grade", *arguments, "-o", "json", code=code).stdout)


@pytest.fixture
def format_1(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "data/format-1.zip", tmp_path)


def test_honest_hand_ins_of_format_1_keep_their_marks_and_are_shown_as_not_checked_again(cli, format_1):
    then, now = json.loads(Path("marks.json").read_text()), graded(cli, "honest")
    assert now["problems"] == []
    for old, new in zip(then["learners"], now["learners"], strict=True):
        assert (new["learned"], new["notes"]) == (old["learned"], old["notes"])
        for exercise, mark in old["exercises"].items():
            assert new["exercises"][exercise].items() >= (mark | {"flagged": False, "rechecked": False}).items()
    shown = cli("grade", "honest").stdout
    assert " 4/5* " in shown
    assert "*: not checked again" in shown


def test_worksheets_and_a_notebook_of_format_1_keep_their_marks_and_notes(cli, format_1):
    # 000, 005 and 014 have answers that were wrong then, and would be right now: a bare number, "one hundred", "all".
    assert worksheets.learned() == {f"{number:03}" for number in range(24)} - {"000", "005", "014"}
    cli("report")
    assert "My own note." in Path("notebook.md").read_text()
    cli("report", "--hand-in", "again.json", "--name", "Ada")
    assert graded(cli, "again.json")["learners"][0]["exercises"] == graded(cli, "honest")["learners"][0]["exercises"]


def test_edited_hand_ins_of_format_1_are_flagged(cli, format_1):
    grades = graded(cli, "edited", code=1)
    dropped, own_key = grades["problems"]
    assert (dropped["kind"], own_key["kind"]) == ("flagged", "flagged")
    assert '001: the question "evaluated" is missing' in dropped["message"]
    assert '"formula" has a different answer key: the answer is 1620' in own_key["message"]
    assert [each["exercises"]["001"]["right"] for each in grades["learners"]] == [1, 0]
    assert [each["exercises"]["001"]["asked"] for each in grades["learners"]] == [3, 3]
    rows = list(csv.DictReader(cli("grade", "edited", "-o", "csv", code=1).stdout.splitlines()))
    assert [row["exercise 001 %"] for row in rows] == ["flagged"] * 2


def hand_in(sheet, name="Ada"):
    made = work.hand_in(name, [], {})
    made.worksheets = [sheet]
    handins.write(Path("class", f"{name}.json"), made)


def change(question, **fields):
    for name, value in fields.items():
        setattr(question, name, value)


def pad(sheet):
    sheet.answers.append(extra := msgspec.convert(msgspec.to_builtins(sheet.answers[0]), type(sheet.answers[0])))
    extra.question.topic = "easy"


EDITS = {
    "has a different answer key": lambda sheet: change(sheet.answers[0].question, accepted=["42"]),
    "answer key": lambda sheet: change(sheet.answers[0].question, within=100),
    "has been rewritten": lambda sheet: change(sheet.answers[0].question, text="What is 6 times 7?"),
    "rewritten": lambda sheet: change(sheet.answers[0].question, aliases={"42": sheet.answers[0].question.expected}),
    "is missing": lambda sheet: sheet.answers.pop(0),
    "appears twice": lambda sheet: sheet.answers.append(sheet.answers[1]),
    "does not ask": pad,
    "not those of seed 2": lambda sheet: change(sheet, seed=2),
    "the record lacks": lambda sheet: sheet.record.facts.pop("maxSkew"),
}


def test_each_kind_of_edit_is_flagged_and_earns_nothing(cli):
    right = [answer.question.expected for answer in sit("009", 1).attempt.answers]
    sit("009", 1, ["42", *right[1:]])
    hand_in(worksheets.load("009"))
    mark = graded(cli, "class")["learners"][0]["exercises"]["009"]
    assert (mark["right"], mark["flagged"], mark["rechecked"], mark["tries"]) == (3, False, True, 2)
    for message, edit in EDITS.items():
        edit(sheet := worksheets.load("009"))
        hand_in(sheet)
        grades = graded(cli, "class", code=1)
        mark = grades["learners"][0]["exercises"]["009"]
        assert message in grades["problems"][0]["message"]
        assert (mark["right"], mark["asked"], mark["flagged"], mark["learned"]) == (3, 4, True, False), message


def test_a_forger_who_claims_another_version_is_flagged_or_shown(cli):
    sheet = sit("009", 1).worksheet
    sheet.version = "older"
    del sheet.answers[1]  # a question that has changed since the first version
    hand_in(sheet)
    assert " 0/3* " in cli("grade", "class").stdout
    del sheet.answers[0]
    hand_in(sheet)
    assert " 0/3! " in cli("grade", "class", code=1).stdout


def test_an_exercise_that_asks_directly_or_has_been_edited_is_not_flagged(cli, labctl, exercise):
    exercise("100", "lab.ask.count('t', 'How many?', 2)")
    asks = "from labctl.lab import questions\n@questions()\ndef asks(seen, ask): ask.count('t', 'How many?', 2)"
    path = exercise("101", "asks(lab)", more=asks)
    for each in ("100", "101"):
        labctl("learn", each, *["--seed", 5] * (each == "101"), stdin="2\n")
    cli("report", "--hand-in", "ada.json", "--name", "Ada")

    def marks():
        found = graded(cli, "ada.json")["learners"][0]["exercises"].values()
        return [(mark["learned"], mark["rechecked"], mark["seedChosen"]) for mark in found]

    assert marks() == [(True, False, False), (True, True, True)]
    path.write_text(path.read_text().replace("2)", "3)"))
    assert marks()[1] == (True, False, True)


def test_tries_hints_seeds_and_help_are_shown(cli):
    sheet = sit("009", 1).worksheet
    sheet.tries, sheet.seed_chosen = 3, True
    sheet.record.efforts = [Effort("a", False, 1, 2, by_labctl=True), Effort("b", False, 1, 1)]
    hand_in(sheet)
    shown = "Ada: tries: 3 in 009; hints: 3 in 009; steps done by labctl: 1 in 009; chose the seed in 009"
    assert shown in cli("grade", "class").stdout
    (row,) = csv.DictReader(cli("grade", "class", "-o", "csv").stdout.splitlines())
    assert [row[each] for each in ("tries", "hints", "steps done by labctl", "chose the seed")] == [
        "3",
        "3",
        "1",
        "'009",
    ]


def test_a_challenge_counts_only_if_the_learner_solved_it(cli):
    cli("run", "040")
    (sheet,) = (worksheets.Worksheet(each.record, 1, []) for each in work.collect(CATALOG, "sim", None))
    for name, by_labctl in (("Ada", False), ("Bob", True)):
        sheet.record.efforts = [Effort("goal", True, 4, 0, by_labctl)]
        hand_in(sheet, name)
    marks = [each["exercises"]["040"] for each in graded(cli, "class")["learners"]]
    assert [(mark["learned"], mark["fixesChecked"]) for mark in marks] == [(True, 4), (False, 4)]


def test_only_the_exercises_that_were_set_count_and_the_class_list_shows_who_is_absent(cli, format_1):
    Path("honest/class.csv").write_text("Name\nAda\nBob\nDi\n")
    options = ["honest", "--exercises", "024,009", "--exercises", "007", "--class-list", "honest/class.csv"]
    grades = graded(cli, *options)
    assert (grades["exercises"], grades["absent"], grades["learners"][0]["learned"]) == (
        ["024", "009", "007"],
        ["Di"],
        2,
    )
    assert [(each["kind"], each["files"]) for each in grades["problems"]] == [("not listed", ["honest/cy.json"])]
    assert "Handed in nothing (1)\n  Di" in cli("grade", *options).stdout
    rows = csv.DictReader(cli("grade", *options, "-o", "csv").stdout.splitlines())
    assert [(row["name"], row["handed in"]) for row in rows][-2:] == [("Cy", "yes"), ("Di", "no")]
    assert 'no exercise "7"' in cli("grade", "honest", "--exercises", "7", code=2).stderr
