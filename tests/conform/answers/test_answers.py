"""Real controllers confirm cures, rolling drains and spare nodes, as docs/contributing/conformance.md describes.

LABCTL_ANSWERS is the number of clusters for each test, and LABCTL_ANSWERS_SEED chooses them.
"""

import os

import pytest
from msgspec.structs import replace

import labctl
from labctl.analysis.run import NodeChanges
from labctl.common.progress import SILENT
from labctl.conform.changes import generate
from labctl.conform.changes.cases import ChangeCase
from labctl.conform.changes.real import real_cluster
from labctl.conform.generate.choices import Choices
from labctl.kube.versions.releases import DEFAULT
from tests.conform.answers import checks
from tests.conform.answers.cluster import Cluster
from tests.conform.answers.faults import FAULTS, Faults, budget, workload
from tests.conform.changes.corners import node

pytestmark = pytest.mark.binaries

SEED = int(os.environ.get("LABCTL_ANSWERS_SEED", "0"))
MOST_DRAWS = 2000  # of random changes, to find one that has the wanted kind of answer


def numbers(default):
    return range(int(os.environ.get("LABCTL_ANSWERS", default)))


@pytest.fixture(scope="module")
def real():
    with real_cluster(DEFAULT, SILENT) as cluster:
        yield cluster


def random_changes(number):
    """Yield changes of `conform --changes` that no other test number gets, starting with a different kind for each."""
    for each in range(MOST_DRAWS):
        if not (case := generate.change(DEFAULT, SEED, number * (MOST_DRAWS + 1) + each)).helm:
            yield case
    raise AssertionError("no generated change has the wanted kind of answer")


def random_clusters(number):
    """Yield the clusters that are generated for drains, with up to two more nodes, and every node to be drained."""
    for case in random_changes(number):
        if case.drain and not case.files and not any(map(waits_for_minutes, case.history[1])):
            more = [node(f"m{each}", "ab"[each]) for each in range(Choices(case.name, 0).randint(0, 2))]
            first = [*more, *case.history[0]]
            nodes = [obj["metadata"]["name"] for obj in first if obj["kind"] == "Node"]
            yield replace(case, history=[first, *case.history[1:]], drain=nodes)


def waits_for_minutes(obj):
    """Each eviction doubles a Job's back-off, which passes in real time."""
    return obj["kind"] == "Job" and "backoffLimit" not in obj["spec"]


def built(real, cases, verdict, *, rolling=False):
    """Yield a real cluster for each case whose change has this verdict in one simulated run, which is far quicker."""
    for case in cases:
        change = NodeChanges(case.drain, case.lose, unreachable=case.unreachable, rolling=rolling)
        steps = [generate.CLASSES, *case.history]
        settled = next(checks.with_each_seed(steps, case, NodeChanges()))
        changed = next(checks.with_each_seed([*steps, case.files], case, change))
        if ("fail" if checks.blamed(changed) - checks.blamed(settled) else "pass") == verdict:
            yield Cluster(real, case)


def report(cluster, confirmed):
    for line in confirmed:
        print(f"confirmed in {cluster.case.name}: {line}")


@pytest.mark.parametrize("number", numbers(1))
def test_cures(real, number):
    """Each built fault comes once. The later numbers are random changes for which labctl has a cure."""
    if number < len(FAULTS):
        name = f"{SEED}-{FAULTS[number].__name__}"
        fault = FAULTS[number](Faults(Choices(name, DEFAULT.minor), name, DEFAULT))
        cluster = Cluster(real, fault.case, fault.unreachable)
        result = checks.simulate(cluster.dump, fault.case)
        assert fault.cure in str([cure.changes for cure in checks.cures_of(result)[1]]), result.problems
    else:
        for cluster in built(real, random_changes(number), "fail"):
            if checks.is_certain(result := checks.simulate(cluster.dump, cluster.case)) and checks.cures_of(result)[1]:
                break
    report(cluster, checks.check_cures(cluster, result))


def rolling_drain(dump, case):
    return checks.simulate(dump, case, rolling=True)


@pytest.mark.parametrize("number", numbers(2))
def test_rolling_drains(real, number):
    """Every other drain fails."""
    verdict = ("pass", "fail")[number % 2]
    for cluster in built(real, random_clusters(number), verdict, rolling=True):
        result = rolling_drain(cluster.dump, cluster.case)
        if checks.is_certain(result) and result.verdict == verdict and (result.evicted or result.problems):
            break
    report(cluster, checks.check_rolling_drain(cluster, cluster.dump, result))


def spare_nodes(dump, case):
    return labctl.capacity(dump, spare=True, kube_version=case.kube_version)


@pytest.mark.parametrize("number", numbers(1))
def test_spare_nodes(real, number):
    """In every fourth cluster, no node is spare."""
    for case in random_clusters(1000 + number):
        simulated = spare_nodes([obj for step in (generate.CLASSES, *case.history) for obj in step], case)
        if bool(simulated.spare) == (number % 4 < 3) and not simulated.problems:
            cluster = Cluster(real, case)
            if not (answer := spare_nodes(cluster.dump, case)).problems:
                break
    report(cluster, checks.check_spare(cluster, answer, checks.needed_nodes(cluster.dump, cluster.case, answer)))


def misled(real, *budgets, shown):
    """Return a cluster with one pod on n0, and a dump in which its budgets allow `shown` pods to be unavailable."""
    history = [[node("n0"), workload("Deployment", 1), *budgets], [node("n1")]]
    cluster = Cluster(real, ChangeCase("misled", DEFAULT.version, history, drain=["n0"]))
    [first, *_] = (obj for obj in cluster.dump if obj["kind"] == "PodDisruptionBudget")
    others = [obj for obj in cluster.dump if obj["kind"] != "PodDisruptionBudget"]
    return cluster, [*others, {**first, "spec": first["spec"] | {"maxUnavailable": shown}, "status": {}}]


def test_a_wrong_all_is_well_is_caught(real):
    cluster, dump = misled(real, budget(maxUnavailable=0), shown=1)
    with pytest.raises(AssertionError, match="the verdict is wrong"):
        checks.check_rolling_drain(cluster, dump, rolling_drain(dump, cluster.case))
    answer = replace(spare_nodes(dump, cluster.case), spare=["n0"])
    with pytest.raises(AssertionError, match="are not spare"):
        checks.check_spare(cluster, answer, [])


def test_a_false_alarm_is_caught(real):
    cluster, dump = misled(real, budget(maxUnavailable=1), shown=0)
    with pytest.raises(AssertionError, match="needs no cure"):
        checks.check_cures(cluster, checks.simulate(dump, cluster.case))
    with pytest.raises(AssertionError, match="the verdict is wrong"):
        checks.check_rolling_drain(cluster, dump, rolling_drain(dump, cluster.case))
    with pytest.raises(AssertionError, match="n0 is spare too"):
        checks.check_spare(cluster, replace(spare_nodes(dump, cluster.case), spare=[]), ["n0"])


def test_a_cure_that_does_not_work_is_caught(real):
    """labctl is not shown the second budget."""
    cluster, dump = misled(real, budget(maxUnavailable=0), budget("x", maxUnavailable=1), shown=0)
    with pytest.raises(AssertionError, match="is no cure"):
        checks.check_cures(cluster, checks.simulate(dump, cluster.case))
