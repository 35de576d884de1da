"""Back-off you can time

When an event wakes an unschedulable pod, the scheduler does not always try it at once. The pod must first wait out its
*back-off*. That time is `podInitialBackoffSeconds` after the first failed attempt, and doubles with each further
failure, up to `podMaxBackoffSeconds`. So a pod that can never fit does not keep the scheduler from other pods, however
often the cluster changes. The queue checks for finished back-offs once a second, which can add up to a second to each
wait.

The number of failures is kept in the scheduler's memory, and not on the pod.

From 1.33, a scheduler with nothing else to do takes pods out of the backoff queue early. This exercise first turns off
that feature gate, `SchedulerPopFromBackoffQ`, so that you can see the back-off.

## Steps

1. **Do.** Fill a node, and pin one more pod to it. Wake that pod several times a second. Restart the scheduler, and
   repeat. From 1.33, repeat once more with the feature gate on.
2. **Observe** the scheduler's attempts on a timeline.
3. **Expect** the gaps between attempts to double up to the maximum, and to start again from 1 second after the restart.
   With the gate on, expect an attempt after every event.
4. **Teardown** deletes the pods, and restores the settings.

## Write down

The gaps that you saw beside the gaps that the config implies, and what explains the difference.
"""

from itertools import pairwise

from labctl.lab import Ask, Checks, Lab, Node, Object, Record, Vary, pod, questions

CLAIM = "The gaps between an unschedulable pod's attempts double up to a maximum, and a scheduler restart resets them."
PART = "queues and time"
POSITION = 3
TOPOLOGY = "workhorse"
LOGGING = {"vmodule": "schedule_one=3"}
GATE = "SchedulerPopFromBackoffQ"
SLACK = 3  # seconds that a gap may run over: one for the queue's check, and two for a slow machine


def numbers(vary: Vary) -> int:
    vary("failures", 4, (2, 3, 4))
    return vary("ceiling", 4, (3, 5, 6, 7))


def do(lab: Lab) -> None:
    [node] = lab.pick(1, cpu=100)
    ceiling = numbers(lab.vary)
    pops = lab.release.pops_from_backoff
    flags = LOGGING | ({"feature-gates": f"{GATE}=false"} if pops else {})
    lab.configure("first", flags=flags, podInitialBackoffSeconds=1, podMaxBackoffSeconds=ceiling)
    lab.place("filler", pod("filler", cpu=node.free_cpu, pin=[node.name]))
    stuck = lab.create(pod("stuck", cpu=node.free_cpu, pin=[node.name]))
    _time(lab, "woken often", stuck, node, sum(_implied(ceiling)) + 5)
    ask_about_the_doubling(lab)

    lab.configure("restarted", podMaxBackoffSeconds=ceiling + 1)
    _time(lab, "after a restart", stuck, node, 4)
    ask_about_the_restart(lab)

    if pops:
        lab.configure("gate on", flags={"feature-gates": f"{GATE}=true"})
        _time(lab, "idle, with the gate on", stuck, node, 4)


@questions(in_every_version=True)
def ask_about_the_doubling(seen: Record, ask: Ask) -> None:
    ceiling, failures = seen.facts["ceiling"], seen.facts.get("failures", 4)
    text = (
        f"The initial back-off is 1 s, and the maximum is {ceiling} s. How long is the pod's back-off after "
        f"{failures} failed attempts?"
    )
    why = f"After 1, 2, 3 and 4 failures, doubling gives 1, 2, 4 and 8 s, but the back-off never exceeds {ceiling} s."
    wrong = {
        ceiling: "The doubling has not reached the maximum yet.",
        2**failures: "The first failure gives the initial back-off, and only later ones double it.",
        2 ** (failures - 1): "That is above the maximum.",
    }
    ask.seconds("ceiling", text, _implied(ceiling)[failures - 1], why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_the_restart(seen: Record, ask: Ask) -> None:
    first = (_gaps(seen, "after a restart") or [0])[0]
    text = (
        "The pod's back-off had reached the maximum. The scheduler restarts, and tries the pod once. Is the back-off "
        "still at the maximum?"
    )
    why = "The new process has no record of the earlier failures."
    ask.yes_or_no("restart", text, first >= seen.facts["ceiling"], why=why)


def _implied(ceiling: int) -> list[int]:
    """Return the back-off, in seconds, after each of the first four failures."""
    return [min(2**failures, ceiling) for failures in range(4)]


def _time(lab: Lab, label: str, stuck: Object, node: Node, seconds: float) -> None:
    """Keep waking the pod for `seconds`, and record its attempts."""
    lab.keep_waking(node, seconds)
    lab.timeline(label, stuck)


def _gaps(seen: Record, label: str) -> list[float]:
    attempts = [moment.at for moment in seen.timelines[label] if moment.what == "attempt"]
    return [round(later - earlier, 1) for earlier, later in pairwise(attempts)]


def observe(lab: Lab) -> None:
    seen = lab.record
    for label in seen.timelines:
        lab.show.timeline(label.capitalize(), label)
    gaps, implied = _gaps(seen, "woken often"), _implied(seen.facts["ceiling"])
    lab.show.table("The first gaps, in seconds", ["the config implies", "seen"], zip(implied, gaps, strict=False))
    lab.show.finding(
        "The pod was woken several times a second, but the gaps between its attempts were "
        f"{', '.join(map(str, gaps[:4]))} s."
    )


def expect(seen: Record, check: Checks) -> None:
    gaps, ceiling = _gaps(seen, "woken often")[:4], seen.facts["ceiling"]
    implied = _implied(ceiling)
    within = len(gaps) == 4 and all(0 <= gap - least <= SLACK for gap, least in zip(gaps, implied, strict=True))
    check.that("the gaps double up to the ceiling", within, expected=f"{implied}, or a little more", actual=gaps)
    # If the failure count had survived, the first gap would be the new maximum, which is longer than we watch.
    again = _gaps(seen, "after a restart")
    check.that("a restart forgets them", bool(again) and again[0] <= ceiling, expected="about 1 s", actual=again)
    check.real("the third gap is longer than the first", gaps[2:3] > gaps[:1])
    if "idle, with the gate on" in seen.timelines:
        # Three attempts would take 3 s and more with back-off, and four would take 7.
        idle = _gaps(seen, "idle, with the gate on")
        check.that("an idle scheduler does not wait", len(idle) >= 3, expected="4 attempts or more", actual=idle)
