"""A PreBind plugin can patch any object and wait for any condition, not only those that concern volumes."""

import pytest

from labctl.common.errors import ApiError
from labctl.live.writes import Writes
from labctl.scheduler.effects import PatchObject
from labctl.scheduler.framework.interface import WaitUntil, error, unschedulable
from labctl.scheduler.plugins import PLUGINS
from tests.scheduler.build import make, node, outcome, pod, scheduler

STATE = "metadata", "labels", "state"
ASK = PatchObject("Namespace", "team", {"metadata": {"labels": {"state": "asked"}}}, unless_set=STATE)


def namespace(**labels):
    return make("Namespace", "team", {"labels": labels, "uid": "1", "resourceVersion": "1"})


def state(cluster):
    return cluster.objects["Namespace"]["team"]["metadata"]["labels"].get("state")


class Approval(PLUGINS["VolumeBinding"]):
    def pre_filter(self, pod, nodes):
        return None

    def pre_bind(self, pod, node):
        answers = {"granted": True, "denied": unschedulable("it was denied")}
        return WaitUntil(lambda cluster: answers.get(state(cluster), False), 30, error("no answer"), (ASK,))


def waiting(**labels):
    model = scheduler([node("n"), namespace(**labels), pod("p")], plugins={"VolumeBinding": Approval})
    assert (model.run(10), model.waiting()) == ([], ["default/p"])
    return model


def test_the_patch_is_applied_once_and_the_pod_is_bound_when_the_condition_holds():
    model = waiting()
    assert (state(model.cluster), model.effects) == ("asked", [ASK])
    model.update(namespace(state="granted"))
    assert outcome(model.run(0)) == [("p", "n")]


def test_the_condition_can_reject_the_pod():
    model = waiting()
    model.update(namespace(state="denied"))
    first = model.run(0)[0]
    assert (first.node, first.message, first.error) == (None, "it was denied", False)


def test_the_wait_times_out_and_a_field_that_is_set_is_not_patched():
    model = waiting(state="someone-else-asked")
    assert model.run(19) == []
    [attempt] = model.run(1)
    assert attempt.message == 'running PreBind plugin "VolumeBinding": no answer'
    assert state(model.cluster) == "someone-else-asked"


def test_an_object_with_another_uid_is_not_patched():
    assert [PatchObject("Namespace", "team", {}, uid).applies_to(namespace()) for uid in "12"] == [True, False]


@pytest.mark.parametrize(("meanwhile", "patches"), [({"other": "x"}, 2), ({"state": "taken"}, 1)])
def test_the_live_scheduler_checks_the_preconditions_again_after_a_conflict(meanwhile, patches):
    sent = []

    class Api:
        def get(self, kind, name, _):
            return namespace(**meanwhile) if sent else namespace()

        def patch(self, kind, name, _, patch, status):
            sent.append(patch)
            if len(sent) == 1:
                raise ApiError(409, "the object has been modified")

    Writes(Api()).patch_object(ASK)
    assert sent == [{"metadata": {"labels": {"state": "asked"}, "resourceVersion": "1"}}] * patches
