"""Two schedulers, one node

A scheduler does not wait for a binding to go through. It *assumes* the pod: it counts the pod on its node in its own
cache, and goes on to the next. The API knows nothing of that until the Binding arrives, and then checks no room.

The moment between the two is usually a few milliseconds. Here a Permit plugin holds it open: `plugins/gang.py` keeps
the first pod of a gang waiting until its partner has a node too. It runs in a second scheduler, the one that
`labctl scheduler serve` starts. That process has two profiles, and the cluster's own scheduler runs beside it.

## Steps

1. **Do.** Start the second scheduler. Give it a gang's leader, which asks for most of one node's free CPU, and waits
   at Permit. Ask for the same room through the second scheduler's other profile, and then through the default
   scheduler. Then send the leader's partner.
2. **Observe** what each scheduler said, and how much of the node has been promised.
3. **Expect** the other profile to refuse, since profiles share their process's cache. The default scheduler has a cache
   of its own, and binds. So the leader is bound to room that is gone. The API takes both bindings. The first to
   notice is the node's kubelet, which fails the pod that came last with `OutOfcpu`.
4. **Teardown** deletes the pods. The second scheduler ends with the run.

## Write down

The free CPU, and the CPU that was promised. Why is a second profile safer than a second scheduler? What would keep two
schedulers from ever promising the same room?
"""

from labctl.lab import Checks, Lab, Record, pod, profile

CLAIM = "Two scheduler processes have two caches, and can promise the same room. Two profiles have one, and cannot."
GANG = {"lesson/gang": "leader.partner"}


def do(lab: Lab) -> None:
    (node,) = lab.pick(1, cpu=100)
    cpu = node.free_cpu * lab.vary("percent", 60, range(55, 95, 5)) // 100
    gang, plain = lab.free_name("gang"), lab.free_name("plain")
    second = lab.serve("gang", profile(gang, weights={"Gang": 1}), profile(plain))

    leader = lab.create(pod("leader", cpu=cpu, on=[node], labels=GANG, schedulerName=gang))
    second.until(leader, "waiting", "bound")
    unbound = not lab.get(leader)["spec"].get("nodeName")
    scene = f"{node.name} has {node.free_cpu}m free. The leader asks for {cpu}m, and waits at Permit."
    why = "Permit comes before the Binding, so the node is known only to the second scheduler's cache."
    lab.ask.yes_or_no("assumed", f"{scene} Does `kubectl get pod -o wide` show its node?", not unbound, why=why)

    sibling = lab.create(pod("sibling", cpu=cpu, on=[node], schedulerName=plain))
    answer = second.until(sibling, "unschedulable", "bound")
    why = f"That cache counts the leader: {node.free_cpu}m - {cpu}m leaves {node.free_cpu - cpu}m."
    asked = f"A pod asks for {cpu}m there through"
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
    why = f"No filter runs again after Permit, and the API checks no room: {cpu}m + {cpu}m."
    lab.ask.cpu("promised", "The partner arrives. How much CPU do our pods on the node now ask for?", promised, why=why)

    lab.note("room", {"node": node.name, "free": node.free_cpu, "promised": promised})
    lab.note("leader", {"unbound at Permit": unbound, "node": lab.get(leader)["spec"].get("nodeName")})
    lab.note("sibling", {"outcome": answer.outcome, "text": answer.text})
    lab.note("kubelet", lab.admission(leader))


def observe(lab: Lab) -> None:
    facts, rival = lab.record.facts, lab.record.placements["rival"].pod
    room = facts["room"]
    rows = [
        ("leader", "the second, with Gang", f"assumed, and later bound to {facts['leader']['node']}"),
        ("sibling", "the second, other profile", facts["sibling"]["text"]),
        ("rival", "the default", rival.message or f"bound to {rival.node}"),
    ]
    lab.show.table("Three pods that ask for the same room", ["pod", "scheduler", "what it did"], rows)
    row = (room["node"], f"{room['free']}m", f"{room['promised']}m", facts["kubelet"] or "made-up nodes have none")
    lab.show.table("The node", ["node", "was free", "promised", "the kubelet, on the leader"], [row])
    lab.show.finding(
        f"Two schedulers promised {room['promised']}m of the {room['free']}m that {room['node']} had free."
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


def teardown(lab: Lab) -> None:
    lab.clear()
