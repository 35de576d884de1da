"""Compares the simulator's outcome of a change with a real cluster's, allowing for ties and races."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from labctl.analysis.inputs import scenario, snapshot_file
from labctl.analysis.inputs.files import File
from labctl.analysis.inputs.scenario import Inputs
from labctl.analysis.run import NodeChanges, Run
from labctl.analysis.simulate.simulation import simulate_once
from labctl.cluster.files.fingerprints import redact_all
from labctl.common.errors import InputError, NotModelled
from labctl.common.progress import SILENT
from labctl.conform.changes import charts
from labctl.conform.changes.cases import PLACED, ChangeRecording, Counts, Rest
from labctl.conform.changes.generate import PROVISIONER
from labctl.conform.changes.pod_counts import census, evictable, owner_of, selected
from labctl.conform.generate.choices import make
from labctl.kube.objects.kinds import Object, key

SEEDS = 8  # every change is simulated with this many seeds, to see whether the outcome depends on the seed
MOST_SEEDS = 64  # how many seeds must all differ from the real runs before a change counts as a disagreement


class Agreement(StrEnum):
    """How the simulated and the real outcomes of a change compare."""

    AGREED = "agreed"  # all real and simulated runs had the same outcome
    TIE = "tie"  # the simulated outcome depends on the seed, and some seed gives the real one
    RACE = "race"  # the real runs had different outcomes, and the simulator gives one of them
    NOT_MODELLED = "notModelled"
    DISAGREED = "disagreed"


class ChangeJudgement(NamedTuple):
    """The verdict on one recorded change."""

    verdict: Agreement
    ends: list[Rest]  # the distinct simulated outcomes
    error: str = ""  # why the simulator gave no outcome


def judge(recording: ChangeRecording) -> ChangeJudgement:
    real = _distinct([run.rest for run in recording.runs])
    try:
        seeded = _predictions(recording, dump_of(recording))
        ends = list(islice(seeded, SEEDS))
        if not any(end in real for end in ends):
            ends += next(([end] for end in seeded if end in real), [])
        if any(end in real for end in ends) and not any(end in real for end in _through_a_snapshot(recording)):
            return ChangeJudgement(
                Agreement.DISAGREED, _distinct(ends), "a dump gives the real result, and a snapshot does not"
            )
    except NotModelled as error:
        return ChangeJudgement(Agreement.NOT_MODELLED, [], str(error))
    except InputError as error:  # the real API server accepted these objects
        return ChangeJudgement(Agreement.DISAGREED, [], str(error))
    ends = _distinct(ends)
    if not any(end in real for end in ends):
        return ChangeJudgement(Agreement.DISAGREED, ends)
    return ChangeJudgement(
        Agreement.RACE if len(real) > 1 else Agreement.TIE if len(ends) > 1 else Agreement.AGREED, ends
    )


def dump_of(recording: ChangeRecording) -> list[Object]:
    """Return the cluster as the simulator gets it: without ControllerRevisions, which users' dumps rarely have."""
    dump = [obj for obj in recording.before if obj["kind"] != "ControllerRevision"]
    # Without the attach-detach controller, a cluster behaves as if its driver needed no attachments.
    driver = make("CSIDriver", PROVISIONER, metadata={"uid": "driver"}, spec={"attachRequired": False})
    return dump if recording.attaches_volumes else [*dump, driver]


def _through_a_snapshot(recording: ChangeRecording) -> Iterator[Rest]:
    revisions = [obj for obj in recording.before if obj["kind"] == "ControllerRevision"]
    objects = [make("Namespace", "default", metadata={"uid": "default"}), *dump_of(recording), *revisions]
    return _predictions(
        recording, [snapshot_file.saved_without_config(redact_all(objects), recording.change.kube_version, {})]
    )


def _predictions(recording: ChangeRecording, cluster: list[Object]) -> Iterator[Rest]:
    """Yield the simulated outcome for each seed, computed as the `simulate` command computes it."""
    change = recording.change
    given = [File("the cluster", cluster), File("the files", change.files)]
    inputs = Inputs(given, kube_version=change.kube_version, helm_release=charts.RELEASE if change.helm else None)
    files, [(_, config)] = scenario.read(inputs, [None], SILENT)
    drained = [node["metadata"]["name"] for node in selected(recording.before, change.drain)]
    pods = [obj for obj in (*recording.before, *change.files) if obj["kind"] == "Pod"]
    at_once = recording.all_at_once and bool(change.files and (change.drain or change.lose))
    node_changes = NodeChanges(change.drain, change.lose, with_the_files=at_once, unreachable=change.unreachable)
    for seed in range(MOST_SEEDS):
        result = simulate_once(Run(files, config, seed), node_changes)
        if result.not_modelled:
            raise NotModelled(next(iter(result.not_modelled.values())))
        rest = {
            name: Counts(each.running, each.updated, each.pending, 0, each.stalled)
            for name, each in result.workloads.items()
        }
        if recording.counts_placed:
            rest[PLACED] = Counts(result.by_node().total())
        staying = [pod for pod in pods if key(pod) not in result.evicted]
        for pod in (pod for pod in staying if not owner_of(pod)):
            node = result.pods[key(pod)].node if key(pod) in result.pods else pod["spec"].get("nodeName")
            rest[f"Pod/{key(pod)}"] = Counts(running=1, updated=1) if node else Counts(pending=1)
            if key(pod) in result.stalled:
                rest[f"Pod/{key(pod)}"] = Counts(stalled=1)
        if left := {
            pod["metadata"]["uid"] for pod in staying if evictable(pod, drained) and key(pod) in result.problems
        }:
            for name, counts in census(recording.before, left).items():
                if counts.undrained:
                    rest[name] = replace(rest[name], undrained=counts.undrained)
        yield rest


def _distinct(ends: list[Rest]) -> list[Rest]:
    return [end for place, end in enumerate(ends) if end not in ends[:place]]
