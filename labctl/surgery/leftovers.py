"""Describing the changes that remain on a cluster, and a scheduler that is down.

The list of changes is made from journals that are already in memory, so it needs no connection to the cluster.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from shlex import join
from textwrap import indent

from labctl.common.errors import LabError
from labctl.kube.component.descriptor import SCHEDULER
from labctl.surgery.editing.change import hidden
from labctl.surgery.journal.entries import Holding, Journal, Setting
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.nodes import CORDON, LABEL
from labctl.surgery.rollout import manual_recovery
from labctl.targets.base import Component, Target

ObjectNames = Mapping[Holding, Collection[str]]


def changes(target: str, stores: Sequence[JournalStore], names: ObjectNames) -> str:
    """List the changes in each host's journal under the command that removes them. Empty if there are none.

    `names` has the objects' names where they are known. A journal records only their kind and namespace.
    """
    teardown = [line for store in stores for line in _until_teardown(store, names)]
    restore = [line for store in stores for line in _until_restore(store.host.name, store.last_known)]
    groups = {f"labctl teardown --on {target}": teardown, f"labctl teardown --on {target} --restore": restore}
    return "\n".join(
        f"These changes remain on {target}. `{command}` removes them:\n" + indent("\n".join(lines), "  ")
        for command, lines in groups.items()
        if lines
    )


def node_edits(edits: Mapping[str, Mapping[str, Setting]]) -> str:
    """List the commands that undo changes to nodes that labctl did not make."""
    commands = (_undo_on_node(node, key, setting) for node in edits for key, setting in edits[node].items())
    heading = "Nodes were changed by hand, and a teardown leaves that. If the changes are yours, undo them with:"
    return "\n".join([heading, *(f"  {join(['kubectl', *command])}" for command in commands)])


def scheduler_outages(target: Target) -> str:
    """Describe each host whose scheduler is not running, or cannot be checked. Empty if all are running."""
    lines = []
    for host in target.hosts:
        try:
            if (now := host.component(SCHEDULER)).state != "running":
                lines.append(_outage(target.name, host.name, now))
        except LabError:
            lines.append(
                f"labctl could not check whether the scheduler is running on {host.name}. "
                f"Run `labctl status --on {target.name}` when the host can be reached."
            )
    return "\n".join(lines)


def how_to_start_scheduler(target: str) -> str:
    return (
        f"To bring the scheduler back, run `labctl scheduler restore --on {target}`, which puts back any files that "
        f"labctl changed. If its files are right, `labctl scheduler apply --on {target}` restarts it without waiting "
        "for the kubelet's back-off. Its log is in /var/log/pods/kube-system_kube-scheduler-*/ on the host."
    )


def _outage(target: str, host: str, now: Component) -> str:
    state = now.state + (now.cause and f": {hidden(now.cause)}")
    return f"The scheduler is not running on {host} ({state}).\n{how_to_start_scheduler(target)}"


def _until_teardown(store: JournalStore, names: ObjectNames) -> Iterator[str]:
    host, journal = store.host.name, store.last_known
    if change := journal.pending:
        place = manual_recovery.place(store.host)
        yield f"an unfinished change of {change.component} on {host}. To undo it by hand, {place}:"
        yield manual_recovery.commands(store, change.before.files, change.manifest)
    for node, settings in journal.nodes.items():
        for key, setting in settings.items():
            what = "the cordon of" if key == CORDON else f"the {key} on"
            yield f"{what} node {node}. By hand: {join(['kubectl', *_undo_on_node(node, key, setting)])}"
    for holding in journal.holdings:
        where = f" in namespace {holding.namespace}" if holding.namespace else ""
        if holding not in names:
            yield f"the {holding.kind} objects that labctl created{where}"
        elif created := sorted(names[holding]):
            namespace = ["-n", holding.namespace] if holding.namespace else []
            command = join(["kubectl", "delete", "--ignore-not-found", *namespace, holding.kind.lower(), *created])
            yield f"{holding.kind} objects{where}. By hand: {command}"
    for component, ledger in journal.ledgers.items():
        if ledger.settings:
            yield f"the exercise's settings of {component} on {host}: {', '.join(ledger.settings)}"


def _until_restore(host: str, journal: Journal) -> Iterator[str]:
    for ledger in journal.ledgers.values():
        for path, original in ledger.baseline.files.items():
            if ledger.written[path] != original:
                yield f"the {'edited' if original else 'new'} file {host}:{path}"
    yield from (f"the namespace {name}" for name in journal.namespaces)


def _undo_on_node(node: str, key: str, setting: Setting) -> list[str]:
    """Return the arguments of the kubectl command that gives a label, taint or cordon its earlier value."""
    name, before = key.partition(" ")[2], setting.before
    if key == CORDON:
        return ["cordon" if before else "uncordon", node]
    verb = "label" if key.startswith(LABEL) else "taint"
    if before is None:
        return [verb, "node", node, f"{name}-"]
    value = f"{name}={before}" if verb == "label" else f"{before['key']}={before.get('value', '')}:{before['effect']}"
    return [verb, "--overwrite", "node", node, value]
