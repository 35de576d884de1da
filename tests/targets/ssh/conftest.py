import getpass
import shutil
import subprocess
import sys

import pytest

from labctl.common.progress import Progress
from labctl.targets.kubeadm.host import KubeadmHost
from labctl.targets.ssh import route
from labctl.targets.ssh.login import Secrets
from labctl.targets.ssh.transport import SshTransport
from tests.targets.ssh.api import Api
from tests.targets.ssh.server import Server


class Laptop:
    """A user's key and SSH settings, and the servers that they know."""

    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "ssh_config"
        self.known_hosts = folder / "known hosts"
        self.key = folder / "key"
        self.secrets = Secrets()
        self.servers, self.links, self.notes = [], [], []
        self.progress = Progress()
        self.progress.note = self.notes.append
        self.known_hosts.touch()
        self.config.write_text(
            f'Host *\n User learner\n IdentityFile "{self.key}"\n UserKnownHostsFile "{self.known_hosts}"\n'
            " GlobalKnownHostsFile none\n"
        )
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key], check=True)

    def serve(self, alias, *, known=True):
        server = Server(self.folder / alias, self.key.with_suffix(".pub").read_text().split()[1])
        self.servers.append(server)
        self.configure(f"Host {alias}\n HostName 127.0.0.1\n Port {server.port}")
        if known:
            self.known_hosts.write_text(self.known_hosts.read_text() + server.known_hosts_line)
        return server

    def configure(self, text):
        """ssh takes the first value that it finds."""
        self.config.write_text(f"{text}\n{self.config.read_text()}")

    def host(self, destination):
        self.links.append(SshTransport(route.resolve(destination, self.config), self.secrets, self.progress))
        return KubeadmHost(self.links[-1])


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    if not (sys.platform == "linux" and shutil.which("ssh") and shutil.which("ssh-keygen")):
        pytest.skip("needs the OpenSSH client, and Linux to play the host")
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: False)
    made = Laptop(tmp_path)
    yield made
    for link in made.links:
        link.close()
    for server in made.servers:
        server.stop()


@pytest.fixture
def types(laptop, monkeypatch):
    """Put a user at a terminal who gives these answers. Returns the prompts that they see."""

    def sit(*answers):
        prompts, left = [], iter(answers)
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
        monkeypatch.setattr(getpass, "getpass", lambda prompt: prompts.append(prompt) or next(left))
        return prompts

    return sit


@pytest.fixture
def apis(tmp_path):
    """Two clusters' API servers, each with an authority of its own."""
    servers = [Api(tmp_path / name) for name in ("ours", "theirs")]
    yield servers
    for server in servers:
        server.stop()
