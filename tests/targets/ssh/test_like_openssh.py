"""With a real sshd on loopback: where `ssh` logs in, labctl does or names the setting. Where it does not, neither."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from labctl.common.errors import TargetError

pytestmark = pytest.mark.slow

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")
TYPES = ["rsa", "ecdsa", "ed25519"]


def keygen(*args):
    subprocess.run(["ssh-keygen", "-q", *map(str, args)], check=True, capture_output=True)


class Site:
    """The host `cp`. Each connection gets its own sshd, which reads the settings as they are by then."""

    def __init__(self, laptop):
        self.laptop, self.folder = laptop, laptop.folder
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.name = f"[127.0.0.1]:{self.port}"
        self.host_key, self.authority = self.key("host"), self.key("authority")
        self.authorize(self.public(laptop.key))
        self.sshd(f"AuthorizedKeysFile {self.folder}/authorized\nTrustedUserCAKeys {self.authority}.pub")
        self.sshd(f"HostKey {self.host_key}\nStrictModes no\nPasswordAuthentication no\nUsePAM yes")
        laptop.known_hosts.write_text(f"{self.name} {self.public(self.host_key)}")
        self.ssh(f"HostName 127.0.0.1\nPort {self.port}\nUser {getpass.getuser()}\nBatchMode yes")
        Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError):
            while True:
                with self.listener.accept()[0] as client:
                    daemon = subprocess.Popen([SSHD, "-iq", "-f", self.folder / "sshd"], stdin=client, stdout=client)
                Thread(target=daemon.wait, daemon=True).start()

    def key(self, name, kind="ed25519"):
        (self.folder / name).unlink(missing_ok=True)
        keygen("-t", kind, *(["-b", 2048] if kind == "rsa" else []), "-N", "", "-f", self.folder / name)
        return self.folder / name

    def public(self, key):
        return Path(f"{key}.pub").read_text()

    def sign(self, key, *how):
        keygen("-s", self.authority, "-I", "test", *how, f"{key}.pub")
        return Path(f"{key}-cert.pub")

    def authorize(self, text):
        (self.folder / "authorized").write_text(text)

    def sshd(self, text):
        with (self.folder / "sshd").open("a") as config:
            print(text, file=config)

    def ssh(self, text):
        self.laptop.configure(f"Host cp\n{text}")

    def refusal(self):
        try:
            self.laptop.host("cp").transport.open()
        except TargetError as error:
            return str(error)
        return None

    def ssh_logs_in(self):
        command = ["ssh", "-F", self.laptop.config, "-o", "UpdateHostKeys=no", "cp", "true"]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0

    def both_log_in(self):
        assert self.refusal() is None
        assert self.ssh_logs_in()

    def neither_logs_in(self, words):
        assert words in self.refusal()
        assert not self.ssh_logs_in()


@pytest.fixture
def site(laptop):
    if not SSHD:
        pytest.skip("needs the OpenSSH server")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    made = Site(laptop)
    yield made
    made.listener.shutdown(socket.SHUT_RDWR)
    made.listener.close()


@pytest.fixture
def agent(site, monkeypatch, tmp_path_factory):
    address = tmp_path_factory.mktemp("a") / "s"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(address))
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE) as process:
        process.stdout.readline()  # The socket exists before the agent listens on it. This line comes after.
        yield lambda *args: subprocess.run(["ssh-add", "-q", *args], check=True)
        process.terminate()


MAKERS = {
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
    "ecdsa": lambda: ec.generate_private_key(ec.SECP384R1()),
    "ed25519": ed25519.Ed25519PrivateKey.generate,
}


def write_key(site, kind, form, passphrase=None):
    key = MAKERS[kind]()
    lock = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    site.laptop.key.write_bytes(key.private_bytes(serialization.Encoding.PEM, form, lock))
    Path(f"{site.laptop.key}.pub").unlink()
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    site.authorize(public.decode())


@pytest.mark.parametrize("form", ["PKCS8", "TraditionalOpenSSL", "OpenSSH"])
@pytest.mark.parametrize("kind", TYPES[:2])
def test_key_formats(site, kind, form):
    write_key(site, kind, getattr(serialization.PrivateFormat, form))
    site.both_log_in()


@pytest.mark.parametrize("kind", TYPES)
def test_pkcs8_with_a_passphrase(site, types, kind):
    write_key(site, kind, serialization.PrivateFormat.PKCS8, b"sesame")
    assert "needs its passphrase" in site.refusal()
    site.ssh("BatchMode no")
    types("wrong", "sesame")
    assert site.refusal() is None


def test_a_key_that_cannot_be_read_is_named(site):
    site.laptop.key.write_text("PuTTY-User-Key-File-3: hunter2\n")
    site.neither_logs_in(f"cannot use the IdentityFile {site.laptop.key}")
    assert "hunter2" not in site.refusal()


@pytest.mark.parametrize("place", ["beside", "CertificateFile", "agent", "agent and CertificateFile"])
@pytest.mark.parametrize("kind", TYPES)
def test_user_certificates(site, agent, kind, place):
    key = site.key("key", kind)
    assert "did not let" in site.refusal()
    certificate = site.sign(key, "-n", getpass.getuser())
    if "CertificateFile" in place:
        site.ssh(f"CertificateFile {certificate.rename(site.folder / 'signed-cp').parent}/signed-%n")
    if "agent" in place:
        agent(key)
        if place == "agent":
            agent("-k", "-d", key)
        for file in site.folder.glob("key*"):
            file.unlink()
    site.both_log_in()


@pytest.mark.parametrize("fault", ["expired", "of another key", "damaged"])
def test_an_unusable_certificate_beside_a_good_key(site, fault):
    certificate = site.sign(site.laptop.key, "-n", getpass.getuser(), "-V", "20200101:20200102")
    if fault != "expired":
        certificate.write_text("ssh-ed25519 ???" if fault == "damaged" else site.sign(site.key("k", "rsa")).read_text())
    site.both_log_in()


def test_a_proxy_that_passes_its_connection(site):
    (site.folder / "pass.py").write_text(
        "import socket, sys\nfar = socket.create_connection(('127.0.0.1', int(sys.argv[1])))\n"
        "socket.send_fds(socket.socket(fileno=1), [b'0'], [far.fileno()])"
    )
    site.ssh(f"ProxyUseFdpass yes\nProxyCommand {sys.executable} {site.folder}/pass.py %p")
    site.both_log_in()
    site.ssh("ProxyCommand true")
    site.neither_logs_in("ProxyUseFdpass")


def test_known_hosts_command(site):
    listed = site.laptop.known_hosts.rename(site.folder / "listed")
    site.ssh(f"KnownHostsCommand /bin/cat {listed}")
    site.both_log_in()
    listed.write_text(f"{site.name} {site.public(site.authority)}")
    site.neither_logs_in("KnownHostsCommand")
    site.ssh("KnownHostsCommand /bin/echo %H %t %K")
    site.both_log_in()
    site.ssh("KnownHostsCommand /bin/false")
    site.neither_logs_in("KnownHostsCommand of cp failed")


def test_no_host_authentication_for_localhost(site):
    site.laptop.known_hosts.write_text("")
    site.ssh("NoHostAuthenticationForLocalhost yes")
    site.both_log_in()
    site.ssh("HostKeyAlias elsewhere")
    site.neither_logs_in("is unknown")


@pytest.mark.parametrize(
    ("kind", "how", "words"),
    [
        *((kind, ["-h", "-n", "127.0.0.1"], None) for kind in TYPES),
        ("ed25519", ["-h", "-n", "other"], "does not name 127.0.0.1"),
        ("ed25519", ["-h", "-n", "127.0.0.1", "-V", "20200101:20200102"], "has expired"),
    ],
)
def test_host_certificates(site, kind, how, words):
    site.sshd(f"HostCertificate {site.sign(site.key('host', kind), *how)}")
    trusted = f"@cert-authority {site.name} {site.public(site.authority)}"
    site.laptop.known_hosts.write_text(trusted)
    if words:
        site.neither_logs_in(words)
        return
    site.both_log_in()
    site.laptop.known_hosts.write_text(f"{trusted}@revoked * {site.public(site.authority)}")
    site.neither_logs_in("revoked")
    site.laptop.known_hosts.write_text(f"@cert-authority * {site.public(site.laptop.key)}")
    site.neither_logs_in("is unknown")


@pytest.mark.parametrize("form", ["text", "revocation list"])
def test_revoked_host_keys(site, form):
    site.ssh(f"RevokedHostKeys {site.folder}/revoked")
    for key, outcome in ((site.authority, site.both_log_in), (site.host_key, lambda: site.neither_logs_in("Revoked"))):
        shutil.copy(f"{key}.pub", site.folder / "revoked")
        if form != "text":
            keygen("-k", "-f", site.folder / "revoked", f"{key}.pub")
        outcome()


def test_a_hardened_server(site):
    site.sshd("KexAlgorithms curve25519-sha256\nCiphers aes256-gcm@openssh.com")
    site.both_log_in()


def test_kerberos_is_named_only_where_the_server_offers_it(site):
    site.authorize("")
    site.ssh("GSSAPIAuthentication yes")
    assert "Kerberos" not in site.refusal()
    site.sshd("GSSAPIAuthentication yes")
    assert "does not use GSSAPIAuthentication (Kerberos)" in site.refusal()


def test_a_host_key_that_only_dns_would_vouch_for(site):
    site.laptop.known_hosts.write_text("")
    site.ssh("VerifyHostKeyDNS yes")
    assert "does not use VerifyHostKeyDNS" in site.refusal()


def test_bind_interface_is_named_where_the_host_is_not_reached(site):
    site.ssh("BindInterface lo")
    assert site.refusal() is None
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        site.laptop.configure(f"Host off\nHostName 127.0.0.1\nPort {closed.getsockname()[1]}\nBindInterface lo")
        with pytest.raises(TargetError, match="does not follow BindInterface"):
            site.laptop.host("off").transport.open()


def test_what_labctl_lacks_is_named(site):
    site.sshd("Ciphers chacha20-poly1305@openssh.com")
    assert site.ssh_logs_in()
    assert "none of the Ciphers" in site.refusal()


@pytest.mark.parametrize(
    "setting", ["PKCS11Provider /no/card.so", "ControlPath /no/master", "HostbasedAuthentication yes"]
)
def test_other_ways_to_log_in_are_named(site, setting):
    site.authorize("")
    site.ssh(setting)
    assert f"does not use {setting.split()[0]}" in site.refusal()
