"""A node stops answering

When a kubelet has not reported for 40 to 50 seconds, the node lifecycle controller gives its node two taints with the
key `node.kubernetes.io/unreachable`: `NoSchedule` and `NoExecute`. Here labctl adds them to a fake node.

A toleration with `tolerationSeconds` delays a `NoExecute` eviction by that long. A pod that does not set one for this
taint is given 300 seconds when it is created.

An evicted pod is only marked for deletion. It stays *Terminating* until its kubelet confirms that the containers have
stopped, which an unreachable kubelet cannot do. The scheduler never moves a pod, so what happens next is up to the
pod's controller:

- A **Deployment** does not count Terminating pods. It creates new ones, with new names.
- A **StatefulSet** gives each pod a fixed name, such as `db-0`, and allows only one pod with that name, because two
  copies could damage its data. It cannot create the new pod until the old one is gone.

## Steps

1. **Do.** Run a Deployment and a StatefulSet on one node, both with a short `tolerationSeconds`, and a pod with the
   default. Make the node unreachable, and wait for the evictions. Then let the node answer again.
2. **Observe** each workload's pods while the node is unreachable, and after it is back.
3. **Expect** the Deployment's pods to be replaced on the other node, while the old ones are still Terminating. Expect
   the StatefulSet's pods to be replaced only when the node is back, and the pod with the default not to be evicted.
4. **Teardown** removes the taints, and deletes the workloads.

## Write down

How long a Deployment's pod is down by default when its node fails. What you must be sure of before you force-delete a
StatefulSet's pod on a node that never comes back.
"""

from labctl.lab import Ask, Checks, Lab, Node, Object, Record, Vary, deployment, pod, questions

CLAIM = "When a node is unreachable, a Deployment's pods are replaced after tolerationSeconds. A StatefulSet's are not."
PART = "queues and time"
POSITION = 5
TOPOLOGY = "workhorse"
CHECK_PREDICTIONS = True
UNREACHABLE = "node.kubernetes.io/unreachable"
STAGES = ("unreachable", "back")


def numbers(vary: Vary) -> tuple[int, int, int]:
    return vary("seconds", 3, range(2, 8)), vary("web", 2, range(2, 6)), vary("db", 1, range(1, 4))


def do(lab: Lab) -> None:
    lab.need_made_up_nodes()
    lab.need(lab.evicts_for_taints, "sim, or local with 1.33 or later")
    seconds, web_replicas, db_replicas = numbers(lab.vary)
    lost, spare = nodes = lab.pick(2)
    lab.note("nodes", {"lost": lost.name, "spare": spare.name})
    web, db = _impatient("web", web_replicas, nodes, seconds), _impatient("db", db_replicas, nodes, seconds)
    db["kind"], db["spec"]["serviceName"] = "StatefulSet", "db"

    lab.taint(spare, "lesson", "028")  # so that every pod starts on the other node
    patient = lab.ready(lab.create(pod("patient", on=nodes, terminationGracePeriodSeconds=1)))
    given = [each.get("tolerationSeconds") for each in patient["spec"]["tolerations"] if each["key"] == UNREACHABLE]
    lab.note("default seconds", given)
    lab.place("web", web)
    lab.create(db)

    def running() -> list[Object]:
        found = [*lab.pods_of(web), *lab.pods_of(db)]
        return [each for each in found if each["status"]["phase"] == "Running" and not _is_terminating(each)]

    lab.wait_until("the pods to start", lambda: len(running()) == web_replicas + db_replicas)
    old = {each["metadata"]["uid"] for each in running()}
    lab.untaint(spare, "lesson")

    def settle(stage: str, new_pods: int) -> None:
        """Wait until the old pods are evicted and this many new ones run, and note each workload's pods."""

        def is_settled() -> bool:
            now = {each["metadata"]["uid"] for each in running()}
            return now.isdisjoint(old) and len(now) >= new_pods

        lab.wait_until("the controllers", is_settled)
        lab.pause(2, "any further change")
        found = {"web": lab.pods_of(web), "db": lab.pods_of(db), "patient": list(filter(None, [lab.get(patient)]))}
        lab.note(stage, {name: _states(pods, old | {patient["metadata"]["uid"]}) for name, pods in found.items()})

    for effect in ("NoSchedule", "NoExecute"):
        lab.taint(lost, UNREACHABLE, "", effect)
    settle("unreachable", web_replicas)
    ask_about_the_evictions(lab)
    lab.untaint(lost, UNREACHABLE)
    settle("back", web_replicas + db_replicas)
    ask_about_the_return(lab)


def _impatient(name: str, replicas: int, nodes: list[Node], seconds: int) -> Object:
    # A pod with no grace period would be removed at once, without waiting for its kubelet.
    made = deployment(name, replicas, on=nodes, terminationGracePeriodSeconds=1)
    toleration = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}
    made["spec"]["template"]["spec"]["tolerations"].append(toleration)
    return made


def _is_terminating(found: Object) -> bool:
    return bool(found["metadata"].get("deletionTimestamp"))


def _states(pods: list[Object], old: set[str]) -> dict[str, int]:
    states = ["terminating" if _is_terminating(it) else "old" if it["metadata"]["uid"] in old else "new" for it in pods]
    return {state: states.count(state) for state in ("old", "terminating", "new")}


@questions()
def ask_about_the_evictions(seen: Record, ask: Ask) -> None:
    seconds, web, db, now = (seen.facts[name] for name in ("seconds", "web", "db", "unreachable"))
    text = (
        f"Deployment web has {web} pods on {seen.facts['nodes']['lost']}, with tolerationSeconds: {seconds}. That node "
        f"gets the unreachable taints, and another node is free. After about {seconds + 2} s, how many of web's pods "
        "does `kubectl get pods` list, in any state?"
    )
    wrong = {web: "The old pods are still listed, as Terminating, beside their replacements."}
    why = f"{web} old pods that no kubelet can finish deleting, and {web} new ones."
    ask.count("Deployment", text, sum(now["web"].values()), why=why, wrong=wrong)
    text = f"StatefulSet db has replicas: {db}, on that node with the same toleration. How many new pods has it made?"
    wrong = {db: "The old pods still have the names, and may still be running."}
    ask.count("StatefulSet", text, now["db"]["new"], of=db, why="It waits until the old pods are gone.", wrong=wrong)
    text = "Pod patient is on that node too, and its manifest does not mention the taint. Has it been evicted yet?"
    why = "It was given a toleration for 300 seconds when it was created."
    ask.yes_or_no("default", text, not now["patient"]["old"], why=why)


@questions()
def ask_about_the_return(seen: Record, ask: Ask) -> None:
    db = seen.facts["db"]
    text = "The node answers again, and its taints are removed. How many new pods does db have a little later?"
    why = "The kubelet finishes deleting the old pods, which frees their names."
    wrong = {0: "An eviction cannot be undone, so the old pods do not carry on."}
    ask.count("node back", text, seen.facts["back"]["db"]["new"], of=db, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    facts = lab.record.facts
    rows = [(stage, name, *states.values()) for stage in STAGES for name, states in facts[stage].items()]
    lab.show.table("Each workload's pods", ["the node is", "workload", "old", "Terminating", "new"], rows)


def expect(seen: Record, check: Checks) -> None:
    web, db = seen.facts["web"], seen.facts["db"]
    during, after = ({name: list(states.values()) for name, states in seen.facts[stage].items()} for stage in STAGES)
    check.equal("the Deployment's pods are replaced, and stay Terminating", during["web"], [0, web, web])
    check.equal("the StatefulSet's pods are not replaced", during["db"], [0, db, 0])
    check.equal("the pod with the default toleration stays", during["patient"], [1, 0, 0])
    check.equal("with the node back, only new pods are left", [after["web"], after["db"]], [[0, 0, web], [0, 0, db]])
    check.real("the default tolerationSeconds", seen.facts["default seconds"])
    for stage in STAGES:
        check.real(f"{stage}: the pods", seen.facts[stage])


def teardown(lab: Lab) -> None:
    # If the run was interrupted, the pods can be deleted only once their node answers again.
    for node in lab.nodes() if lab.evicts_for_taints else ():
        if not node.usable:
            lab.untaint(node, UNREACHABLE)
    lab.clear()
