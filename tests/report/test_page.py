"""The pages in headless Chromium, with every host name made unresolvable."""

import html
import json
import os
import re
import subprocess

import pytest

from pcgbandit_server import report
from pcgbandit_server.store.records import Status
from tests.report.stores import (
    AWKWARD,
    bandit,
    command,
    solve,
    write_awkward,
    write_comparison,
    write_run,
)

# Loads each page in a frame as wide as a phone, and writes down what the browser made of it.
PROBE = """<!doctype html><meta charset="utf-8">%s<pre id="found"></pre><script>
const pages = [...document.querySelectorAll("iframe")];
onload = () => found.textContent = JSON.stringify(pages.map(f => {
  const page = f.contentDocument, root = page.documentElement;
  return {
    text: page.body.innerText,
    headings: [...page.querySelectorAll("h2")].map(h => h.textContent),
    charts: [...page.images].map(image => image.naturalWidth > 0),
    scripts: page.scripts.length,
    fetched: f.contentWindow.performance.getEntriesByType("resource").length,
    overflow: root.scrollWidth - root.clientWidth,
  };
}));
</script>"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages é")
    write_awkward(folder / "awkward")
    items = [solve(), bandit(amg=0.8, own=0.2), solve(arm=1, seconds=3.0, time=2.0)]
    write_run(folder / "compared", ["amg", "own"], items)
    write_run(folder / "compared", ["amg"], [solve(), bandit(amg=1.0)], end=False)
    write_comparison(folder / "compared", [4, 14], [5, 1])
    write_run(folder / "starting", ["amg"], [bandit(amg=1.0)], end=False)
    for case in list(folder.iterdir()):
        command("inspect", case, "--html", folder / f"{case.name}.html")
    timings = {AWKWARD: {"PCGBandit": [2, 1], AWKWARD: [1, 5], "GAMG": [9]}}
    report.write_suite_page(report.rank_contenders(timings), folder / "suite.html")

    files = sorted(folder.glob("*.html"))
    frames = "".join(f'<iframe width="400" src="{file.name}"></iframe>' for file in files)
    (folder / "probe.html").write_text(PROBE % frames)
    chromium = [
        *["chromium", "--headless", "--disable-gpu", "--disable-background-networking"],
        *["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"],
        *["--allow-file-access-from-files", f"--user-data-dir={folder / 'profile'}"],
        *["--no-sandbox"] * (os.geteuid() == 0),  # Chromium does not start as root without it.
        *["--dump-dom", (folder / "probe.html").as_uri()],
    ]
    dom = subprocess.run(chromium, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(html.unescape(re.search(r'id="found">(.*?)</pre>', dom, re.S)[1]))
    return dict(zip((file.stem for file in files), found, strict=True))


@pytest.mark.browser
def test_the_pages_in_a_browser(pages):
    charts = {"awkward": 4, "compared": 5, "starting": 4, "suite": 2}
    for name, page in pages.items():
        assert page["charts"] == [True] * charts[name], name
        assert (page["scripts"], page["fetched"], page["overflow"]) == (0, 0, 0), name

    assert pages["awkward"]["headings"] == [AWKWARD]
    assert f"Mind {AWKWARD}." in pages["awkward"]["text"]
    assert "Step cost" in pages["awkward"]["text"]
    assert "estimate" in pages["awkward"]["text"]
    assert "Time saved: 12.0 s, measured by pcgbandit compare" in pages["compared"]["text"]
    assert "arm amg;" in pages["compared"]["text"]
    assert "still running" in pages["starting"]["text"]
    assert "Time saved: not measured" in pages["starting"]["text"]
    assert AWKWARD in pages["suite"]["text"]
    assert "cut off" in pages["suite"]["text"]


def test_a_run_with_nothing_to_solve_still_has_a_page(tmp_path):
    empty = solve(seconds=0.0, time=0.0, initial=0, target=0, iterations=0, status=Status.EMPTY)
    write_run(tmp_path, ["own"], [empty])
    command("inspect", tmp_path, "--html", tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("<img") == 4
