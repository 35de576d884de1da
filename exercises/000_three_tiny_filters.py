"""Three tiny filters

The scheduler is a loop that calls plugins, and the smallest of them fit on a page. Each is a Go type with a `Filter`
method, listed by name in one map, the registry. Nothing else makes it a plugin. To make it rank nodes as well, you
would add the methods of one more interface.

## Steps

1. **Do.** Read NodeName, NodeUnschedulable and TaintToleration. Pass `--source DIR` to have each answer cited from a
   Kubernetes checkout. Then cordon one node, taint another, and ask for a pod on either. For contrast, ask for a pod
   that would fit an empty node but not this one, and for a pod that names its node.
2. **Observe** the pods' messages beside the strings that you read.
3. **Expect** three surprises:
   - All three plugins refuse with the same code, `UnschedulableAndUnresolvable`. The code does not say whether the
     trouble will pass. It says whether evicting pods could help, and no eviction lifts a cordon. A lack of room is
     plain `Unschedulable`. When a pod is tried again is a separate matter, which exercise 008 takes up.
   - TaintToleration declares an `ErrReason` constant and never uses it. Search the source for the words of the event,
     not for the name of the constant.
   - NodeName's string never shows. A pod that has a `nodeName` is already placed, so the scheduler never looks at it.
4. **Teardown** gives both nodes back the taints and the cordon that they had.

## Write down

For each plugin: its name, interfaces, condition, code and string, and the length of its file. Then the interface and
the method that make a plugin score.
"""

from labctl.lab import Checks, Lab, Record, pod

CLAIM = "A plugin is a type that satisfies an interface and appears in a map."
TOPOLOGY = "workhorse"
FILTERS = ("NodeName", "NodeUnschedulable", "TaintToleration")


def do(lab: Lab) -> None:
    for name in FILTERS:
        lab.read.filter_plugin(name)
    lab.read.scoring()
    first, second = lab.pick(2, cpu=10)

    lab.place("a tenant", pod("tenant", cpu=10, on=[first]))
    too_late = pod("too-late", cpu=first.cpu, on=[first])
    lab.model.explain("no room", too_late)
    lab.place("no room", too_late)

    lab.cordon(first)
    lab.taint(second, "lesson", "000")
    barred = pod("barred", on=[first, second])
    lab.model.explain("barred", barred)
    lab.place("barred", barred)

    named = lab.create(pod("named", nodeName=first.name))
    lab.pause(1, "any word from the scheduler")
    lab.note("nodes", [first.name, second.name])
    lab.note("scheduler events", [reason for reason in lab.events(named) if "Schedul" in reason])


def observe(lab: Lab) -> None:
    for name in FILTERS:
        lab.show.reading(name, name)
    lab.show.reading("What makes a plugin score", "scoring")
    lab.show.refusals("What the scheduler said", "barred", "no room")


def expect(seen: Record, check: Checks) -> None:
    first, second = seen.facts["nodes"]
    barred, no_room = seen.placements["barred"].pod, seen.placements["no room"].pod
    check.readings()
    check.predictions()
    for name, node in (("NodeUnschedulable", first), ("TaintToleration", second)):
        refusal = seen.verdicts["barred"].rejected[node]
        check.equal(f"the plugin that refused {node}", refusal.plugin, name)
        # Releases differ in how they end TaintToleration's string: "taint(s)", or "taint {key: value}".
        stem = seen.readings[name]["string"].value.partition(" {")[0].removesuffix("(s)")
        found = any(reason.startswith(stem) for reason in barred.reasons)
        check.that(f"the event has {name}'s string", found, expected=f"{stem}...", actual=barred.reasons)

    codes = {seen.readings[name]["code"].value for name in FILTERS}
    check.equal("surprise 1: all three refuse with one code", sorted(codes), ["UnschedulableAndUnresolvable"])
    check.equal("a lack of room has another", seen.verdicts["no room"].rejected[first].code, "Unschedulable")
    tried = {"barred": "No preemption victims" in str(barred.message), "no room": "victims" in str(no_room.message)}
    check.real("the scheduler looked for victims only there", tried, wording=True)
    constant = seen.readings["TaintToleration"]["unused constant"].value
    absent = constant not in barred.reasons
    check.that(
        "surprise 2: the ErrReason constant never shows", absent, expected=f"no {constant!r}", actual=barred.reasons
    )
    check.real("surprise 3: the scheduler's events about a pod with a nodeName", seen.facts["scheduler events"])
    check.real("the message for the barred pod", barred.message, wording=True, topology=True)


def teardown(lab: Lab) -> None:
    lab.clear()
