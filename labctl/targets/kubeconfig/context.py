"""One context of a kubeconfig: an API server's address, and the credentials to use there."""

import base64
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import quote

from msgspec import Struct

from labctl.common.errors import InputError, suggestion
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object
from labctl.targets.http_client import Dial, tls_context
from labctl.targets.rest import RestApi

Read = Callable[[str], bytes]  # returns the content of a file that a kubeconfig names
Headers = list[tuple[str, str]]

_HTTPS = re.compile(r"https://[^\s@/]+(/\S*)?", re.IGNORECASE)
_LOOPBACK_HTTP = re.compile(r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/\S*)?", re.IGNORECASE)


class Context(Struct, frozen=True):
    """Everything needed to connect to one API server. `source` names the kubeconfig in error messages."""

    source: str
    server: str
    ca: bytes
    cert: bytes
    key: bytes
    token: str
    verify: bool
    server_name: str | None
    proxy: str | None
    headers: Headers

    def __repr__(self) -> str:
        return f"Context({self.server})"

    def api(self, dial: Dial | None = None, await_network: Callable[[], None] | None = None) -> RestApi:
        tls = self._tls(verify=self.verify)
        proxy = None if dial else self.proxy
        return RestApi(
            self.server,
            tls,
            token=self.token,
            headers=self.headers,
            server_name=self.server_name,
            proxy=proxy,
            dial=dial,
            await_network=await_network,
        )

    def endpoint(self, address: str, dial: Dial) -> RestApi:
        """Return a client for a component's own HTTPS port, such as kube-scheduler's.

        That port's certificate is self-signed and cannot be verified, so the token is never sent to it.
        """
        return RestApi(f"https://{address}", self._tls(verify=False), dial=dial)

    def _tls(self, *, verify: bool) -> ssl.SSLContext:
        try:
            return tls_context(self.ca, self.cert, self.key, verify=verify)
        except (ssl.SSLError, ValueError):
            raise InputError(f"{self.source}: a certificate or key is damaged, or the two do not match") from None


class Entries(NamedTuple):
    """The contexts, clusters and users of a kubeconfig, each keyed by name."""

    contexts: dict[str, Object]
    clusters: dict[str, Object]
    users: dict[str, Object]


class UnusableContext(InputError):
    """An error in a kubeconfig. The message is safe to print, because it quotes no credential."""


@contextmanager
def hiding_secrets(source: str, advice: str = "") -> Iterator[None]:
    """Replace any error from a malformed kubeconfig with a safe one. A parser's message could quote a private key."""
    try:
        yield
    except UnusableContext:
        raise
    except (InputError, ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        line = re.match(rf"{re.escape(source)}: (line \d+):", str(error))
        where = f": it cannot be read at {line[1]}" if line else ""
        raise UnusableContext(f"{source} is not a complete kubeconfig{where}.\n{advice}".strip()) from None


def entries(data: bytes, source: str) -> Entries:
    """Parse a kubeconfig. Like kubectl, read only the first YAML document, and accept a file that has none."""
    document: Object = next(iter(documents.load(data, source)), {})
    kinds = ("context", "cluster", "user")
    return Entries(*({each["name"]: each.get(kind) or {} for each in document.get(f"{kind}s") or []} for kind in kinds))


def no_context(source: str, name: str | None, known: Entries, how: str) -> UnusableContext:
    """Return the error for a missing or ambiguous context. `how` is advice, such as "Give --context with"."""
    names = list(map(str, known.contexts))
    problem = f'has no context "{name}"{suggestion(name, names)}' if name else "has several contexts"
    return UnusableContext(
        f"{source} {problem}, and labctl never uses current-context.\n{how} one of: {', '.join(names)}."
    )


def load(data: bytes, source: str, read: Read, name: str | None = None, ca: bytes = b"") -> Context:
    """Load the context for a kubeadm cluster from the content of a kubeconfig.

    The context is the one called `name`, or else the only one, or else the only one whose cluster trusts `ca`.
    """
    with hiding_secrets(source, "Copy the host's admin.conf again."):
        contexts, clusters, users = known = entries(data, source)
        if name is None and len(contexts) > 1:
            ours = [
                each
                for each, c in contexts.items()
                if same_authority(authority(clusters.get(c["cluster"], {}), read), ca)
            ]
            name = ours[0] if len(ours) == 1 else ""
        if not (chosen := contexts.get(next(iter(contexts)) if name is None else name)):
            raise no_context(source, name, known, "Set `context:` in the inventory to")
        context = build(clusters[chosen["cluster"]], users[chosen["user"]], source, read)
    if not (context.token or context.cert):
        raise InputError(
            f"{source} has neither a client certificate nor a token, and labctl runs no login plugin here.\n"
            "For a kubeadm cluster, leave `kubeconfig` out of the inventory. On a managed one (EKS, GKE, AKS) the "
            "provider runs the scheduler, and labctl cannot change it. `labctl snapshot --context NAME` can read it."
        )
    return context


def same_authority(one: bytes, other: bytes) -> bool:
    """Whether two PEM bundles share a certificate. They hold several while a CA is being rotated."""
    first, second = (set(re.findall(rb"BEGINCERTIFICATE-+([^-]+)", b"".join(pem.split()))) for pem in (one, other))
    return bool(first & second)


def uses_tls(cluster: Object) -> bool:
    return bool(_HTTPS.fullmatch(cluster["server"]))


def build(cluster: Object, user: Object, source: str, read: Read) -> Context:
    """Build a context from a kubeconfig's cluster entry and user entry.

    Plain HTTP is accepted only on loopback, where `kubectl proxy` serves it. Like kubectl, labctl then sends no
    credentials.
    """
    impersonation = _impersonation(user)
    if _LOOPBACK_HTTP.fullmatch(cluster["server"]):
        user = {}
    elif not uses_tls(cluster):
        raise UnusableContext(f"{source}: the server must be an https:// address with no password in it")
    token = _token(user, read)
    if not re.fullmatch(r"[!-~]*", token):  # Otherwise the HTTP library would refuse it, and quote it in its error.
        raise UnusableContext(f"{source}: the token is damaged")
    return Context(
        source=source,
        server=cluster["server"],
        ca=authority(cluster, read),
        cert=_content(user, "client-certificate", read),
        key=_content(user, "client-key", read),
        token=token,
        verify=cluster.get("insecure-skip-tls-verify") is not True,
        server_name=cluster.get("tls-server-name"),
        proxy=cluster.get("proxy-url"),
        headers=impersonation + _basic_auth(user),
    )


def _token(user: Object, read: Read) -> str:
    """Return the bearer token. Like kubectl, prefer `tokenFile`, and use `token` if the file is unreadable or empty."""
    inline: str = (user.get("token") or "").strip()
    if not user.get("tokenFile"):
        return inline
    try:
        return _file(user["tokenFile"], read).decode().strip() or inline
    except UnusableContext:
        if inline:
            return inline
        raise


def _basic_auth(user: Object) -> Headers:
    """Return the header for `username` and `password`, which a proxy in front of the API server may ask for."""
    if not user.get("username"):
        return []
    pair = f"{user['username']}:{user.get('password') or ''}"
    return [("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")]


def _impersonation(user: Object) -> Headers:
    """Return the Impersonate-* headers for the user's `as`, `as-uid`, `as-groups` and `as-user-extra`."""
    wanted = {"User": [user.get("as")], "Uid": [user.get("as-uid")], "Group": user.get("as-groups")}
    wanted |= {f"Extra-{quote(name, safe='')}": values for name, values in (user.get("as-user-extra") or {}).items()}
    return [(f"Impersonate-{name}", str(value)) for name, values in wanted.items() for value in values or () if value]


def authority(cluster: Object, read: Read) -> bytes:
    """Return the cluster's certificate-authority as PEM, or nothing if it has none."""
    return _content(cluster, "certificate-authority", read)


def _content(entry: Object, field: str, read: Read) -> bytes:
    if inline := entry.get(f"{field}-data"):
        return base64.b64decode(inline)
    return _file(entry[field], read) if entry.get(field) else b""


def _file(path: str, read: Read) -> bytes:
    try:
        return read(path)
    except OSError as error:
        # A key pasted where its path belongs must not be printed.
        shown = path if len(path) < 200 and "\n" not in path else "a file"
        raise UnusableContext(f"cannot read {shown}, which the kubeconfig names: {error.strerror}") from None
