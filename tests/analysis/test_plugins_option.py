"""`--plugins` on explain, simulate and compare."""

from pathlib import Path

import pytest

from labctl.common.errors import InputError
from tests.analysis.objects import config, deployment, node, pod, saved
from tests.analysis.test_check import cron_job

NODES = [node("a"), node("b")]
OBEYS = """
class Obeys:
    def filter_node(self, pod, node):
        return node.name == pod.annotations["wants"]

class LikesA:
    weight = 7
    def score_node(self, pod, node):
        return 100 * (node.name == "a")
"""


def plugins(source=OBEYS):
    Path("mine.py").write_text(source)
    return "--plugins", "mine.py"


def wanting(name, obj):
    obj.get("spec").get("template", obj)["metadata"]["annotations"] = {"wants": name}
    return obj


def test_explain_tells_apart_pods_that_differ_only_in_annotations(ask):
    pods = [wanting("a", pod("one")), wanting("b", pod("two", schedulerName="green"))]
    answers = ask("explain", saved("c", [*NODES, *pods]), *plugins())["pods"]
    assert [answer["best"] for answer in answers.values()] == [["a"], ["b"]]
    assert answers["default/one"]["scores"]["a"]["LikesA"] == 700


def test_a_running_pod_keeps_its_annotations(ask):
    cluster = saved("c", [*NODES, wanting("b", pod("old", nodeName="a"))])
    assert ask("explain", cluster, "--pod", "old", *plugins())["pods"]["default/old"]["best"] == ["b"]
    assert ask("simulate", cluster, "--reschedule", *plugins())["pods"]["default/old"]["node"] == "b"


def test_simulate_shows_a_plugin_the_annotations_of_a_controllers_pods(ask):
    placed = ask("simulate", saved("c", [*NODES, wanting("b", deployment("web", 3))]), *plugins())["pods"]
    assert [each["node"] for each in placed.values()] == ["b"] * 3


def test_a_config_that_names_a_plugin_decides(run, ask):
    own = saved("own", config({"plugins": {"multiPoint": {"enabled": [{"name": "LikesA", "weight": 2}]}}}))
    args = ("explain", saved("c", [*NODES, pod("p")]), "--config", own, *plugins())
    assert ask(*args)["pods"]["default/p"]["scores"]["a"]["LikesA"] == 200
    assert "No profile enables Obeys" in run(*args).stderr


def test_compare_needs_no_config_to_show_what_plugins_do(ask):
    result = ask("compare", saved("c", [*NODES, wanting("b", deployment("web", 4))]), *plugins())
    assert [(side["name"], side["nodes"]["b"]["mean"]) for side in result["configs"]] == [
        ("default", 2),
        ("default+plugins", 4),
    ]


def test_a_queue_sort_takes_the_place_of_the_stock_one(ask):
    largest_first = plugins("class Largest:\n def queue_sort(self, pod):\n  return -pod.requests['cpu']")
    cluster = saved("c", [node("a", "4"), pod("small", cpu="2"), pod("large", cpu="3")])
    placed = ask("simulate", cluster, *largest_first)["pods"]
    assert {key: each["node"] for key, each in placed.items()} == {"default/large": "a", "default/small": None}


def test_a_rank_that_is_not_a_number_is_no_answer(run):
    unranked = plugins("class A:\n def queue_sort(self, pod):\n  return 1, float('nan')")
    with pytest.raises(InputError, match=r"queue_sort must return a number .* not \(1, nan\)"):
        run("simulate", saved("c", [*NODES, pod("p")]), *unranked)


def test_an_exception_names_its_line(run):
    with pytest.raises(InputError, match=r"mine\.py:4: KeyError: 'wants'"):
        run("explain", saved("c", [*NODES, pod("p")]), *plugins())


def test_simulate_stops_at_a_late_exception_too(run):
    late = plugins("class Late:\n def reserve(self, pod, node):\n  return node.name")
    with pytest.raises(InputError, match=r'running Reserve plugin "Late": mine\.py:3: .* just the node.s name'):
        run("simulate", saved("c", [*NODES, pod("p")]), *late)


@pytest.mark.parametrize(
    "source",
    [
        "class A:\n def score(s, pod, nodes): return nodes.each(s.score_node)\n def score_node(s, node): return 5",
        "class A:\n def score(s, pod, nodes): return s.normalize_score(2)\n def normalize_score(s, n): return [5] * n",
        "class A:\n def score(s, pod, nodes): return nodes.each(s.permit)\n def permit(s, node): return 5",
        "class B:\n def score(s, node): return 5\nclass A:\n def score(s, pod, nodes): return nodes.each(B().score)",
    ],
)
def test_a_helper_may_have_the_name_of_a_plugins_method(ask, source):
    args = saved("c", [*NODES, pod("p")]), *plugins(source)
    assert ask("explain", *args)["pods"]["default/p"]["scores"]["a"]["A"] == 5
    assert ask("simulate", *args)["pods"]["default/p"]["node"]


@pytest.mark.parametrize(
    ("result", "said"),
    [("node='c'", "there is no node 'c'"), ("node='a', victims=['default/q']", "a victim must be .* not 'default/q'")],
)
def test_a_post_filter_may_name_only_what_is_there(ask, result, said):
    source = (
        "from labctl.plugin import *\nclass A:\n def filter_node(s, pod, node): return False\n"
        f" def post_filter(s, failure): return PostFilterResult({result})"
    )
    with pytest.raises(InputError, match=said):
        ask("simulate", saved("c", [*NODES, pod("p"), pod("q", nodeName="b")]), *plugins(source))


@pytest.mark.parametrize("command", ["explain", "simulate", "compare"])
@pytest.mark.parametrize("method", ["pre_enqueue", "queue_sort"])
def test_a_fault_before_the_queue_is_no_answer(run, command, method):
    with pytest.raises(InputError, match=r"mine\.py:2: ZeroDivisionError"):
        run(command, saved("c", [*NODES, pod("p")]), *plugins(f"class A:\n def {method}(s, pod): return 1 / 0"))


@pytest.mark.parametrize("method", ["pre_enqueue(s, pod)", "filter_node(s, pod, node)"])
def test_a_fault_in_a_cron_jobs_trial_is_no_answer(run, method):
    with pytest.raises(InputError, match=r"mine\.py:2: ZeroDivisionError"):
        run("simulate", saved("c", [*NODES, cron_job("nightly")]), *plugins(f"class A:\n def {method}: return 1 / 0"))


def test_a_file_that_is_not_python_is_neither_run_nor_quoted(run):
    Path(".env").write_text("TOKEN=hunter2\n")
    with pytest.raises(InputError, match=r"^\.env is not a plugin file: its name must end in \.py$"):
        run("simulate", saved("c", [*NODES, pod("p")]), "--plugins", ".env")
