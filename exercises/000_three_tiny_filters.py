"""Three tiny filters

Each filter is a *plugin*: in kube-scheduler, a Go type with a `Filter` method, that is listed by name in a map called
the registry. Filters run only for pods that have no `nodeName` yet, because the scheduler ignores all other pods.

This exercise uses the three smallest Filter plugins. NodeUnschedulable rejects a node that `kubectl cordon` has closed
to new pods. NodeName rejects every node but the one that the pod names. TaintToleration, which runs after those two,
rejects a node with a taint that the pod does not tolerate. The first plugin to reject a node gives the reason.
Another filter, NodeResourcesFit, rejects a node whose free CPU or memory is less than the pod requests.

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

from labctl.lab import Ask, Checks, Lab, Record, Vary, pod, questions

CLAIM = "A scheduler plugin is just a Go type that implements an interface and is listed in the registry."
PART = "filters"
POSITION = 5
TOPOLOGY = "workhorse"
FILTERS = ("NodeName", "NodeUnschedulable", "TaintToleration")
CODES = ("Unschedulable", "UnschedulableAndUnresolvable")


def numbers(vary: Vary) -> int:
    vary("asked about", "cordoned", ("cordoned", "tainted"))
    return vary("tenant", 10, range(10, 750, 10))


def do(lab: Lab) -> None:
    for name in FILTERS:
        lab.read.filter_plugin(name)
    lab.read.scoring()
    first, second = lab.pick(2, cpu=10)
    lab.note("nodes", [first.name, second.name])

    tenant = min(numbers(lab.vary), first.free_cpu)
    lab.place("a tenant", pod("tenant", cpu=tenant, on=[first]))
    left = next(node.free_cpu for node in lab.nodes() if node.name == first.name)
    lab.note("cpu", {"node": first.cpu, "free": first.free_cpu, "tenant": tenant, "left": left})
    ask_what_is_left(lab)

    too_late = pod("too-late", cpu=first.cpu, on=[first])
    lab.model.explain("no room", too_late)
    lab.place("no room", too_late)
    ask_about_too_little_cpu(lab)
    oversize = pod("oversize", cpu=first.cpu + 1, on=[first])
    lab.model.explain("oversize", oversize)
    lab.place("oversize", oversize)

    lab.cordon(first)
    lab.taint(second, "lesson", "000")
    barred = pod("barred", on=[first, second])
    lab.model.explain("barred", barred)
    lab.place("barred", barred)
    ask_about_the_cordon(lab)

    named = lab.create(pod("has-node-name", nodeName=first.name))
    lab.pause(1, "any event from the scheduler")
    lab.note("scheduler events", [reason for reason in lab.events(named) if "Schedul" in reason])
    ask_about_node_name(lab)


@questions()
def ask_what_is_left(seen: Record, ask: Ask) -> None:
    free, tenant, left = (seen.facts["cpu"][name] for name in ("free", "tenant", "left"))
    text = (
        f"Node {seen.facts['nodes'][0]} had {free}m of CPU free. Pod tenant now runs there, and requests {tenant}m. "
        "How much CPU can the next pod request there?"
    )
    wrong = {free: "The tenant's request counts, even if it uses no CPU."}
    ask.cpu("room", text, left, why=f"{free}m - {tenant}m.", wrong=wrong)


@questions(in_every_version=True)
def ask_about_too_little_cpu(seen: Record, ask: Ask) -> None:
    node = seen.facts["nodes"][0]
    text = (
        f"Pod tenant is still there. Pod too-late requests as much CPU as {node} has when it is empty. With which "
        "status code is that node rejected?"
    )
    why = "The pod would fit if the node's other pods were evicted."
    ask.choice("code for no room", text, seen.verdicts["no room"].rejected[node].code, among=CODES, why=why)


@questions(in_every_version=True)
def ask_about_the_cordon(seen: Record, ask: Ask) -> None:
    cordoned, tainted = seen.facts["nodes"]
    state = seen.facts.get("asked about", "cordoned")
    node = cordoned if state == "cordoned" else tainted
    refusal = seen.verdicts["barred"].rejected[node]
    text = (
        f"Node {cordoned} is cordoned, and {tainted} is tainted. Pod barred tolerates neither. Which plugin rejects "
        f"{node} for it?"
    )
    wrong = {
        "NodeName": "The pod names no node, so NodeName passes every node.",
        "NodeUnschedulable": f"It rejects only a cordoned node, and {node} is not cordoned.",
        "TaintToleration": "A cordon does add a taint, but NodeUnschedulable runs first and gives the reason.",
    }
    ask.name("plugin", text, refusal.plugin, among=FILTERS, why=f"Node {node} is {state}.", wrong=wrong)
    text = f"With which status code does that plugin reject {node}?"
    why = f"The node would still be {state} if all its pods were evicted."
    ask.choice("code for a cordon", text, refusal.code, among=CODES, why=why)


@questions(in_every_version=True)
def ask_about_node_name(seen: Record, ask: Ask) -> None:
    text = (
        f"A pod is created with nodeName: {seen.facts['nodes'][0]}, which is cordoned. Does the scheduler write an "
        "event about it?"
    )
    why = "The pod already has a node, so the scheduler ignores it, and no filter runs."
    ask.yes_or_no("nodeName", text, bool(seen.facts["scheduler events"]), why=why)


def observe(lab: Lab) -> None:
    for name in FILTERS:
        lab.show.reading(name, name)
    lab.show.text(
        "Reading these tables",
        "The string is the plugin's reason in a pod's event. The unused constant is a reason that is declared in the "
        "plugin's source, but appears in no event.",
    )
    lab.show.reading("What makes a plugin score", "scoring")
    lab.show.refusals("What the scheduler said", "barred", "no room", "oversize")
    seen = lab.record
    first, second = seen.facts["nodes"]
    rows = []
    for label, node in (("no room", first), ("oversize", first), ("barred", first), ("barred", second)):
        refusal = seen.verdicts[label].rejected[node]
        rows.append((seen.placements[label].pod.name, node, refusal.plugin, refusal.code))
    lab.show.table("The status code of each rejection", ["pod", "node", "plugin", "code"], rows)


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
