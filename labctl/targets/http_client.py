"""HTTPS requests to a real API server or scheduler, directly or through a proxy or an SSH tunnel."""

import copy
import os
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from http.client import IncompleteRead
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import msgspec
import urllib3
from kubernetes.client import Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.client.rest import RESTClientObject

from labctl.common.errors import ApiError, InputError, TargetError
from labctl.kube.objects.kinds import Object

TIMEOUT = (5, 30)  # seconds to connect, and to wait for each part of an answer
MAX_RETRY_WAIT = 30  # the most seconds that one request waits in total when the server answers with Retry-After
ATTEMPTS = 2  # how often a request is sent if its connection breaks
OUTAGE_ATTEMPTS = 4  # how often it is sent if each attempt first waits for the end of any network outage

Dial = Callable[[str, int], socket.socket]

_FAILURES = (urllib3.exceptions.HTTPError, ApiException)
_CUT_OFF = (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError, ssl.SSLZeroReturnError, IncompleteRead)

# The `guarded` check of the request that this thread is sending. Connections are shared, so they cannot hold it.
_current_check: ContextVar[Callable[[], None]] = ContextVar("check")


class ResendRefused(TargetError):
    """A write lost its answer and was sent again, and the server's refusal may be due to the first attempt."""

    def __init__(self, lost: TargetError, refusal: ApiError) -> None:
        super().__init__(str(lost))
        self.refusal = refusal


class Untrusted(TargetError):
    """The server's certificate is not signed by the expected authority, or is not valid for the server's name."""


def tls_context(ca: bytes | None, cert: bytes = b"", key: bytes = b"", *, verify: bool = True) -> ssl.SSLContext:
    """Build a client TLS context from PEM data. Without `ca`, the system's certificate authorities are trusted."""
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
    """Yield a path from which OpenSSL can read `data`. It is a pipe, so no key is left on disk if labctl is killed."""
    reader, writer = os.pipe()
    try:
        os.set_blocking(writer, False)
        os.write(writer, data)
        os.close(writer)
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)


class HttpClient:
    """Sends JSON requests to a Kubernetes component, and repeats them if the server is busy or the connection breaks.

    It bypasses the kubernetes client's models, which are slow to load and reject unknown fields. Proxy environment
    variables are ignored. `dial`, if given, opens each connection, such as through an SSH tunnel, and waits
    through an outage. For a direct connection, `await_network` does that waiting after a failure. `grace_period` is
    sent with every deletion: pods on a node with no kubelet need 0.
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
        await_network: Callable[[], None] | None = None,
        grace_period: int | None = None,
    ) -> None:
        self.server = server.rstrip("/")
        self._grace_period = grace_period
        self._await_network = await_network
        self._survives_outages = dial is not None
        self._check: Callable[[], None] = lambda: None
        self._headers = urllib3.HTTPHeaderDict(headers)  # A name may repeat, as Impersonate-Group does.
        self._headers.update({"Accept": "application/json", "Accept-Encoding": "gzip"})
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        settings = Configuration(host=self.server)
        settings.no_proxy = ""
        settings.connection_pool_maxsize = 64  # `labctl scheduler serve` uses about 40 connections at once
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
                raise ResendRefused(lost, refusal)
            raise refusal
        return answer

    def watch(self, path: str, silence: float | None = None) -> Iterator[Object]:
        """Yield the events of a watch, such as `/api/v1/pods?watch=true`. Fail if none comes for `silence` seconds."""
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
        _current_check.set(self._check)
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
        attempts = OUTAGE_ATTEMPTS if self._survives_outages else ATTEMPTS
        if (body or {}).get("metadata", {}).get("generateName"):
            attempts = 1  # Each attempt could create another object.
        transient: tuple[type[Exception], ...] = _CUT_OFF
        if self._survives_outages:
            # These may be due to an outage, rather than to the server. A tunnel reports its own failures to connect.
            transient += (OSError if self._await_network else TimeoutError,)
        waited, lost = 0.0, None
        while True:
            try:
                response = exchange()
            except _FAILURES as error:
                lost, attempts = self._no_answer(error), attempts - 1
                if not (attempts and isinstance(_root_cause(error), transient)):
                    raise lost from None
                self._client.close()  # The other pooled connections have probably ended too.
                if self._await_network and self._survives_outages:
                    self._await_network()
                continue
            if self._await_network:  # Not before the first answer, since the server's address may be wrong.
                self._survives_outages = True
            pause = _pause(response, path)
            if pause is None or (waited := waited + pause) > MAX_RETRY_WAIT:
                return response, lost
            time.sleep(pause)

    def _no_answer(self, error: BaseException) -> TargetError:
        error = _root_cause(error)
        if isinstance(error, ssl.SSLCertVerificationError):
            return Untrusted(f"the certificate of {self.server} is not trusted: {error.verify_message}")
        return TargetError(f"no answer from {self.server}: {getattr(error, 'strerror', None) or error}")

    def close(self) -> None:
        self._client.close()


def _root_cause(error: BaseException) -> BaseException:
    """Return the innermost exception that urllib3 and the kubernetes client have wrapped."""
    while inner := error.__cause__ or next((arg for arg in error.args if isinstance(arg, BaseException)), None):
        error = inner
    return error


def _pause(response: Any, path: str) -> float | None:
    """Return the seconds to wait before a retry, or None if the response is final. A PDB's refusal (429) is final."""
    asked = response.getheader("Retry-After") or ""
    if asked.isdecimal() and (response.status == 429 or response.status >= 500):
        return max(int(asked), 0.25)
    return 1 if response.status == 429 and not path.endswith("/eviction") else None


def _proxy(url: str) -> tuple[str, dict[str, str] | None]:
    """Convert a kubeconfig's proxy-url to the URL and the proxy headers that urllib3 needs."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https", "socks5") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:  # The URL may hold a password, so the message does not quote it.
        raise InputError("The kubeconfig's proxy-url must be an http://, https:// or socks5:// address.")
    login, _, address = parts.netloc.rpartition("@")
    if parts.scheme == "socks5":  # As with kubectl, the proxy resolves the server's name.
        return f"socks5h://{parts.netloc}", None
    return f"{parts.scheme}://{address}", urllib3.make_headers(proxy_basic_auth=unquote(login) or None)


def _pool_class(base: Any, dial: Dial | None) -> type:
    """Return a subclass of the urllib3 pool class `base` whose connections are opened by `dial`, if it is given."""

    class Connection(base.ConnectionCls):  # type: ignore[misc]
        def _new_conn(self) -> socket.socket:
            if dial is None:
                return super()._new_conn()  # type: ignore[no-any-return]
            dialled = dial(self.host, self.port)
            dialled.settimeout(TIMEOUT[0])
            return dialled

        def connect(self) -> None:
            super().connect()
            self.is_verified = True  # stops urllib3 from warning on each request if verification is off
            _current_check.get()()  # Connecting may have waited through an outage, so the first check is out of date.

    return type("Pool", (base,), {"ConnectionCls": Connection})
