"""In-tree cloud volumes, against recorded real decisions."""

import pytest
from msgspec.structs import replace

from labctl.conform.judge import RealOutcome, judge
from labctl.kube import migration
from labctl.kube.objects.kinds import key
from labctl.scheduler.plugins import PLUGINS, in_tree_volume_limits, volume_restrictions
from tests.conform.recorded import recordings

DISK = migration.cloud_disk
WRONG = {
    "no translated affinity": (migration, "translated_terms", lambda volume, key: volume.terms),
    "every node lists every plugin": (migration, "is_listed", lambda plugin, node: True),
    "only listed plugins are migrated": (migration, "is_migrated", lambda *args: migration.is_listed(*args[:2])),
    "any CSINode has migrated": (migration, "is_migrated", lambda *args: True),
    "a disk's name is its handle": (
        migration,
        "cloud_disk",
        lambda *args: (disk := DISK(*args)) and replace(disk, handle=disk.name),
    ),
    "disks never clash": (volume_restrictions, "clash", lambda one, other: False),
    "a disk that is there is free": (in_tree_volume_limits.InTreeLimits, "least_added", 1),
    "another default": (PLUGINS["GCEPDLimits"], "default", 20),
    **{
        f"{name} ignores the node": (PLUGINS[name], "resource", "")
        for name in PLUGINS
        if name[:3] in ("EBS", "GCE", "Azu")
    },
}


def verdicts():
    return ((each.case.name, verdict) for each in recordings("clouds") for verdict in judge(each))


def test_the_model_gives_the_recorded_answers():
    found = list(verdicts())
    assert [(case, key(verdict.pod), verdict.difference) for case, verdict in found if verdict.difference] == []
    assert sum(verdict.outcome is not RealOutcome.NOT_MODELLED for _, verdict in found) >= 150


@pytest.mark.slow
@pytest.mark.parametrize("slip", WRONG.values(), ids=list(WRONG))
def test_the_recordings_catch_a_wrong_model(monkeypatch, slip):
    monkeypatch.setattr(*slip)
    assert any(verdict.difference for _, verdict in verdicts())
