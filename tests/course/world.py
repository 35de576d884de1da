from pathlib import Path

from labctl.course.catalog import Catalog
from labctl.course.records.checks import judge
from labctl.course.runner import steps
from labctl.course.settings import RunSettings
from labctl.kube.versions import releases
from labctl.targets.sim import SimTarget

CATALOG = Catalog(Path("/nonexistent"))
IDS = CATALOG.ids
CHALLENGES = [each for each in IDS if CATALOG.lesson(each).part == "challenges"]
LESSONS = [each for each in IDS if each not in CHALLENGES]


def cluster(release=None, seed=0):
    return SimTarget(releases.named(release), seed=seed)


def record_of(exercise_id, target=None, **settings):
    return steps.run(CATALOG.get(exercise_id), target or cluster(), RunSettings(**settings))


def result_of(exercise_id, target=None, **settings):
    return judge(CATALOG.get(exercise_id), record_of(exercise_id, target, **settings))


def named(result, status):
    return [check.name for check in result.checks if check.status == status]


def as_real(target, topology="workhorse"):
    """A simulated cluster that the runner treats as it does one over SSH: the nodes are not labctl's to set."""
    target.set_nodes(RunSettings().nodes_of(topology))
    target.disposable = False
    return target
