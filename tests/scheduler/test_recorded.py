"""Decisions recorded from real kube-apiserver and kube-scheduler binaries, on random small clusters."""

import gzip
import json
from pathlib import Path

import pytest

from labctl.kube import config
from labctl.kube.cluster import Cluster
from labctl.kube.versions import releases
from labctl.scheduler.scheduler import Scheduler

RECORDINGS = Path(__file__).parents[1] / "data" / "decisions"


def nonzero(scores):
    return {node: {plugin: score for plugin, score in row.items() if score} for node, row in scores.items()}


def expected(real):
    if real["node"] is None:
        return {"message": real["message"], "node": real.get("nominatedNode"), "victims": real.get("victims", [])}
    totals = {node: sum(row.values()) for node, row in real["scores"].items()} or {real["node"]: 0}
    best = [node for node, total in sorted(totals.items()) if total == max(totals.values())]
    return {"feasible": sorted(totals), "best": best, "scores": nonzero(real["scores"])}


def answered(ours):
    if not ours.feasible:
        plan = ours.preemption
        return {"message": ours.message, "node": plan and plan.node, "victims": plan.victims if plan else []}
    scores = nonzero(ours.scores) if len(ours.feasible) > 1 else {}  # the real one does not score a lone node
    return {"feasible": ours.feasible, "best": ours.best, "scores": scores}


def differences(recorded_on, modelled_as):
    release, found, total = releases.named(modelled_as), [], 0
    for line in gzip.decompress((RECORDINGS / f"{recorded_on}.jsonl.gz").read_bytes()).splitlines():
        case = json.loads(line)
        settings = config.from_document(case["config"], release)
        scheduler = Scheduler(Cluster.of(case["objects"], release), settings, release)
        for pod, real in case["expected"].items():
            total += 1
            if (ours := answered(scheduler.explain(pod))) != expected(real):
                found.append((case["name"], pod, expected(real), ours))
    return found, total


@pytest.mark.parametrize("release", ["1.25", "1.31", "1.34", "1.35", "1.36", "claims-1.34", "claims-1.36"])
def test_the_model_makes_every_recorded_decision(release):
    found, total = differences(release, release.removeprefix("claims-"))
    assert total > 200
    assert not found, f"{len(found)} of {total} differ, such as {found[0]}"


def test_another_releases_model_does_not():
    assert differences("1.31", "1.32")[0]
