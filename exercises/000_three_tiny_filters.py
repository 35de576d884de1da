"""Three tiny filters

The scheduler is a loop that calls plugins, and the smallest of them fit on a page. Each is a Go type with a `Filter`
method, listed by name in one map, the registry. Nothing else makes it a plugin. To make it rank nodes as well, you
would add the methods of one more interface.

A Filter refuses with a string and a code. The code does not say whether the trouble will pass. It says whether evicting
pods from that node could help (`Unschedulable`) or could not (`UnschedulableAndUnresolvable`).

## Steps

1. **Do.** Read NodeName, NodeUnschedulable and TaintToleration. Pass `--source DIR` to have each answer cited from a
   Kubernetes checkout. Then cordon one node, taint another, and ask for a pod on either. For contrast, ask for a pod
   that would fit an empty node but not this one, for one that is larger than the node, and for one that names its node.
2. **Observe** the pods' messages beside the strings that you read.
3. **Expect** three surprises:
   - All three plugins refuse with the same code, `UnschedulableAndUnresolvable`, since no eviction lifts a cordon. A
     lack of room is plain `Unschedulable`, unless the pod is larger than the whole node: from 1.34 that is unresolvable
     too. When a pod is tried again is a separate matter, which exercise 008 takes up.
   - TaintToleration declares an `ErrReason` constant and never uses it. Search the source for the words of the event,
     not for the name of the constant.
   - NodeName's string never shows. A pod that has a `nodeName` is already placed, so the scheduler never looks at it.
4. **Teardown** gives both nodes back the taints and the cordon that they had.

## Write down

For each plugin: its name, interfaces, condition, code and string, and the length of its file. Then the interface and
the method that make a plugin score.
"""

import re

from labctl.lab import Checks, Lab, Record, pod

CLAIM = "A plugin is a type that satisfies an interface and appears in a map."
TOPOLOGY = "workhorse"
FILTERS = ("NodeName", "NodeUnschedulable", "TaintToleration")
CODES = ("Unschedulable", "UnschedulableAndUnresolvable")


def do(lab: Lab) -> None:
    for name in FILTERS:
        lab.read.filter_plugin(name)
    lab.read.scoring()
    first, second = lab.pick(2, cpu=10)

    tenant = lab.vary("tenant", 10, range(10, max(first.free_cpu * 3 // 4, 11), 10))
    lab.place("a tenant", pod("tenant", cpu=tenant, on=[first]))
    left = next(node.free_cpu for node in lab.nodes() if node.name == first.name)
    scene = f"{first.name} had {first.free_cpu}m of CPU free, and the tenant requests {tenant}m."
    lab.ask.cpu("room", f"{scene} How much may the next pod request?", left, why=f"{first.free_cpu}m - {tenant}m.")

    too_late = pod("too-late", cpu=first.cpu, on=[first])
    code = lab.model.explain("no room", too_late).rejected[first.name].code
    lab.place("no room", too_late)
    asked = f"too-late asks for all {first.cpu}m of {first.name}. With which code is it refused?"
    lab.ask.choice("code for no room", asked, code, among=CODES, why="It would fit if the other pods were evicted.")
    oversize = pod("oversize", cpu=first.cpu + 1, on=[first])
    lab.model.explain("oversize", oversize)
    lab.place("oversize", oversize)

    lab.cordon(first)
    lab.taint(second, "lesson", "000")
    barred = pod("barred", on=[first, second])
    refusal = lab.model.explain("barred", barred).rejected[first.name]
    lab.place("barred", barred)
    why = "A cordon brings a taint too, but NodeUnschedulable runs before TaintToleration."
    lab.ask.name("plugin", f"Which plugin keeps barred off {first.name}?", refusal.plugin, among=FILTERS, why=why)
    lab.ask.choice(
        "code for a cordon", "With which code?", refusal.code, among=CODES, why="No eviction lifts a cordon."
    )

    named = lab.create(pod("named", nodeName=first.name))
    lab.pause(1, "any word from the scheduler")
    events = [reason for reason in lab.events(named) if "Schedul" in reason]
    asked = f"named has nodeName: {first.name}, which is cordoned. Does the scheduler say anything about it?"
    lab.ask.yes_or_no("nodeName", asked, bool(events), why="It has a node already, so the scheduler never looks at it.")
    lab.note("nodes", [first.name, second.name])
    lab.note("scheduler events", events)


def observe(lab: Lab) -> None:
    for name in FILTERS:
        lab.show.reading(name, name)
    lab.show.reading("What makes a plugin score", "scoring")
    lab.show.refusals("What the scheduler said", "barred", "no room", "oversize")
    codes = [(label, verdict.rejected[lab.record.facts["nodes"][0]]) for label, verdict in lab.record.verdicts.items()]
    lab.show.table("The codes", ["pod", "plugin", "code"], [(label, each.plugin, each.code) for label, each in codes])


def expect(seen: Record, check: Checks) -> None:
    first, second = seen.facts["nodes"]
    barred, no_room = seen.placements["barred"].pod, seen.placements["no room"].pod
    check.readings()
    for name, node in (("NodeUnschedulable", first), ("TaintToleration", second)):
        refusal = seen.verdicts["barred"].rejected[node]
        check.equal(f"the plugin that refused {node}", refusal.plugin, name)
        string = seen.readings[name]["string"]
        found = any(re.fullmatch(re.escape(string.value).replace("%s", ".*"), reason) for reason in barred.reasons)
        # Even patch releases differ in how they end TaintToleration's string: "taint(s)", or "taint {key: value}".
        stem = string.value.partition(" {")[0].removesuffix("(s)")
        reworded = (string.where or not seen.exactly_modelled) and any(each.startswith(stem) for each in barred.reasons)
        if reworded and not found:
            read = "the source" if string.where else f"the model of {seen.release}"
            check.skip(f"the event has {name}'s string", f"{read} has {string.value!r}, and {seen.version} other words")
        else:
            check.that(f"the event has {name}'s string", found, expected=string.value, actual=barred.reasons)

    codes = {seen.readings[name]["code"].value for name in FILTERS}
    check.equal("surprise 1: all three refuse with one code", sorted(codes), ["UnschedulableAndUnresolvable"])
    check.equal("a lack of room has another", seen.verdicts["no room"].rejected[first].code, "Unschedulable")
    if oversize := seen.placements.get("oversize"):
        hopeless = "Unresolvable" in seen.verdicts["oversize"].rejected[first].code
        looked = "victims" in str(oversize.pod.message)
        if seen.exactly_modelled:
            check.equal("for a pod larger than the node, it looks for victims as the code says", looked, not hopeless)
    tried = {"barred": "No preemption victims" in str(barred.message), "no room": "victims" in str(no_room.message)}
    check.real("the scheduler looked for victims only there", tried, wording=True)
    constant = seen.readings["TaintToleration"]["unused constant"].value
    absent = constant not in barred.reasons
    check.that(
        "surprise 2: the ErrReason constant never shows", absent, expected=f"no {constant!r}", actual=barred.reasons
    )
    check.real("surprise 3: the scheduler's events about a pod with a nodeName", seen.facts["scheduler events"])
    check.real("the message for the barred pod", barred.message, wording=True, topology=True)
