"""Challenge: the release that never arrives

Version 2 of a service was deployed an hour ago. The service is up, and nothing has failed, but every user still gets
version 1. Finish the rollout without taking the service down.

## Steps

1. **Do.** Run one replica on each of some nodes, kept apart by anti-affinity. Start a rollout, and get it to finish.
2. **Observe** the scheduler's reasons before the fix.
3. **Expect** the new pod to be refused for anti-affinity, and every replica to run version 2 after the fix.
"""

from labctl.lab import HOSTNAME, Checks, Lab, Node, Object, Record, container, deployment

CLAIM = "With one pod on every node and required anti-affinity, a rollout must remove an old pod before it adds one."
PART = "challenges"
TOPOLOGY = "workhorse"
# Pairs of maxSurge and maxUnavailable.
STRATEGIES: list[tuple[int | str, int | str]] = [(1, 0), (2, 0), ("100%", 0), ("25%", "25%"), (1, "10%")]
APART = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
CAUSE = (
    "A new pod needs a node without an old pod, and the Deployment may not remove an old pod while maxUnavailable is "
    "0. A percentage in maxUnavailable is rounded down, so it can mean 0 too."
)


def _version(number: int) -> list[Object]:
    return [{"name": "VERSION", "value": str(number)}]


def _web(nodes: list[Node], version: int, surge: int | str, unavailable: int | str) -> Object:
    made = deployment("web", len(nodes), on=nodes, containers=[container("app", env=_version(version))])
    made["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"] = {REQUIRED: [APART]}
    rolling = {"maxSurge": surge, "maxUnavailable": unavailable}
    made["spec"]["strategy"] = {"type": "RollingUpdate", "rollingUpdate": rolling}
    return made


def _is_apart(spec: Object) -> bool:
    terms = spec.get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, [])
    elsewhere = {"namespaces", "namespaceSelector"}  # Either could turn the term away from web's own pods.
    return any(APART.items() <= term.items() and not elsewhere & term.keys() for term in terms)


def _most_unavailable(spec: Object) -> int:
    """Return the number of pods that a Deployment's strategy may take down at once."""
    strategy = spec.get("strategy", {})
    if strategy.get("type") == "Recreate":
        return int(spec["replicas"])
    limit = strategy.get("rollingUpdate", {}).get("maxUnavailable", "25%")
    return limit if isinstance(limit, int) else spec["replicas"] * int(limit.removesuffix("%")) // 100


def do(lab: Lab) -> None:
    usable = sum(node.usable for node in lab.nodes())
    nodes = lab.pick(lab.vary("replicas", 2, (2, 3) if usable > 2 else (2,)))
    strategy = lab.vary("strategy", STRATEGIES[0], STRATEGIES)
    web = _web(nodes, 2, *strategy)
    lab.challenge(
        f"Get the {len(nodes)} replicas of the Deployment web running version 2.",
        [web],
        earlier=[_web(nodes, 1, *strategy)],
        rules={
            "Keep the required anti-affinity.": lambda now: _is_apart(now.spec(web)),
            "Keep VERSION at 2.": lambda now: _version(2)[0] in now.spec(web)["containers"][0].get("env", []),
            "The strategy may take down only one pod at a time.": lambda now: (
                _most_unavailable(now.get(web)["spec"]) <= 1
            ),
        },
        hints=["What does the new pod wait for? And what does the Deployment wait for? Look at its strategy.", CAUSE],
        solution=[_web(nodes, 2, 0, 1)],
    )


def observe(lab: Lab) -> None:
    lab.show.text("The cause", CAUSE)


def expect(seen: Record, check: Checks) -> None:
    assert seen.challenge
    check.real("why the new pod was Pending", seen.challenge.reasons, wording=True, topology=True)
