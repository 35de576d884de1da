"""What labctl has inferred about the controllers in a dump, from their pods and statuses.

Stored objects (`sim` state and snapshots) carry these facts as annotations, which only this module reads and writes.
"""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from labctl.common.errors import ApiError
from labctl.kube.objects.fields import FieldError
from labctl.kube.objects.kinds import Object, Ref, amended, ref_of

_ASSUMED, _REFUSAL, _INJECTED = _ANNOTATIONS = "labctl/inferred", "labctl/refused", "labctl/injected"


class Inference(Struct, frozen=True):
    """What was inferred about one controller."""

    assumed: bool = False  # the dump lacks the controller, so labctl built it from its pods or ReplicaSets
    refusal: str = ""  # the real API server's message when it refuses the controller's pods for a cause not in the dump
    injected: dict[str, list[Object]] = {}  # the containers and tolerations that admission adds, by field of the pod

    def admit(self, pod: Object) -> Object:
        """Return a new pod of the controller as the real cluster's admission would leave it, or raise its refusal."""
        if self.refusal:
            raise ApiError(403, self.refusal)
        for field, injected in self.injected.items():
            own = pod["spec"].get(field) or []
            present = [each.get("name", each) for each in own]  # a toleration has no name
            pod = amended(pod, spec={field: own + [each for each in injected if each.get("name", each) not in present]})
        return pod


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
