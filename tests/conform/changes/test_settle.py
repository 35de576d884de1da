from collections import Counter
from types import SimpleNamespace

from labctl.conform.changes.settle import Settler


def test_a_job_that_still_has_an_ended_pod_after_its_back_off_is_waited_for(monkeypatch):
    job = {"metadata": {"uid": "j"}, "spec": {"parallelism": 1, "suspend": False}, "status": {"failed": 1}}
    ended = {"deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": 0}
    pod = {"metadata": {"ownerReferences": [{"uid": "j", "controller": True}], **ended}}
    mirror = SimpleNamespace(of={"Job": [job], "Pod": [pod]}.get, lost=Counter())
    settler = Settler(None, SimpleNamespace(create=lambda obj: None), mirror)
    monkeypatch.setattr(settler, "_unchanged_for", lambda name, value: 60)
    assert settler._job_waits() == [1]
