"""Finds the fields that Helm 3 may remove although someone else owns them.

Helm 3 removes whatever its last manifest had and its new one lacks. That manifest is in a Secret, which labctl does not
read, and `managedFields` no longer lists Helm for a field once another tool has changed its value.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from labctl.cluster.controllers import base
from labctl.cluster.files import field_trees, merge, ownership, template_diff
from labctl.cluster.files.field_trees import Path
from labctl.cluster.files.uncertain import Alternative, listed
from labctl.kube.objects.kinds import Object, is_stored
from labctl.kube.objects.redact import redact_template


def of(stored: Object, written: Object, revisions_of: Callable[[Object], list[Object]]) -> Alternative | None:
    """Return the update in which Helm 3 also removes the fields that its chart may have had, if there are any."""
    if is_stored(written) or not (is_stored(stored) and base.template_in(stored) and base.template_in(written)):
        return None
    if (owned := ownership.of(stored)).tool != "helm" or owned.guessed:
        return None
    merged, given = merge.merged_spec(stored, written, owned), _values(written["spec"]["template"])
    kept = [path for path in _values(merged["template"]) if path not in given]
    history = [_values(base.template_in(each)) for each in revisions_of(stored)] if kept else []
    paths = [path for path in kept if not _was_added(path, history)]
    if merged.get("replicas", 1) > 1 and "replicas" not in written["spec"]:
        paths.append(("spec", "replicas"))
    if not paths:
        return None
    others = owned.others
    for path in paths:
        others = _without(others, field_trees.tree_of(stored), path)
    why = f"another tool owns {listed(paths)}, but Helm 3 removes that if the chart had it before"
    return Alternative(why, written, replace(owned, others=others))


def _values(template: Object) -> dict[Path, Any]:
    """Return the values in a template's spec that a snapshot shows. They include all that affects placement."""
    spec = template_diff.normal(redact_template(template)).get("spec", {})
    return dict(field_trees.leaves(field_trees.tree_of(spec), ("spec", "template", "spec")))


def _was_added(path: Path, history: list[dict[Path, Any]]) -> bool:
    """Whether the revisions show that a field came later and has had only one value, so that no tool took it over."""
    values = [each[path] for each in history if path in each]
    return len(values) < len(history) and all(value == values[0] for value in values)


def _without(fields: Any, tree: Any, path: Path) -> Any:
    """Return a set of the fields of `tree`, without one path."""
    if not (path and fields and isinstance(tree, dict)):
        return None
    below = fields if isinstance(fields, dict) else dict.fromkeys(tree, True)
    rest = below | {path[0]: _without(below.get(path[0]), tree.get(path[0]), path[1:])}
    return {name: each for name, each in rest.items() if each}
