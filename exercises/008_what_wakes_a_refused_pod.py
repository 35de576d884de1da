"""What wakes a refused pod

When no node fits a pod, the scheduler does not retry it over and over. It sets the pod aside as unschedulable, and
records which plugins rejected it. Each plugin has registered the cluster events that could change its answer, such as a
pod being deleted or a taint being removed. Only one of those events *wakes* the pod, which means that it goes back into
the queue. As a safety net, the pod is also retried after five minutes. To predict which pods an event wakes, ask which
plugins' answers it could change.

A pod with a *scheduling gate* does not get that far. It is kept out of the queue until its last gate is removed. Gates
let an admission webhook hold back a new pod before any scheduler has tried it, so they can be set only when the pod is
created.

## Steps

1. **Do.** Make the scheduler log every attempt. Taint one node and fill another, and pin a pod to each. Add a gated
   pod. Then make three changes, one at a time: free the full node, remove the taint, and remove the gate. Before
   removing the taint, pin another pod to the node that is full again. Before removing the gate, try to add a second
   gate.
2. **Observe** how many times each pod has been tried after each change.
3. **Expect** the freed CPU to wake the pod that needed CPU, and not the pod that the taint blocked. Expect removing the
   taint to wake the blocked pod. From 1.32 it also wakes the late pod on the full node, which fails again. The reason
   is a workaround: new nodes arrive tainted, so every plugin that listens for new nodes is also notified of taint
   changes. Expect the API server to reject the second gate.
4. **Teardown** deletes the pods, and restores the node and the log level.

## Write down

Which change woke which pod, and which plugin had rejected that pod.
"""

from labctl.lab import Ask, Checks, Lab, Record, Vary, pod, pods, questions

CLAIM = "An unschedulable pod waits for an event that the rejecting plugins listen for, and a gated pod is never tried."
PART = "queues and time"
POSITION = 1
TOPOLOGY = "workhorse"
GATES = [{"name": "lesson/not-yet"}]
BACK_OFF = 2.5  # seconds; longer than a woken pod waits before its second attempt


def numbers(vary: Vary) -> int:
    vary("patch", "adds a second gate to", ("adds a second gate to", "removes the gate from"))
    vary("more pods for room", 0, range(1, 5))
    return vary("more pods", 0, range(1, 7))


def do(lab: Lab) -> None:
    tainted, full = lab.pick(2, cpu=100)
    lab.configure("logging", flags={"vmodule": "schedule_one=3"})
    lab.taint(tainted, "lesson", "008")
    more_for_taint, more_for_room = numbers(lab.vary), lab.record.facts["more pods for room"]
    filler, latecomer = (pod(name, cpu=full.free_cpu, pin=[full.name]) for name in ("filler", "latecomer"))
    share = full.free_cpu // (more_for_room + 1)
    for_room = pod("for-room", cpu=share, pin=[full.name])
    for_taint = pod("for-taint", pin=[tainted.name])
    gated = pod("gated", pin=[full.name], schedulingGates=GATES)
    lab.place("filler", filler)
    more = pods("also-for-taint", more_for_taint, pin=[tainted.name])
    sharing = pods("also-for-room", more_for_room, cpu=share, pin=[full.name])
    lab.place("at first", for_taint, for_room, *more, *sharing)
    if lab.release.scheduling_gates:
        lab.place("gated", gated)

    lab.delete(filler)
    lab.pause(BACK_OFF, "any woken pod's back-off")
    lab.look_again("room freed", for_taint, for_room, *more, *sharing)
    ask_about_the_freed_cpu(lab)

    lab.place("latecomer", latecomer)
    lab.untaint(tainted, "lesson")
    lab.pause(BACK_OFF, "any woken pod's back-off")
    lab.look_again("taint lifted", for_taint, latecomer, *more)
    ask_about_the_taint(lab)

    if lab.release.scheduling_gates:
        lab.look_again("still gated", gated)
        ask_about_the_gated_pod(lab)
        lab.note(
            "second gate", lab.try_patch(gated, {"spec": {"schedulingGates": [*GATES, {"name": "lesson/second"}]}})
        )
        lab.patch(gated, {"spec": {"schedulingGates": None}})
        lab.look_again("gate removed", gated)
        ask_about_the_patch(lab)


@questions(in_every_version=True)
def ask_about_the_freed_cpu(seen: Record, ask: Ask) -> None:
    first, blocked = seen.placements["at first"], seen.facts["more pods"] + 1
    woken = sum(each.attempts > first.named(each.name).attempts for each in seen.placements["room freed"].pods)
    short = seen.facts.get("more pods for room", 0) + 1
    text = (
        f"{short} pods may use only one node, and are Pending because pod filler has all its CPU. Another {blocked} "
        "pods may use only a second node, and are Pending because of its taint. Now filler is deleted. How many pods "
        "are tried again?"
    )
    wrong = {1: "The event wakes every pod that it could help, and not just the first."}
    wrong |= dict.fromkeys((blocked, blocked + short), "Deleting a pod cannot change TaintToleration's answer.")
    wrong[0] = "Deleting a pod frees CPU, which can change NodeResourcesFit's answer."
    why = "Only the pods that were rejected for a lack of CPU are woken."
    ask.count("room freed", text, woken, of=blocked + short, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_the_taint(seen: Record, ask: Ask) -> None:
    blocked = seen.facts["more pods"] + 1
    text = (
        f"The {blocked} pods for the tainted node are still Pending, and would all fit on it. Pod latecomer may use "
        "only the other node, and waits for CPU there. The taint is removed. How many pods are placed as a result?"
    )
    wrong = {
        0: "Removing a taint wakes the pods that TaintToleration rejected, so they do not wait five minutes.",
        blocked + 1: "Pod latecomer's node is still full.",
    }
    why = "Every pod that TaintToleration had rejected is placed."
    ask.count("taint lifted", text, seen.placements["taint lifted"].placed, of=blocked + 1, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_the_gated_pod(seen: Record, ask: Ask) -> None:
    if "gated" not in seen.placements:
        return
    text = (
        "Pod gated was created with a scheduling gate, and still has it. Since then, filler was deleted and the taint "
        "was removed. How many times has the scheduler tried the pod?"
    )
    wrong = {1: "Even the first attempt waits for the gate.", 2: "No event wakes a pod that has a gate."}
    why = "It never entered the queue."
    ask.count("gated", text, seen.placements["still gated"].pod.attempts, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_the_patch(seen: Record, ask: Ask) -> None:
    if "gated" not in seen.placements:
        return
    patch = seen.facts.get("patch", "adds")
    accepted = not seen.facts["second gate"] if patch.startswith("adds") else seen.placements["gate removed"].placed
    text = f"Does the API server accept a patch that {patch} that pod?"
    ask.yes_or_no("second gate", text, bool(accepted), why="Once a pod exists, its gates can only be removed.")


def observe(lab: Lab) -> None:
    rows = [
        (label, pod.name, pod.attempts, f"on {pod.node}" if pod.node else pod.reasons[0])
        for label, placement in lab.record.placements.items()
        for pod in placement.pods
        if label != "filler" and not pod.name.startswith("also")
    ]
    lab.show.table("Attempts so far", ["when", "pod", "attempts", "state"], rows)
    before, after = (lab.record.placements[label].named("latecomer") for label in ("latecomer", "taint lifted"))
    if after.attempts > before.attempts:
        lab.show.text(
            "Why did a taint wake latecomer, which lacks CPU?",
            "It is an exception, from 1.32. New nodes arrive tainted, so a plugin that listens for new nodes, as "
            "NodeResourcesFit does, is also told of changed taints.",
        )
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
