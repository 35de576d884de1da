"""The controllers that a full quota has refused, filed so that freed room wakes only those that it could admit."""

from bisect import bisect_left, insort
from collections import defaultdict
from random import Random

from labctl.cluster.api.quota import Exceeded, Quotas
from labctl.kube.objects.kinds import Ref

Entry = tuple[int, Ref]  # how much a controller asked for


class Waiters:
    """Each waits for one resource of one quota. If another is short when it runs again, it then waits for that."""

    def __init__(self, quotas: Quotas, random: Random) -> None:
        self._quotas, self._random = quotas, random
        # By namespace and `late`, and then by the quota's key and the resource. Each line is sorted.
        self._lines: dict[tuple[str, bool], dict[tuple[str, str], list[Entry]]] = defaultdict(lambda: defaultdict(list))
        self._places: dict[Ref, tuple[list[Entry], Entry]] = {}

    def add(self, ref: Ref, refusal: Exceeded, *, late: bool) -> None:
        """One that is `late` gets only the room that the others leave."""
        line = self._lines[refusal.quota.partition("/")[0], late][refusal.quota, refusal.resource]
        self._places[ref] = line, (refusal.requested, ref)
        insort(*self._places[ref])

    def discard(self, ref: Ref) -> None:
        if ref in self._places:
            line, entry = self._places.pop(ref)
            del line[bisect_left(line, entry)]

    def pop(self, namespace: str) -> Ref | None:
        """Any one of those for which there is room now."""
        for late in (False, True):
            lines = {need: line for need, line in self._lines.get((namespace, late), {}).items() if line}
            counts = [bisect_left(line, (self._quotas.room(*need) + 1,)) for need, line in lines.items()]
            if any(counts):
                [(line, count)] = self._random.choices(list(zip(lines.values(), counts, strict=True)), counts)
                _, ref = line[self._random.randrange(count)]
                self.discard(ref)
                return ref
        return None
