"""Real ends, made by `labctl conform --changes --record` as docs/contributing/conformance.md describes."""

from functools import cache
from pathlib import Path
from unittest.mock import patch

from labctl.conform.changes import cases
from labctl.conform.changes.judge import judge

RELEASES = ("1.25", "1.34")


def path_of(release):
    return Path(__file__).parent / "recordings" / f"{release}.jsonl.gz"


@cache
def recordings(release):
    return cases.read(path_of(release))


@cache
def judged(release):
    """Two seeds in place of eight, where one of them matches, keep this quick."""
    with patch("labctl.conform.changes.judge.SEEDS", 2):
        return [(recording, judge(recording).verdict) for recording in recordings(release)]


@cache
def first(verdict):
    """By all the seeds."""
    return next(each for each, found in judged("1.34") if found == verdict == judge(each).verdict)
