"""Edits of a static pod's document. Each function returns a new document and leaves its input unchanged."""

from collections.abc import Mapping
from itertools import count

from labctl.kube.component import flags
from labctl.kube.component.staticpod import REVISION, StaticPod
from labctl.kube.objects.kinds import Object

VOLUME = "sched-config"


def with_flags(pod: StaticPod, wanted: Mapping[str, str | None]) -> Object:
    """Return the pod's document with these flags set, or removed for a value of None.

    A flag that was repeated ends up once, at its last position. New flags go at the end.
    """
    container = pod.pod["spec"]["containers"][pod.container]
    command, args = container.get("command") or [], container.get("args") or []
    # Each argument gets a list of its own, so that indexes stay valid while arguments are added and removed.
    slots = [[word] for word in command + args] or [[]]
    given = flags.parse(pod.args)
    added: list[str] = []
    for name, text in wanted.items():
        last = given.last(name)
        if last and given.all(name) == [text]:
            continue
        for at in (at for flag in given if flag.name == name for at in flag.words):
            slots[pod.first_arg + at] = []
        if text is not None:
            word = f"--{name}={text.replace('$', '$$')}"  # the kubelet would expand $(...)
            (slots[pod.first_arg + last.words[0]] if last else added).append(word)
    # After a bare --, a flag would be an argument.
    end = pod.first_arg + (given[-1].words.stop if given else 0)
    slots[max(end - 1, 0)].extend(added)
    lists = {"command": slots[: len(command)], "args": slots[len(command) :]}
    changed = {
        key: [word for slot in part for word in slot] for key, part in lists.items() if container.get(key) or any(part)
    }
    return _with_container(pod.pod, pod.container, changed)


def with_mount(document: Object, container: int, path: str) -> Object:
    """Return the document with a host file mounted read-only at the same path in the container."""
    spec = document["spec"]
    volumes, mounts = spec.get("volumes") or [], spec["containers"][container].get("volumeMounts") or []
    names = (VOLUME if number == 1 else f"{VOLUME}-{number}" for number in count(1))
    name = next(name for name in names if all(volume["name"] != name for volume in volumes))
    # With any type but File, a missing file leaves an empty file or a folder in its place.
    volume = {"hostPath": {"path": path, "type": "File"}, "name": name}
    document = document | {"spec": spec | {"volumes": [*volumes, volume]}}
    mount = {"mountPath": path, "name": name, "readOnly": True}
    return _with_container(document, container, {"volumeMounts": [*mounts, mount]})


def with_revision(document: Object, revision: str) -> Object:
    metadata = document["metadata"]
    return document | {
        "metadata": metadata | {"annotations": (metadata.get("annotations") or {}) | {REVISION: revision}}
    }


def _with_container(document: Object, index: int, fields: Object) -> Object:
    containers = list(document["spec"]["containers"])
    containers[index] = containers[index] | fields
    return document | {"spec": document["spec"] | {"containers": containers}}
