"""Changing nodes' labels, taints and cordons so that each can be undone, even if others edit the node meanwhile."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from labctl.common.errors import ApiError, InputError, NotOurs, TargetError
from labctl.common.progress import Progress
from labctl.kube.objects.kinds import Object
from labctl.surgery import topology_labels
from labctl.surgery.journal.entries import Setting, is_ours, overwritten
from labctl.surgery.journal.store import JournalStore
from labctl.targets.base import Api, Target

LABEL, TAINT, CORDON = "label ", "taint ", "cordon"
ATTEMPTS = 8
# On the user's cluster, this annotation lists what labctl has added to a node, in case the journal is lost.
ADDED = "labctl/added"

Settings = dict[str, Any]  # a node's labels, taints and cordon, by prefixed key; a value of None removes the entry


def change(
    target: Target,
    store: JournalStore,
    name: str,
    labels: Mapping[str, str | None],
    add_taints: Sequence[Object],
    remove_taints: Sequence[str],
    unschedulable: bool | None,
    preview: Callable[[Object], None],
) -> None:
    """Record a node's change in the journal, and then make it.

    On the user's cluster, their own values are never replaced.
    """
    if not target.disposable and any(taint["effect"] == "NoExecute" for taint in add_taints):
        raise InputError(f"A NoExecute taint on {name} would evict pods that labctl did not make.")

    def decide(now: Settings) -> Settings:
        wanted: Settings = {LABEL + key: value for key, value in labels.items()}
        wanted |= {key: None for key, taint in now.items() if key.startswith(TAINT) and taint["key"] in remove_taints}
        wanted |= {_taint_key(taint): _bare(taint) for taint in add_taints if not _has_taint(now, taint)}
        if unschedulable is not None:
            wanted[CORDON] = unschedulable or None
        _record(store, name, now, wanted, may_replace=target.disposable)
        return now | wanted

    def added() -> str | None:
        settings = store.journal.nodes.get(name, {})
        values = {key: each.ours[-1] for key, each in settings.items() if each.before is None and each.ours[-1]}
        return msgspec.json.encode(values).decode() if values and not target.disposable else None

    if node := target.api.get("Node", name):
        recover(store, [node])
        preview(_with_settings(node, decide(_settings(node))))
    if not _update(target.api, name, decide, added):
        raise TargetError(f"There is no node {name}.")


def adopt(target: Target, store: JournalStore, before: Sequence[Object], name: str, keys: Sequence[str]) -> list[str]:
    """Record a learner's changes to nodes in the journal, and return the names of the changed nodes.

    Only cordons, and labels and taints with these keys, count. On the user's cluster, a node other than `name` counts
    only for a new label or taint, which is taken to be the learner's typing mistake.
    """
    earlier = {node["metadata"]["name"]: _settings(node) for node in before}
    changed = []
    for node in target.api.list("Node"):
        now, at = _settings(node), node["metadata"]["name"]
        then = earlier.get(at, now)
        theirs = {
            key: _bare(now.get(key))
            for key in then | now
            if _bare(then.get(key)) != _bare(now.get(key))
            and (key == CORDON or key.partition(" ")[2].partition(":")[0] in keys)
            and (at == name or target.disposable or not (key == CORDON or key in then))
        }
        _record(store, at, then, theirs, may_replace=True)
        changed += [at] * bool(theirs)
    return changed


def edits_by_others(
    before: Sequence[Object], after: Sequence[Object], ours: Mapping[str, Mapping[str, Setting]]
) -> dict[str, dict[str, Setting]]:
    """Return the earlier value of each changed label, taint and cordon that is not in `ours`, by node.

    The taints that Kubernetes derives from a node's conditions and cordon are left out.
    """
    earlier = {node["metadata"]["name"]: _settings(node) for node in before}
    found: dict[str, dict[str, Setting]] = {}
    for node in after:
        now, name = _settings(node), node["metadata"]["name"]
        then = earlier.get(name, now)
        for key in then | now:
            is_theirs = key not in ours.get(name, {}) and not key.startswith(f"{TAINT}node.kubernetes.io/")
            if is_theirs and _bare(then.get(key)) != _bare(now.get(key)):
                found.setdefault(name, {})[key] = Setting(then.get(key))
    return found


def annotated(api: Api) -> list[Object]:
    """Return the nodes whose annotation says that labctl has added something to them."""
    return [node for node in api.list("Node") if _annotation(node)]


def recover(store: JournalStore, nodes: Sequence[Object]) -> None:
    """Record what labctl has added to these nodes, going by their annotation, if the journal has lost them."""
    for node in nodes:
        if (name := node["metadata"]["name"]) not in store.journal.nodes and (text := _annotation(node)):
            added: Settings = {}
            with suppress(msgspec.DecodeError):
                added = msgspec.json.decode(text, type=Settings)
            settings = {key: Setting(None, (value,)) for key, value in added.items()}
            store.record(nodes=store.journal.nodes | {name: settings})


def _annotation(node: Object) -> str | None:
    return (node["metadata"].get("annotations") or {}).get(ADDED)


def undo_changes(api: Api, store: JournalStore, progress: Progress) -> None:
    """Undo all of the journal's changes to nodes, and remove the fake zone labels that pods got from those nodes."""
    for name, settings in store.journal.nodes.items():
        _update(api, name, partial(_undone, settings), annotation=lambda: None)
        fake = {
            key.removeprefix(LABEL): setting
            for key, setting in settings.items()
            if key.removeprefix(LABEL).startswith(topology_labels.PREFIXES) and setting.before is None
        }
        topology_labels.remove_from_pods(api, name, fake, progress)
    store.record(nodes={})


def redo_changes(api: Api, store: JournalStore) -> None:
    """Put back the labels, taints and cordons that labctl set, and that have been removed since."""
    for name, settings in store.journal.nodes.items():
        ours = {key: setting.ours[-1] for key, setting in settings.items() if setting.ours}
        _update(api, name, ours.__or__)


def _record(store: JournalStore, name: str, now: Settings, wanted: Settings, *, may_replace: bool) -> None:
    settings = dict(store.journal.nodes.get(name, {}))
    for key, value in wanted.items():
        if value == now.get(key):
            continue
        if key in now and not (may_replace or is_ours(settings.get(key), now[key])):
            raise NotOurs(f"it would {'remove' if value is None else 'replace'} your {key} on {name}")
        settings[key] = overwritten(settings.get(key), now.get(key), value, [*now, key].index(key))
    if settings:
        store.record(nodes=store.journal.nodes | {name: settings})


def _undone(settings: dict[str, Setting], now: Settings) -> Settings:
    """Return a node's settings with labctl's changes undone. A value that someone else has set since is kept."""
    ours = {key: setting for key, setting in settings.items() if is_ours(setting, _bare(now.get(key)))}
    result = [(key, value) for key, value in now.items() if key not in ours]
    for key, setting in sorted(ours.items(), key=lambda item: item[1].place):
        result.insert(setting.place, (key, setting.before))
    return dict(result)


def _update(
    api: Api, name: str, decide: Callable[[Settings], Settings], annotation: Callable[[], str | None] | None = None
) -> bool:
    """Patch a node to have the settings that `decide` returns. Returns False if the node does not exist.

    `annotation`, if given, returns the new value of the ADDED annotation, which goes in the same patch.

    A patch replaces the whole list of taints, so it carries the resourceVersion and is retried on a conflict.
    """
    for _ in range(ATTEMPTS):
        node = api.get("Node", name)
        if node is None:
            return False
        now = _settings(node)
        wanted = {key: value for key, value in decide(now).items() if value is not None}
        patch = _patch(node, now, wanted)
        if annotation and (text := annotation()) != _annotation(node):
            patch["metadata"]["annotations"] = {ADDED: text}
        try:
            if wanted != now or "annotations" in patch["metadata"]:
                api.patch("Node", name, None, patch)
            return True
        except ApiError as error:
            if error.status != 409:
                raise
    raise TargetError(f"Node {name} kept changing while labctl tried to edit it.")


def _taint_key(taint: Object) -> str:
    return f"{TAINT}{taint['key']}:{taint['effect']}"


def _bare(value: Any) -> Any:
    """Return a taint without `timeAdded` and empty fields, so that taints can be compared.

    Other values pass through.
    """
    if isinstance(value, dict):
        return {name: part for name, part in value.items() if part and name != "timeAdded"}
    return value


def _has_taint(now: Settings, taint: Object) -> bool:
    return bool(_bare(now.get(_taint_key(taint))) == _bare(taint))


def _with_settings(node: Object, settings: Settings) -> Object:
    patch = _patch(node, {}, {key: value for key, value in settings.items() if value is not None})
    return node | {part: node.get(part, {}) | patch[part] for part in patch}


def _settings(node: Object) -> Settings:
    spec = node.get("spec", {})
    settings: Settings = {_taint_key(taint): taint for taint in spec.get("taints") or []}
    settings |= {LABEL + key: value for key, value in (node["metadata"].get("labels") or {}).items()}
    return settings | ({CORDON: True} if spec.get("unschedulable") else {})


def _patch(node: Object, now: Settings, wanted: Settings) -> Object:
    labels = {key.removeprefix(LABEL): wanted.get(key) for key in now | wanted if key.startswith(LABEL)}
    taints = [taint for key, taint in wanted.items() if key.startswith(TAINT)]
    return {
        "metadata": {"resourceVersion": node["metadata"]["resourceVersion"], "labels": labels},
        "spec": {"taints": taints or None, "unschedulable": wanted.get(CORDON)},
    }
