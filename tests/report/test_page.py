import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from labctl import library
from labctl.report.analysis import pages
from tests.analysis.objects import PACKING, config, deployment, node, pod, saved

HOSTILE = '"><img src=x onerror=alert(1)></style><script>alert(1)</script>'
# The page runs no script, so a frame around it measures what the browser has made of it.
FRAME = """<iframe src="page.html" width="1200" height="800"></iframe><pre></pre><script>
onload = () => {
  const view = frames[0], all = (selector) => [...view.document.querySelectorAll(selector)];
  const fills = () => all(".tiles a").slice(0, 8).map((tile) => view.getComputedStyle(tile).getPropertyValue("--v"));
  const cpu = fills();
  all("nav input")[1].click();
  document.querySelector("pre").textContent = JSON.stringify({
    cpu, memory: fills(), text: view.document.body.innerText,
    tiles: all(".tiles a").filter((tile) => tile.offsetWidth > 4).length,
    lost: all(".tiles .lost").map((tile) => tile.title),
    foreign: all("script, img, link").length, height: view.document.body.scrollHeight,
    lastTile: all(".tiles a").at(-1).getBoundingClientRect().bottom,
    tooWide: view.document.documentElement.scrollWidth > view.innerWidth,
  });
};
</script>"""


def in_chromium():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    Path("frame.html").write_text(FRAME)
    flags = ("--headless", "--no-sandbox", "--allow-file-access-from-files", "--user-data-dir=profile", "--dump-dom")
    offline = ("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND")
    command = [chromium, *flags, *offline, Path("frame.html").resolve().as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    return json.loads(html.unescape(re.search(r"<pre>(.+?)</pre>", dom, re.DOTALL)[1]))


def small():
    nodes = [node("a", zone="x"), node("b", zone="x"), node("c", zone="y")]
    nodes[2]["metadata"]["labels"]["pool"] = HOSTILE
    stray = pod("stray", schedulerName=HOSTILE)
    return saved("c", [*nodes, pod("old", "1", nodeName="a"), stray, deployment("web", 3, cpu="3")])


def test_the_page_has_the_figures_of_the_json_and_users_text_stays_text(labctl):
    result = json.loads(labctl("simulate", small(), "--lose", "b", "--html", "out/page.html", "-o", "json").stdout)
    assert result["before"]["nodes"]["a"]["requested"] == {"cpu": 1000, "memory": 2**30, "pods": 1}
    assert result["after"]["total"] | {"allocatable": {}} == {
        "nodes": 2,
        "requested": {"cpu": 7000, "memory": 3 * 2**30, "pods": 3},
        "allocatable": {},
    }
    page = Path("out/page.html").read_text()
    assert [
        words for words in ("1/12", "7/8", "b: lost", "insufficient cpu", "&lt;script&gt;") if words not in page
    ] == []
    assert not re.search(r"<(script|img)|https?:", page)


def test_the_page_names_a_kind_that_the_snapshot_lacks():
    result = replace(library.simulate(node("a")), unread={"ResourceQuota": "forbidden"})
    assert b"ResourceQuota" in pages.of_simulation(result)


def test_a_page_that_cannot_be_written(labctl):
    assert "cannot write c/page.html" in labctl("simulate", small(), "--html", "c/page.html", code=2).stderr


@pytest.mark.slow
def test_three_nodes_in_a_browser(labctl):
    labctl("simulate", small(), "--lose", "b", "--html", "page.html")
    seen = in_chromium()
    assert (seen["tiles"], seen["lost"], seen["foreign"], seen["tooWide"]) == (6, ["b: lost"], 0, False)
    assert (seen["cpu"][:3], seen["memory"][:3]) == (["25", "0", "100"], ["12", "0", "25"])
    assert seen["text"].count(HOSTILE) >= 2
    assert "Deployment default/web" in seen["text"]


@pytest.mark.slow
def test_five_hundred_nodes_fit_two_screens_below_many_problems(run):
    nodes = [node(f"n{number}", zone="xyz"[number % 3]) for number in range(500)]
    for number, each in enumerate(nodes):
        each["metadata"]["labels"]["pool"] = f"pool-{number % 4}"
    strays = [pod(f"p{number}", schedulerName=f"other{number}") for number in range(30)]
    run("simulate", saved("c", [*nodes, *strays]), "--drain", "n0", "--html", "page.html")
    assert in_chromium()["lastTile"] < 2 * 800


@pytest.mark.slow
def test_five_thousand_nodes_in_a_browser(labctl):
    nodes = [node(f"n{number}", zone="xyz"[number % 3]) for number in range(5000)]
    file, packing = saved("c", [*nodes, deployment("web", 3000)]), saved("packing", config(PACKING))
    labctl("compare", file, "--config", packing, "--trials", 1, "--html", "page.html")
    seen = in_chromium()
    assert (seen["tiles"], seen["tooWide"]) == (3 * 5000, False)
    assert seen["height"] < 6000
    assert Path("page.html").stat().st_size < 5 * 2**20
