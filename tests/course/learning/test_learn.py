"""What must hold of `learn` for every shipped exercise, whichever are added."""

import io
import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from rich.console import Console

from labctl.course.learning import worksheets
from labctl.course.narrator import Task
from labctl.course.records.checks import judge
from labctl.course.records.record import Note
from labctl.course.runner import learning, steps
from labctl.course.settings import RunSettings
from labctl.report.course import prompt
from labctl.report.course.run import TerminalNarrator
from labctl.report.course.tutor import Tutor
from labctl.surgery.journal.lock import EXPIRY, claims
from tests.course.learning.learner import Learner
from tests.course.world import CATALOG, LESSONS, cluster, named

pytestmark = pytest.mark.slow

SEEDS = (1, 2, 3)


class Taken(NamedTuple):
    attempt: learning.LearnerRun
    worksheet: worksheets.Worksheet
    screens: list[str]  # what was shown before each answer was read, since the one before it


def sit(exercise, seed, lines=(), release=None):
    shown, marks, typed = io.StringIO(), [], iter(lines)

    class Keyboard:
        buffer = property(lambda self: self)

        def isatty(self):
            return False

        def readline(self):
            marks.append(shown.tell())
            return next(typed, "").encode() + b"\n"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", Keyboard())
        tutor = Tutor(Console(file=shown, width=2000, markup=False))
        attempt = learning.run_with_learner(
            CATALOG.get(exercise), cluster(release, seed), RunSettings(seed=seed), tutor
        )
    screens = [shown.getvalue()[start:end] for start, end in zip([0, *marks], marks, strict=False)]
    return Taken(attempt, worksheets.load(exercise), screens)


def questions(taken):
    return [answer.question for answer in taken.attempt.answers]


def near_miss(question):
    """A readable answer that is wrong."""
    if number := re.fullmatch(r"([\d.]+)(m|Mi|s|)", question.expected):
        return f"{float(number[1]) + question.within + 1}{number[2]}"
    others = [*question.choices, "yes", "no", "none", "something-else"]
    return next(each for each in others if question.read(each) is not None and not question.accepts(each))


def leaks(taken):
    """What was shown before a question, of the things that only its answer or the ending should bring."""
    record, exercise = taken.worksheet.record, CATALOG.get(taken.worksheet.record.exercise)
    outcomes = [exercise.claim, record.finding, "What happened", "Teardown"]
    outcomes += [f"{label}: {placement.summary}" for label, placement in record.placements.items()]
    found, before = [], ""
    for question, screen in zip(questions(taken), taken.screens, strict=True):
        before += screen
        since_mark = re.sub(r"(?s)^.*?    (Right|Wrong)\. .*?\n\n", "", screen)
        found += [text for text in outcomes if text and text in before]
        found += [question.why] * bool(question.why and question.why in since_mark)
        # A name that has to be recalled, or a long number, is not there by chance.
        if not question.choices and question.kind != "yes or no" and len(question.expected) > 3:
            found += re.findall(rf"(?<![\w-]){re.escape(question.expected)}(?![\w-])", since_mark)
    return found


@pytest.mark.parametrize("exercise", LESSONS)
def test_wrong_answers_fail_right_ones_pass_and_none_is_shown_first(exercise):
    blank = sit(exercise, SEEDS[0])
    if blank.worksheet is None:
        assert "needs a real scheduler" in blank.attempt.result.reason
        return
    asked = questions(blank)
    assert asked
    assert len({question.topic for question in asked}) == len(asked)
    assert not any(answer.right for answer in blank.attempt.answers)
    assert not any(question.accepts(near_miss(question)) for question in asked)
    assert (blank.attempt.sound, worksheets.learned()) == (False, set())
    assert leaks(blank) == []

    right = sit(exercise, SEEDS[0], [f"  {question.expected.upper()} " for question in asked])
    assert questions(right) == asked
    assert (right.attempt.sound, worksheets.learned()) == (True, {exercise})
    assert judge(CATALOG.get(exercise), right.worksheet.record).status == "pass"
    assert right.worksheet.version == CATALOG.get(exercise).version, "grade could not work out these questions again"
    assert all(question.read(mistake) is not None for question in asked for mistake in question.wrong)

    if right.worksheet.record.varied or any(question.kind in ("count", "cpu", "memory") for question in asked):
        mine = [question.expected for question in asked]
        assert any([each.expected for each in questions(sit(exercise, seed))] != mine for seed in SEEDS[1:])


@pytest.mark.parametrize("exercise", LESSONS)
def test_it_holds_with_any_numbers_and_on_old_releases(exercise):
    for seed, release in enumerate(["1.25", "1.29", "1.31", "1.33", "1.35", "1.36", None, None], 10):
        assert named(sit(exercise, seed, release=release).attempt.result, "fail") == [], (seed, release)


def test_a_progress_line_does_not_say_what_an_exercise_waits_for(monkeypatch):
    monkeypatch.setattr("labctl.report.progress.NOTICEABLE", -1)
    shown = "".join(sit("020", 1).screens)
    assert "for the cluster" in shown
    assert "to be bound" not in shown


def test_016_names_its_last_pod_by_its_priority():
    asked = " ".join(questions(sit("016", seed))[2].text for seed in (0, 1))
    assert "greater (priority -1)" in asked
    assert "middle (priority -150)" in asked


def test_022_always_leaves_a_pod_pending_and_its_last_answer_varies():
    taken = [sit("022", seed) for seed in range(4)]
    assert not any(each.worksheet.record.placements["Immediate"].placed for each in taken)
    assert len({questions(each)[-1].expected for each in taken}) > 1


def test_the_first_answer_of_008_varies():
    assert questions(sit("008", 0))[0].expected != questions(sit("008", 1))[0].expected


def test_011_shows_the_code_that_it_runs():
    exercise = CATALOG.get("011")
    source = (exercise.path.parent / "plugins/energy.py").read_text().splitlines()
    code = [line for line in source if line.startswith(("class", " ")) and '"""' not in line]
    assert [line for line in exercise.lesson.split("```")[1].splitlines()[1:] if line] == code


def test_an_outcome_told_too_early_is_noticed(monkeypatch):
    monkeypatch.setattr(Tutor, "outcome", Tutor.note)
    assert leaks(sit("007", 1))


def learn(labctl, *arguments, lines=(), code=0):
    stdin = "".join(f"{line}\r\n" for line in lines)
    return json.loads(labctl("learn", *arguments, "-o", "json", stdin=stdin, code=code).stdout)


def test_learn_moves_on_once_all_is_right_and_a_run_takes_nothing_away(labctl):
    first = learn(labctl, code=1)
    assert first["exercise"]["id"] == CATALOG.teaching_order()[0]
    assert all({"question", "given", "expected", "right"} <= answer.keys() for answer in first["answers"])
    expected = [answer["expected"] for answer in first["answers"]]
    assert all(answer["right"] for answer in learn(labctl, "--seed", first["seed"], lines=expected)["answers"])
    labctl("run", first["exercise"]["id"])
    second = learn(labctl, code=1)
    assert (second["exercise"]["id"], second["seed"] != first["seed"]) == (CATALOG.teaching_order()[1], True)


def test_learn_passes_over_what_the_target_cannot_do(cli, exercise, monkeypatch):
    exercise("100", do="lab.need_real_scheduler()")
    exercise("101")
    monkeypatch.setattr(learning, "due", lambda catalog: ["100", "101"])
    shown = cli("learn").stdout
    assert "100 cannot be taken here: needs a real scheduler" in shown
    assert "101 asks no questions" in shown
    assert "needs a real scheduler" in cli("run", "100", "--dry-run").stdout


def test_any_node_that_tied_is_right(labctl, exercise):
    exercise(
        "100",
        do="lab.ask.node('t', 'Where?', lab.place('p', pod('p', on=lab.pick(2))).pod)",
        more="TOPOLOGY='workhorse'",
    )
    for node, code in (("w1", 0), ("w2", 0), ("cp", 1)):
        learn(labctl, "100", "--seed", 1, lines=[node], code=code)


def test_a_question_with_no_right_answer_is_the_authors_mistake(cli, exercise):
    exercise("100", do="lab.ask.count('t', 'How many?', 'several')")
    assert '100.py:4: the question "t" could never be answered' in cli("run", "100", code=2).stderr


def test_bind_and_events_take_what_the_other_calls_take(cli, exercise):
    steps = [
        "lone, placed = pod('lone', schedulerName='nobody'), pod('placed')",
        "lab.create(lone)",
        "lab.place('placed', placed)",
        "lab.note('seen', [lab.bind(lone, lab.pick(1)[0]), lab.get(lone)['spec']['nodeName'], lab.events(placed)])",
    ]
    exercise("100", do="; ".join(steps), expect="check.equal('it', seen.facts['seen'], [None, 'w1', ['Scheduled']])")
    cli("run", "100")


def test_binaries_are_for_local(cli, tmp_path):
    assert "--on local" in cli("learn", "001", "--binaries", ".", code=2).stderr
    assert not (tmp_path / "state").exists()


def test_a_terminal_gets_a_screen_at_a_time_and_a_second_try_at_nonsense():
    command = [sys.executable, "-m", "labctl", "learn", "002", "--seed", "1"]
    with closing(
        Learner(lambda env, **streams: subprocess.Popen(command, env=os.environ | env, **streams), None)
    ) as me:
        shown = me.screen
        assert "Try again" in me.types("the moon")
        for answer in ("node W1", "w2", "600 points", "w1"):
            me.types(answer)
            shown += me.screen
        assert me.process.wait() == 0
    screens = re.split(r"\(Enter for more\) \s*|\) > .*\n", shown)
    assert len(screens) > 6
    assert max(screen.count("\n") for screen in screens) < 24
    assert "What happened" in shown
    assert not any(screen.rstrip().endswith("What happened") for screen in screens)


def test_showing_the_cluster_repeats_the_goal(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"s\nd\n")))
    task = Task("Run it.", [], [], lambda: None, status=lambda: [Note("Pods", "None.")], briefing=["A rule."])
    Tutor(Console(file=(shown := io.StringIO()))).task(task)
    assert re.findall("Goal: Run it|Pods", shown.getvalue()) == ["Goal: Run it", "Pods", "Goal: Run it"]


def test_the_lesson_can_be_read_again_at_a_question():
    command = [sys.executable, "-m", "labctl", "learn", "002", "--seed", "1"]
    with closing(
        Learner(lambda env, **streams: subprocess.Popen(command, env=os.environ | env, **streams), None)
    ) as me:
        assert "type lesson to read the lesson again" in me.screen
        assert re.search(r"A scheduler with no config file .* Q1\. A pod prefers", me.types("Lesson"))
        assert max(screen.count("\n") for screen in me.screen.split("(Enter for more)")) < 24
        assert "Right." in me.types("w1")


@pytest.mark.parametrize("options", [["learn", "002"], ["learn", "002", "-o", "json"], ["drill"]])
def test_arrow_keys_edit_the_line(options):
    command = [sys.executable, "-m", "labctl", *options, "--seed", "1"]

    def start(env, **streams):
        return subprocess.Popen(command, env=os.environ | env | {"TERM": "xterm"}, **streams)

    with closing(Learner(start, None)) as me:
        # Left, backspace and right leave only the question mark, which gives up.
        assert "Wrong. The answer is" in me.types("x?\x1b[D\x7f\x1b[C")
        assert "^[" not in me.screen


ASKED_FIRST = """
from labctl.__main__ import main
from labctl.cli import options
from labctl.cli.course import learn
learn.confirm = lambda target, action, yes: options.ask(action)
main()
"""


def test_a_prompt_may_follow_a_confirmation():
    """As on a cluster of the inventory. Most locales decode standard input strictly."""

    def start(env, **streams):
        env = os.environ | env | {"PYTHONIOENCODING": "utf-8:strict"}
        return subprocess.Popen([sys.executable, "-c", ASKED_FIRST, "learn", "002"], env=env, **streams)

    with closing(Learner(start, None)) as me:
        me.types("y")
        os.write(me.terminal, b"\xff")
        assert "Try again" in me.types()
        assert "Wrong. The answer is" in me.types("?")


def test_right_answers_with_a_failing_check_are_not_learned(cli, exercise, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1\n1\n")))
    exercise("100", do="lab.ask.count('t', 'One?', 1)", expect="check.equal('one', 1, 2)")
    assert "100 is not learned yet" in cli("learn", "100", code=1).stdout
    assert (worksheets.learned(), worksheets.done(), worksheets.load("100").learned) == (set(), {}, False)
    exercise("100", do="lab.ask.count('t', 'One?', 1)")
    cli("learn", "100")
    assert worksheets.learned() == {"100"}


@pytest.mark.parametrize("narrator", [Tutor, partial(TerminalNarrator, stepping=True)])
def test_the_lock_is_renewed_while_a_prompt_waits(monkeypatch, narrator):
    target, ages = cluster(), []

    def age():
        return target.clock.now() - next(claims(target.hosts[0])).renewed

    def dawdle():
        target.clock.sleep(EXPIRY)
        deadline = time.monotonic() + 10
        while age() >= EXPIRY and time.monotonic() < deadline:
            time.sleep(0.01)
        ages.append(age())
        raise KeyboardInterrupt

    monkeypatch.setattr(prompt, "UPKEEP_EVERY", 0.01)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True, buffer=SimpleNamespace(readline=dawdle)))
    with pytest.raises(KeyboardInterrupt):
        steps.run(CATALOG.get("002"), target, RunSettings(learning=True), narrator(Console(file=io.StringIO())))
    assert ages[0] < EXPIRY


@pytest.mark.parametrize(
    ("do", "said"),
    [
        ("lab.ask.yes_or_no('t', 'Well?', 'no')", "True or False"),
        ("lab.ask.count('t', 'One?', 1); lab.ask.count('t', 'Two?', 2)", "two questions have the topic"),
        ("lab.note('n', object())", "`note` cannot use"),
    ],
)
def test_a_mistake_in_a_question_or_a_fact_has_its_line(cli, exercise, do, said):
    exercise("100", do=do)
    error = cli("run", "100", code=2).stderr
    assert "100.py:4: " in error
    assert said in error


def test_numbers_where_text_is_due_leave_a_worksheet_that_opens(labctl, exercise):
    steps = [
        "lab.ask.choice('a', 'Which?', 2, among=[1, 2], why=3)",
        "lab.ask.names('b', 'Who?', 'web')",
        "lab.show.table('t', [1], [[2]]); lab.show.text('n', 3); lab.show.finding(lab.vary('v', 4, []))",
        "lab.bind(lab.create(pod('lone', schedulerName='nobody')), 'w1')",
    ]
    exercise("100", do="; ".join(steps))
    learn(labctl, "100", lines=["2", "web"])
    assert worksheets.load("100").record.finding == "4"
