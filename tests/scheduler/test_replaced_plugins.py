"""A user's subclass that has a built-in volume plugin's name replaces that plugin, for every pod."""

import pytest

from labctl.plugin import unschedulable
from labctl.scheduler.plugins import PLUGINS
from tests.scheduler.build import node, outcome, pod, scheduler

NAMES = ["VolumeBinding", "VolumeZone", "VolumeRestrictions", "NodeVolumeLimits"]


def run_with_subclass(name, **methods):
    def refuse_all(self, pod, nodes):
        return [(~nodes.nothing(), unschedulable("no"))]

    subclass = type(name, (PLUGINS[name],), {"filter": refuse_all, **methods})
    return outcome(scheduler([node("n"), pod("p")], plugins={name: subclass}).run())


@pytest.mark.parametrize("name", NAMES)
def test_the_inherited_pre_filter_skips_a_pod_without_volumes(name):
    assert run_with_subclass(name) == [("p", "n")]


@pytest.mark.parametrize("name", NAMES)
def test_a_subclass_with_its_own_pre_filter_is_asked_about_a_pod_without_volumes(name):
    assert run_with_subclass(name, pre_filter=lambda self, pod, nodes: None) == [("p", None)]
