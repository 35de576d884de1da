"""Full of promises

`Insufficient cpu` on a node whose CPU is idle is not a bug. The scheduler never looks at actual usage. It adds up what
the pods on a node have *requested*, and rejects the node if the new pod would take that sum past the node's
*allocatable* amount, which is what it offers to pods. The pods in this exercise run `pause`, which does nothing at all,
and they will still fill a node.

A pod's request is not always the sum of its containers' requests. Init containers run one at a time, and finish before
the app containers start. So the pod requests whichever is larger: its largest init container, or the sum of its app
containers. A *sidecar* is an init container with `restartPolicy: Always`. It keeps running, so its request is added to
the app containers'. A container that sets a limit but no request is given a request equal to that limit.

## Steps

1. **Do.** Create more replicas of a pod than one node can hold. Repeat that with an init container that requests more
   than the app, and then with that container as a sidecar. Each time, work out how many fit before you look.
2. **Observe** how many were placed, and the scheduler's message for the others.
3. **Expect** the node's free CPU divided by the pod's request, rounded down. `labctl learn 007` marks your answers.
4. **Teardown** deletes the pods.

## Write down

The rule for a pod's request, and the three counts.
"""

from labctl.lab import Ask, Checks, Lab, Object, Record, Vary, container, deployment, questions

CLAIM = "An idle node can be too full for a pod, because the scheduler counts requests and not actual usage."
PART = "first steps"
POSITION = 2
TOPOLOGY = "pair"
ROOM, APP, HELPER = 6, 2, 3  # The node's free CPU is ROOM units. The app and the helper request APP and HELPER.


def numbers(vary: Vary) -> tuple[int, int, int, int]:
    room, app = vary("room", ROOM, (16, 20, 25, 40)), vary("app", APP, (2, 3, 4, 5))
    helper = vary("helper", HELPER, range(app + 1, app + 6))
    return room, app, helper, vary("replicas", 4, range(room // app + 2, room // app + 5))


def do(lab: Lab) -> None:
    (node,) = lab.pick(1, cpu=120)
    room, app, helper, replicas = numbers(lab.vary)
    unit = lab.note("unit", lab.note("free", node.free_cpu) // room)

    def place(label: str, *helpers: Object) -> None:
        if lab.record.placements:
            lab.clear()
        lab.place(label, deployment(label, replicas, cpu=app * unit, on=[node], initContainers=list(helpers)))

    place("plain")
    ask_about_plain_pods(lab)
    place("init", container("setup", cpu=helper * unit))
    ask_about_the_init_container(lab)
    if lab.minor >= 29:
        place("sidecar", container("proxy", cpu=helper * unit, restartPolicy="Always"))
        ask_about_the_sidecar(lab)


@questions(in_every_version=True)
def ask_about_plain_pods(seen: Record, ask: Ask) -> None:
    free, app, _ = _sizes(seen)
    wrong = {seen.facts["replicas"]: "The pods use no CPU, but their requests still count."}
    _ask(seen, ask, "plain", f"The node has {free}m of CPU free, and each replica requests {app}m.", f"{app}m", wrong)


@questions(in_every_version=True)
def ask_about_the_init_container(seen: Record, ask: Ask) -> None:
    free, app, helper = _sizes(seen)
    scene = (
        f"The node has {free}m free again. Each replica's app still requests {app}m, and it now also has "
        f"an init container that requests {helper}m."
    )
    wrong = {
        _fit(seen, "plain"): "The init container counts too, even after it has finished.",
        _fit(seen, "sidecar"): "The two requests are not added, because the containers never run at the same time.",
    }
    _ask(seen, ask, "init", scene, f"max({app}m, {helper}m)", wrong)


@questions(in_every_version=True)
def ask_about_the_sidecar(seen: Record, ask: Ask) -> None:
    if "sidecar" in seen.placements:
        free, app, helper = _sizes(seen)
        scene = f"The node has {free}m free again. The init container ({helper}m) is now a sidecar of the app ({app}m)."
        wrong = dict.fromkeys((_fit(seen, "plain"), _fit(seen, "init")), "A sidecar keeps running, so both count.")
        _ask(seen, ask, "sidecar", scene, f"({app}m + {helper}m)", wrong)


def _ask(seen: Record, ask: Ask, label: str, scene: str, request: str, wrong: dict[int, str]) -> None:
    placed, replicas = seen.placements[label].placed, seen.facts["replicas"]
    wrong = {placed + 1: "What is left is too little for one more pod."} | wrong
    why = f"{seen.facts['free']}m ÷ {request}, rounded down."
    ask.count(label, f"{scene} How many of {replicas} replicas fit?", placed, of=replicas, why=why, wrong=wrong)


def _sizes(seen: Record) -> tuple[int, int, int]:
    """Return the node's free CPU, the app's request and the helper's request."""
    return seen.facts["free"], _request(seen, "plain"), _request(seen, "init")


def observe(lab: Lab) -> None:
    seen = lab.record
    free = f"{seen.facts['free']}m"
    rows = [
        (name, free, f"{_request(seen, name)}m", _fit(seen, name), it.placed) for name, it in seen.placements.items()
    ]
    lab.show.table("How many replicas fit", ["pod", "free", "request", "by division", "placed"], rows)
    lab.show.refusals("Why the other replicas are Pending", *seen.placements)
    if any("affinity/selector" in str(pod.message) for each in seen.placements.values() for pod in each.pending):
        lab.show.text(
            'Why "node affinity/selector"?',
            "An event counts every node of the cluster. labctl keeps pods to the nodes that an exercise is about, "
            "with a node affinity, so the other nodes give this reason.",
        )
    counts = ", ".join(f"{each.placed} {label}" for label, each in seen.placements.items())
    lab.show.finding(f"Pods that use no CPU filled {free} with their requests. Replicas placed: {counts}.")


def expect(seen: Record, check: Checks) -> None:
    for label, placement in seen.placements.items():
        check.equal(f"{label}: as many fit as the division says", placement.placed, _fit(seen, label))
        check.real(f"{label}: placed and pending", [placement.placed, len(placement.pending)])
        lacking = {reason for pod in placement.pending for reason in pod.reasons if reason.startswith("Insufficient")}
        check.real(f"{label}: the reason", sorted(lacking), wording=True)
    if "sidecar" not in seen.placements:
        check.skip("sidecar: as many fit as the division says", f"{seen.version} has no sidecar containers")


def _request(seen: Record, label: str) -> int:
    app, helper = seen.facts.get("app", APP), seen.facts.get("helper", HELPER)
    return int({"plain": app, "init": max(app, helper), "sidecar": app + helper}[label] * seen.facts["unit"])


def _fit(seen: Record, label: str) -> int:
    return int(seen.facts["free"] // _request(seen, label))
