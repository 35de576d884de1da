"""Leader election for `labctl scheduler serve`, so that only one process at a time schedules the pods of a name.

Two processes would each count only their own bindings in flight, and so overcommit nodes. The protocol is client-go's:
the leader renews a Lease, and a candidate takes the Lease once it has seen no renewal for the Lease's duration.
"""

import math
import os
import secrets
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from threading import Event, Thread
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from labctl.common.errors import ApiError, InputError, TargetError
from labctl.kube.config import Config
from labctl.kube.encoding import gotext
from labctl.kube.objects.kinds import Object
from labctl.targets.base import Api

if TYPE_CHECKING:
    from labctl.targets.rest import RestApi  # It loads the kubernetes client, which exercises on sim do not need.

LABEL = "labctl/scheduler-name"  # marks the Leases that `serve` created; it changes no other Lease
DEFAULT_NAMESPACE = "kube-system"


class ElectionSettings(NamedTuple):
    """The `leaderElection` fields of a scheduler config, with times in seconds."""

    namespace: str
    lease_duration: float
    renew_deadline: float
    retry_period: float

    @classmethod
    def of(cls, config: Config) -> "ElectionSettings":
        fields = config.document["leaderElection"]
        times = (gotext.nanoseconds(fields[name]) / 1e9 for name in ("leaseDuration", "renewDeadline", "retryPeriod"))
        return cls(fields["resourceNamespace"], *times)


def lease_name(scheduler_name: str) -> str:
    """Return the name of the Lease for a schedulerName. The prefix keeps it apart from kube-scheduler's Lease."""
    return f"labctl-{scheduler_name}"


def current_holder(api: Api, scheduler_name: str) -> str | None:
    """Return the process that serves this name, judging by the renewTime of its Lease in the default namespace."""
    spec = (api.get("Lease", lease_name(scheduler_name), DEFAULT_NAMESPACE) or {}).get("spec", {})
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return None
    age = time.time() - datetime.fromisoformat(spec["renewTime"]).timestamp()
    return spec["holderIdentity"] if age < spec.get("leaseDurationSeconds", 0) else None


class _Stopwatch:
    """Measures time on two clocks: the monotonic clock stops while a laptop sleeps, and the wall clock can go back."""

    def __init__(self) -> None:
        self._monotonic, self._wall = time.monotonic(), time.time()

    def elapsed(self) -> float:
        return max(time.monotonic() - self._monotonic, time.time() - self._wall)


class _NameLease:
    """The Lease of one schedulerName. Each update carries the resourceVersion that was read, so one writer wins."""

    def __init__(self, api: "RestApi", scheduler_name: str, identity: str, settings: ElectionSettings) -> None:
        self._api, self._identity, self._settings = api, identity, settings
        self._name, self._labels = lease_name(scheduler_name), {LABEL: scheduler_name}
        self.key = f"{settings.namespace}/{self._name}"
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{quote(settings.namespace, safe='')}/leases/{self._name}"
        self._seen: Object | None = None  # the spec as it was last read
        self._unchanged_since = 0.0

    def other_holder(self, lease: Object | None) -> str | None:
        """Return who else holds the Lease, unless it has expired. Expiry is timed here, as machines' clocks differ."""
        spec = (lease or {}).get("spec", {})
        if spec != self._seen:
            self._seen, self._unchanged_since = spec, time.monotonic()
        expired = time.monotonic() - self._unchanged_since >= spec.get("leaseDurationSeconds", 0)
        return None if expired or self._is_ours(lease) else spec.get("holderIdentity") or None

    def read(self) -> Object | None:
        lease = self._api.get("Lease", self._name, self._settings.namespace)
        if lease and not self._labels.items() <= (lease["metadata"].get("labels") or {}).items():
            raise InputError(f"labctl did not create the Lease {self.key}, and leaves it alone. Give another --name.")
        return lease

    def take(self, lease: Object | None) -> None:
        """Become or remain the holder. A new Lease is updated too, so that a missing permission shows at once."""
        if lease is None:
            metadata = {"name": self._name, "namespace": self._settings.namespace, "labels": self._labels}
            lease = self._api.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
        spec, now = lease.get("spec", {}), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if not self._is_ours(lease):
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        renewed = {"renewTime": now, "leaseDurationSeconds": math.ceil(self._settings.lease_duration)}
        self._api.request("PUT", self._path, lease | {"spec": spec | renewed})

    def renew(self) -> bool:
        """Renew the Lease. Return False if it was deleted or has another holder."""
        if ours := self._is_ours(lease := self.read()):
            self.take(lease)
        return ours

    def release(self) -> None:
        """Give the Lease up if this process holds it, and delete it if that is permitted and no one has taken it."""
        if (lease := self.read()) and self._is_ours(lease):
            lease = self._api.request("PUT", self._path, lease | {"spec": lease["spec"] | {"holderIdentity": ""}})
        if lease and not lease.get("spec", {}).get("holderIdentity"):
            unchanged = {"resourceVersion": lease["metadata"]["resourceVersion"]}
            with suppress(ApiError):
                self._api.request("DELETE", self._path, {"preconditions": unchanged})

    def _is_ours(self, lease: Object | None) -> bool:
        return bool((lease or {}).get("spec", {}).get("holderIdentity") == self._identity)


class Term:
    """One unbroken period of leadership. A thread renews the Leases until the term ends."""

    def __init__(self, leases: Sequence[_NameLease], settings: ElectionSettings, taken: _Stopwatch) -> None:
        self._leases, self._settings = leases, settings
        self._renewed = taken  # started before the request, so it is never later than what a candidate sees
        self._ended = Event()
        self.problem = "the API server did not answer in time"  # why the last renewal failed
        self.unanswered_writes = False  # whether a write of this term may still reach the API server
        self._thread = Thread(target=self._keep_renewing, daemon=True)
        self._thread.start()

    def is_over(self) -> bool:
        """Whether leadership is lost. That is after renewDeadline without a renewal, before the Lease can expire."""
        if self._renewed.elapsed() >= self._settings.renew_deadline:
            self._ended.set()
        return self._ended.is_set()

    def check(self) -> None:
        """Raise unless this process may still write as the scheduler."""
        if self.is_over():
            raise TargetError("This process no longer holds the scheduler's Lease.")

    def end(self) -> None:
        self._ended.set()
        self._thread.join(self._settings.retry_period)

    def _keep_renewing(self) -> None:
        while not self._ended.wait(self._settings.retry_period):
            began = _Stopwatch()
            try:
                if all(lease.renew() for lease in self._leases):
                    self._renewed = began
                else:
                    self.problem = "it was deleted, or another process has taken it"
                    self._ended.set()
            except (TargetError, InputError) as error:
                self.problem = str(error)


class Election:
    """This process's part in the election for some schedulerNames. `say` prints a line for the user."""

    def __init__(
        self, api: "RestApi", names: Sequence[str], settings: ElectionSettings, say: Callable[[str], None]
    ) -> None:
        self.identity = f"{socket.gethostname()}_{os.getpid()}_{secrets.token_hex(4)}"
        self._settings, self._say = settings, say
        # Every process takes its Leases in the same order, so that two with overlapping names cannot deadlock.
        self._leases = [_NameLease(api, name, self.identity, settings) for name in sorted(names)]
        self._term: Term | None = None
        self._may_hold = False  # whether this process has tried to take a Lease

    def lead(self) -> Term:
        """End any earlier term, wait until this process holds every Lease, and start a new term."""
        if self._term:
            self._term.end()
        said = ""
        while True:
            began = _Stopwatch()
            try:
                if not (obstacle := self._try_to_take()):
                    break
            except TargetError as error:
                obstacle = self._describe(error, first_try=not said) or said
            if obstacle != said:
                self._say(said := obstacle)
            time.sleep(self._settings.retry_period)
        if said or self._term:
            self._say("This process now holds the Lease, and takes over.")
        self._term = Term(self._leases, self._settings, began)
        return self._term

    def close(self) -> None:
        """Release the Leases, so that a waiting process takes over at once. They stay if a write is unanswered."""
        if self._term:
            self._term.end()
        for lease in self._leases if self._may_hold else ():
            reason = "a write to the API server is unanswered"
            if not (self._term and self._term.unanswered_writes):
                try:
                    lease.release()
                    continue
                except (TargetError, InputError) as error:
                    reason = str(error)
            self._say(
                f"The Lease {lease.key} was not released: {reason}. "
                f"Another process can take it after {self._settings.lease_duration:g} s."
            )

    def _try_to_take(self) -> str | None:
        """Take the Leases in order. If another process holds one, stop there and return a line that says so."""
        found = [lease.read() for lease in self._leases]
        holders = [lease.other_holder(obj) for lease, obj in zip(self._leases, found, strict=True)]
        for lease, obj, holder in zip(self._leases, found, holders, strict=True):
            if holder:
                return f"Waiting for {holder}, which holds the Lease {lease.key}. This one takes over when it stops."
            self._may_hold = True
            lease.take(obj)
        return None

    def _describe(self, error: TargetError, *, first_try: bool) -> str | None:
        """Return a line about a failure that is worth retrying, or None for a lost race. Raise any other failure."""
        status, namespace = error.status if isinstance(error, ApiError) else 0, self._settings.namespace
        if status == 409:
            return None
        if self._term is None and status == 403:  # Later on, a restarting API server can answer 403 for a moment.
            raise TargetError(
                f"Cannot use a Lease for leader election: {error}\n"
                f"Allow get, create, update and delete on leases.coordination.k8s.io in the namespace {namespace}, "
                "or choose another namespace with leaderElection.resourceNamespace in --config."
            )
        if self._term is None and first_try:
            raise TargetError(f"Cannot use a Lease in the namespace {namespace} for leader election: {error}")
        return f"Cannot take the Lease, and will keep trying: {error}"
