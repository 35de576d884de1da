import pytest

from labctl.common.errors import ApiError, InputError
from labctl.surgery.managed_labels import is_ours
from labctl.surgery.session import begin
from labctl.targets.intercept import intercepted
from tests.surgery import world as w

NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "sched-lab"}}
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def taint(key, effect="NoSchedule"):
    return {"key": key, "effect": effect}


def names(target, kind):
    return sorted(obj["metadata"]["name"] for obj in target.api.list(kind, "sched-lab"))


def node(target, name):
    found = target.api.get("Node", name)
    return found["metadata"]["labels"], found.get("spec", {})


def test_another_process_removes_all_that_was_made_without_waiting(sim):
    before, started = w.objects(sim), sim.clock.now()
    with begin(sim) as session:
        for obj in (w.CLASS, w.deployment("web"), w.pod("bare")):
            session.create(obj)
    assert [is_ours(pod) for pod in sim.api.list("Pod", "sched-lab")] == [True] * 3
    w.restore(sim)
    assert w.objects(sim) == before
    assert sim.clock.now() - started < 0.05


def test_a_users_objects_survive_and_so_does_the_namespace(sim):
    with begin(sim) as session:
        made = session.create(w.deployment("web"))
    copy = w.deployment("copy")
    copy["metadata"] |= {field: made["metadata"][field] for field in ("labels", "annotations")}
    copy["spec"]["template"]["metadata"]["labels"] |= made["metadata"]["labels"]
    sim.api.create(copy)
    sim.api.create(w.deployment("theirs"))
    w.restore(sim)
    assert (names(sim, "Deployment"), len(names(sim, "Pod"))) == (["copy", "theirs"], 4)


def test_an_object_of_a_kind_that_labctl_does_not_know_keeps_the_namespace(sim):
    sim.api.other_contents = lambda namespace: ["Secret/theirs"]
    notes = w.Notes()
    with begin(sim, notes) as session:
        session.create(w.pod("bare"))
        session.restore()
    assert sim.api.get("Namespace", "sched-lab")
    assert "Secret/theirs" in notes.text


def test_a_namespace_that_cannot_be_listed_in_full_stays_and_the_restore_ends(sim):
    def unavailable(namespace):
        raise ApiError(503, "service unavailable")

    sim.api.other_contents = unavailable
    with begin(sim) as session:
        session.start("x")
        session.create(w.pod("bare"))
        session.restore()
        assert session.active_exercise is None
    assert sim.api.get("Namespace", "sched-lab")


def test_a_namespace_that_the_user_made_stays_even_when_empty(sim):
    sim.api.create(NAMESPACE)
    with begin(sim) as session:
        session.create(w.pod("bare"))
        session.restore()
    assert sim.api.get("Namespace", "sched-lab")


def test_someone_elses_name_is_refused(sim):
    sim.api.create(NAMESPACE)
    theirs = sim.api.create(w.pod("web"))["metadata"]["uid"]
    with begin(sim) as session:
        for attempt in (lambda: session.create(w.pod("web")), lambda: session.delete("Pod", "web", "sched-lab")):
            with pytest.raises(InputError, match="Pod sched-lab/web is someone else's"):
                attempt()
        session.restore()
    assert sim.api.get("Pod", "web", "sched-lab")["metadata"]["uid"] == theirs


def test_an_own_object_of_the_same_name_is_replaced(sim):
    with begin(sim) as session:
        session.create(w.deployment("web", 3))
        session.create(w.deployment("web", 1))
    assert len(names(sim, "Pod")) == 1


def test_a_delete_waits_for_the_pods(sim):
    def around(call, perform):
        lingering = call.operation == "list" and call.args[0] == "Pod" and sim.clock.now() < until
        return pods if lingering else perform()

    with begin(intercepted(sim, around)) as session:
        session.create(w.deployment("web"))
        pods, until = sim.api.list("Pod", "sched-lab"), sim.clock.now() + 5
        session.delete("Deployment", "web", "sched-lab")
    assert sim.clock.now() >= until


def test_a_pod_waits_for_a_new_namespaces_service_account(sim):
    def around(call, perform):
        if call.place == "api" and call.operation == "create" and call.args[0]["kind"] == "Pod" and refusals:
            raise refusals.pop()
        return perform()

    refusals = [ApiError(403, 'error looking up service account: serviceaccount "default" not found')] * 3
    with begin(intercepted(sim, around)) as session:
        session.create(w.pod("bare"))
    assert names(sim, "Pod") == ["bare"]


def test_only_what_is_in_others_way_goes_early(sim):
    before = node(sim, "w1")
    with begin(sim) as session:
        session.create(w.pod("small"))
        session.create(w.deployment("filler"), disruptive=True)
        session.change_node("w1", unschedulable=True)
        session.clear(only_disruptive=True)
        assert (names(sim, "Pod"), node(sim, "w1")) == (["small"], before)
        session.clear()
        assert names(sim, "Pod") == []


def test_a_second_clear_makes_no_call(sim):
    calls = []
    with begin(intercepted(sim, lambda call, perform: (calls.append(call), perform())[1])) as session:
        session.create(w.pod("bare"))
        session.clear()
        calls.clear()
        session.clear()
        assert calls == []


def test_nodes_get_back_exactly_what_they_had(sim):
    spec = {"unschedulable": True, "taints": [taint("a"), taint(CONTROL_PLANE), taint("z")]}
    sim.api.patch("Node", "cp", None, {"metadata": {"labels": {"disk": "ssd", "rack": "1"}}, "spec": spec})
    before = node(sim, "cp")
    with begin(sim) as session:
        session.change_node("cp", labels={"disk": "hdd", "rack": None, "new": ""}, remove_taints=[CONTROL_PLANE])
        session.change_node("cp", labels={"disk": "tape"}, add_taints=[taint("lab")], remove_taints=["a"])
        session.change_node("cp", unschedulable=False)
    labels, spec = node(sim, "cp")
    assert (labels["disk"], "rack" in labels, spec) == ("tape", False, {"taints": [taint("z"), taint("lab")]})
    w.restore(sim)
    assert node(sim, "cp") == before


def test_what_others_do_to_a_node_meanwhile_survives(sim):
    def add_theirs(key):
        taints = [*node(sim, "w1")[1].get("taints", []), taint(key)]
        return lambda: sim.api.patch("Node", "w1", None, {"spec": {"taints": taints}})

    with begin(w.meddling(sim, lambda call: call.operation == "patch", add_theirs("first"))) as session:
        session.change_node("w1", labels={"zone": "lab"}, add_taints=[taint("lab")])
    sim.api.patch("Node", "w1", None, {"metadata": {"labels": {"zone": "theirs"}}, "spec": {"unschedulable": True}})
    w.restore(w.meddling(sim, lambda call: call.operation == "patch", add_theirs("second")))
    labels, spec = node(sim, "w1")
    assert (labels["zone"], spec["unschedulable"]) == ("theirs", True)
    assert [each["key"] for each in spec["taints"] if "/" not in each["key"]] == ["first", "second"]


def test_a_taint_that_evicts_is_refused_on_a_cluster_that_is_not_labctls(sim):
    sim.disposable = False
    with begin(sim) as session, pytest.raises(InputError, match="would evict"):
        session.change_node("w1", add_taints=[taint("lab", "NoExecute")])
