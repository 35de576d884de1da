"""Together and apart

Node affinity looks at a node's labels. *Pod affinity* looks at the pods that are already running: it places a pod near
the pods that have certain labels. *Pod anti-affinity* keeps it away from them. The required form of each is a filter.

The rule's `topologyKey` says what "near" means. It names a node label, and all the nodes with the same value for that
label are one *domain*. With `kubernetes.io/hostname`, each node is a domain of its own. With a zone label, a domain is
a whole zone. Affinity passes a node if its domain has a matching pod. Anti-affinity rejects it in that case.

A Deployment's *replicas* are identical pods with the same labels. So anti-affinity to their own label allows only one
of them in each domain.

## Steps

1. **Do.** Give two nodes a zone label, and run a cache on one. Place replicas with affinity to the cache, by hostname.
   Then place replicas with anti-affinity to each other, first by hostname and then by zone.
2. **Observe** where the replicas went, and the events of those that are Pending.
3. **Expect** all of the first replicas on the cache's node. With anti-affinity, expect one replica on each node, and
   then one in each zone.
4. **Teardown** deletes the pods, and removes the labels.

## Write down

How many replicas each topology key allowed, and which key you would use to survive the loss of a zone.
"""

from labctl.lab import HOSTNAME, Ask, Checks, Lab, Node, Object, Record, Vary, deployment, pod, questions

CLAIM = "Pod affinity and anti-affinity apply to domains, and the topology key decides which nodes form one."
PART = "filters"
POSITION = 1
TOPOLOGY = "workhorse"
ZONE = "lesson/zone"  # not the standard key, so that a real cluster's zones are left alone


def numbers(vary: Vary) -> tuple[int, int, str]:
    return vary("order", 1, (1, -1)), vary("replicas", 3, range(3, 9)), vary("second zone", "north", ("north", "south"))


def do(lab: Lab) -> None:
    order, replicas, second_zone = numbers(lab.vary)
    nodes = lab.pick(2)[::order]
    lab.note("nodes", [node.name for node in nodes])
    for node, zone in zip(nodes, ("north", second_zone), strict=True):
        lab.label(node, {ZONE: zone})

    lab.place("cache", pod("cache", on=nodes[:1]))
    lab.place("near the cache", _with_rule("web", replicas, nodes, "podAffinity", "cache", HOSTNAME))
    ask_about_affinity(lab)
    lab.place("apart by hostname", _with_rule("by-host", replicas, nodes, "podAntiAffinity", "by-host", HOSTNAME))
    ask_about_hostnames(lab)
    lab.place("apart by zone", _with_rule("by-zone", replicas, nodes, "podAntiAffinity", "by-zone", ZONE))
    ask_about_zones(lab)


def _with_rule(name: str, replicas: int, nodes: list[Node], kind: str, app: str, key: str) -> Object:
    """Return a Deployment with a required rule of this `kind` about the pods that have the label `app`."""
    made = deployment(name, replicas, on=nodes)
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    made["spec"]["template"]["spec"]["affinity"][kind] = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    return made


def _zones(seen: Record) -> int:
    return len({"north", seen.facts["second zone"]})


@questions()
def ask_about_affinity(seen: Record, ask: Ask) -> None:
    (home, other), replicas = seen.facts["nodes"], seen.facts["replicas"]
    text = (
        f"Pod cache runs on {home}. {replicas} replicas may use {home} or {other}, and have a required affinity to the "
        f"cache, with the hostname as topologyKey. How many go to {home}?"
    )
    wrong = dict.fromkeys(range(replicas), f"Node {other} is a different domain, with no cache, so it is rejected.")
    wrong[1] = "Affinity sets no limit on the pods in a domain."
    placed = seen.placements["near the cache"].counts.get(home, 0)
    ask.count("affinity", text, placed, of=replicas, why="Only the cache's node passes the filter.", wrong=wrong)


@questions()
def ask_about_hostnames(seen: Record, ask: Ask) -> None:
    replicas = seen.facts["replicas"]
    text = (
        f"{replicas} replicas may use the same two nodes, and have a required anti-affinity to each other, with the "
        "hostname as topologyKey. How many stay Pending?"
    )
    wrong = {
        0: "A required rule is a filter, so replicas do not share a node when the nodes run out.",
        2: "That is how many are placed.",
        replicas - 1: "With the hostname as key, the two nodes are two domains.",
    }
    pending, why = (
        len(seen.placements["apart by hostname"].pending),
        f"Each node takes one. That leaves {replicas} - 2.",
    )
    ask.count("anti-affinity by hostname", text, pending, of=replicas, why=why, wrong=wrong)


@questions()
def ask_about_zones(seen: Record, ask: Ask) -> None:
    (first, second), replicas = seen.facts["nodes"], seen.facts["replicas"]
    text = (
        f"Node {first} has the label {ZONE}=north, and {second} has {ZONE}={seen.facts['second zone']}. Another "
        f"{replicas} replicas avoid only each other, with {ZONE} as topologyKey. How many are placed?"
    )
    wrong = {1: "The nodes have different values, so they are two domains.", 2: "The two nodes are one domain."}
    why = "Each zone takes one replica."
    ask.count("anti-affinity by zone", text, seen.placements["apart by zone"].placed, of=replicas, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    rows = [(label, placement.summary) for label, placement in lab.record.placements.items()]
    lab.show.table("Where the pods went", ["pods", "result"], rows)
    lab.show.refusals("Why some are Pending", "apart by hostname", "apart by zone")


def expect(seen: Record, check: Checks) -> None:
    nodes, placed = seen.facts["nodes"], seen.placements
    check.equal("affinity: all are with the cache", placed["near the cache"].counts, {nodes[0]: seen.facts["replicas"]})
    check.equal("by hostname: one on each node", placed["apart by hostname"].counts, dict.fromkeys(nodes, 1))
    check.equal("by zone: one in each zone", placed["apart by zone"].placed, _zones(seen))
    for label in ("apart by hostname", "apart by zone"):
        check.real(f"{label}: placed and pending", [placed[label].placed, len(placed[label].pending)])
    reasons = {reason for each in placed["apart by zone"].pending for reason in each.reasons if "anti-" in reason}
    check.real("the reason", sorted(reasons), wording=True)
