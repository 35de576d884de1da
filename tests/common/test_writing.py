"""The one way in which labctl writes files."""

import ast
import os
import re
import resource
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

import labctl
from labctl.common.errors import InputError
from labctl.common.writing import OutputKind, starts_with, write_atomically

KIND = OutputKind("a test file", starts_with(rb"ours"))
OUT = Path("out")


@contextmanager
def disk_full_after(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("earlier", [b"", b"ours, old"])
def test_an_empty_file_or_our_own_is_replaced_and_keeps_its_mode_and_symlink(earlier):
    OUT.write_bytes(earlier)
    OUT.chmod(0o640)
    Path("link").symlink_to(OUT)
    KIND.write(Path("link"), b"ours, new")
    assert (OUT.read_bytes(), stat.S_IMODE(OUT.stat().st_mode)) == (b"ours, new", 0o640)
    assert Path("link").is_symlink()


def test_state_is_private_and_a_new_output_follows_the_umask():
    write_atomically(Path("state/a"), b"")
    KIND.write(OUT, b"")
    Path("plain").touch()
    assert stat.S_IMODE(Path("state/a").stat().st_mode) == 0o600
    assert OUT.stat().st_mode == Path("plain").stat().st_mode


def test_a_foreign_file_is_refused_and_stops_the_files_that_go_with_it():
    OUT.write_bytes(b"thesis")
    with pytest.raises(InputError, match="out already exists, and is not a test file that labctl wrote"):
        KIND.write_all({Path("first"): b"ours", OUT: b"ours"})
    assert (os.listdir(), OUT.read_bytes()) == (["out"], b"thesis")


def test_a_result_that_must_not_be_lost_gets_the_next_free_name():
    Path("a.yaml").write_bytes(b"thesis")
    assert [KIND.write_or_renumber(Path("a.yaml"), b"same").name for _ in range(2)] == ["a-2.yaml"] * 2
    assert Path("a.yaml").read_bytes() == b"thesis"


@pytest.mark.parametrize("spelling", ["out", "folder/../out", "symlink", "hardlink"])
def test_an_input_is_refused_under_any_name(spelling):
    OUT.write_bytes(b"ours")
    Path("folder").mkdir()
    Path("symlink").symlink_to(OUT)
    Path("hardlink").hardlink_to(OUT)
    with pytest.raises(InputError, match="would overwrite the input out"):
        KIND.check(Path(spelling), [None, OUT])


@pytest.mark.parametrize("path", [".", "out/below", "loop"])
def test_a_path_that_cannot_be_a_file_is_refused_in_advance(path):
    OUT.touch()
    Path("loop").symlink_to("loop")
    with pytest.raises(InputError, match=f"cannot write {path}: "):
        KIND.check(Path(path))


def test_a_full_disk_leaves_the_old_files_whole_and_nothing_else():
    OUT.write_bytes(b"ours")
    large = b"x" * 2**21
    with disk_full_after(2**20):
        with pytest.raises(InputError, match="cannot write second: "):
            KIND.write_all({OUT: b"ours, new", Path("second"): large})
        with pytest.raises(OSError, match="'out'"):
            write_atomically(OUT, large)
    assert (os.listdir(), OUT.read_bytes()) == (["out"], b"ours")


def test_pipes_and_devices_are_written_to_and_not_replaced():
    os.mkfifo(OUT)
    with open(os.open(OUT, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        KIND.write(OUT, b"data")
        assert (pipe.read(), OUT.is_fifo()) == (b"data", True)
    KIND.check(Path(os.devnull), [Path(os.devnull)])


def test_stdout_keeps_what_it_has_even_if_it_is_a_file(capfd):
    print("first")
    KIND.write(Path("/dev/stdout"), b"second")
    assert capfd.readouterr().out == "first\nsecond"


WRITERS = re.compile(
    r".*\.(write_text|write_bytes|touch|writestr|save_host_keys|write_private_key_file|write_to_path|tofile)"
    r"|shutil\.(copy\w*|move)|(\w+\.)?(mkstemp|NamedTemporaryFile|FileHandler)|(json|pickle)\.dump|np\.save\w*"
)
OPENERS = re.compile(r"(.*\.)?(open|fdopen|FileIO|GzipFile|ZipFile)")
FOR_WRITING = re.compile(r"'([bt]?[wax][bt+]*(:\w+)?|r[bt]?\+b?)'|O_(WRONLY|RDWR|CREAT)")
ALLOWED = {
    "cli/streams.py": ["open"],  # /dev/null
    "report/course/prompt.py": ["open"],  # the terminal
    "surgery/journal/lock.py": ["open"],  # an empty lock file
    "targets/fakes/stored.py": ["open"],  # an empty lock file
    "targets/local/processes.py": ["open"],  # the log that a child process appends to
}


def writes(source):
    """Return the names of the calls in the source that write to a file."""
    found = []
    for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
        name = ast.unparse(call.func)
        arguments = map(ast.unparse, (*call.args, *call.keywords))
        if WRITERS.fullmatch(name) or (OPENERS.fullmatch(name) and any(map(FOR_WRITING.search, arguments))):
            found.append(name.rpartition(".")[2])
    return found


def test_the_search_for_writes_finds_them():
    ways = ["p.write_text(t)", "open(p, 'w')", "p.open(mode='ab')", "os.open(p, os.O_CREAT)", "shutil.copy(a, b)"]
    assert [way for way in ways if not writes(way)] == []
    assert writes("p.open('rb'); open(p); link.open()") == []


def test_no_source_writes_a_file_in_another_way():
    root = Path(labctl.__file__).parent
    found = {str(path.relative_to(root)): writes(path.read_text()) for path in root.rglob("*.py")}
    del found["common/writing.py"]
    others = {name: calls for name, calls in found.items() if calls and calls != ALLOWED.get(name)}
    assert others == {}, "Write files with labctl.common.writing."
