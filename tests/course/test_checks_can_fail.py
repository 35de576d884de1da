"""No exercise passes emptily: break what it claims, or any value that it saw, and a check fails."""

from itertools import pairwise

import msgspec
import pytest

from labctl.cluster import fake_kubelet
from labctl.cluster.controllers.disruption import DisruptionController
from labctl.cluster.controllers.nodes import NodeController
from labctl.course.records.checks import judge
from labctl.course.records.record import Record
from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import amended
from labctl.kube.objects.storage import StorageClass
from labctl.kube.versions.releases import Release
from labctl.scheduler import scheduler
from labctl.scheduler.cache.cache import Cache
from labctl.scheduler.cache.nominator import Nominator
from labctl.scheduler.cycle import sampling
from labctl.scheduler.framework.interface import Code, Event
from labctl.scheduler.plugins import PLUGINS
from labctl.scheduler.queue.scheduling_queue import Queue
from labctl.surgery.rollout.roller import Roller
from labctl.targets.sim import apiflags
from labctl.targets.sim.apiserver.server import ApiServer
from labctl.targets.sim.runtime import SimRuntime
from labctl.targets.sim.scheduler.log import SchedulerLog
from labctl.targets.sim.scheduler.scheduling import Scheduling
from tests.course import gotree
from tests.course.world import CATALOG, IDS, named, record_of, result_of

pytestmark = pytest.mark.slow


def bind_again(self, name, namespace, target, **options):
    self.etcd.put(amended(self.etcd.get("Pod", namespace, name), spec={"nodeName": target["name"]}))


def answered_at_once(self, attempt, ended=SchedulerLog.ended):
    ended(self, attempt)
    self._answered("")


def without_back_off(self, key, failed, now, event):
    self._activate(key, failed.rank, failed.ticket, event)


NEED_MANY_CHANGES = {"at 1%, the window misses it"}
BREAKS = {
    "000": (PLUGINS["NodeUnschedulable"], "code", Code.UNSCHEDULABLE, "surprise 1: all three refuse with one code"),
    "001": (Roller, "roll", lambda self, steps: {}, "each run had its own process"),
    "003": (PLUGINS["NodeAffinity"], "pre_filter", lambda self, pod, nodes: None, "too small: the message"),
    "004": (apiflags, "topology_labels", lambda args, release: (), "scheduled has the predicted labels"),
    "005": (sampling, "NODES_PER_POINT", 100, "500 nodes: feasibleNodes by percentage"),
    "007": (PLUGINS["NodeResourcesFit"], "filter", lambda self, pod, nodes: [], "plain: placed and pending"),
    "008": (PLUGINS["TaintToleration"], "events", ~Event(0), "room freed: the pod refused for a taint"),
    "009": (PLUGINS["PodTopologySpread"], "filter", lambda self, pod, nodes: [], "default: placed and pending"),
    "010": (Cluster, "budgets_over", lambda self, pod: (), "with a budget: the victims"),
    "012": (ApiServer, "bind", bind_again, "the answer to a second Binding"),
    "013": (SchedulerLog, "ended", answered_at_once, "a cycle starts before the last pod is bound"),
    "014": (Queue, "gate", lambda self, key: None, "a gated pod is counted apart"),
    "015": (Queue, "_requeue", without_back_off, "the gaps double up to the ceiling"),
    "016": (Nominator, "ahead_of", lambda self, pod, table: None, "the lesser pod, with half the node free"),
    "017": (DisruptionController, "check_eviction", lambda self, pod: None, "evictions stop at the minimum"),
    "020": (SimRuntime, "kill", lambda self, name, pod: self.start(name, pod), "the gap is the Lease's duration"),
    "021": (PLUGINS["InterPodAffinity"], "filter", lambda self, pod, nodes: [], "as it was: running, new and pending"),
    "022": (StorageClass, "waits", False, "WaitForFirstConsumer: the volume's node"),
    "023": (Release, "ties_drawn_by_lot", property(lambda self: False), "nodes that got any pod"),
    "024": (PLUGINS["NodeResourcesFit"], "filter", lambda self, pod, nodes: [], "the event counts both nodes"),
    "025": (PLUGINS["NodeAffinity"], "filter", lambda self, pod, nodes: [], "an unmet requirement places none"),
    "026": (NodeController, "_evict", lambda self, key: None, "NoExecute: only the tolerant pod stays"),
    "027": (PLUGINS["InterPodAffinity"], "filter", lambda self, pod, nodes: [], "by zone: one in each zone"),
    "028": (fake_kubelet, "is_unreachable", lambda node: False, "the StatefulSet's pods are not replaced"),
    "029": (PLUGINS["NodeResourcesFit"], "filter", lambda self, pod, nodes: [], "an extended resource counts GPUs"),
}


@pytest.mark.parametrize("exercise", BREAKS)
def test_a_scheduler_that_breaks_the_claim_fails(monkeypatch, exercise):
    owner, attribute, broken, check = BREAKS[exercise]
    monkeypatch.setattr(owner, attribute, broken)
    assert check in named(result_of(exercise), "fail")


@pytest.mark.parametrize(
    ("exercise", "check"),
    [("002", "with v1beta2's weights, the winner"), ("006", "nodes used by packed bare pods")],
)
def test_a_scheduler_that_ignores_the_profiles_fails(monkeypatch, exercise, check):
    start = Scheduling._scheduler
    real = scheduler.Scheduler

    def with_default_profiles(cluster, config, *args, **options):
        alike = [msgspec.structs.replace(config.profiles[0], scheduler_name=p.scheduler_name) for p in config.profiles]
        return real(cluster, msgspec.structs.replace(config, profiles=alike), *args, **options)

    def start_badly(*args):
        with monkeypatch.context() as patch:
            patch.setattr(scheduler, "Scheduler", with_default_profiles)
            return start(*args)

    monkeypatch.setattr(Scheduling, "_scheduler", start_badly)
    assert check in named(result_of(exercise), "fail")


def test_a_plugin_that_does_nothing_fails(tmp_path):
    shipped = (CATALOG.get("011").path.parent / "plugins/energy.py").read_text()
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/energy.py").write_text(shipped.replace('"solar"', '"wind"'))
    assert named(result_of("011", folder=tmp_path), "fail") == ["the Score draws every replica"]


@pytest.mark.parametrize(
    ("exercise", "plugins", "old", "new", "checks"),
    [
        (
            *("018", "gang", "Wait(seconds=900)", "None"),
            [
                "a pod at Permit has no node in the API",
                "the default scheduler does not",
                "the API takes both bindings",
                "more is promised than was free",
            ],
        ),
        (
            *("019", "failing", '.append("Unreserve")', ""),
            [*(f"Unreserve follows an error at {at}" for at in ("Reserve", "PreBind")), "Unreserve follows that too"],
        ),
        (
            *("019", "failing", 'self._fail_once(pod, "Filter")', "None"),
            ["each error costs one attempt", "and a back-off", "the API has an Event for each attempt"],
        ),
        (
            *("019", "failing", "!= point or", '!= point.replace("Reserve", "Filter") or point == "Filter" or'),
            ["an error at Filter leaves nothing to undo"],
        ),
        ("019", "failing", "Wait(seconds=3)", '"no"', ["the wait runs out", "meanwhile another pod is refused"]),
    ],
    ids=["no wait", "no Unreserve", "no error", "a later error", "no wait at Permit"],
)
def test_the_second_schedulers_lessons_fail_without_their_causes(tmp_path, exercise, plugins, old, new, checks):
    shipped = (CATALOG.get(exercise).path.parent / f"plugins/{plugins}.py").read_text()
    (tmp_path / "plugins").mkdir()
    (tmp_path / f"plugins/{plugins}.py").write_text(shipped.replace(old, new))
    assert set(named(result_of(exercise, folder=tmp_path), "fail")) >= set(checks)


def test_profiles_that_did_not_share_a_cache_would_fail(monkeypatch):
    assume = Cache.assume

    def uncounted(self, bound):
        lightest = msgspec.structs.replace(bound.template.demand, requests={})
        template = msgspec.structs.replace(bound.template, demand=lightest)
        self.table().register(template)
        assume(self, msgspec.structs.replace(bound, template=template))

    monkeypatch.setattr(Cache, "assume", uncounted)
    assert "the other profile counts it" in named(result_of("018"), "fail")


@pytest.mark.parametrize(
    ("exercise", "fact", "value", "check"),
    [
        ("011", "bound by the second scheduler", [], "the second scheduler bound those pods, and no others"),
        ("018", "kubelet", "Admitted", "the kubelet fails the pod that came last"),
    ],
)
def test_what_only_a_real_cluster_could_get_wrong_fails(exercise, fact, value, check):
    record = record_of(exercise)
    record.facts[fact] = value
    assert named(judge(CATALOG.get(exercise), record), "fail") == [check]


def test_a_window_that_never_misses_fails():
    exercise, record = CATALOG.get("005"), record_of("005")
    record.placements["hopefuls at 1%"].pods = record.placements["hopefuls at 100%"].pods
    assert set(named(judge(exercise, record), "fail")) >= NEED_MANY_CHANGES


def wrong_values(value):
    """Copies of a JSON value, each with one thing in it changed."""
    match value:
        case bool():
            yield not value
        case int():
            yield from (value + 1, value * 3 + 20)
        case str():
            yield from (f"1{value}", "", "w1", "w2", "cp", "node(s) had taints that the pod didn't tolerate")
        case list():
            yield from (value[1:], [], [*value, "x"], value[:1] * 10)
            for index, item in enumerate(value[:3]):
                yield from ([*value[:index], wrong, *value[index + 1 :]] for wrong in wrong_values(item))
        case dict():
            yield value | {"x": 1}
            if "name" in value:
                yield value | {"attempts": 9}
            for (one, first), (_, second) in pairwise(value.items()):
                yield value | {one: second} if type(first) is type(second) else value
            for key, item in value.items():
                yield from (value | {key: wrong} for wrong in wrong_values(item))


@pytest.mark.parametrize("exercise_id", IDS)
def test_every_check_fails_on_some_wrong_record(tmp_path, exercise_id):
    exercise, record = CATALOG.get(exercise_id), record_of(exercise_id, source=gotree.write(tmp_path / "k8s"))
    record.figures = []
    unbroken = set(named(judge(exercise, record), "pass"))
    assert unbroken
    for document in wrong_values(msgspec.json.decode(msgspec.json.encode(record))):
        if document["release"] == record.release:
            try:
                unbroken -= set(named(judge(exercise, msgspec.convert(document, Record)), "fail"))
            except msgspec.ValidationError:
                continue
    assert unbroken <= NEED_MANY_CHANGES
