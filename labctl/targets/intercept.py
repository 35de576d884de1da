"""A target whose every host and API call passes through a function: to report the calls, or to make them fail."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from msgspec import Struct

from labctl.kube.objects.kinds import Object
from labctl.targets.base import Target


class Call(Struct, frozen=True):
    place: str  # a host's name, or "api"
    operation: str
    args: tuple[Any, ...]


Around = Callable[[Call, Callable[[], Any]], Any]


def tapped(target: Target, around: Around) -> Target:
    """`around(call, perform)` is to return `perform()`."""
    return cast(Target, _TappedTarget(target, around))


def untapped(target: Target) -> object:
    inner: object = target
    return inner._inner if isinstance(inner, _TappedTarget) else inner


class _Tap:
    def __init__(self, inner: object, place: str, around: Around) -> None:
        self._inner, self._place, self._around = inner, place, around

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._inner, name)
        if not callable(member):
            return member
        return lambda *args, **named: self._around(Call(self._place, name, args), partial(member, *args, **named))


class _TappedTarget:
    def __init__(self, inner: Target, around: Around) -> None:
        self._inner, self._around = inner, around
        self.api = _Tap(inner.api, "api", around)

    @property
    def hosts(self) -> list[_Tap]:
        return [_Tap(host, host.name, self._around) for host in self._inner.hosts]

    def set_nodes(self, nodes: Sequence[Object]) -> None:
        self._around(Call("api", "set_nodes", (nodes,)), partial(self._inner.set_nodes, nodes))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)
