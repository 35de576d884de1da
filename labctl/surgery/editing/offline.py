"""Planning a change from local copies of the manifest and the config file, without connecting to a host."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from labctl.common.errors import InputError
from labctl.common.writing import OutputKind
from labctl.kube.component import startup
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.component.staticpod import StaticPod, read_static_pod
from labctl.kube.config import loader
from labctl.kube.encoding import documents
from labctl.kube.versions import releases
from labctl.surgery.editing import moves
from labctl.surgery.editing.editable import config_place, editable
from labctl.surgery.editing.plan import FileEdit, Plan, SettingsChange, has_loaded, plan_scheduler
from labctl.targets.base import MANIFESTS

_CONFIG_NAME, _MANIFEST_NAME = "sched-config.yaml", f"{SCHEDULER}.yaml"


def plan_files(
    source: str, manifest: bytes, change: SettingsChange, kube_version: str | None, *, to_write: bool = False
) -> tuple[Plan, dict[str, bytes]]:
    """Return the plan, and the resulting config and manifest by file name.

    If the manifest names a config file, `change.config` is taken to be the copy of that file. Without that copy the
    plan is only a preview, which is refused if the files are `to_write`.
    """
    pod = editable(manifest, source, SCHEDULER)
    release = _release(pod, kube_version)
    with startup.blaming(source):
        place = config_place(pod)
    notes, existing, not_given = [], None, place.named and change.config is None
    if pod.stock_minor not in (None, release.minor) and _release(pod, None).proved:
        notes.append(
            f"the image is of 1.{pod.stock_minor}, and labctl checked the result with its model of {release.name}"
        )
    if not_given and to_write:
        raise InputError(
            f"{source}: the scheduler reads {place.host_path}, and a config planned without that file would lose its"
            " settings. Nothing was written.\nPass a copy of the file with --config."
        )
    if not_given:
        existing = _minimal_config(pod, f"{source}: the scheduler reads {place.host_path}")
        notes.append(
            f"the scheduler reads {place.host_path}, which was not given, so this plan starts from an empty config."
            " Pass a copy of the file with --config to see its real edits"
        )
    elif place.named:
        existing, change = change.config, replace(change, config=None)
    plan = plan_scheduler(source, manifest, {place.host_path: existing}.get, change, release, even_if_in_effect=True)
    after = {source: manifest, place.host_path: existing or b""} | {edit.path: edit.after for edit in plan.edits}
    if not_given:
        others = [edit for edit in plan.edits if edit.path == source]
        plan = replace(plan, edits=[FileEdit(place.host_path, None, after[place.host_path]), *others])
    files = {_CONFIG_NAME: after[place.host_path], _MANIFEST_NAME: after[source]}
    return replace(plan, warnings=notes + plan.warnings), files


def write(folder: Path, files: Mapping[str, bytes], inputs: Sequence[Path]) -> list[Path]:
    paths = [folder / name for name in files]
    if folder.resolve() == Path(MANIFESTS).resolve():
        raise InputError(f"--out {folder}: the kubelet runs what is in that folder. Use `labctl scheduler apply`")
    for path in paths:
        _PLANNED.check(path, inputs)
    _PLANNED.write_all({path: files[path.name] for path in paths})
    return paths


def _is_planned(path: Path) -> bool:
    """Whether the file is one of a pair that labctl wrote: the manifest's revision is then a hash of the config."""
    try:
        pod = read_static_pod(path.with_name(_MANIFEST_NAME).read_bytes(), _MANIFEST_NAME)
        return pod.revision is not None and has_loaded(pod, path.with_name(_CONFIG_NAME).read_bytes())
    except (OSError, InputError):
        return False


_PLANNED = OutputKind("part of an unedited plan", _is_planned, private=True)  # an extender's config can hold a key


def _release(pod: StaticPod, kube_version: str | None) -> releases.Release:
    if kube_version is None and pod.stock_minor:
        return releases.nearest(f"1.{pod.stock_minor}")
    return releases.named(kube_version)


def _minimal_config(pod: StaticPod, situation: str) -> bytes:
    """Return the smallest config that could work, for use when the manifest's own config file was not given."""
    document = moves.with_kubeconfig(loader.EMPTY, pod)
    if document == loader.EMPTY and not any(word.startswith("--master") for word in pod.args):
        raise InputError(f"{situation}, and only that file names its kubeconfig. Pass a copy of it with --config")
    return documents.dump(document).encode()
