"""Real answers, made by `labctl conform --record` as docs/contributing/conformance.md describes."""

from functools import cache
from pathlib import Path

from labctl.conform import cases

FOLDER = Path(__file__).parent / "recordings"


def path_of(release):
    return FOLDER / f"{release}.jsonl.gz"


@cache
def recordings(release):
    return cases.read(path_of(release))
