"""A journal that is damaged, and then moved away as its message advises."""

import json

import pytest

from labctl.common.errors import InputError, TargetError
from labctl.surgery import status
from labctl.surgery.session import begin
from tests.surgery import world as w
from tests.surgery.world import CONFIG, JOURNAL, MANIFEST, SPARE


def lose(host):
    host.remove(JOURNAL)
    host.remove(SPARE)


def test_the_spare_copy_gives_back_files_nodes_and_objects(sim, host):
    before = w.files(sim), w.objects(sim)
    with begin(sim) as session:
        session.start("x")
        session.scheduler(w.knob(1), also_backup_to=w.COPY)
        session.change_node("w1", unschedulable=True)
        session.create(w.deployment("web"))
    host.replace(JOURNAL, b"{")
    with pytest.raises(TargetError, match="Move it away"):
        status.read(sim)
    host.remove(JOURNAL)
    assert status.read(sim).active_exercise == "x"
    w.restore(sim)
    assert (w.files(sim), w.objects(sim)) == before


@pytest.mark.parametrize("own_config", [False, True])
def test_with_no_spare_the_annotation_and_the_backups_are_enough(sim, host, own_config):
    if own_config:
        w.give_own_config(host)
    before = w.files(sim)
    with begin(sim) as session:
        session.scheduler(w.knob(1))
        session.scheduler(w.knob(2))
        session.apiserver({"v": "2"})
    lose(host)
    assert {backup.path for backup in status.backups(sim)} == {MANIFEST, CONFIG, w.API_MANIFEST}
    w.restore(sim)
    assert w.files(sim) == before


def test_a_hand_edit_is_still_drift(sim, host):
    w.apply(sim, w.knob(1))
    lose(host)
    w.edit(host, MANIFEST, "cpu: 100m", "cpu: 200m")
    with pytest.raises(InputError, match="cpu: 200m"):
        w.restore(sim)


def test_a_manifest_that_was_accepted_is_named_and_never_restored(sim, host):
    w.apply(sim, w.knob(1))
    w.edit(host, MANIFEST, "cpu: 100m", "cpu: 200m")
    w.restore(sim, accept=True)
    assert status.restoration(sim, accept=False) is None
    assert "kube-scheduler has labctl's annotation" in status.read(sim).unrecorded[0]


def without_each(document):
    for name, value in document.items():
        yield {key: item for key, item in document.items() if key != name}
        if isinstance(value, dict):
            yield from (document | {name: less} for less in without_each(value))


@pytest.mark.parametrize("outstanding", [False, True])
def test_a_journal_that_lacks_any_one_entry_works_or_is_called_damaged(sim, host, outstanding):
    w.apply(sim, w.knob(1), also_backup_to=w.COPY)
    if outstanding:
        with w.killed(sim, lambda call: w.is_write_of(call, MANIFEST)) as target:
            w.apply(target, w.knob(2))
    refusals = []
    for journal in without_each(json.loads(host.read(JOURNAL))):
        host.files.replace(JOURNAL, json.dumps(journal).encode())
        try:
            status.read(sim)
            status.restoration(sim, accept=True)
        except TargetError as error:
            refusals.append(str(error))
    assert all("is damaged" in refusal for refusal in refusals)
    assert any(f"it lacks {CONFIG} under baseline" in refusal for refusal in refusals)


@pytest.mark.parametrize("changed_again", [False, True])
def test_what_labctl_added_to_a_users_node_is_removed_without_the_journal(sim, host, changed_again):
    sim.disposable = False
    before = w.objects(sim)
    taint = {"key": "lesson", "effect": "NoSchedule"}
    with begin(sim) as session:
        session.change_node("w1", labels={"disk": "ssd", "rack": "lab"}, add_taints=[taint], unschedulable=True)
    for path in (JOURNAL, SPARE):
        host.remove(path)
    sim.api.patch("Node", "w1", None, {"metadata": {"labels": {"rack": "theirs"}}})
    if changed_again:
        with begin(sim) as session:
            session.change_node("w1", labels={"later": "yes"})
    assert status.restoration(sim, accept=False)
    w.restore(sim)
    assert sim.api.get("Node", "w1")["metadata"]["labels"]["rack"] == "theirs"
    sim.api.patch("Node", "w1", None, {"metadata": {"labels": {"rack": None}}})
    assert w.objects(sim) == before
    assert not status.restoration(sim, accept=False)
