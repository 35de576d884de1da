"""Two schedulers, one node

A scheduler does not wait for a binding to finish. It *assumes* the pod: it counts the pod on the chosen node in its own
cache, and moves on to the next pod. The API server learns of the choice only when the Binding arrives, and it does not
check that the node has enough free capacity.

The gap between assuming and binding is usually a few milliseconds. Here a Permit plugin, `plugins/gang.py`, widens it:
the first pod of a gang waits until its partner has a node too. The plugin runs in a second scheduler, like the one that
`labctl scheduler serve` starts. That process has two profiles, and the cluster's own scheduler runs beside it.

## Steps

1. **Do.** Start the second scheduler. Create the gang's first pod, `leader`, which requests most of one node's free CPU
   and waits at Permit. Request the same CPU with a pod for the second scheduler's other profile, and then with a pod
   for the default scheduler. Finally, create the leader's partner.
2. **Observe** what each scheduler decided, and how much CPU the pods bound to the node request.
3. **Expect** the other profile to reject its pod, because the profiles of one process share a cache. The default
   scheduler has its own cache, so it binds its pod. The leader is then bound to a node that no longer has enough CPU.
   The API server accepts both bindings. Only the node's kubelet notices, and fails the later pod with `OutOfcpu`.
4. **Teardown** deletes the pods. The second scheduler stops when the run ends.

## Write down

Note the node's free CPU, and the CPU that the bound pods request. Why is a second profile safer than a second
scheduler? Leader election stops two copies of one scheduler from overcommitting a node. Why does it not help here?
"""

from labctl.lab import Checks, Lab, Record, pod, profile

CLAIM = "Two schedulers have separate caches and can overcommit a node. Two profiles share one cache and cannot."
PART = "extending the scheduler"
POSITION = 5
GANG = {"lesson/gang": "leader.partner"}


def do(lab: Lab) -> None:
    (node,) = lab.pick(1, cpu=100)
    cpu = node.free_cpu * lab.vary("percent", 60, range(55, 95, 5)) // 100
    gang, plain = lab.free_name("gang"), lab.free_name("plain")
    second = lab.serve("gang", profile(gang, weights={"Gang": 1}), profile(plain))

    leader = lab.create(pod("leader", cpu=cpu, on=[node], labels=GANG, schedulerName=gang))
    second.until(leader, "waiting", "bound")
    unbound = not lab.get(leader)["spec"].get("nodeName")
    scene = f"{node.name} has {node.free_cpu}m CPU free. The leader pod requests {cpu}m, and waits at Permit."
    why = "Permit comes before the Binding, so the node is known only to the second scheduler's cache."
    lab.ask.yes_or_no("assumed", f"{scene} Does `kubectl get pod -o wide` show its node?", not unbound, why=why)

    sibling = lab.create(pod("sibling", cpu=cpu, on=[node], schedulerName=plain))
    answer = second.until(sibling, "unschedulable", "bound")
    why = f"Their shared cache counts the leader: {node.free_cpu}m - {cpu}m leaves {node.free_cpu - cpu}m."
    asked = f"Another pod requests {cpu}m on that node through"
    lab.ask.yes_or_no(
        "profile", f"{asked} the same process's other profile. Is it bound?", answer.outcome == "bound", why=why
    )
    lab.delete(sibling)

    rival = lab.place("rival", wanted := pod("rival", cpu=cpu, on=[node])).pod
    if rival.node:
        lab.admission(wanted)
    why = f"The default scheduler sees only bound pods, so for it all {node.free_cpu}m are free."
    lab.ask.yes_or_no("process", f"{asked} the default scheduler. Is it bound?", bool(rival.node), why=why)

    lab.create(pod("partner", on=[node], labels=GANG, schedulerName=gang))
    second.until(leader, "bound")
    promised = sum(cpu for each in (leader, wanted) if lab.get(each)["spec"].get("nodeName") == node.name)
    why = f"No filter runs again after Permit, and the API server does not check capacity: {cpu}m + {cpu}m."
    question = "The leader's partner arrives. How much CPU do this exercise's pods on the node now request in total?"
    lab.ask.cpu("promised", question, promised, why=why)

    lab.note("room", {"node": node.name, "free": node.free_cpu, "promised": promised})
    lab.note("leader", {"unbound at Permit": unbound, "node": lab.get(leader)["spec"].get("nodeName")})
    lab.note("sibling", {"outcome": answer.outcome, "text": answer.text})
    lab.note("kubelet", lab.admission(leader))


def observe(lab: Lab) -> None:
    facts, rival = lab.record.facts, lab.record.placements["rival"].pod
    node = facts["room"]
    rows = [
        ("leader", "the second, with Gang", f"assumed, and later bound to {facts['leader']['node']}"),
        ("sibling", "the second, other profile", facts["sibling"]["text"]),
        ("rival", "the default", rival.message or f"bound to {rival.node}"),
    ]
    lab.show.table("Three pods that request the same free CPU", ["pod", "scheduler", "what it did"], rows)
    row = (node["node"], f"{node['free']}m", f"{node['promised']}m", facts["kubelet"] or "fake nodes have no kubelet")
    lab.show.table("The node", ["node", "CPU free before", "CPU requested", "kubelet's verdict on leader"], [row])
    lab.show.finding(
        f"Two schedulers bound pods that request {node['promised']}m to {node['node']}, which had {node['free']}m free."
    )


def expect(seen: Record, check: Checks) -> None:
    room, leader, sibling = (seen.facts[name] for name in ("room", "leader", "sibling"))
    check.equal("a pod at Permit has no node in the API", leader["unbound at Permit"], True)
    refused = sibling["outcome"] == "unschedulable" and "Insufficient cpu" in sibling["text"]
    check.that("the other profile counts it", refused, expected="Insufficient cpu", actual=sibling["text"])
    rival = seen.placements["rival"].pod
    check.equal("the default scheduler does not", rival.node, room["node"])
    check.real("the API takes both bindings", leader["node"] == rival.node == room["node"])
    too_much = room["promised"] > room["free"]
    check.that("more is promised than was free", too_much, expected=f"over {room['free']}m", actual=room["promised"])
    if seen.facts["kubelet"]:
        check.equal("the kubelet fails the pod that came last", seen.facts["kubelet"], "OutOfcpu")
