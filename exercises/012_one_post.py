"""One POST

A pod runs on the node that its `spec.nodeName` names, and one request sets that field: a POST of a Binding. All that
a scheduler does beyond that is to choose well. The API server does not ask who sent the Binding, or why. It knows
nothing of taints, affinity or room, which are the scheduler's concerns.

What it does ensure is that a pod is bound once. That is all that keeps two schedulers from placing the same pod twice.

## Steps

1. **Do.** Taint a node. Create a pod that names a scheduler which does not exist, and wait. Bind it yourself, to the
   tainted node. Then bind it again, to another.
2. **Observe** the pod's events, and the API's answer to each Binding.
3. **Expect** no word from any scheduler, the first Binding to succeed in spite of the taint, and the second to get
   409 Conflict.
4. **Teardown** deletes the pod, and takes the taint off.

## Write down

What the API server checked before it accepted your Binding, and what it left to you.
"""

from labctl.lab import Checks, Lab, Record, pod

CLAIM = "A scheduler is any client that posts a Binding."
TOPOLOGY = "workhorse"
SCHEDULERS_EVENTS = {"Scheduled", "FailedScheduling"}


def do(lab: Lab) -> None:
    nodes = lab.pick(2)
    tainted, other = nodes[:: lab.vary("order", 1, (1, -1))]
    lab.taint(tainted, "lesson", "012")
    orphan = lab.create(pod("orphan", schedulerName=lab.free_name("nobody")))
    lab.pause(2, "a scheduler that will not come")
    lab.note("untouched", not lab.wait(orphan, "now").node and not lab.events(orphan))
    asked = "No scheduler has the name that the pod asks for. Does it get a FailedScheduling event?"
    why = "Only a scheduler writes that, and the default one ignores a pod with another schedulerName."
    lab.ask.yes_or_no("no scheduler", asked, "FailedScheduling" in lab.events(orphan), why=why)

    lab.note("tainted", tainted.name)
    lab.note("first", lab.bind(orphan, tainted))
    asked = f"The pod does not tolerate the taint of {tainted.name}. Does the API accept your Binding?"
    why = "A NoSchedule taint is read by the scheduler's TaintToleration plugin, and by nothing else."
    lab.ask.yes_or_no("past a taint", asked, lab.record.facts["first"] is None, why=why)

    lab.note("second", lab.bind(orphan, other))
    seen = lab.wait(orphan, "now")
    lab.note("node", seen.node)
    lab.note("announced", bool(SCHEDULERS_EVENTS & set(lab.events(orphan))))
    why = "nodeName is set once. To move a pod, delete it and make another."
    lab.ask.node("second binding", "After both Bindings, where is the pod?", seen, among=nodes, why=why)


def observe(lab: Lab) -> None:
    facts = lab.record.facts
    rows = [(f"the {which}", facts[which] or "201 Created") for which in ("first", "second")]
    lab.show.table("The API's answers", ["Binding", "answer"], rows)
    lab.show.finding(f"One POST put the pod on {facts['node']}, past its taint. The second was refused.")


def expect(seen: Record, check: Checks) -> None:
    facts = seen.facts
    check.equal("with no scheduler, nothing happens", facts["untouched"], True)
    check.equal("the pod is on the tainted node", facts["node"], facts["tainted"])
    check.real("the answer to a second Binding", str(facts["second"]).replace(str(facts["node"]), "NODE"), wording=True)
    check.equal("no scheduler announced it", facts["announced"], False)
