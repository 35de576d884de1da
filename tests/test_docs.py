"""The docs' `sh` blocks run, in order, in an empty folder. A block that starts with `# some/file.ext` is that file,
and a `text` block directly after an `sh` block is its output."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_shown(shown, printed):
    """Whether the docs' text is the whole output, where a line of `...` stands for any lines."""
    pattern = "".join("(.*\n)*?" if line == "..." else re.escape(line) + "\n" for line in shown.splitlines())
    return bool(re.fullmatch(f"\n*{pattern}\n*", re.sub(" +\n", "\n", printed)))


def test_output_that_differs_from_the_docs_is_caught():
    assert is_shown("one\n...\nfour\n", "one  \ntwo\nthree\nfour\n")
    assert not is_shown("one\n...\nfive\n", "one\ntwo\nthree\nfour\n")
    assert not is_shown("one\n", "one\ntwo\n")


@pytest.mark.parametrize("page", [page for page in PAGES if "sh" in dict(blocks(page))], ids=lambda page: page.name)
def test_commands_run_and_print_what_is_shown(page, tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "100"}
    outputs = dict(re.findall(r"^```sh\n([^`]*)```\n\n```text\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL))
    for language, text in blocks(page):
        if language == "sh":
            command = ["bash", "-euo", "pipefail", "-c", text]
            done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            assert done.returncode == 0, text + done.stdout + done.stderr
            assert is_shown(outputs.get(text, "..."), done.stdout), f"{text}now prints:\n{done.stdout}"
        elif name := re.match(r"# ([\w/.-]+\.\w+)\n", text):
            (tmp_path / name[1]).parent.mkdir(exist_ok=True)
            (tmp_path / name[1]).write_text(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        linked = page.parent / path if path else page
        if not linked.exists() or (anchor and anchor not in anchors(linked)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
