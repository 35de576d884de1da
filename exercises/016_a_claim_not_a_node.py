"""A claim, not a node

Preemption does not bind a pod. It deletes the victims, which can take their whole grace period to terminate. It writes
the node's name into `status.nominatedNodeName` of the *preemptor*, the pod that needs the capacity. The preemptor then
goes back into the queue.

That *nomination* reserves the capacity, but only against some pods. When the scheduler filters the node for a pod of
equal or lower priority, it counts the preemptor as if it were already there. For a pod of higher priority it does not,
so that pod can take the capacity that the preemption freed.

The victim here has a preStop hook that never returns, so it uses its whole grace period. All the pods have negative
priorities, and the exercise is skipped if any other pod in the cluster could be evicted.

## Steps

1. **Do.** Place the pod `victim` on half of a node. Add the pod `preemptor`, which needs the whole node. While the
   victim terminates, add the pod `lesser`, which has a lower priority than the preemptor and would fit in the free
   half. Then add the pod `greater`, which has a higher priority and needs the whole node.
2. **Observe** each pod's node and nomination, and a timeline.
3. **Expect** `preemptor` to be nominated but not bound, `lesser` to stay Pending with half the node free, and `greater`
   to get the node when the grace period is over.
4. **Teardown** deletes the pods and the priority classes, and restores the log level.

## Write down

What the preemptor held while it waited, and which pods that kept off the node.
"""

from labctl.lab import Ask, Checks, Lab, Object, Record, Vary, lingering, pod, priority_class, questions

CLAIM = (
    "While its victim terminates, a preemptor has only a nomination, and a pod of higher priority can take the node."
)
PART = "preemption"
POSITION = 2
TOPOLOGY = "workhorse"
PRIORITIES = {"victim": -300, "lesser": -200, "preemptor": -100}
SLACK = 20  # seconds for the kubelet, a back-off and a slow machine


def numbers(vary: Vary) -> int:
    vary("last priority", -1, (-1, -150))  # above the preemptor's, or between it and pod lesser's
    vary("field asked about", "spec.nodeName", ("spec.nodeName", "status.nominatedNodeName"))
    return vary("grace", 10, (8, 12, 14, 16))


def do(lab: Lab) -> None:
    [node] = lab.pick(1, cpu=100)
    lab.configure("logging", flags={"vmodule": "schedule_one=3"})
    grace, half = numbers(lab.vary), node.free_cpu // 2
    priorities = _priorities(lab.record)
    for value in priorities.values():
        lab.create(priority_class(f"lab{value}", value))

    def sized(name: str, cpu: int) -> Object:
        return pod(name, cpu=cpu, pin=[node.name], priorityClassName=f"lab{priorities[name]}")

    victim = lingering(sized("victim", half), grace)
    lab.place("victim", victim)
    victim = lab.ready(victim)
    others = {}
    with lab.against_the_clock():
        for name, cpu in (("preemptor", node.free_cpu), ("lesser", half), (_last(lab.record), node.free_cpu)):
            others[name] = lab.create(sized(name, cpu))
            seen = lab.wait(others[name], "answered" if priorities[name] < priorities["preemptor"] else "nominated")
            lab.note(name, {"bound": bool(seen.node), "nominated": bool(seen.nominated)})
    lab.note("in time", bool(lab.get(victim)))
    lab.wait(others[_winner(lab.record)], "bound")
    lab.note("on the node", [name for name, each in others.items() if lab.wait(each, "now").node])
    lab.timeline("the wait", victim, *others.values())
    ask_about_the_wait(lab)  # only now, because the grace period would run out while the learner thinks


@questions(in_every_version=True)
def ask_about_the_wait(seen: Record, ask: Ask) -> None:
    facts, field = seen.facts, seen.facts.get("field asked about", "spec.nodeName")
    text = (
        "Pod preemptor (priority -100) needs the whole node, so pod victim (-300) is being evicted. While victim "
        f"is still terminating, does preemptor have a {field}?"
    )
    has_it = facts["preemptor"]["bound" if field == "spec.nodeName" else "nominated"]
    ask.yes_or_no("nominated", text, has_it, why="Preemption nominates a node, but does not bind the pod.")
    text = "Meanwhile half of the node is free, and pod lesser (priority -200) requests that half. Is it bound?"
    why = "The preemptor has a higher priority, so the scheduler counts it as already on the node."
    ask.yes_or_no("kept out", text, facts["lesser"]["bound"], why=why)
    last = _last(seen)
    text = (
        f"Pod {last} (priority {_priorities(seen)[last]}) also arrives before victim is gone, and needs the "
        "whole node. It waits with preemptor (-100) and lesser (-200). Which of them run on the node in the end?"
    )
    wrong = {
        "preemptor": "Pod preemptor caused the eviction, but that gives it no right to the node.",
        last: f"Pod {last} has a higher priority than pod lesser, but not than the preemptor.",
        "lesser": "Pod lesser is kept out by both of the others.",
    }
    why = (
        f"Pod {_winner(seen)} has the highest priority of the three. A nomination keeps out pods of equal or lower "
        "priority, but not those of higher priority."
    )
    ask.names("who", text, facts["on the node"], among=("preemptor", "lesser", last), why=why, wrong=wrong)
    text = (
        f"The victim's grace period is {facts['grace']} s. At least how long after its eviction can another pod get "
        "the whole node?"
    )
    too_soon = {0: "A terminating pod's requests still count."}
    ask.seconds(
        "how long", text, facts["grace"], why="The victim's CPU is free only when the pod is gone.", wrong=too_soon
    )


def _last(seen: Record) -> str:
    """Return the name of the pod that arrives last, which says how its priority compares with the preemptor's."""
    return "greater" if seen.facts.get("last priority", -1) > PRIORITIES["preemptor"] else "middle"


def _priorities(seen: Record) -> dict[str, int]:
    return PRIORITIES | {_last(seen): seen.facts.get("last priority", -1)}


def _winner(seen: Record) -> str:
    return max(priorities := _priorities(seen), key=priorities.__getitem__)


def _waited(seen: Record) -> float:
    """Return the seconds from the preemptor's first attempt until the pod that won the node was scheduled."""
    first = {(each.subject, each.what): each.at for each in reversed(seen.timelines["the wait"])}
    return round(first.get((_winner(seen), "Scheduled"), 0) - first.get(("preemptor", "attempt"), 0), 1)


def observe(lab: Lab) -> None:
    seen, names = lab.record, ("preemptor", "lesser", _last(lab.record))
    rows = [
        (name, _priorities(seen)[name], *seen.facts[name].values(), name in seen.facts["on the node"]) for name in names
    ]
    lab.show.table(
        "While the victim was terminating", ["pod", "priority", "bound", "nominated", "has the node in the end"], rows
    )
    lab.show.timeline("The wait", "the wait")
    lab.show.finding(
        f"Pod preemptor evicted the victim. {_waited(seen)} s later the node went to the waiting pod with the highest "
        f"priority, which was pod {_winner(seen)}."
    )


def expect(seen: Record, check: Checks) -> None:
    facts, waited = seen.facts, _waited(seen)
    if not facts["in time"]:
        check.skip(
            "the claim", "the victim was gone before the other pods were created, so there was no nomination to test"
        )
        return
    check.real("the preemptor, while it waits", facts["preemptor"])
    check.real("the lesser pod, with half the node free", facts["lesser"])
    check.equal("who has the node", facts["on the node"], [_winner(seen)])
    # A deletion's time is kept in whole seconds.
    in_grace = -1 <= waited - facts["grace"] <= SLACK
    check.that(
        "it waited out the grace period", in_grace, expected=f"{facts['grace']} s, or a little more", actual=waited
    )
