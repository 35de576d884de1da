"""One context of a kubeconfig: a server, and how to prove who is asking."""

import base64
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct

from labctl.common.errors import InputError, suggestion
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object
from labctl.targets.rest import Dial, RestApi, tls_context

Read = Callable[[str], bytes]


class Context(Struct, frozen=True):
    source: str
    server: str
    ca: bytes
    cert: bytes
    key: bytes
    token: str
    verify: bool
    server_name: str | None
    proxy: str | None
    headers: dict[str, str]

    def __repr__(self) -> str:
        return f"Context({self.server})"

    def api(self, dial: Dial | None = None) -> RestApi:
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
        )

    def endpoint(self, address: str, dial: Dial) -> RestApi:
        """A component's own port on its host. Its certificate is self-signed, so it never gets the token."""
        return RestApi(f"https://{address}", self._tls(verify=False), dial=dial)

    def _tls(self, *, verify: bool) -> ssl.SSLContext:
        try:
            return tls_context(self.ca, self.cert, self.key, verify=verify)
        except (ssl.SSLError, ValueError):
            raise InputError(f"{self.source}: a certificate or key in it is damaged, or they do not match") from None


class Entries(NamedTuple):
    """Each by its name."""

    contexts: dict[str, Object]
    clusters: dict[str, Object]
    users: dict[str, Object]


class UnusableContext(InputError):
    """Its message quotes nothing secret."""


@contextmanager
def unquoted(source: str, cure: str = "") -> Iterator[None]:
    """Whatever is wrong with a kubeconfig's shape. A parser's own message could quote a line of the key."""
    try:
        yield
    except UnusableContext:
        raise
    except (InputError, ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        line = re.match(rf"{re.escape(source)}: (line \d+):", str(error))
        where = f": it cannot be read at {line[1]}" if line else ""
        raise UnusableContext(f"{source} is not a complete kubeconfig{where}.\n{cure}".strip()) from None


def entries(data: bytes, source: str) -> Entries:
    (document,) = documents.load(data, source)
    kinds = ("context", "cluster", "user")
    return Entries(*({each["name"]: each.get(kind) or {} for each in document.get(f"{kind}s") or []} for kind in kinds))


def no_context(source: str, name: str | None, known: Entries, how: str) -> UnusableContext:
    """`how` completes "... one of"."""
    names = list(map(str, known.contexts))
    problem = f'has no context "{name}"{suggestion(name, names)}' if name else "has several contexts"
    return UnusableContext(
        f"{source} {problem}, and labctl never goes by the current one.\n{how} one of: {', '.join(names)}."
    )


def load(data: bytes, source: str, read: Read, name: str | None = None, ca: bytes = b"") -> Context:
    """For a kubeadm cluster: the named context, or the only one, or the only one for the cluster with this `ca`."""
    with unquoted(source, "Copy the host's admin.conf again."):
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


def build(cluster: Object, user: Object, source: str, read: Read) -> Context:
    """Plain HTTP is for this machine alone, where `kubectl proxy` serves it."""
    if not re.fullmatch(r"(https://[^\s@/]+|http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?)(/\S*)?", cluster["server"]):
        raise UnusableContext(f"{source}: the server must be an https:// address with no password in it")
    token = user.get("token") or (_file(user["tokenFile"], read).decode() if user.get("tokenFile") else "")
    if not re.fullmatch(r"[!-~]*", token.strip()):  # Otherwise the HTTP library refuses it, and quotes it.
        raise UnusableContext(f"{source}: the token is damaged")
    return Context(
        source=source,
        server=cluster["server"],
        ca=authority(cluster, read),
        cert=_content(user, "client-certificate", read),
        key=_content(user, "client-key", read),
        token=token.strip(),
        verify=cluster.get("insecure-skip-tls-verify") is not True,
        server_name=cluster.get("tls-server-name"),
        proxy=cluster.get("proxy-url"),
        headers=_impersonation(user, source),
    )


def _impersonation(user: Object, source: str) -> dict[str, str]:
    """Passing it over would act with other rights than the user chose."""
    groups = user.get("as-groups") or [None]
    if len(groups) > 1 or user.get("as-user-extra"):
        raise UnusableContext(
            f"{source}: labctl cannot impersonate with as-user-extra, or with more than one of as-groups"
        )
    wanted = {"User": user.get("as"), "Uid": user.get("as-uid"), "Group": groups[0]}
    return {f"Impersonate-{name}": str(value) for name, value in wanted.items() if value}


def authority(cluster: Object, read: Read) -> bytes:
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
