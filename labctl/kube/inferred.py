"""What labctl has inferred about the controllers in a dump, from their pods and statuses.

Stored objects (`sim` state and snapshots) carry these facts as annotations, which only this module reads and writes.
"""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from labctl.common.errors import ApiError
from labctl.kube.objects.fields import FieldError, merge
from labctl.kube.objects.kinds import Object, Ref, amended, ref_of
from labctl.kube.objects.quantity import milli

_ASSUMED, _REFUSAL, _INJECTED = _ANNOTATIONS = "labctl/inferred", "labctl/refused", "labctl/injected"


class Inference(Struct, frozen=True):
    """What was inferred about one controller."""

    assumed: bool = False  # the dump lacks the controller, so labctl built it from its pods or ReplicaSets
    refusal: str = ""  # the real API server's message when it refuses the controller's pods for a cause not in the dump
    # What admission adds, by field of the pod. Under "resources" are the containers whose requests it raises.
    injected: dict[str, list[Object]] = {}

    def admit(self, pod: Object) -> Object:
        """Return a new pod of the controller as the real cluster's admission would leave it, or raise its refusal."""
        if self.refusal:
            raise ApiError(403, self.refusal)
        for field, injected in self.injected.items():
            pod = amended(pod, spec=_with_injected(pod["spec"], field, injected))
        return pod


def _with_injected(spec: Object, field: str, injected: list[Object]) -> Object:
    """Return the fields of a pod's spec that change when admission adds `injected`."""
    if field == "nodeSelector":
        return {field: {name: value for each in injected for name, value in each.items()} | spec.get(field, {})}
    if field == "resources":
        given = {each.get("name"): each.get("resources", {}) for each in injected}
        return {"containers": [_raised(each, given.get(each.get("name"), {})) for each in spec["containers"]]}
    own = spec.get(field) or []
    present = [each.get("name", each) for each in own]  # a toleration has no name
    return {field: own + [each for each in injected if each.get("name", each) not in present]}


def _raised(container: Object, admitted: Object) -> Object:
    """Return a container with each request and limit that admission sets, where that request is the larger."""
    own = container.get("resources") or {}
    asked = (own.get("limits") or {}) | (own.get("requests") or {})
    larger = [
        name for name, amount in admitted.get("requests", {}).items() if milli(amount) > milli(asked.get(name, 0))
    ]
    parts = {part: {name: admitted.get(part, {}).get(name) for name in larger} for part in ("requests", "limits")}
    return merge(container, {"resources": parts}) if larger else container


_NOTHING = Inference()


class Inferences(dict[Ref | None, Inference]):
    """The inferences about a cluster's controllers. Looking up any other object, or None, gives an empty inference."""

    def __missing__(self, ref: Ref | None) -> Inference:
        return _NOTHING

    def note(self, ref: Ref, **facts: object) -> None:
        """Set some fields of a controller's inference, and keep the others."""
        self[ref] = replace(self[ref], **facts)

    def inherit(self, ref: Ref, source: Ref) -> None:
        """Record that `ref` is a new controller, or a new version of one, that gets the same webhooks as `source`."""
        self[ref] = Inference(injected=self[source].injected)

    def load(self, obj: Object) -> Object:
        """Replace an object's inference with the one in its annotations, and return it without those annotations."""
        annotations = obj["metadata"].get("annotations") or {}
        if annotations.keys().isdisjoint(_ANNOTATIONS):
            if self:
                self.pop(ref_of(obj), None)
            return obj
        try:
            injected = msgspec.json.decode(str(annotations.get(_INJECTED, "{}")), type=dict[str, list[Object]])
        except msgspec.DecodeError as error:
            raise FieldError(f"metadata.annotations[{_INJECTED}]", str(error)) from None
        self[ref_of(obj)] = Inference(_ASSUMED in annotations, str(annotations.get(_REFUSAL, "")), injected)
        others = {name: text for name, text in annotations.items() if name not in _ANNOTATIONS}
        return amended(obj, metadata={"annotations": others or None})

    def annotated(self, obj: Object) -> Object:
        """Return an object with its inference as annotations, ready to be stored. `load` reads it back."""
        if (found := self[ref_of(obj)]) == _NOTHING:
            return obj
        texts = {
            _ASSUMED: "true" if found.assumed else "",
            _REFUSAL: found.refusal,
            _INJECTED: msgspec.json.encode(found.injected).decode() if found.injected else "",
        }
        annotations = (obj["metadata"].get("annotations") or {}) | {name: text for name, text in texts.items() if text}
        return amended(obj, metadata={"annotations": annotations})
