"""Wraps a target so that every host and API call passes through a function, which can report it or make it fail."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from msgspec import Struct

from labctl.kube.objects.kinds import Object
from labctl.targets.base import Target


class Call(Struct, frozen=True):
    """An intercepted call to a method of a host or of the API."""

    place: str  # a host's name, or "api"
    operation: str
    args: tuple[Any, ...]


Around = Callable[[Call, Callable[[], Any]], Any]


def intercepted(target: Target, around: Around) -> Target:
    """Wrap `target` so that each call goes to `around(call, perform)`, where `perform()` makes the real call."""
    return cast(Target, _InterceptedTarget(target, around))


def untapped(target: Target) -> object:
    """Return the target that `intercepted` wrapped, or `target` itself if it is not wrapped."""
    inner: object = target
    return inner._inner if isinstance(inner, _InterceptedTarget) else inner


class _Interceptor:
    def __init__(self, inner: object, place: str, around: Around) -> None:
        self._inner, self._place, self._around = inner, place, around

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._inner, name)
        if not callable(member):
            return member
        return lambda *args, **named: self._around(Call(self._place, name, args), partial(member, *args, **named))


class _InterceptedTarget:
    def __init__(self, inner: Target, around: Around) -> None:
        self._inner, self._around = inner, around
        self.api = _Interceptor(inner.api, "api", around)

    @property
    def hosts(self) -> list[_Interceptor]:
        return [_Interceptor(host, host.name, self._around) for host in self._inner.hosts]

    def set_nodes(self, nodes: Sequence[Object]) -> None:
        self._around(Call("api", "set_nodes", (nodes,)), partial(self._inner.set_nodes, nodes))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)
