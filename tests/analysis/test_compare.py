import pytest

from labctl.analysis.compare import permutation_test
from labctl.analysis.compare.comparison import compare
from labctl.cluster.files.read import ClusterFiles
from labctl.common.errors import InputError
from labctl.common.progress import SILENT
from labctl.kube import config as configs
from labctl.kube.cluster import Cluster
from labctl.kube.versions.releases import DEFAULT
from tests.analysis.objects import PACKING, config, node, pod, pods, saved

EQUAL = [node("n1", zone="a"), node("n2", zone="a"), node("n3", zone="b")]


@pytest.fixture
def packing():
    return saved("packing.json", config(PACKING))


def test_packing_is_seen_although_a_tie_picks_the_node(ask, packing):
    file = saved("c", [*EQUAL, *pods(6)])
    result = ask("compare", file, "--config", saved("plain.json", config()), "--config", packing, "--trials", 30)
    plain, packed = result["configs"]
    assert (result["moreThanTies"], plain["name"], packed["name"]) == (True, "plain", "packing")
    assert {(each["min"], each["max"]) for each in plain["nodes"].values()} == {(2, 2)}
    assert {(each["min"], each["max"]) for each in packed["nodes"].values()} == {(0, 6)}
    assert {zone: each["mean"] for zone, each in plain["zones"].items()} == {"a": 4, "b": 2}
    assert (plain["nodesInUse"]["max"], packed["nodesInUse"]["max"]) == (3, 1)


def test_the_first_trial_is_what_simulate_gives(ask, packing):
    file = saved("c", [*EQUAL, *pods(6)])
    for seed in range(3):
        packed = ask("compare", file, "--config", packing, "--trials", 1, "--seed", seed)["configs"][1]
        chosen = ask("simulate", file, "--config", packing, "--seed", seed)["pods"]["default/web-0"]["node"]
        assert packed["nodes"][chosen]["first"] == 6


def test_a_knob_that_does_nothing_makes_no_difference(run):
    one, hundred = (saved(f"at-{n}", config(percentageOfNodesToScore=n)) for n in (1, 100))
    said = " ".join(run("compare", saved("c", [*EQUAL, *pods(7)]), "--config", one, "--config", hundred).stdout.split())
    assert "No difference" in said
    assert "does nothing on a cluster of up to 100 nodes, and this one has 3" in said
    assert "outweigh" not in said


def test_pods_that_only_change_places_are_a_difference(ask, packing):
    nodes = [node("big", "8"), node("small", "2")]
    for each in nodes:
        each["status"]["allocatable"]["pods"] = "1"
    file = saved("c", [*nodes, pod("first"), pod("second")])
    result = ask("compare", file, "--config", packing)
    assert result["configs"][0]["nodes"] == result["configs"][1]["nodes"]
    assert result["moreThanTies"] is True


def test_too_few_trials_give_no_verdict(ask, packing):
    file = saved("c", [*EQUAL, *pods(6)])
    assert ask("compare", file, "--config", packing, "--trials", 3)["moreThanTies"] is None
    assert ask("compare", file, "--config", packing, "--trials", permutation_test.FEWEST_TRIALS)["moreThanTies"] is True


def test_ties_alone_are_seldom_called_a_difference(monkeypatch):
    """One config on both sides, but with other seeds on the second, as if a change had only stirred the ties."""
    from labctl.analysis.compare import comparison as module

    first, second = configs.default(DEFAULT), configs.from_document(config(), DEFAULT)
    real = module.Run
    monkeypatch.setattr(module, "Run", lambda c, config, seed=0: real(c, config, seed + 10**6 * (config is second)))
    cluster = Cluster.of([*EQUAL, *pods(4)], DEFAULT)
    sides = [("a", first), ("b", second)]
    results = [compare(ClusterFiles(cluster), sides, start, 8, SILENT, reschedule=False) for start in range(0, 320, 8)]
    assert not any(result.identical for result in results)
    assert sum(result.more_than_ties for result in results) <= 2


@pytest.mark.parametrize("columns", [40, 80])
def test_a_cluster_whose_pods_all_run_is_placed_again(run, packing, columns):
    running = [pod(f"web-{n}", nodeName=f"n{n % 3 + 1}") for n in range(6)]
    agents = [pod(f"agent-{n}", owner="DaemonSet", nodeName=f"n{n}") for n in (1, 2, 3)]
    done = run("compare", saved("c", [*EQUAL, *running, *agents]), "--config", packing, columns=columns)
    assert "from scratch: 6" in " ".join(done.stderr.split())
    assert max(map(len, done.stdout.splitlines())) <= columns
    text = " ".join(done.stdout.split())
    assert "more than ties explain" in text
    assert " 3 3 1 " in text  # nodes in use: now, by default, and packed


def test_there_must_be_something_to_compare(run, packing):
    with pytest.raises(InputError, match="no pod to place"):
        run("compare", saved("c", EQUAL), "--config", packing)
    with pytest.raises(InputError, match="two configs"):
        run("compare", saved("c", EQUAL), *["--config", packing] * 3)
