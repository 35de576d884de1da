"""Three tiny filters

The scheduler places one pod at a time, in three stages. It *filters* out the nodes that cannot run the pod, *scores*
the nodes that are left, and *binds* the pod to the best one. Plugins do each of those jobs. A plugin is a Go type with
the right method, such as `Filter`, that is listed by name in a map called the registry.

This exercise uses the three smallest Filter plugins, of which TaintToleration runs last: NodeUnschedulable rejects a
cordoned node, NodeName rejects every node but the one that the pod names, and TaintToleration rejects a node with a
taint that the pod does not tolerate. The first plugin to reject a node gives the reason. Another filter,
NodeResourcesFit, rejects a node whose free CPU or memory is less than the pod requests.

A filter rejects a node with a message and a status code. The code says whether evicting other pods from that node could
help (`Unschedulable`) or could not (`UnschedulableAndUnresolvable`). It does not say whether the problem is temporary.

## Steps

1. **Do.** Read NodeName, NodeUnschedulable and TaintToleration. With `--source DIR`, labctl cites each answer from a
   Kubernetes checkout. Create a pod that would fit its node if the node were empty, and a pod that is larger than the
   node. Then cordon one node, taint another, and create a pod that may run on either. Last, create a pod that already
   has a `nodeName`.
2. **Observe** the scheduler's message for each pod, beside the strings in the plugins.
3. **Expect** three surprises:
   - All three plugins reject with the same code, `UnschedulableAndUnresolvable`, because no eviction removes a cordon
     or a taint. Too little free CPU is plain `Unschedulable`. The exception, from 1.34, is a pod that is larger than
     the whole node. The code does not decide when a pod is tried again: exercise 008 covers that.
   - TaintToleration declares an `ErrReason` constant and never uses it. To find where a message comes from, search the
     source for the words in the event.
   - NodeName's message never appears. A pod that has a `nodeName` is already placed, so the scheduler ignores it.
4. **Teardown** deletes the pods, and removes the taint and the cordon.

## Write down

For each plugin: its name, interfaces, condition, code and message, and the length of its file. Then the interface and
the method that a plugin needs in order to score nodes.
"""

import re

from labctl.lab import Checks, Lab, Record, pod

CLAIM = "A scheduler plugin is just a Go type that implements an interface and is listed in the registry."
PART = "filters"
POSITION = 5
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
    scene = f"Node {first.name} had {first.free_cpu}m of CPU free. Pod tenant now runs there, and requests {tenant}m."
    asked = f"{scene} How much CPU can the next pod request there? Include the unit, m."
    lab.ask.cpu("room", asked, left, why=f"{first.free_cpu}m - {tenant}m.")

    too_late = pod("too-late", cpu=first.cpu, on=[first])
    code = lab.model.explain("no room", too_late).rejected[first.name].code
    lab.place("no room", too_late)
    asked = (
        f"Pod too-late requests all {first.cpu}m of {first.name}'s CPU. With which status code is the node rejected?"
    )
    lab.ask.choice(
        "code for no room", asked, code, among=CODES, why="The pod would fit if the node's other pods were evicted."
    )
    oversize = pod("oversize", cpu=first.cpu + 1, on=[first])
    lab.model.explain("oversize", oversize)
    lab.place("oversize", oversize)

    lab.cordon(first)
    lab.taint(second, "lesson", "000")
    barred = pod("barred", on=[first, second])
    refusal = lab.model.explain("barred", barred).rejected[first.name]
    lab.place("barred", barred)
    why = "A cordon also adds a taint, but NodeUnschedulable runs before TaintToleration."
    asked = f"Node {first.name} is cordoned. Which plugin rejects it for the new pod?"
    lab.ask.name("plugin", asked, refusal.plugin, among=FILTERS, why=why)
    lab.ask.choice(
        "code for a cordon",
        "With which status code does that plugin reject the cordoned node?",
        refusal.code,
        among=CODES,
        why="Evicting pods does not remove a cordon.",
    )

    named = lab.create(pod("has-node-name", nodeName=first.name))
    lab.pause(1, "any event from the scheduler")
    events = [reason for reason in lab.events(named) if "Schedul" in reason]
    asked = (
        f"A pod is created with nodeName: {first.name}, which is cordoned. Does the scheduler write an event about it?"
    )
    lab.ask.yes_or_no("nodeName", asked, bool(events), why="The pod already has a node, so the scheduler ignores it.")
    lab.note("nodes", [first.name, second.name])
    lab.note("scheduler events", events)


def observe(lab: Lab) -> None:
    for name in FILTERS:
        lab.show.reading(name, name)
    lab.show.reading("What makes a plugin score", "scoring")
    lab.show.refusals("What the scheduler said", "barred", "no room", "oversize")
    codes = [(label, verdict.rejected[lab.record.facts["nodes"][0]]) for label, verdict in lab.record.verdicts.items()]
    lab.show.table(
        "The status code for each pod",
        ["pod", "plugin", "code"],
        [(label, each.plugin, each.code) for label, each in codes],
    )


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
            read = "the source" if string.where else f"the simulator of {seen.release}"
            check.skip(
                f"the event has {name}'s string",
                f"{read} has {string.value!r}, but {seen.version} words it differently",
            )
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
