"""A real API server and real time, for the local and ssh targets."""

import builtins
import copy
import os
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http.client import IncompleteRead
from typing import Any, Self
from urllib.parse import quote, unquote, urlencode, urlsplit

import msgspec
import urllib3
from kubernetes.client import Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.client.rest import RESTClientObject

from labctl.common.errors import ApiError, InputError, TargetError
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import KINDS, Object

TIMEOUT = (5, 30)  # seconds to connect, and to wait for each part of an answer
PATIENCE = 30  # seconds, in all, that one request waits where the server asks it to come back later
ATTEMPTS = 2  # how often a request is sent if its connection breaks
TUNNEL_ATTEMPTS = 4  # the same through a tunnel, where each attempt first waits for the tunnel to come back

Dial = Callable[[str, int], socket.socket]

_FAILURES = (urllib3.exceptions.HTTPError, ApiException)
_CUT_OFF = (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError, ssl.SSLZeroReturnError, IncompleteRead)


class _ResendRefused(TargetError):
    """A write lost its answer and was sent again, and the server's refusal may be due to the first attempt."""

    def __init__(self, lost: TargetError, refusal: ApiError) -> None:
        super().__init__(str(lost))
        self.refusal = refusal


class RealClock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Untrusted(TargetError):
    """The server's certificate is not from the expected authority, or not for this name."""


def tls_context(ca: bytes | None, cert: bytes = b"", key: bytes = b"", *, verify: bool = True) -> ssl.SSLContext:
    """From PEM text. With no `ca`, the system's authorities are trusted."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif ca:
        context.load_verify_locations(cadata=ca.decode("ascii", "ignore"))
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Like kubectl, trust an intermediate or a leaf too.
    else:
        context.load_default_certs()
    if cert:
        with _as_path(cert) as cert_path, _as_path(key) as key_path:
            context.load_cert_chain(cert_path, key_path, password=b"")
    return context


@contextmanager
def _as_path(data: bytes) -> Iterator[str]:
    """OpenSSL wants a path. A pipe has one, and leaves no key on disk when labctl is killed."""
    reader, writer = os.pipe()
    try:
        os.set_blocking(writer, False)
        os.write(writer, data)
        os.close(writer)
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)


class RestApi:
    """JSON in and out, below the kubernetes client's models, which are slow to load and reject unknown fields.

    `dial` opens connections in place of the network. Proxy variables are never obeyed. `grace_period` goes with
    every deletion: pods on a node with no kubelet need 0.
    """

    def __init__(
        self,
        server: str,
        tls: ssl.SSLContext,
        *,
        token: str = "",
        headers: Iterable[tuple[str, str]] = (),
        server_name: str | None = None,
        proxy: str | None = None,
        dial: Dial | None = None,
        grace_period: int | None = None,
    ) -> None:
        self.server = server.rstrip("/")
        self._grace_period = grace_period
        self._tunnelled = dial is not None
        self._check: Callable[[], None] = lambda: None
        self._headers = urllib3.HTTPHeaderDict(headers)  # A name may repeat, as Impersonate-Group does.
        self._headers.update({"Accept": "application/json", "Accept-Encoding": "gzip"})
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        settings = Configuration(host=self.server)
        settings.no_proxy = ""
        settings.connection_pool_maxsize = 64  # the live scheduler has some 40 in use
        settings.proxy, settings.proxy_headers = _proxy(proxy) if proxy else (None, None)
        settings.tls_server_name = server_name
        settings.verify_ssl = tls.verify_mode != ssl.CERT_NONE
        settings.retries = urllib3.Retry(0, redirect=False, respect_retry_after_header=False)  # see `_send`
        self._client: Any = RESTClientObject(settings)
        pools = self._client.pool_manager
        pools.connection_pool_kw["ssl_context"] = tls
        classes = pools.pool_classes_by_scheme
        pools.pool_classes_by_scheme = classes | {"https": _pool_class(classes["https"], dial)}

    def guarded(self, check: Callable[[], None]) -> Self:
        """Return a client on the same connections that calls `check` before each request, and before each retry."""
        guarded = copy.copy(self)
        guarded._check = check
        return guarded

    def request(self, method: str, path: str, body: Object | None = None, *, manager: str = "labctl") -> Any:
        """Send a request, and return the decoded answer, or its text if it is not JSON.

        `manager` is the User-Agent, which the server records in the managedFields of an object that is written.
        """
        response, lost = self._send(path, partial(self._exchange, method, path, body, manager=manager), body)
        data = response.data
        try:
            answer = msgspec.json.decode(data)
        except msgspec.DecodeError:
            answer = data.decode(errors="replace")
        if response.status >= 300:
            message = answer.get("message") if isinstance(answer, dict) else None
            refusal = ApiError(
                response.status, message or f"{self.server} answered {response.status} {response.reason}"
            )
            if lost and (response.status == 409 or (response.status == 404 and path.endswith("/eviction"))):
                raise _ResendRefused(lost, refusal)
            raise refusal
        return answer

    def watch(self, path: str, silence: float | None = None) -> Iterator[Object]:
        """The events of a watch, such as `/api/v1/pods?watch=true`, until it ends or is silent for so many seconds."""
        response, _ = self._send(path, partial(self._exchange, "GET", path, None, watch=(TIMEOUT[0], silence)))
        if response.status >= 300:
            raise ApiError(response.status, f"{self.server} answered {response.status} {response.reason}")
        try:
            with response.response as lines:
                yield from map(msgspec.json.decode, lines)
        except (*_FAILURES, msgspec.DecodeError) as error:
            raise self._no_answer(error) from None

    def _exchange(
        self,
        method: str,
        path: str,
        body: Object | None,
        *,
        watch: tuple[int, float | None] | None = None,
        manager: str = "labctl",
    ) -> Any:
        self._check()
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = self._headers | {"Content-Type": content_type, "User-Agent": manager}
        response = self._client.request(method, self.server + path, headers, body, _request_timeout=watch or TIMEOUT)
        if not watch or response.status >= 300:
            response.read()
        return response

    def _send(
        self, path: str, exchange: Callable[[], Any], body: Object | None = None
    ) -> tuple[Any, TargetError | None]:
        """Repeat a request while the server is busy or the connection breaks, within limits.

        Return the response, and the error of any earlier attempt that got no answer and so may have taken effect.
        """
        attempts = TUNNEL_ATTEMPTS if self._tunnelled else ATTEMPTS
        if (body or {}).get("metadata", {}).get("generateName"):
            attempts = 1  # Each attempt could create another object.
        # A timeout in a tunnel may be the tunnel's outage, and not a slow server.
        transient = (*_CUT_OFF, TimeoutError) if self._tunnelled else _CUT_OFF
        waited, lost = 0.0, None
        while True:
            try:
                response = exchange()
            except _FAILURES as error:
                lost, attempts = self._no_answer(error), attempts - 1
                if not (attempts and isinstance(_root(error), transient)):
                    raise lost from None
                self._client.close()  # The other pooled connections have probably ended too.
                continue
            pause = _pause(response, path)
            if pause is None or (waited := waited + pause) > PATIENCE:
                return response, lost
            time.sleep(pause)

    def _no_answer(self, error: BaseException) -> TargetError:
        error = _root(error)
        if isinstance(error, ssl.SSLCertVerificationError):
            return Untrusted(f"the certificate of {self.server} is not trusted: {error.verify_message}")
        return TargetError(f"no answer from {self.server}: {getattr(error, 'strerror', None) or error}")

    def version(self) -> str:
        """Such as `1.34.3`, or `1.30.4+k3s1`."""
        return str(self._object("GET", "/version", having="gitVersion")["gitVersion"]).removeprefix("v")

    def create(self, obj: Object) -> Object:
        kind, namespace = obj["kind"], obj["metadata"].get("namespace") or "default"
        # A unique field manager shows whether an existing object came from an attempt whose answer was lost.
        manager = f"labctl-{os.urandom(4).hex()}"
        try:
            return self._object("POST", path_of(kind, namespace), obj, manager=manager)
        except _ResendRefused as error:
            if (found := self.get(kind, obj["metadata"]["name"], namespace)) is None:
                raise
            if not (writers := found["metadata"].get("managedFields")):
                raise
            if all(writer.get("manager") != manager for writer in writers):
                raise error.refusal from None
            return found

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        return self._unless_missing("GET", path_of(kind, namespace or "default", name))

    def list(
        self, kind: str, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> builtins.list[Object]:
        selector = ",".join(f"{name}={value}" for name, value in (labels or {}).items())
        query = f"?{urlencode({'labelSelector': selector})}" if selector else ""
        return _items(kind, self._object("GET", path_of(kind, namespace) + query, having="items"))

    def pages(self, kind: str, size: int) -> Iterator[builtins.list[Object]]:
        """All of a kind, as it was at one moment. If that moment expires first, the ApiError's status is 410."""
        query: Object = {"limit": size}
        while True:
            page = self._object("GET", f"{path_of(kind, None)}?{urlencode(query)}", having="items")
            yield _items(kind, page)
            if not (mark := (page.get("metadata") or {}).get("continue")):
                return
            query["continue"] = mark

    def patch(self, kind: str, name: str, namespace: str | None, patch: Object, *, status: bool = False) -> Object:
        path = path_of(kind, namespace or "default", name)
        try:
            return self._object("PATCH", path + ("/status" if status else ""), patch)
        except _ResendRefused as error:
            # The patch names a resourceVersion that is now out of date. If the object has the change, it is done.
            found = self._object("GET", path)
            version = {"metadata": {"resourceVersion": found["metadata"].get("resourceVersion")}}
            if merge(merge(found, patch), version) != found:
                raise error.refusal from None
            return found

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": self._grace_period}
        path = path_of(kind, namespace or "default", name)
        with _unless_replaced(only_current := self._only_current(path)):
            self._unless_missing("DELETE", path, options | only_current)

    def bind(self, name: str, namespace: str, target: Object, *, uid: str = "") -> None:
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name, "uid": uid}, "target": target}
        try:
            self._object("POST", path_of("Pod", namespace, name) + "/binding", binding)
        except _ResendRefused as error:
            pod = self.get("Pod", name, namespace)
            if not (pod and pod["spec"].get("nodeName") == target.get("name") and uid in ("", pod["metadata"]["uid"])):
                raise error.refusal from None

    def evict(self, name: str, namespace: str) -> None:
        path = path_of("Pod", namespace, name)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        with _unless_replaced(only_current := self._only_current(path)):
            self._object("POST", f"{path}/eviction", eviction | {"deleteOptions": only_current})

    def _only_current(self, path: str) -> Object:
        """Return the DeleteOptions that limit a deletion through a tunnel to the object that is now at `path`.

        The deletion may be sent again after an outage, when a controller has replaced the object under the same name.
        """
        current = self._unless_missing("GET", path) if self._tunnelled else None
        return {"preconditions": {"uid": current["metadata"]["uid"]}} if current else {}

    def contents(self, namespace: str) -> builtins.list[str]:
        groups = self._object("GET", "/apis").get("groups") or []
        roots = ["/api/v1", *(f"/apis/{group['preferredVersion']['groupVersion']}" for group in groups)]
        scope = f"namespaces/{quote(namespace, safe='')}"
        return [
            f"{resource['kind']}/{item['metadata']['name']}"
            for root in roots
            for resource in self._object("GET", root).get("resources") or []
            if resource.get("namespaced") and {"list", "delete"} <= set(resource.get("verbs") or ())
            for item in self._object("GET", f"{root}/{scope}/{resource['name']}").get("items") or []
            if not item["metadata"].get("deletionTimestamp")
        ]

    def close(self) -> None:
        self._client.close()

    def _object(
        self, method: str, path: str, body: Object | None = None, *, having: str = "", manager: str = "labctl"
    ) -> Object:
        answer = self.request(method, path, body, manager=manager)
        if not isinstance(answer, dict) or (having and having not in answer):
            raise TargetError(f"{self.server} does not answer as a Kubernetes API server does")
        return answer

    def _unless_missing(self, method: str, path: str, body: Object | None = None) -> Object | None:
        try:
            return self._object(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None


@contextmanager
def _unless_replaced(preconditions: Object) -> Iterator[None]:
    """Treat a deletion as done if the object has gone in the meantime, or another object has taken its name."""
    try:
        yield
    except _ResendRefused:
        pass
    except ApiError as error:
        if not (preconditions and error.status == 409):
            raise


def path_of(kind: str, namespace: str | None, name: str | None = None) -> str:
    known = KINDS[kind]
    root = f"/{'apis' if '/' in known.api_version else 'api'}/{known.api_version}"
    scope = f"/namespaces/{quote(namespace, safe='')}" if known.namespaced and namespace else ""
    return f"{root}{scope}/{known.plural}" + ("" if name is None else f"/{quote(name, safe='')}")


def _items(kind: str, page: Object) -> list[Object]:
    return [{"apiVersion": KINDS[kind].api_version, "kind": kind, **item} for item in page["items"] or []]


def _root(error: BaseException) -> BaseException:
    while inner := error.__cause__ or next((arg for arg in error.args if isinstance(arg, BaseException)), None):
        error = inner
    return error


def _pause(response: Any, path: str) -> float | None:
    """Seconds to wait, if the server did nothing and asks for the request again. A budget's 429 is an answer."""
    asked = response.getheader("Retry-After") or ""
    if asked.isdecimal() and (response.status == 429 or response.status >= 500):
        return max(int(asked), 0.25)
    return 1 if response.status == 429 and not path.endswith("/eviction") else None


def _proxy(url: str) -> tuple[str, dict[str, str] | None]:
    """A kubeconfig's proxy-url as urllib3 takes it, and the headers for that proxy."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https", "socks5") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:  # It may hold a password, so it is not quoted.
        raise InputError("The kubeconfig's proxy-url must be an http://, https:// or socks5:// address.")
    login, _, address = parts.netloc.rpartition("@")
    if parts.scheme == "socks5":  # As for kubectl, the proxy looks the server's name up.
        return f"socks5h://{parts.netloc}", None
    return f"{parts.scheme}://{address}", urllib3.make_headers(proxy_basic_auth=unquote(login) or None)


def _pool_class(base: Any, dial: Dial | None) -> type:
    """`base` is the pool for a direct connection, or for a SOCKS proxy."""

    class Connection(base.ConnectionCls):  # type: ignore[misc]
        def _new_conn(self) -> socket.socket:
            if dial is None:
                return super()._new_conn()  # type: ignore[no-any-return]
            dialled = dial(self.host, self.port)
            dialled.settimeout(TIMEOUT[0])
            return dialled

        def connect(self) -> None:
            super().connect()
            self.is_verified = True  # Not verifying is the caller's choice, and needs no warning for each request.

    return type("Pool", (base,), {"ConnectionCls": Connection})
