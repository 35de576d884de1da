"""What a user's plugin is shown, what it may answer, and what becomes of its mistakes."""

import inspect
from pathlib import Path

import numpy as np
import pytest

from labctl.common.errors import InputError
from labctl.course.pluginfile import plugins_in
from labctl.plugin import SKIP, error, normalized, unresolvable
from labctl.scheduler.framework.interface import PluginError
from tests.scheduler.build import node, pod, scheduler


def model(objects, *classes, args=None):
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": cls.__name__} for cls in classes]}}}
    profile["pluginConfig"] = [{"name": name, "args": values} for name, values in (args or {}).items()]
    return scheduler(objects, plugins={cls.__name__: cls for cls in classes}, profiles=[profile])


def annotated(obj, **annotations):
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}


def line_of(cls, text):
    lines, first = inspect.getsourcelines(cls)
    return f"{__file__}:{first + next(index for index, line in enumerate(lines) if text in line)}"


class SameTeam:
    def filter_node(self, pod, node):
        if pod.annotations["team"] != node.annotations["team"]:
            return f"node(s) were not for {pod.name}"
        return None


def test_pods_that_differ_only_in_annotations_share_a_template_and_get_their_own_answers():
    nodes = [annotated(node(team), team=team) for team in "ab"]
    made = model([*nodes, *(annotated(pod(team), team=team) for team in "abc")], SameTeam)
    assert len({each.template for each in made.cluster.pods.values()}) == 1
    assert [made.explain(f"default/{name}").feasible for name in "abc"] == [["a"], ["b"], []]
    assert "2 node(s) were not for c." in made.explain("default/c").message


@pytest.mark.parametrize(
    ("answer", "refusal"),
    [
        (None, None),
        (True, None),
        (False, ("Unschedulable", ["node(s) were refused by Mine"])),
        ("too hot", ("Unschedulable", ["too hot"])),
        (unresolvable("too old"), ("UnschedulableAndUnresolvable", ["too old"])),
    ],
)
def test_the_answers_for_one_node(answer, refusal):
    class Mine:
        def filter_node(self, pod, node):
            return answer if node.name == "a" else None

    rejected = model([node("a"), node("b"), pod("p")], Mine).explain("default/p").rejected
    assert {name: (why.code, why.reasons) for name, why in rejected.items()} == ({"a": refusal} if refusal else {})


def test_preemption_shows_a_node_without_the_victims():
    class HalfEmpty:
        def filter_node(self, pod, node):
            assert node.requested["pods"] == len(node.pods)
            return node.requested["cpu"] + pod.requests["cpu"] + pod.requests["gpu"] <= node.allocatable["cpu"] / 2

    running = [pod("low", nodeName="n", priority=1), pod("middle", nodeName="n", priority=2)]
    explained = model([node("n"), *running, pod("p", priority=9)], HalfEmpty).explain("default/p")
    assert explained.preemption.victims == ["default/low"]


def test_scores_are_normalised_and_only_feasible_nodes_are_scored():
    class Watts:
        local = True

        def filter_node(self, pod, node):
            return "watts" in node.labels

        def score_node(self, pod, node):
            return float(node.labels["watts"])

        def normalize_score(self, pod, scores):
            return normalized(scores)

    nodes = [node("none"), *(node(watts, labels={"watts": watts}) for watts in ("250", "1000"))]
    made = model([*nodes, pod("p")], Watts)
    for _ in range(3):  # the later ones use cached results
        assert {name: each["Watts"] for name, each in made.explain("default/p").scores.items()} == {
            "250": 25,
            "1000": 100,
        }


def test_a_plain_init_gets_the_args_and_runs_once_but_the_stock_kind_once_for_each_template():
    made = []

    class Plain:
        def __init__(self, limit, unit="m"):
            made.append((limit, unit))

        def filter_node(self, pod, node):
            return None

    class StockLike:
        def __init__(self, template, tools):
            made.append((template.demand.requests["cpu"], tools.args))

        def filter(self, pod, nodes):
            return []

    args = {"Plain": {"limit": 3}, "StockLike": {"x": 1}}
    both = model([node("n"), pod("a", 1), pod("b", 1), pod("c", 2)], Plain, StockLike, args=args)
    for name in "abc":
        both.explain(f"default/{name}")
    assert made == [(3, "m"), (1000, {"x": 1}), (2000, {"x": 1})]


def test_skip_is_decided_for_each_pod():
    class OnlyB:
        def pre_filter(self, pod, nodes):
            return None if pod.name == "b" else SKIP

        def filter_node(self, pod, node):
            return False

    made = model([node("n"), pod("a"), pod("b")], OnlyB)
    assert [made.explain(f"default/{name}").feasible for name in "aba"] == [["n"], [], ["n"]]


def test_an_exception_is_reported_in_upstreams_words_with_its_line():
    made = model([node("n"), pod("p")], SameTeam)
    with pytest.raises(PluginError) as failed:
        made.explain("default/p")
    place = line_of(SameTeam, "if pod.annotations")
    assert str(failed.value) == f"running \"SameTeam\" filter plugin: {place}: KeyError: 'team'"


@pytest.mark.parametrize(
    ("method", "answer", "message"),
    [
        ("pre_filter", error("no database"), 'running PreFilter plugin "Mine": no database'),
        ("filter_node", error("no database"), 'running "Mine" filter plugin: no database'),
        ("filter_node", 1, "must be None, a reason or a status, not 1"),
        ("filter", False, "pairs of a mask over the nodes and a status, not False"),
        ("score_node", error("no database"), 'running Score plugins: plugin "Mine" failed with: no database'),
        ("score_node", None, "a score must be a number, not None"),
        ("score_node", float("nan"), "returns an invalid score nan"),
        ("score_node", -0.5, "returns an invalid score -0.5"),
        ("score", 5, "one number for each of the 2 nodes, not 5"),
    ],
)
def test_an_answer_that_is_none_of_those_allowed_fails(method, answer, message):
    mine = type("Mine", (), {method: lambda self, pod, nodes: answer})
    with pytest.raises(PluginError, match=message):
        model([node("a"), node("b"), pod("p")], mine).explain("default/p")


def loaded(source):
    Path("mine.py").write_text(source)
    return plugins_in(Path("mine.py"))


SCORES = "class A:\n    def score_node(self, pod, node): return 0\n"


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (SCORES + "    def preFilter(self, pod, nodes): ...", r':3: A.preFilter is not .*did you mean "pre_filter"'),
        (SCORES + "    def post_bind(self, pod, node): ...", ":3: A.post_bind is not a plugin's method"),
        (SCORES + "    def bind(self, pod, node): ...", ":3: A.bind would never be called"),
        (SCORES + "    def _init_(self): ...", r':3: A._init_ would never be called \(did you mean "__init__"'),
        (SCORES + "    def score(self, pod, nodes): ...", ":2: A.score_node would never be called, since"),
        (SCORES + "    def permit(pod, node): ...", r":3: A.permit must take \(self, pod, node\)"),
        (SCORES + "    async def permit(self, pod, node): ...", ":3: A.permit would never be run"),
        (SCORES + "    weight = 0.5", ":1: A.weight must be a whole number above 0"),
        (SCORES + "def filter_node(pod, node): ...", ":3: filter_node would never be called. Put it in a class"),
        ("class A:\n    def pre_score(self, pod, nodes): ...", ":2: A.pre_score would never be called"),
        ("class A: ...", ":1: no class here"),
        ("import nowhere", ":1: ModuleNotFoundError"),
    ],
)
def test_what_would_never_be_called_is_refused(source, fault):
    with pytest.raises(InputError, match=f"mine.py{fault}"):
        loaded(source)


def test_helpers_are_allowed_and_an_edit_is_seen_at_once():
    source = """
class Meter:
    def read(self): return 1
    def spare(self): ...
class _Base:
    def score_node(self, pod, node): return self.watts()
class A(_Base):
    weight = 2
    def watts(self): return Meter().read()
"""
    assert [(name, cls.weight) for name, cls in loaded(source).items()] == [("A", 2)]
    assert loaded(source.replace("= 2", "= 3"))["A"].weight == 3


def test_a_filters_own_mask_is_not_changed_for_a_nominated_pod():
    refused = np.array([True, False, False])

    class Fixed:
        def filter(self, pod, nodes):
            return [(refused[nodes.index], "refused")]

    waiting = pod("waiting", 4, status={"nominatedNodeName": "b"})
    objects = [node("a"), node("b"), node("c"), pod("first"), pod("second"), waiting]
    assert [attempt.node for attempt in model(objects, Fixed).run()] == ["c", "c", "b"]
    assert refused.tolist() == [True, False, False]
