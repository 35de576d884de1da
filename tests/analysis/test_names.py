"""A name that labctl prints is accepted as an argument."""

import pytest

from labctl import library
from labctl.common.errors import InputError
from tests.analysis.objects import deployment, node, pod

NODES = [node("ip-1.ec2.internal"), node("ip-2.ec2.internal")]


def test_a_node_without_its_domain():
    assert list(library.simulate(NODES, lose="ip-1").after.nodes) == ["ip-2.ec2.internal"]
    assert library.capacity(NODES, nodes_like="ip-2").like == "ip-2.ec2.internal"


def test_a_short_name_that_two_nodes_share():
    with pytest.raises(InputError, match="Give the full name"):
        library.simulate(NODES, node("ip-1.other"), drain="ip-1")
    assert "ip-1" not in library.simulate(NODES, node("ip-1"), lose="ip-1").after.nodes


def test_a_workload_and_a_pod_as_the_reports_name_them():
    objects = [*NODES, deployment("web", 1, cpu="99"), pod("big", "99")]
    assert len(library.explain(objects, pod="Deployment default/web").pods) == 1
    assert library.simulate(objects, ignore="Deployment default/web").verdict == "fail"
    assert library.simulate(objects, ignore=["Deployment default/web", "default/big"]).verdict == "pass"
