"""Two schedulers, one node

A scheduler does not wait for a binding to finish. It *assumes* the pod: it counts the pod on the chosen node in its own
cache, and moves on to the next pod. The API server learns of the choice only when the Binding arrives, and it does not
check that the node has enough free capacity.

The gap between assuming and binding is usually a few milliseconds. Here a Permit plugin, `plugins/gang.py`, widens it:
the first pod of a gang waits until its partner has a node too. The plugin runs in a second scheduler, like the one that
`labctl scheduler serve` starts. That process has two profiles, and the cluster's own scheduler runs beside it.
Each process has one cache for all its profiles. No filter runs again when a pod's wait at Permit ends.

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

from labctl.lab import Ask, Checks, Lab, Object, Record, Vary, pod, profile, questions

CLAIM = "Two schedulers have separate caches and can overcommit a node. Two profiles share one cache and cannot."
PART = "extending the scheduler"
POSITION = 5
GANG = {"lesson/gang": "leader.partner"}


def numbers(vary: Vary) -> int:
    return vary("percent", 60, range(55, 95, 5))


def do(lab: Lab) -> None:
    (node,) = lab.pick(1, cpu=100)
    cpu = node.free_cpu * numbers(lab.vary) // 100
    gang, plain = lab.free_name("gang"), lab.free_name("plain")
    second = lab.serve("gang", profile(gang, weights={"Gang": 1}), profile(plain))
    room: Object = lab.note("room", {"node": node.name, "free": node.free_cpu})

    leader = lab.create(pod("leader", cpu=cpu, on=[node], labels=GANG, schedulerName=gang))
    second.until(leader, "waiting", "bound")
    state = lab.note("leader", {"unbound at Permit": not lab.get(leader)["spec"].get("nodeName")})
    ask_about_the_leader(lab)

    sibling = lab.create(pod("sibling", cpu=cpu, on=[node], schedulerName=plain))
    answer = second.until(sibling, "unschedulable", "bound")
    lab.note("sibling", {"outcome": answer.outcome, "text": answer.text})
    ask_about_the_other_profile(lab)
    lab.delete(sibling)

    if lab.place("rival", rival := pod("rival", cpu=cpu, on=[node])).placed:
        lab.admission(rival)
    ask_about_the_other_process(lab)

    lab.create(pod("partner", on=[node], labels=GANG, schedulerName=gang))
    second.until(leader, "bound")
    room["promised"] = sum(cpu for each in (leader, rival) if lab.get(each)["spec"].get("nodeName") == node.name)
    state["node"] = lab.get(leader)["spec"].get("nodeName")
    ask_about_the_total(lab)
    lab.note("kubelet", lab.admission(leader))


def _cpu(seen: Record) -> tuple[int, int]:
    """Return the node's free CPU, and each pod's request."""
    free = seen.facts["room"]["free"]
    return free, free * seen.facts["percent"] // 100


@questions(in_every_version=True)
def ask_about_the_leader(seen: Record, ask: Ask) -> None:
    free, cpu = _cpu(seen)
    text = (
        f"The node has {free}m of CPU free. Pod leader requests {cpu}m, is given that node, and waits at Permit. Does "
        "`kubectl get pod -o wide` show its node?"
    )
    why = "Permit comes before the Binding, so the node is known only to the second scheduler's cache."
    ask.yes_or_no("assumed", text, not seen.facts["leader"]["unbound at Permit"], why=why)


@questions(in_every_version=True)
def ask_about_the_other_profile(seen: Record, ask: Ask) -> None:
    free, cpu = _cpu(seen)
    text = f"Pod sibling requests {cpu}m on that node, through the same process's other profile. Is it bound?"
    why = f"Their shared cache counts the leader: {free}m - {cpu}m leaves {free - cpu}m."
    ask.yes_or_no("profile", text, seen.facts["sibling"]["outcome"] == "bound", why=why)


@questions(in_every_version=True)
def ask_about_the_other_process(seen: Record, ask: Ask) -> None:
    free, cpu = _cpu(seen)
    text = f"Pod rival requests {cpu}m on that node, through the default scheduler. Is it bound?"
    why = f"The default scheduler sees only bound pods, so for it all {free}m are free."
    ask.yes_or_no("process", text, bool(seen.placements["rival"].placed), why=why)


@questions(in_every_version=True)
def ask_about_the_total(seen: Record, ask: Ask) -> None:
    free, cpu = _cpu(seen)
    text = (
        f"Pod sibling is gone. Pod partner arrives, and requests no CPU. That ends the wait of pod leader ({cpu}m). "
        "How much CPU is now requested by this exercise's pods that are bound to the node?"
    )
    wrong = {cpu: "No filter runs again after Permit, so the leader is bound too.", free: "Nothing caps the total."}
    why = f"The API server does not check capacity: {cpu}m + {cpu}m."
    ask.cpu("promised", text, seen.facts["room"]["promised"], why=why, wrong=wrong)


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
