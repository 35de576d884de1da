"""SSH as people have it."""

import subprocess
import sys

import paramiko
import pytest

from labctl.common.errors import InputError, TargetError
from labctl.targets.ssh.hostkeys import HostKeyError


def works(host):
    return host.shell.run("echo", 'printf %s "$1"', "hello") == b"hello"


def encrypt(key, passphrase="open sesame"):
    subprocess.run(["ssh-keygen", "-q", "-p", "-P", "", "-N", passphrase, "-f", key], check=True, capture_output=True)


def test_user_and_port_in_the_destination_beat_the_config(laptop):
    server = laptop.serve("cp")
    assert works(laptop.host(f"ada@127.0.0.1:{server.port}"))
    assert server.logins[-1] == ("ada", True)


def test_include_and_proxyjump_none(laptop):
    server = laptop.serve("cp")
    (laptop.folder / "more").write_text(f"Host vm\n HostName 127.0.0.1\n Port {server.port}\n ProxyJump none\n")
    laptop.configure(f"Include {laptop.folder}/more")
    assert works(laptop.host("vm"))


def test_two_jumps(laptop):
    servers = [laptop.serve(name) for name in ("outer", "inner", "cp")]
    laptop.configure("Host cp\n ProxyJump ada@outer,bob@inner")
    assert works(laptop.host("cp"))
    assert [server.logins[-1][0] for server in servers] == ["ada", "bob", "learner"]


def test_proxy_command(laptop):
    laptop.serve("jump"), laptop.serve("cp")
    laptop.configure(f"Host cp\n ProxyCommand ssh -q -F {laptop.config} -W %h:%p jump")
    assert works(laptop.host("cp"))
    assert laptop.servers[0].logins


def test_a_proxy_command_outlives_ctrl_c_and_a_closed_terminal(laptop):
    laptop.serve("jump"), laptop.serve("cp")
    laptop.configure(
        f"Host cp\n ProxyCommand sh -c 'kill -INT $$; kill -HUP $$; exec ssh -q -F {laptop.config} -W %h:%p jump'"
    )
    assert works(laptop.host("cp"))


def test_jump_host_that_jumps_through_itself(laptop):
    laptop.configure("Host a\n ProxyJump b\nHost b\n ProxyJump a")
    with pytest.raises(InputError, match="circle"):
        laptop.host("a")


def test_bad_ssh_config(laptop):
    laptop.configure("Hots cp")
    with pytest.raises(InputError, match="Bad configuration option: hots"):
        laptop.host("cp")


@pytest.mark.parametrize("stranger", ["jump", "cp"])
def test_every_hop_needs_a_known_key_whatever_the_config_says(laptop, stranger):
    servers = {name: laptop.serve(name, known=name != stranger) for name in ("jump", "cp")}
    laptop.configure("Host cp\n ProxyJump jump\nHost *\n StrictHostKeyChecking no")
    before = laptop.known_hosts.read_text()
    with pytest.raises(HostKeyError, match=rf"host key of {stranger} \(ecdsa.* SHA256:.* is unknown"):
        laptop.host("cp").transport.open()
    assert not servers[stranger].logins
    assert laptop.known_hosts.read_text() == before


def test_changed_host_key(laptop):
    laptop.serve("cp").host_key = paramiko.ECDSAKey.generate()
    with pytest.raises(HostKeyError, match=r"(?s)not the one in known_hosts.*ssh-keygen -R"):
        laptop.host("cp").transport.open()


def test_revoked_host_key(laptop):
    line = laptop.serve("cp").known_hosts_line
    laptop.known_hosts.write_text(f"{line}@revoked {line}")
    with pytest.raises(HostKeyError, match="revoked"):
        laptop.host("cp").transport.open()


@pytest.mark.parametrize("form", ["hashed", "wildcard", "alias", "after an old key", "without the port"])
def test_known_hosts_as_openssh_reads_it(laptop, form):
    name, key = laptop.serve("cp").known_hosts_line.split(" ", 1)
    old = f"{name} ecdsa-sha2-nistp256 {paramiko.ECDSAKey.generate().get_base64()}\n"
    names = {
        "wildcard": "[127.0.0.*]:*",
        "alias": "my-vm",
        "after an old key": old + name,
        "without the port": "127.0.0.1",
    }
    laptop.known_hosts.write_text(f"{names.get(form, name)} {key}")
    if form == "hashed":
        subprocess.run(["ssh-keygen", "-H", "-f", laptop.known_hosts], check=True, capture_output=True)
    if form == "alias":
        laptop.configure("Host cp\n HostKeyAlias my-vm")
    assert works(laptop.host("cp"))


def test_key_in_an_agent(laptop, monkeypatch, tmp_path_factory):
    laptop.serve("cp")
    laptop.configure("Host cp\n IdentitiesOnly yes")
    socket = tmp_path_factory.mktemp("a") / "s"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()  # The socket exists before the agent listens on it. This line comes after.
            subprocess.run(["ssh-add", "-q", laptop.key], check=True)
            encrypt(laptop.key)
            laptop.key.with_suffix(".pub").unlink()
            assert works(laptop.host("cp"))
        finally:
            agent.terminate()


def test_key_with_a_passphrase(laptop, types):
    laptop.serve("cp")
    encrypt(laptop.key)
    with pytest.raises(TargetError, match="ssh-add"):
        laptop.host("cp").transport.open()
    prompts = types("wrong", "open sesame")
    assert works(laptop.host("cp"))
    assert len(prompts) == 2


def test_login_password_only_where_the_server_takes_one(laptop, types):
    server = laptop.serve("cp")
    server.user_key = "another"
    prompts = types("s3cret")
    with pytest.raises(TargetError, match="did not let learner log in"):
        laptop.host("cp").transport.open()
    assert not prompts
    server.password = "s3cret"
    assert works(laptop.host("cp"))


def test_root_needs_no_sudo(laptop):
    server = laptop.serve("cp")
    server.env["FAKE_UID"] = "0"
    assert works(laptop.host("root@cp"))
    assert not (server.home / "sudo.log").exists()


def test_sudo_password_is_asked_once_for_all_hosts_and_reconnections(laptop, types):
    password = "it's $(a) \\secret "
    servers = [laptop.serve(name) for name in ("cp1", "cp2")]
    for server in servers:
        server.env["SUDO_PASSWORD"] = password
        server.greeting = b"Welcome!\n\xff[/motd] password: "
    prompts = types("a slip", password)
    hosts = [laptop.host("cp1"), laptop.host("cp2")]
    assert all(map(works, hosts))
    hosts[0].transport.close()
    assert works(hosts[0])
    assert prompts == ["sudo password for learner on cp1: ", "Sorry, try again. sudo password for learner on cp1: "]
    assert "secret" not in (servers[0].home / "sudo.log").read_text()


def test_three_wrong_sudo_passwords(laptop, types):
    laptop.serve("cp").env["SUDO_PASSWORD"] = "right"
    types("guess1", "guess2", "guess3")
    with pytest.raises(TargetError, match="did not get the right one") as raised:
        works(laptop.host("cp"))
    assert "guess" not in str(raised.value)


def test_sudo_refuses(laptop):
    laptop.serve("cp").env["SUDO_REFUSES"] = "1"
    with pytest.raises(TargetError, match=r"learner cannot become root on cp: Sorry, user learner is not allowed"):
        works(laptop.host("cp"))


def test_server_that_never_speaks(laptop):
    laptop.configure(f"Host cp\n ConnectTimeout 1\n ProxyCommand {sys.executable} -c 'import time; time.sleep(60)'")
    with pytest.raises(TargetError, match=r"cannot connect to cp.*not an SSH server"):
        laptop.host("cp").transport.open()
