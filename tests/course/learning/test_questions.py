import msgspec
import pytest

from labctl.common.errors import InputError
from labctl.course.learning import worksheets
from labctl.course.learning.questions import Answer, Question
from labctl.course.records.record import Record


def question(kind, *accepted, **options):
    return Question("topic", "?", kind, list(accepted), **options)


@pytest.mark.parametrize(
    ("asked", "right", "wrong"),
    [
        (
            question("count", "2"),
            ["2", " 2 ", "2 pods", "2 Pods.", "2pods", "two", "Two replicas", "2.0", "2 of 4", "\ufeff2\r"],
            ["", "3", "-2", "2 or 3", "2 or three", "2 more", "2 3", "2k", "2 hundred", "2.5", "pods", "9" * 5000],
        ),
        (question("count", "0"), ["0", "none", "zero", "no pods", "None of them", "no replicas"], ["", "?"]),
        (question("count", "1000"), ["1,000", "1000 points"], ["1", "1,00"]),
        (question("cpu", "500m"), ["500m", "0.5", ".5", "500 M", "0.5 cores", "500 millicores"], ["5", "0.5m"]),
        (question("cpu", "2000m"), ["2000", "2,000", "two thousand", "2 cores", "2.0"], ["2"]),
        (question("cpu", "2000m", grammar=1), ["2", "2000m"], ["2000"]),
        (question("count", "100"), ["one hundred", "A hundred nodes", "all 100"], ["all", "one", "a", "two hundred"]),
        (question("count", "100", grammar=1), ["100"], ["one hundred"]),
        (question("count", "101"), ["one hundred and one", "hundred one"], ["one hundred", "one hundred or one"]),
        (question("count", "1624"), ["one thousand six hundred and twenty-four"], ["one thousand", "twenty four"]),
        (question("count", "17"), ["seventeen"], ["seven", "seventy", "seven teen"]),
        (question("count", "5", aliases={"all": "5"}), ["all", "All of them", "all pods", "5"], ["all but one"]),
        (question("count", "4", aliases={"all": "5"}), ["4"], ["all", "all 5"]),
        (question("names", "a, b", choices=["a", "b"]), ["all", "both"], ["a"]),
        (question("name", "active", aliases={"activeQ": "active"}), ["activeQ", "the activeq"], ["backoffQ"]),
        (question("cpu", "500m"), ["500m of CPU", "0.5 vCPUs"], ["0,5"]),
        (question("memory", "512Mi"), ["512", "512 MiB", "0.5Gi", "0.5gi"], ["512M", "0.5G"]),
        (question("seconds", "4s", within=1), ["4", "5 seconds", "3500ms"], ["6", "4m"]),
        (question("yes or no", "no"), ["n", "No.", "false"], ["yes", "", "0"]),
        (question("name", "w1", "w2"), ["w1", "W2", "node w1", "on node/w2", "'w1'"], ["w3", "w1 w2", "", "w"]),
        (question("name", "NodeName"), ["node name", "the NodeName plugin", "nodename"], ["name"]),
        (question("name", "web-1-1"), ["WEB 1 1"], ["web-11"]),
        (question("name", "none", choices=["w1", "none"]), ["nobody", "None"], ["w1", ""]),
        (
            question("names", "a-1, b"),
            ["b a-1", "A-1 and B", "pods b,a-1", "default/b a-1"],
            ["b", "a-1 b c", "none", ""],
        ),
        (question("names", "none", choices=["a"]), ["none", "nobody"], ["a", "", "x"]),
        (question("choice", "add a node", choices=["wait", "add a node"]), ["b", "B)", "Add a node"], ["a", "c", ""]),
    ],
)
def test_answers_are_read_as_people_type_them(asked, right, wrong):
    assert [line for line in [*right, *wrong] if asked.accepts(line)] == right


def test_a_wrong_answer_is_told_why_that_answer_is_wrong():
    count = question("count", "2", wrong={"3": "Too many.", "0": "Some fit."})
    assert [count.why_wrong(line) for line in ("three pods", "none", "2", "7", "?")] == [
        "Too many.",
        "Some fit.",
        "",
        "",
        "",
    ]
    names = question("names", "a", choices=["a", "b", "c"], wrong={"b": "Not b.", "c": "Not c."})
    assert [names.why_wrong(line) for line in ("a b", "all", "a")] == ["Not b.", "Not b. Not c.", ""]


def sheet(given):
    record = Record("007", "sim", "1.34.3", "1.34", "2026-01-01")
    return worksheets.Worksheet(record, 1, [Answer(question("count", "2"), given)])


def test_a_later_miss_does_not_unlearn():
    for given, kept, learned in [("1", "1", set()), ("3", "3", set()), ("2", "2", {"007"}), ("1", "2", {"007"})]:
        worksheets.save(sheet(given))
        assert (worksheets.load("007").answers[0].given, worksheets.learned()) == (kept, learned)


@pytest.mark.parametrize("data", [b"{", msgspec.json.encode(msgspec.structs.replace(sheet("2"), format=3))])
def test_an_unreadable_worksheet_is_named(data):
    worksheets.save(sheet("2"))
    worksheets.path_of("007").write_bytes(data)
    assert worksheets.learned() == set()
    with pytest.raises(InputError, match=r"007\.json"):
        worksheets.load("007")
