from collections import Counter
from itertools import islice

import pytest

from labctl.common.progress import SILENT
from labctl.conform.real import real_scheduler
from labctl.kube.objects.kinds import key
from labctl.kube.versions.releases import RELEASES, named
from tests.analysis.explain.cured import SMALL, answers, applied, explained

KINDS = {
    *("resource", "taint", "cordon", "nodeSelector", "nodeAffinity", "addedAffinity", "hostPort", "podAffinity"),
    *("podAntiAffinity", "othersAntiAffinity", "skew", "topologyLabel", "claim", "unboundClaim", "volumeAffinity"),
    *("noVolume", "selectedNode", "volumeLimit"),
}


def check(release, seed, numbers):
    kinds, cures = set(), 0
    for case, pod, answer in answers(release, seed, numbers):
        where = case.name, key(pod)
        for node, rejection in answer.rejected.items():
            assert rejection.plugin in {cause.plugin for cause in rejection.causes}, (*where, node)
            assert "other" not in {cause.kind for cause in rejection.causes}, (*where, node)
            kinds |= {cause.kind for cause in rejection.causes}
        assert not (answer.best and answer.cures), where
        for cure in answer.cures:
            after = applied(case, pod, cure)
            again = explained(after, after.pods)[key(pod)]
            assert (cure.node in again.best, cure.feasible) == (True, len(again.feasible)), (*where, cure.changes)
            cures += 1
    return kinds, cures


def test_every_refusal_has_a_cause_and_every_cure_places_the_pod():
    kinds, cures = check(named(None), 1, SMALL[:10])
    assert len(kinds & KINDS) > 12
    assert cures > 50


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)
def test_the_same_on_every_release(release):
    kinds, cures = check(release, 2, SMALL[:30])
    assert len(KINDS - kinds) <= 2
    assert cures > 100


@pytest.mark.binaries
def test_the_real_scheduler_confirms_fifty_cures():
    """No more than six of them begin with the same two words, so that every sort of change has its turn."""
    release, sorts = named(None), Counter()

    def varied():
        for case, pod, answer in answers(release, 3, SMALL):
            for cure in answer.cures:
                sort = cure.changes[0].split()[0], cure.changes[0].split()[-1] if "make" in cure.changes[0] else ""
                if sorts[sort] < 6:
                    sorts[sort] += 1
                    yield applied(case, pod, cure), cure

    with real_scheduler(release, SILENT) as real:
        for case, cure in islice(varied(), 50):
            [answer] = real.ask(case).answers.values()
            assert (bool(answer.node), answer.feasible_nodes) == (True, cure.feasible), (case.name, cure.changes)
    assert sorts.total() == 50
