"""Each report opens with the answer, and then lists each problem once, the worst first."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from labctl import library
from labctl.analysis.cures.remedy import ObjectEdit, Remedy
from labctl.report.analysis import pages
from labctl.report.analysis.plain import plain
from labctl.report.analysis.simulate import terminal
from labctl.report.console import console
from tests.analysis.objects import HOSTNAME, deployment, node, pod, saved

NODES = [node("a"), node("b"), node("c")]
BUDGET = {
    "apiVersion": "policy/v1",
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "web"},
    "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}},
}


def flat(text):
    return " ".join(text.split())


def pinned(name, replicas=1, **options):
    return deployment(name, replicas, nodeSelector={HOSTNAME: "a"}, **options)


@pytest.mark.parametrize(
    ("objects", "options", "first"),
    [
        ([], [], "Nothing changes: no pod is pending, and none is created."),
        ([pod("p", nodeSelector={HOSTNAME: "b"})], [], "Placed 1 of 1 pod: 1 on b."),
        ([pod("p", "9")], [], "The change fails: the pod default/p is stuck."),
        ([deployment("web", 3)], [], "The rollout of Deployment default/web succeeds."),
        ([deployment("web", 4, cpu="3")], [], "The rollout fails: Deployment default/web is short of pods."),
        ([], ["--drain", "a"], "The drain of a succeeds."),
        ([pinned("web"), BUDGET], ["--drain", "a"], "The drain of a fails: Deployment default/web is stuck."),
        ([pinned("web")], ["--drain", "a"], "The drain of a finishes, but Deployment default/web is down."),
        ([], ["--lose", "a"], "The cluster survives the loss of a."),
        (
            [pod("p", nodeName="a")],
            ["--unreachable", "a"],
            "The cluster does not survive the outage of a: the pod default/p is down.",
        ),
        ([pod("p", "9")], ["--ignore", "Pod/p", "--check"], "The change fails: the pod default/p is stuck."),
    ],
)
def test_the_first_line_of_simulate(run, objects, options, first):
    lines = run("simulate", saved("c", [*NODES, *objects]), *options).stdout.splitlines()
    assert lines[0] == first
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80


def test_what_was_stuck_before_is_the_answer_if_nothing_else_is_asked(run):
    stored = pod("p", "9")
    stored["metadata"]["uid"] = "p"
    file = saved("c", [*NODES, stored])
    assert run("simulate", file).stdout.startswith("Nothing gets worse, but the pod default/p is stuck, as before.")
    text = flat(run("simulate", file, "--drain", "a").stdout)
    assert text.startswith("The drain of a succeeds. Stuck, as before: default/p")


def test_a_blocked_drain_is_explained_once(run):
    text = flat(run("simulate", saved("c", [*NODES, pinned("web", 5), BUDGET]), "--drain", "a").stdout)
    assert text.count("cannot be evicted") == 1


def test_the_worst_comes_first_and_the_raw_message_needs_verbose(run):
    file = saved("c", [*NODES, deployment("short", 4, cpu="3"), pod("stuck", "9"), deployment("down", 1, cpu="9")])
    text = run("simulate", file).stdout
    assert text.index("\nDown: ") < text.index("\nStuck: ") < text.index("\nShort of pods: ")
    for command in (["simulate"], ["explain"], ["capacity", "--pod", "short"], ["capacity", "--nodes-like", "a"]):
        assert "no new claims" not in run(*command, file).stdout
        assert "no new claims" in flat(run(*command, file, "--verbose").stdout)


def test_no_outage_is_left_out(run):
    """Each workload has a node and a cause of its own, so that none can be grouped."""
    nodes = [node(f"n{number}") for number in range(12)]
    apps = [deployment(f"app{number}x", 1, nodeSelector={HOSTNAME: f"n{number}"}) for number in range(12)]
    for number, each in enumerate(apps):
        each["spec"]["template"]["spec"]["schedulerName"] = f"other{number}"
    run("simulate", saved("c", [*nodes, *apps]), "--html", "page.html")
    texts = [run("simulate", "c").stdout, Path("page.html").read_text().partition("more problem")[0]]
    for each in apps:
        del each["spec"]["template"]["spec"]["schedulerName"]
    texts.append(run("capacity", saved("c", [*nodes, *apps]), "--survive", "node").stdout)
    assert [number for text in texts for number in range(12) if f"app{number}x" not in text] == []


def test_workloads_with_one_cause_share_an_entry(run):
    text = flat(run("simulate", saved("c", [*NODES, *(deployment(f"w{n}", 1, cpu="9") for n in range(8))])).stdout)
    assert (text.count("insufficient cpu"), "Deployment default/w7" in text) == (1, True)


def test_the_pods_of_an_indexed_job_share_an_answer(run):
    template = {"spec": pod("p", "9")["spec"] | {"restartPolicy": "Never"}}
    spec = {"completionMode": "Indexed", "completions": 60, "parallelism": 60, "template": template}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": spec}
    assert "and 59 pods like it are Pending" in run("explain", saved("c", [*NODES, job])).stdout.splitlines()[0]


def test_explain_puts_the_pods_that_fit_last_and_stays_short(run):
    pods = [*(pod(f"small{n}", f"{n + 1}m") for n in range(30)), pod("zbig", "9")]
    lines = run("explain", saved("c", [*NODES, *pods])).stdout.splitlines()
    assert lines[0] == "1 pod cannot be scheduled now and 30 pods can be scheduled."
    assert lines[2].startswith("default/zbig is Pending")
    assert len(lines) < 30


def test_an_on_delete_workload_is_not_said_to_have_rolled_out(run):
    def database(cpu):
        made = deployment("db", 1, cpu=cpu) | {"kind": "StatefulSet"}
        made["spec"] |= {"serviceName": "db", "updateStrategy": {"type": "OnDelete"}}
        return made

    def first(cpu):
        return run("simulate", saved("old", [*NODES, database("1")]), saved("new", database(cpu))).stdout.splitlines()[
            0
        ]

    assert first("9") == "The rollout fails: StatefulSet default/db is stuck."
    assert first("2") == "The change succeeds, but old pods stay in StatefulSet default/db."


def test_a_cure_has_its_object_its_yaml_and_its_warning(capsys):
    edit = ObjectEdit("Deployment/default/web", "patch", yaml="spec:\n  strategy:\n    type: <Recreate>\n")
    cure = Remedy(changes=["use Recreate"], edits=[edit], caveats=["It is down meanwhile."])
    result = library.simulate(NODES, deployment("web", 1, cpu="9"))
    result = replace(
        result, cures={"Deployment/default/web": [cure]}, reasons={"Deployment/default/web": ["A reason."]}
    )
    terminal.show(console(), result)
    text, page = flat(capsys.readouterr().out), pages.of_simulation(result).decode()
    assert (
        "A reason. Fix: use Recreate Edit Deployment default/web: spec: strategy: type: <Recreate> Warning: It is"
        in text
    )
    assert [each for each in ("A reason.", "type: &lt;Recreate&gt;", "It is down meanwhile.") if each not in page] == []


def test_the_page_opens_with_the_question_and_the_verdict():
    page = pages.of_simulation(library.simulate(NODES, drain="a")).decode().partition("<body>")[2]
    assert page.index("What happens in the drain of a?") < page.index(">pass<") < page.index('class="tiles"')


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (
            "0/3 nodes are available: 1 node(s) had untolerated taint {a.io/b: }, 2 Insufficient cpu. preemption: 0/3"
            " nodes are available: 3 Preemption is not helpful for scheduling. (A tie or a race decides this.)",
            "insufficient cpu (2 nodes); the taint a.io/b (1 node). (A tie or a race decides this.)",
        ),
        (
            '0/1 nodes are available: persistentvolumeclaim "x" not found. not found',
            'persistentvolumeclaim "x" not found.',
        ),
        ("0/2 nodes are available: 2 not green, or blue.", "not green, or blue (2 nodes)."),
        (
            "0/5 nodes are available: 1 Too many pods, 4 node(s) didn't satisfy plugin(s) [NodeAffinity].",
            "too many pods (1 node).",
        ),
        ("it is paused", "it is paused"),
    ],
)
def test_plain_words(message, words):
    assert plain(message) == words
