import io
import json
import os
import sys
from collections import Counter
from itertools import islice, product

import pytest

from labctl.common.progress import SILENT
from labctl.conform.cases import Case
from labctl.conform.real import real_scheduler
from labctl.course.drill import coach
from labctl.course.drill.model import SceneModel
from labctl.course.drill.puzzles import DEVICES, KINDS, LEVELS, kinds_in, puzzle
from labctl.course.drill.scene import pod_object
from labctl.kube.versions import releases

CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "profiles": [{"schedulerName": "default-scheduler"}],
}


def shapes(kinds):
    return list(product(kinds, range(1, LEVELS + 1)))


SHAPES = shapes(kind for kind in KINDS if kind != DEVICES)  # those that are put to a real scheduler


@pytest.fixture
def drill(cli, monkeypatch):
    def take(lines, *options, code):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode())))
        done = cli("drill", *options, "-o", "json", code=code)
        return json.loads(done.stdout)["answers"], done.stderr

    return take


def test_a_seed_fixes_the_puzzles_and_only_right_answers_pass(drill):
    wrong, told = drill([], "--seed", 1, "--count", 18, code=1)
    assert [each["right"] for each in wrong] == [False] * 18
    assert Counter(each["topic"] for each in wrong) == dict.fromkeys(KINDS, 3)
    assert "not yet requested" in told
    assert "NodeResourcesFit" in told

    lines = [f" {each['expected'].upper()} " for each in wrong]
    right, told = drill(lines, "--seed", 1, "--count", 18, code=0)
    assert [(each["question"], each["expected"]) for each in right] == [(w["question"], w["expected"]) for w in wrong]
    assert "nodes are available" not in told
    for screen in told.split("Puzzle ")[1:]:
        asked = screen.partition(") > ")[0].splitlines()
        assert len(asked) <= 24
        assert max(map(len, asked)) <= 80
    drill(lines, "--seed", 2, "--count", 15, code=1)


@pytest.mark.parametrize("release", releases.RELEASES)
def test_every_kind_and_level_has_one_answer_on_every_release(release):
    model = SceneModel(releases.named(release))
    for kind, level in shapes(kinds_in(releases.named(release))):
        question = puzzle(kind, level, release, model).question
        lines = question.lettered or question.choices or map(str, range(16))
        several_victims = "," in question.expected
        assert sum(map(question.accepts, lines)) == (0 if several_victims else 1)
        assert question.accepts(question.expected)


@pytest.mark.parametrize("kind", ["why Pending", "which cure"])
def test_no_letter_is_a_good_guess(kind):
    questions = [puzzle(kind, 1, str(seed), SceneModel(releases.DEFAULT)).question for seed in range(40)]
    assert max(sum(question.accepts(letter) for question in questions) for letter in "abcd") < 18


@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_answer_about_devices_follows_from_what_is_shown(level):
    for seed in range(5):
        found = puzzle(DEVICES, level, str(seed), SceneModel(releases.DEFAULT))
        pod = found.scene.pod
        fit = [
            min((node.gpus - there.gpus) // pod.gpus, (node.cpu - there.cpu) // pod.cpu)
            for node, there in zip(found.scene.nodes, found.scene.running, strict=True)
            if pod.gpu_model in ("", node.gpu_model)
        ]
        assert found.question.accepted == [str(sum(fit))]


def test_a_release_without_the_device_api_gets_no_puzzle_about_devices(drill):
    answers, _ = drill([], "--seed", 1, "--count", 6, "--kube-version", "1.33", code=1)
    assert {each["topic"] for each in answers} == KINDS.keys() - {DEVICES}


def take(history, right, turns):
    taken = []
    for kind, level in islice(coach.adaptive(0, list(KINDS), history), turns):
        history.note(kind, right(kind))
        taken.append((kind, level))
    return taken


def test_it_gets_harder_and_comes_back_to_what_was_missed():
    taken = take(coach.DrillHistory.load(), lambda kind: kind != "which node", 60)
    assert Counter(kind for kind, _ in taken)["which node"] >= 20
    assert {level for kind, level in taken if kind == "which node"} == {1}
    assert [level for kind, level in taken if kind == "which cure"][:5] == [1, 1, 2, 2, 3]
    next_day = take(coach.DrillHistory.load(), lambda kind: True, 10)
    assert next_day[0] == ("which node", 1)
    assert Counter(kind for kind, _ in next_day)["which node"] <= 3


def test_missing_everything_still_brings_every_kind():
    assert {kind for kind, _ in take(coach.DrillHistory(), lambda kind: False, 12)} == set(KINDS)


def test_a_damaged_history_gets_a_message(cli, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/drill.json").write_text("{")
    assert "Delete it" in cli("drill", code=2).stderr


def real_answers(real, release, found):
    """Each line that the real scheduler shows to be right. The model has no part in this."""

    def ask(scene):
        pods = list(map(pod_object, scene.pending))
        case = Case("drill", release.version, CONFIG, scene.existing_objects(), pods, sequence=len(pods) > 1)
        return list(real.ask(case).answers.values())

    scene, topic, answers = found.scene, found.question.topic, ask(found.scene)
    if topic == "how many fit":
        return [str(sum(bool(answer.node) for answer in answers))]
    (answer,) = answers
    if topic == "which node":
        totals = {node: sum(scores.values()) for node, scores in answer.scores.items()}
        return [node for node in totals if totals[node] == totals[answer.node]]
    assert not answer.node
    if topic == "who is evicted":
        return [", ".join(key.partition("/")[2] for key in answer.victims)]
    if topic == "which cure":
        return [words for words, changed in found.changes.items() if ask(changed)[0].node]
    # The message only counts the nodes, so the one that is asked about is then offered alone.
    nodes, running = (
        [n for n in scene.nodes if n.name == found.node],
        [p for p in scene.running if p.node == found.node],
    )
    (alone,) = ask(scene._replace(nodes=nodes, running=running))
    return [reason for reason in found.question.choices if reason in alone.message and reason in answer.message]


@pytest.mark.binaries
def test_the_real_scheduler_gives_the_answers_that_the_drill_marks_as_right():
    """One puzzle of each kind and level. LABCTL_DRILL_PUZZLES asks for more."""
    release, wrong = releases.DEFAULT, []
    with real_scheduler(release, SILENT) as real:
        for number in range(int(os.environ.get("LABCTL_DRILL_PUZZLES", len(SHAPES)))):
            found = puzzle(*SHAPES[number % len(SHAPES)], f"0/{number}", SceneModel(release))
            if (answers := real_answers(real, release, found)) != found.question.accepted:
                wrong.append((number, answers, found.question))
    assert wrong == []
