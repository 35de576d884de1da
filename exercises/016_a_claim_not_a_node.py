"""A claim, not a node

Preemption does not bind a pod. It deletes the victims, who take their grace period to end, and writes the node into
the preemptor's `status.nominatedNodeName`. The preemptor goes back into the queue.

That nomination is a claim on the room. When the scheduler filters the node for any pod of equal or lower priority, it
counts the nominated pod as if it were there. A pod of higher priority is not held to that, and can take the room that
another's preemption made.

The victim here has a preStop hook that never returns, so it takes all of its grace period. All the pods have negative
priorities, and the exercise skips if anyone else's pod could be a victim.

## Steps

1. **Do.** Give the victim half of a node. Add a preemptor that needs all of it. While the victim ends, add a lesser
   pod that the free half would hold, and then a greater one that needs the whole node.
2. **Observe** each pod's node and nomination, and a time line.
3. **Expect** the preemptor to be nominated and not bound, the lesser pod to be refused with half the node free, and
   the greater one to get the node, once the grace period is over.
4. **Teardown** deletes the pods and the priority classes, and puts the logging back.

## Write down

What the preemptor had while it waited, and whom that was good against.
"""

from labctl.lab import Checks, Lab, Object, Record, lingering, pod, priority_class

CLAIM = "A preemptor waits out its victim's grace period with only a claim, which a higher pod can take."
TOPOLOGY = "workhorse"
PRIORITIES = {"victim": -300, "lesser": -200, "preemptor": -100, "greater": -1}
SLACK = 20  # seconds for the kubelet, a back-off and a slow machine


def do(lab: Lab) -> None:
    [node] = lab.pick(1, cpu=100)
    lab.configure("logging", flags={"vmodule": "schedule_one=3"})
    grace, half = lab.vary("grace", 10, (8, 12, 14, 16)), node.free_cpu // 2
    for value in PRIORITIES.values():
        lab.create(priority_class(f"lab{value}", value))

    def sized(name: str, cpu: int) -> Object:
        return pod(name, cpu=cpu, pin=[node.name], priorityClassName=f"lab{PRIORITIES[name]}")

    victim = lingering(sized("victim", half), grace)
    lab.place("victim", victim)
    victim = lab.ready(victim)
    others = {}
    for name, cpu in (("preemptor", node.free_cpu), ("lesser", half), ("greater", node.free_cpu)):
        others[name] = lab.create(sized(name, cpu))
        seen = lab.wait(others[name], "answered" if name == "lesser" else "nominated")
        lab.note(name, {"bound": bool(seen.node), "nominated": bool(seen.nominated)})
    lab.note("in time", bool(lab.get(victim)))
    lab.wait(others["greater"], "bound")
    lab.note("on the node", [name for name, each in others.items() if lab.wait(each, "now").node])
    lab.timeline("the wait", victim, *others.values())

    facts = lab.record.facts
    asked = "The preemptor had deleted the victim, which was still ending. Did the preemptor have a nodeName?"
    lab.ask.yes_or_no("nominated", asked, facts["preemptor"]["bound"], why="It had only a nominatedNodeName.")
    asked = f"Half of {node.name} was free, and the lesser pod asked for half. Was it bound?"
    lab.ask.yes_or_no("kept out", asked, facts["lesser"]["bound"], why="The nominated pod is counted against it.")
    why = "A nomination holds only against pods that are no more important."
    lab.ask.names("who", "Which of the three has the node in the end?", facts["on the node"], among=others, why=why)
    asked = f"The victim's grace period is {grace} s. How long after its eviction was the node taken, at the least?"
    lab.ask.seconds("how long", asked, grace, why="Its room is free only when it has gone.")


def _waited(seen: Record) -> float:
    """From the first eviction until a pod took the room."""
    first = {(each.subject, each.what): each.at for each in reversed(seen.timelines["the wait"])}
    return round(first.get(("greater", "Scheduled"), 0) - first.get(("preemptor", "attempt"), 0), 1)


def observe(lab: Lab) -> None:
    seen, names = lab.record, ("preemptor", "lesser", "greater")
    rows = [(name, PRIORITIES[name], *seen.facts[name].values(), name in seen.facts["on the node"]) for name in names]
    lab.show.table("While the victim ended", ["pod", "priority", "bound", "nominated", "has the node in the end"], rows)
    lab.show.timeline("The wait", "the wait")
    lab.show.finding(f"The preemptor made the room, and {_waited(seen)} s later the greater pod took it.")


def expect(seen: Record, check: Checks) -> None:
    facts, waited = seen.facts, _waited(seen)
    if not facts["in time"]:
        check.skip("the claim", "the victim had gone before the other pods were made, so they met no nomination")
        return
    check.real("the preemptor, while it waits", facts["preemptor"])
    check.real("the lesser pod, with half the node free", facts["lesser"])
    check.equal("who has the node", facts["on the node"], ["greater"])
    # A deletion's time is kept in whole seconds.
    in_grace = -1 <= waited - facts["grace"] <= SLACK
    check.that(
        "it waited out the grace period", in_grace, expected=f"{facts['grace']} s, or a little more", actual=waited
    )
