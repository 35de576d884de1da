"""Back-off you can time

An event that wakes a refused pod does not get it an attempt at once. The pod first waits out its back-off, which starts
at `podInitialBackoffSeconds` and doubles with each failure, up to `podMaxBackoffSeconds`. So a pod that can never fit
cannot keep the scheduler from the others, however much the cluster changes. The queue looks for ended back-offs once a
second, which can add that much to each.

The count of failures is kept in the scheduler's memory, and not on the pod.

From 1.33, a scheduler with nothing else to do takes pods out of the back-off queue early. The feature gate
`SchedulerPopFromBackoffQ` is turned off here at first, so that the back-off can be seen.

## Steps

1. **Do.** Fill a node, and pin one more pod to it. Wake that pod several times a second. Restart the scheduler, and do
   so again. From 1.33, do so once more with the gate on.
2. **Observe** the attempts on a time line.
3. **Expect** gaps that double up to the ceiling, and start afresh after the restart. With the gate on, expect no gaps
   but those between the events.
4. **Teardown** deletes the pods, and puts the settings back.

## Write down

The gaps that you saw beside those that the config implies, and what explains the difference.
"""

from itertools import pairwise

from labctl.lab import Checks, Lab, Node, Object, Record, pod

CLAIM = "The gaps between a refused pod's attempts double up to a ceiling, and a restart forgets them."
TOPOLOGY = "workhorse"
LOGGING = {"vmodule": "schedule_one=3"}
GATE = "SchedulerPopFromBackoffQ"
SLACK = 3  # seconds: the queue's own second, and room for a slow machine


def do(lab: Lab) -> None:
    [node] = lab.pick(1, cpu=100)
    ceiling = lab.vary("ceiling", 4, (3, 5, 6, 7))
    pops = lab.release.pops_from_backoff
    flags = LOGGING | ({"feature-gates": f"{GATE}=false"} if pops else {})
    lab.configure("first", flags=flags, podInitialBackoffSeconds=1, podMaxBackoffSeconds=ceiling)
    lab.place("filler", pod("filler", cpu=node.free_cpu, pin=[node.name]))
    stuck = lab.create(pod("stuck", cpu=node.free_cpu, pin=[node.name]))
    _time(lab, "woken often", stuck, node, sum(_implied(ceiling)) + 5)
    asked = f"The back-off starts at 1 s, with a ceiling of {ceiling} s. How long is it after the fourth attempt?"
    why = f"It goes 1, 2, 4, 8, but never above {ceiling}."
    lab.ask.seconds("ceiling", asked, _implied(ceiling)[-1], why=why)

    lab.configure("restarted", podMaxBackoffSeconds=ceiling + 1)
    first = _time(lab, "after a restart", stuck, node, 4)[0]
    asked = "The scheduler has restarted, and tried the pod once. Is its back-off still at the ceiling?"
    lab.ask.yes_or_no("restart", asked, first >= ceiling, why="A new process knows of no earlier failure.")

    if pops:
        lab.configure("gate on", flags={"feature-gates": f"{GATE}=true"})
        _time(lab, "idle, with the gate on", stuck, node, 4)


def _implied(ceiling: int) -> list[int]:
    return [min(2**failures, ceiling) for failures in range(4)]


def _time(lab: Lab, label: str, stuck: Object, node: Node, seconds: float) -> list[float]:
    lab.keep_waking(node, seconds)
    lab.timeline(label, stuck)
    return _gaps(lab.record, label) or [0]


def _gaps(seen: Record, label: str) -> list[float]:
    attempts = [moment.at for moment in seen.timelines[label] if moment.what == "attempt"]
    return [round(later - earlier, 1) for earlier, later in pairwise(attempts)]


def observe(lab: Lab) -> None:
    seen = lab.record
    for label in seen.timelines:
        lab.show.timeline(label.capitalize(), label)
    gaps, implied = _gaps(seen, "woken often"), _implied(seen.facts["ceiling"])
    lab.show.table("The first gaps, in seconds", ["the config implies", "seen"], zip(implied, gaps, strict=False))
    lab.show.finding(f"Woken several times a second, the pod was tried after {', '.join(map(str, gaps[:4]))} s.")


def expect(seen: Record, check: Checks) -> None:
    gaps, ceiling = _gaps(seen, "woken often")[:4], seen.facts["ceiling"]
    implied = _implied(ceiling)
    within = len(gaps) == 4 and all(0 <= gap - least <= SLACK for gap, least in zip(gaps, implied, strict=True))
    check.that("the gaps double up to the ceiling", within, expected=f"{implied}, or a little more", actual=gaps)
    # With the old count, the first gap would be the new ceiling, which is longer than the wait.
    again = _gaps(seen, "after a restart")
    check.that("a restart forgets them", bool(again) and again[0] <= ceiling, expected="about 1 s", actual=again)
    check.real("the third gap is longer than the first", gaps[2:3] > gaps[:1])
    if "idle, with the gate on" in seen.timelines:
        # Three attempts would take 3 s and more with back-off, and four would take 7.
        idle = _gaps(seen, "idle, with the gate on")
        check.that("an idle scheduler does not wait", len(idle) >= 3, expected="4 attempts or more", actual=idle)
