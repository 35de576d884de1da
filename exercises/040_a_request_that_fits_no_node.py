"""Challenge: Pending on an empty cluster

A team has deployed a small service, and none of its pods has started. The nodes are almost idle, so the team has asked
you for larger ones. Find out what the pods really ask for, and get them running on the nodes that you have.

## Steps

1. **Do.** Create a Deployment whose pods request far more than their author meant them to, and fix it.
2. **Observe** the scheduler's reason before the fix.
3. **Expect** the pods to be refused for a resource, and to run after the fix.
"""

from labctl.lab import Checks, Lab, Object, Record, container, deployment

CLAIM = "The scheduler counts what a pod requests, including a wrong unit, an init container and a limit on its own."
PART = "challenges"
TOPOLOGY = "workhorse"
FAULTS = {
    "cpu unit": "A CPU amount with no unit means whole cores. Thousandths of a core need an m.",
    "memory unit": "Look at the unit of the memory request. 1Gi is 1024Mi.",
    "init container": "A pod requests at least as much as its largest init container.",
    "limit": "A container with a limit and no request for a resource is given a request equal to the limit.",
}


def _web(replicas: int, app: Object, setup: Object) -> Object:
    init = container("setup", resources=setup, args=["-v"])  # With -v, pause prints its version and exits.
    return deployment("web", replicas, containers=[container("app", resources=app)], initContainers=[init])


def do(lab: Lab) -> None:
    fault, replicas = lab.vary("fault", "cpu unit", FAULTS), lab.vary("replicas", 3, (2, 3, 4))
    cpu, memory = lab.vary("cpu", 100, range(80, 130, 10)), lab.vary("memory", 96, (64, 96, 128))
    lab.pick(1, cpu=(replicas + 1) * cpu, memory=(replicas + 1) * memory)
    small = all(node.cpu < cpu * 1000 and node.memory < memory * 1024 for node in lab.nodes())
    lab.need(small, f"nodes with less than {cpu} CPUs and {memory} GiB of memory")
    app, setup = {"requests": {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}}, {"requests": {"cpu": "10m"}}
    too_much = f"{max(node.cpu for node in lab.nodes()) // 1000 + 2}"
    broken = {
        "cpu unit": ({"requests": {"cpu": f"{cpu}", "memory": f"{memory}Mi"}}, setup),
        "memory unit": ({"requests": {"cpu": f"{cpu}m", "memory": f"{memory}Gi"}}, setup),
        "init container": (app, {"requests": {"cpu": too_much}}),
        "limit": ({"requests": {"memory": f"{memory}Mi"}, "limits": {"cpu": too_much}}, setup),
    }
    web = _web(replicas, *broken[fault])
    lab.challenge(
        f"Get the {replicas} replicas of the Deployment web running.",
        [web],
        rules={
            f"The container app must request at least {cpu}m of CPU and {memory}Mi of memory.": lambda now: (
                now.requested(web, "app").cpu >= cpu and now.requested(web, "app").memory >= memory
            ),
            "Keep the init container.": lambda now: now.spec(web).get("initContainers"),
        },
        hints=[
            "The scheduler's message names a resource. Compare the pod's requests for it with the nodes.",
            FAULTS[fault],
        ],
        solution=[_web(replicas, app, setup)],
    )


def observe(lab: Lab) -> None:
    lab.show.text("The cause", FAULTS[lab.record.facts["fault"]])


def expect(seen: Record, check: Checks) -> None:
    assert seen.challenge
    check.real("why the pods were Pending", seen.challenge.reasons, topology=True)
