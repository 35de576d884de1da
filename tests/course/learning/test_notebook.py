from pathlib import Path

import pytest

from labctl.course.learning import worksheets
from tests.course.learning.sheets import worksheet

NOTEBOOK = Path("notebook.md")
WORDS = "I guessed 3.\n\n| mine | table |\n| --- | --- |\n\n```\n    indented  \n\n\n\n## 100 not a heading\n```"


@pytest.fixture
def written(cli, exercise):
    for name in ("100", "101"):
        exercise(name, "lab.note('n', 1)", "check.equal('n', seen.facts['n'], 1)")
    cli("run", "101")
    worksheets.save(worksheet("100", "2 pods", "seven"))
    cli("report")
    return NOTEBOOK.read_text()


def test_predictions_stand_beside_their_marks(written):
    assert "| How many? | 2 pods | right | 2<br>1 + 1 |\n| How many? | seven | wrong | 2<br>1 + 1 |" in written
    assert "| 100 | Title of 100 | 1 of 2 | pass |\n| 101 | Title of 101 | not asked | pass |" in written


def test_notes_stay_as_they_are_while_the_marks_change(cli, written):
    NOTEBOOK.write_text(written.replace("<!-- labctl part: 101", f"{WORDS}\n<!-- labctl part: 101"))
    worksheets.save(worksheet("100", "2", "2"))
    cli("report")
    again = NOTEBOOK.read_text()
    assert again.index("2 of 2, learned\n") < again.index(WORDS) < again.index("## 101")
    assert "seven" not in again
    cli("report")
    assert NOTEBOOK.read_text() == again
    worksheets.path_of("100").unlink()
    cli("report")
    assert WORDS in NOTEBOOK.read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_words_are_kept_wherever_they_are_written(cli, written, encoding):
    lines = [f"{line}\nmy wörds {number}." for number, line in enumerate(written.splitlines())]
    edited = "\n".join(["Ada's", *lines]).replace("A claim.", "A claim. I doubt it")
    NOTEBOOK.write_text(edited, encoding, newline="\r\n")
    for _ in range(2):
        cli("report")
        again = NOTEBOOK.read_text()
        assert all(again.count(f"my wörds {number}.") == 1 for number in range(len(lines)))
        assert [again.count(each) for each in ("Ada's", "I doubt it", "### Checks", "seven")] == [1, 2, 2, 1]


def test_an_unreadable_notebook_is_left_alone(cli, written):
    for data in (written.encode() + b"caf\xe9", written.replace("format 2", "format 3").encode()):
        NOTEBOOK.write_bytes(data)
        cli("report", code=2)
        assert NOTEBOOK.read_bytes() == data


def test_what_was_added_to_a_notebook_of_format_1_is_kept(cli, written):
    NOTEBOOK.write_text(
        "<!-- Written by `labctl report`, which will write it again. Keep notes of your own in a copy. -->\n\n"
        "# Scheduler lab notebook\n\n"
        "| Exercise | Title | Verdict |\n| --- | --- | --- |\n| 101 | Title of 101 | pass |\n\n"
        "## 101 Title of 101\n\n**Claim:** A claim.\n\nMine.\n\n### Checks\n"
        "| a check that is gone | pass | 1 | 1 |\n"
    )
    cli("report")
    assert NOTEBOOK.read_text().replace("Mine.", "") == written
    assert NOTEBOOK.read_text().index("Mine.") > written.index("## 101")
