"""A kubeconfig, read into memory. The kubernetes client's loader writes keys to /tmp, and can rewrite the file."""

import base64
import re
import ssl
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from labctl.errors import InputError, suggestion
from labctl.kube.encoding import documents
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

    def __repr__(self) -> str:
        return f"Context({self.server})"

    def api(self, dial: Dial | None = None) -> RestApi:
        tls = self._tls(verify=self.verify)
        proxy = None if dial else self.proxy
        return RestApi(self.server, tls, token=self.token, server_name=self.server_name, proxy=proxy, dial=dial)

    def endpoint(self, address: str, dial: Dial) -> RestApi:
        """A component's own port on its host. Its certificate is self-signed, so it never gets the token."""
        return RestApi(f"https://{address}", self._tls(verify=False), dial=dial)

    def _tls(self, *, verify: bool) -> ssl.SSLContext:
        try:
            return tls_context(self.ca, self.cert, self.key, verify=verify)
        except (ssl.SSLError, ValueError):
            raise InputError(f"{self.source}: a certificate or key in it is damaged, or they do not match") from None


def load(data: bytes, source: str, read: Read, name: str | None = None, ca: bytes = b"") -> Context:
    """The named context, or the only one, or the only one for the cluster with this `ca`. Never the current one."""
    try:
        (document,) = documents.load(data, source)
        contexts, clusters, users = (
            {entry["name"]: entry[kind] for entry in document.get(f"{kind}s") or []}
            for kind in ("context", "cluster", "user")
        )
        if name is None and len(contexts) > 1:
            ours = [
                each for each, c in contexts.items() if same_authority(_ca(clusters.get(c["cluster"], {}), read), ca)
            ]
            name = ours[0] if len(ours) == 1 else ""
        chosen = contexts.get(next(iter(contexts)) if name is None else name)
        context = chosen and _context(clusters[chosen["cluster"]], users[chosen["user"]], source, read)
    except _Unusable:
        raise
    except (InputError, ValueError, LookupError, TypeError, AttributeError, StopIteration):
        # A parser's own message could quote a line of the key.
        raise InputError(f"{source} is not a complete kubeconfig.\nCopy the host's admin.conf again.") from None
    if not isinstance(context, Context):
        problem = f'has no context "{name}"{suggestion(name, contexts)}' if name else "has several contexts"
        raise InputError(
            f"{source} {problem}, and labctl never goes by the current one.\n"
            f"Set `context:` in the inventory to one of: {', '.join(map(str, contexts))}."
        )
    return context


def same_authority(one: bytes, other: bytes) -> bool:
    """Whether two PEM bundles share a certificate. They hold several while a CA is being rotated."""
    first, second = (set(re.findall(rb"BEGINCERTIFICATE-+([^-]+)", b"".join(pem.split()))) for pem in (one, other))
    return bool(first & second)


class _Unusable(InputError):
    """Its message quotes nothing secret."""


def _context(cluster: dict[str, Any], user: dict[str, Any], source: str, read: Read) -> Context:
    if not re.fullmatch(r"https://[^\s@/]+(/\S*)?", cluster["server"]):
        raise _Unusable(f"{source}: the server must be an https:// address with no password in it")
    token = user.get("token") or (_file(user["tokenFile"], read).decode() if user.get("tokenFile") else "")
    cert = _content(user, "client-certificate", read)
    if not (token or cert):
        raise _Unusable(
            f"{source} has neither a client certificate nor a token, and labctl runs no login plugin.\n"
            "For a kubeadm cluster, leave `kubeconfig` out of the inventory. On a managed one (EKS, GKE, AKS) the "
            "provider runs the scheduler, and labctl cannot change it."
        )
    if not re.fullmatch(r"[!-~]*", token.strip()):  # Otherwise the HTTP library refuses it, and quotes it.
        raise _Unusable(f"{source}: the token is damaged")
    return Context(
        source=source,
        server=cluster["server"],
        ca=_ca(cluster, read),
        cert=cert,
        key=_content(user, "client-key", read),
        token=token.strip(),
        verify=cluster.get("insecure-skip-tls-verify") is not True,
        server_name=cluster.get("tls-server-name"),
        proxy=cluster.get("proxy-url"),
    )


def _ca(cluster: dict[str, Any], read: Read) -> bytes:
    return _content(cluster, "certificate-authority", read)


def _content(entry: dict[str, Any], field: str, read: Read) -> bytes:
    if inline := entry.get(f"{field}-data"):
        return base64.b64decode(inline)
    return _file(entry[field], read) if entry.get(field) else b""


def _file(path: str, read: Read) -> bytes:
    try:
        return read(path)
    except OSError as error:
        # A key pasted where its path belongs must not be printed.
        shown = path if len(path) < 200 and "\n" not in path else "a file"
        raise _Unusable(f"cannot read {shown}, which the kubeconfig names: {error.strerror}") from None
