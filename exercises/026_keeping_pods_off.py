"""Keeping pods off

A *taint* on a node keeps off every pod that has no matching *toleration*. A taint has a key, a value and one of three
effects on such pods:

- `NoSchedule` is a filter. New pods are not placed on the node, but the pods that are already there stay.
- `PreferNoSchedule` is a score. The node loses more points than an emptier node can make up, but is not rejected.
- `NoExecute` is a filter too, and also *evicts* (deletes) the pods that are already there. A controller does that, and
  not the scheduler.

A toleration only cancels the taint. It earns the node no points, so the usual scores decide, and the emptier node wins.
To reserve a node for some pods, you need both a taint on the node and a selector on the pods.

## Steps

1. **Do.** Run some pods on one node, and taint it `NoSchedule`. Place new pods without a toleration, and one with it.
   Change the effect to `PreferNoSchedule`, and place another pod. Last, change it to `NoExecute`. That step is left out
   on your own cluster, where it would evict your pods.
2. **Observe** where the new pods went, and which of the first pods are left after each taint.
3. **Expect** the tolerant pod to go to the emptier node, tainted or not. Expect only `NoExecute` to remove any pod.
4. **Teardown** deletes the pods, and removes the taint.

## Write down

For each effect: whether it is a filter or a score, and what it does to the pods that are running.
"""

from labctl.lab import Ask, Checks, Lab, Object, Record, Vary, pod, pods, questions

CLAIM = "A taint keeps pods off a node, and a toleration allows a pod there but does not attract it."
PART = "first steps"
POSITION = 4
TOPOLOGY = "workhorse"
KEY, VALUE = "lesson", "026"


def numbers(vary: Vary) -> tuple[int, int, str, bool]:
    return (
        vary("residents", 2, range(2, 6)),
        vary("newcomers", 3, range(2, 7)),
        vary("fuller", "tainted", ("tainted", "other")),
        vary("has a choice", True, (True, False)),
    )


def do(lab: Lab) -> None:
    count, newcomers, fuller, has_a_choice = numbers(lab.vary)
    tainted, other = nodes = lab.pick(2, cpu=100, memory=100)
    lab.note("nodes", {"tainted": tainted.name, "other": other.name})
    busy, idle = nodes if fuller == "tainted" else nodes[::-1]
    residents = [*pods("resident", count, on=[tainted]), _tolerant(pod("tolerant-resident", on=[tainted]))]
    lab.place("residents", *residents)
    lab.place(
        "ballast", _tolerant(pod("ballast", cpu=busy.free_cpu * 9 // 10, memory=busy.free_memory * 9 // 10, on=[busy]))
    )

    def still_there() -> int:
        return sum(bool(lab.get(each)) for each in residents)

    lab.taint(tainted, KEY, VALUE)
    lab.pause(2, "any eviction")
    lab.note("left after NoSchedule", still_there())
    ask_about_the_residents(lab)
    tolerant = _tolerant(pod("tolerant", on=nodes))
    lab.need(lab.model.explain("tolerant", tolerant).best == [idle.name], "two nodes that are about equally full")
    lab.place("with a toleration", tolerant)
    ask_about_the_toleration(lab)
    lab.delete(tolerant)
    lab.place("without one", *pods("newcomer", newcomers, on=nodes))
    ask_about_the_newcomers(lab)

    lab.untaint(tainted, KEY)
    lab.taint(tainted, KEY, VALUE, "PreferNoSchedule")
    lab.place("PreferNoSchedule", late := pod("latecomer", on=nodes if has_a_choice else [tainted]))
    ask_about_the_preference(lab)
    lab.delete(late)

    if lab.evicts_for_taints:
        lab.untaint(tainted, KEY)
        lab.taint(tainted, KEY, VALUE, "NoExecute")
        lab.wait_until("the evictions", lambda: still_there() <= 1)
        lab.pause(1, "any further eviction")
        lab.note("left after NoExecute", still_there())
        ask_about_the_evictions(lab)


def _tolerant(made: Object) -> Object:
    made["spec"]["tolerations"].append({"key": KEY, "value": VALUE})  # With no effect named, it matches all three.
    return made


@questions()
def ask_about_the_residents(seen: Record, ask: Ask) -> None:
    total, tainted = seen.facts["residents"] + 1, seen.facts["nodes"]["tainted"]
    text = (
        f"{total} resident pods run on {tainted}, which now gets a NoSchedule taint. Only one of them tolerates it. "
        "How many of them stay?"
    )
    why, wrong = "NoSchedule affects only new pods.", dict.fromkeys((0, 1), "Only NoExecute evicts pods.")
    ask.count("NoSchedule and running pods", text, seen.facts["left after NoSchedule"], of=total, why=why, wrong=wrong)


@questions()
def ask_about_the_toleration(seen: Record, ask: Ask) -> None:
    nodes = seen.facts["nodes"]
    text = (
        f"A new pod tolerates the taint on {nodes['tainted']}, and fits on both nodes. Node "
        f"{nodes[seen.facts['fuller']]} is much fuller. Which node does the pod go to?"
    )
    wrong = {
        nodes["tainted"]: "A toleration does not attract the pod to the tainted node.",
        nodes["other"]: "A tolerated taint costs the node no points.",
    }
    why = f"The emptier node wins. {seen.verdicts['tolerant'].arithmetic}"
    ask.node("toleration", text, seen.placements["with a toleration"].pod, among=nodes.values(), why=why, wrong=wrong)


@questions()
def ask_about_the_newcomers(seen: Record, ask: Ask) -> None:
    count, other = seen.facts["newcomers"], seen.facts["nodes"]["other"]
    text = f"{count} new pods fit on both nodes, and have no toleration. How many go to {other}, the untainted node?"
    wrong = dict.fromkeys(range(count), "The tainted node is rejected before any scoring, however empty it is.")
    placed = seen.placements["without one"].counts.get(other, 0)
    ask.count("NoSchedule", text, placed, of=count, why="It is the only node that passes the filters.", wrong=wrong)


@questions()
def ask_about_the_preference(seen: Record, ask: Ask) -> None:
    tainted, other = seen.facts["nodes"]["tainted"], seen.facts["nodes"]["other"]
    allowed = "either node" if seen.facts["has a choice"] else f"only {tainted}"
    text = (
        f"The taint on {tainted} changes to PreferNoSchedule. A new pod has no toleration, and its node affinity "
        f"allows {allowed}. Where does it go?"
    )
    wrong = {
        tainted: f"The taint costs {tainted} more points than any other score here makes up.",
        other: f"Its affinity rejects {other}.",
        "none": "PreferNoSchedule rejects no node.",
    }
    why = "PreferNoSchedule only lowers a node's score, so the tainted node is used if no other node passes."
    if seen.facts["has a choice"]:
        why = "Both nodes pass the filters, and the tainted one gets far fewer points."
    placed = seen.placements["PreferNoSchedule"].pod
    ask.node("PreferNoSchedule", text, placed, among=[tainted, other, "none"], why=why, wrong=wrong)


@questions()
def ask_about_the_evictions(seen: Record, ask: Ask) -> None:
    if "left after NoExecute" in seen.facts:
        total = seen.facts["residents"] + 1
        text = f"The taint changes to NoExecute. Of the {total} resident pods, one tolerates it. How many are evicted?"
        wrong = {0: "NoExecute also applies to running pods.", total: "The pod with the toleration stays."}
        evicted = total - seen.facts["left after NoExecute"]
        ask.count("NoExecute", text, evicted, of=total, why="Every pod without a toleration is evicted.", wrong=wrong)


def observe(lab: Lab) -> None:
    seen = lab.record
    rows = [
        (label, seen.placements[label].summary) for label in ("with a toleration", "without one", "PreferNoSchedule")
    ]
    lab.show.table(f"Where the new pods went, with the taint on {seen.facts['nodes']['tainted']}", ["", "result"], rows)
    left = [
        (effect, seen.facts.get(f"left after {effect}", "not tried here")) for effect in ("NoSchedule", "NoExecute")
    ]
    lab.show.table(f"Pods left, of {seen.facts['residents'] + 1} residents", ["effect", "pods"], left)


def expect(seen: Record, check: Checks) -> None:
    facts, placed = seen.facts, seen.placements
    tainted, other = facts["nodes"]["tainted"], facts["nodes"]["other"]
    check.equal("NoSchedule evicts no pod", facts["left after NoSchedule"], facts["residents"] + 1)
    check.equal("NoSchedule keeps new pods off", placed["without one"].counts, {other: facts["newcomers"]})
    emptier = other if facts["fuller"] == "tainted" else tainted
    check.equal("the tolerant pod goes to the emptier node", placed["with a toleration"].pod.node, emptier)
    last_choice = other if facts["has a choice"] else tainted
    check.equal("PreferNoSchedule makes the node the last choice", placed["PreferNoSchedule"].pod.node, last_choice)
    check.real("NoSchedule: the pods that are left", facts["left after NoSchedule"])
    if "left after NoExecute" in facts:
        check.equal("NoExecute: only the tolerant pod stays", facts["left after NoExecute"], 1)
        check.real("NoExecute: the pods that are left", facts["left after NoExecute"])
    else:
        check.skip("NoExecute: only the tolerant pod stays", "it needs sim, or local with 1.33 or later")
