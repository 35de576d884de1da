"""What wakes a refused pod

The scheduler does not try a refused pod over and over. It parks the pod, with a note of which plugins refused it. Each
plugin has registered the cluster events that could change its answer, and only one of those brings the pod back
(or five minutes passing, as a safety net). To predict who wakes, ask whose answer the event could change.

A pod with a scheduling gate does not even get that far. It is kept out of the queue until its last gate is removed.
Gates are how an admission webhook holds a new pod back, before any scheduler has seen it.

## Steps

1. **Do.** Have the scheduler log every attempt. Taint one node and fill another, and pin a pod to each. Add a gated
   pod. Then make three changes, one at a time: free the room, lift the taint, remove the gate. Before the taint is
   lifted, pin another pod to the full node. Before the gate is removed, try to add a second.
2. **Observe** how many times each pod has been tried after each change.
3. **Expect** freed room to wake the pod that lacked room, and not the one that met a taint. Expect the lifted taint
   to wake that one. From 1.32 on it also wakes the latecomer, in vain: as a stopgap, the framework subscribes every
   plugin that listens for new nodes to changes of taints as well, since a new node arrives tainted. Expect
   the API to refuse the second gate: a gate can be removed, but never added to a pod that exists.
4. **Teardown** deletes the pods, and puts the node and the logging back.

## Write down

Which change woke which pod, and which plugin had refused it.
"""

from labctl.lab import Checks, Lab, Record, pod, pods

CLAIM = "A refused pod sleeps until an event that its refusers listen for, and a gated pod is never tried."
TOPOLOGY = "workhorse"
GATES = [{"name": "lesson/not-yet"}]
BACK_OFF = 2.5  # seconds; longer than a woken pod waits before its second attempt


def do(lab: Lab) -> None:
    tainted, full = lab.pick(2, cpu=100)
    lab.configure("logging", flags={"vmodule": "schedule_one=3"})
    lab.taint(tainted, "lesson", "008")
    filler, for_room, latecomer = (
        pod(name, cpu=full.free_cpu, pin=[full.name]) for name in ("filler", "for-room", "latecomer")
    )
    for_taint = pod("for-taint", pin=[tainted.name])
    gated = pod("gated", pin=[full.name], schedulingGates=GATES)
    lab.place("filler", filler)
    more = pods("also-for-taint", lab.vary("more pods", 0, range(1, 7)), pin=[tainted.name])
    first = lab.place("at first", for_taint, for_room, *more)
    if lab.release.scheduling_gates:
        lab.place("gated", gated)

    lab.delete(filler)
    lab.pause(BACK_OFF, "any woken pod's back-off")
    freed = lab.look_again("room freed", for_taint, for_room, *more)
    woken = sum(each.attempts > first.named(each.name).attempts for each in freed.pods)
    scene = f"NodeResourcesFit refused for-room, and TaintToleration {len(more) + 1} pods. Now the filler is gone."
    asked = f"{scene} How many pods are tried again?"
    lab.ask.count(
        "room freed", asked, woken, why="Only for-room. A deleted pod cannot change TaintToleration's answer."
    )

    lab.place("latecomer", latecomer)
    lab.untaint(tainted, "lesson")
    lab.pause(BACK_OFF, "any woken pod's back-off")
    lifted = lab.look_again("taint lifted", for_taint, latecomer, *more)
    asked = f"The latecomer waits for room on {full.name}. How many pods are placed now that the taint is gone?"
    lab.ask.count("taint lifted", asked, lifted.placed, why="All that TaintToleration had refused, and no other.")

    if lab.release.scheduling_gates:
        attempts = lab.look_again("still gated", gated).pod.attempts
        lab.ask.count("gated", "How often has gated been tried so far?", attempts, why="It never entered the queue.")
        refusal = lab.try_patch(gated, {"spec": {"schedulingGates": [*GATES, {"name": "lesson/second"}]}})
        lab.note("second gate", refusal)
        lab.ask.yes_or_no(
            "second gate", "Does the API accept a second gate?", not refusal, why="Gates can only be removed."
        )
        lab.patch(gated, {"spec": {"schedulingGates": None}})
        lab.look_again("gate removed", gated)


def observe(lab: Lab) -> None:
    rows = [
        (label, pod.name, pod.attempts, f"on {pod.node}" if pod.node else pod.reasons[0])
        for label, placement in lab.record.placements.items()
        for pod in placement.pods
        if label != "filler" and not pod.name.startswith("also")
    ]
    lab.show.table("Attempts so far", ["when", "pod", "attempts", "state"], rows)
    if refusal := lab.record.facts.get("second gate"):
        lab.show.text("The API's answer to a second gate", refusal)


def expect(seen: Record, check: Checks) -> None:
    def since(before: str, after: str, name: str) -> str:
        then, now = (seen.placements[label].named(name) for label in (before, after))
        return "placed" if now.node else "tried in vain" if now.attempts > then.attempts else "not tried"

    check.real("attempts that the log shows for a new pod", seen.placements["filler"].pod.attempts)
    check.equal("room freed: the pod refused for room", since("at first", "room freed", "for-room"), "placed")
    check.equal("room freed: the pod refused for a taint", since("at first", "room freed", "for-taint"), "not tried")
    check.equal("taint lifted: the pod refused for a taint", since("room freed", "taint lifted", "for-taint"), "placed")
    check.real("taint lifted: the pod refused for room", since("latecomer", "taint lifted", "latecomer"), wording=True)
    if "gated" in seen.placements:
        check.real("attempts at the gated pod", seen.placements["still gated"].pod.attempts)
        check.equal("gate removed: the gated pod", since("still gated", "gate removed", "gated"), "placed")
    else:
        check.skip("attempts at the gated pod", f"{seen.release} has no scheduling gates")
    if "second gate" in seen.facts:
        refusal = seen.facts["second gate"]
        check.that("a gate cannot be added", "only deletion" in str(refusal), expected="a refusal", actual=refusal)
