"""The sentences with which a report of `simulate` answers its question, and sums up what happened."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from labctl.analysis.simulate.findings import Finding, Severity
from labctl.analysis.simulate.simulation import Question, Simulation
from labctl.report.analysis import remedies
from labctl.report.analysis.simulate import rolling
from labctl.report.analysis.simulate.problems import LABELS, described, owner_of
from labctl.report.wording import counted, joined, shared_domain, some, spoken


def question(asked: Question) -> str:
    """Return the question as a user would put it."""
    if subject := subject_of(asked):
        return f"What happens in {subject}?"
    return "Where do the pending pods go?"


def answer(result: Simulation) -> str:
    """Return the first line of a report. It tells what happens, whether or not --ignore waives it."""
    asked, harm = result.question, _harm(result, result.findings)
    on_nodes = bool(asked.drain or asked.lose or asked.unreachable)
    subject = subject_of(asked) or "the change"
    if result.verdict == "unknown" or (result.findings and not harm):
        sentence = (
            f"labctl cannot tell whether {subject} {'is harmless' if asked.lose or asked.unreachable else 'succeeds'}"
        )
        return f"{sentence}, and {harm}." if harm else f"{sentence}."
    if (asked.lose or asked.unreachable) and not result.undrained:
        return f"The cluster does not survive {subject}: {harm}." if harm else f"The cluster survives {subject}."
    if result.undrained:
        harm = harm or f"{counted(len(result.undrained), 'pod')} would stay"
        start = rolling.stopped(result.rolling) if result.rolling else f"The drain of {_nodes(asked.drain)} fails"
        return f"{start}: {harm}."
    if harm and on_nodes:
        return f"The {_drain(asked)} of {_nodes(asked.drain)} finishes, but {harm}."
    if harm:
        return f"The {'rollout' if asked.applied else 'change'} fails: {harm}."
    if old := [spoken(name) for name in asked.applied if _keeps_old_pods(result, name)]:
        return f"The change succeeds, but old pods stay in {some(old, 1)}."
    if idle := [spoken(name) for name in asked.applied if _suits_no_node(result, name)]:
        return f"The change succeeds, but no node suits {some(idle, 1)}, so no pod of it runs."
    if result.rolling and (short := {spoken(name) for names in result.rolling.waiting.values() for name in names}):
        return f"T{subject[1:]} succeeds, with fewer pods of {some(sorted(short), 1)} on the way."
    if on_nodes or asked.applied:
        return f"T{subject[1:]} succeeds."
    if earlier := _harm(result, result.earlier_findings):
        return f"Nothing gets worse, but {earlier}, as before."
    if pending := len(result.pods) - result.by_node().total():
        return f"{counted(pending, 'pod')} would stay Pending."
    return placements(result) if result.pods else "Nothing changes: no pod is pending, and none is created."


def placements(result: Simulation) -> str:
    counts, domain = result.by_node(), shared_domain(result.after.nodes)
    placed = f"Placed {counts.total():,} of {counted(len(result.pods), 'pod')}"
    if len(counts) > 4:
        return f"{placed}, on {len(counts):,} of {counted(len(result.after.nodes), 'node')}."
    where = ", ".join(f"{count:,} on {node.removesuffix(domain)}" for node, count in sorted(counts.items()))
    return f"{placed}: {where}."


def events(result: Simulation) -> Iterator[str]:
    """Yield sentences on the result's limits, the changed workloads that have no problem, evictions and placements."""
    if result.cures_cut_off:
        yield remedies.cut_off(result.cures_cut_off)
    if any(each.refused for each in result.findings):
        yield "The rest of the simulation assumes that what is refused has been corrected."
    if result.rolling:
        yield from rolling.progress(result.rolling)
    troubled = {owner_of(result, each) for each in (*result.findings, *result.earlier_findings)}
    if fine := [described(result, name) for name in result.changed if name not in troubled]:
        yield f"Changed: {some(fine, 2)}."
    evicted = defaultdict(list)
    for key, each in result.evicted.items():
        evicted[each.reason].append(key + f" for {each.by}" * (each.reason == "preemption"))
    for reason, keys in evicted.items():
        yield f"{counted(len(keys), 'pod')} evicted ({reason}): {some(keys, 1)}."
    if lost := [f"{key} ({', '.join(volumes)})" for key, volumes in result.lost_data.items()]:
        yield f"emptyDir data is lost in {some(lost, 2)}. kubectl drain refuses without --delete-emptydir-data."
    if result.by_node() and placements(result) != answer(result):
        yield placements(result)
    if not (result.pods or result.findings or subject_of(result.question)):
        yield "To place the running pods again, add --reschedule."


def check(result: Simulation) -> str:
    """Return a sentence on the outcome of --check."""
    if result.verdict == "pass":
        return f"The check passes{', with --ignore' * bool(result.findings)}."
    return "The check fails." if result.verdict == "fail" else "The check does not pass."


def subject_of(asked: Question) -> str:
    """Return what was simulated, such as "the drain of n1", or nothing if no workload or node was acted on."""
    applied = spoken(asked.applied[0]) if len(asked.applied) == 1 else counted(len(asked.applied), "workload")
    parts = [f"the rollout of {applied}"] * bool(asked.applied)
    for word, nodes in ((_drain(asked), asked.drain), ("loss", asked.lose), ("outage", asked.unreachable)):
        parts += [f"the {word} of {_nodes(nodes)}"] * bool(nodes)
    return (
        parts[0]
        if len(parts) == 1
        else joined(parts[bool(asked.applied) :]) + " after the rollout" * bool(asked.applied)
    )


def _drain(asked: Question) -> str:
    return "rolling drain" if asked.rolling else "drain"


def _nodes(given: Sequence[str]) -> str:
    return some([f"the nodes with {each}" if "=" in each else each for each in given], 2)


def _keeps_old_pods(result: Simulation, name: str) -> bool:
    return (workload := result.workloads.get(name)) is not None and workload.updated < workload.running


def _suits_no_node(result: Simulation, name: str) -> bool:
    return name.startswith("DaemonSet/") and name in result.workloads and not result.workloads[name].wanted


def _harm(result: Simulation, findings: Sequence[Finding]) -> str:
    """Sum up the certain findings, as in "Deployment default/db is down and 2 workloads are stuck"."""
    worst: dict[str, Severity] = {}
    for severity in list(Severity)[:-1]:
        for each in findings:
            if each.severity is severity and not each.refused:
                worst.setdefault(owner_of(result, each), severity)
    pods = {each.subject for each in findings if each.objects and each.objects[0].kind == "Pod"}
    parts = []
    for severity in dict.fromkeys(worst.values()):
        names = [name for name in worst if worst[name] is severity]
        nouns = Counter(
            "workload" if name in result.workloads else "pod" if name in pods else "object" for name in names
        )
        who = joined([counted(count, noun) for noun, count in nouns.items()])
        who = f"{who} are" if len(names) > 1 else f"{'the pod ' * (names[0] in pods)}{spoken(names[0])} is"
        parts.append(f"{who} {LABELS[severity].lower()}")
    return joined(parts + ["the API server would refuse at least one object"] * any(each.refused for each in findings))
