import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from gpukernel import cli, report
from gpukernel.bench import results
from tests.formats import RESULTS

RUNS = [results.load(each) for each in RESULTS]
HOSTILE = "<script>document.title='run'</script> | `x` $\\frac$ [a](http://b) @all"
# A copy of the page gets this in place of its policy, to say what the browser made of it.
PROBE = """<script>onload = () => document.body.textContent = JSON.stringify({
  title: document.title, rows: document.querySelectorAll("tbody tr").length,
  scripts: document.scripts.length - 1,
  drawn: [...document.images].filter(each => each.naturalWidth > 300).length, images: document.images.length,
  overflows: document.documentElement.scrollWidth > innerWidth, text: document.body.innerText.slice(0, 3000)})
</script>"""


def with_hostile_names(run):
    tests = [
        replace(
            each,
            id=f"{index}::{HOSTILE}",
            failure=each.failure and replace(each.failure, cause=HOSTILE, message=f"```\n{HOSTILE}"),
            benchmarks=tuple(replace(timed, name=HOSTILE) for timed in each.benchmarks),
        )
        for index, each in enumerate(run.tests)
    ]
    return replace(run, tests=tuple(tests))


def in_a_browser(runs, folder):

    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    report.write(page := folder / "page.html", runs)
    page.write_text(re.sub(r'<meta http-equiv="Content-Security-Policy".*?>', PROBE, page.read_text()))
    quiet = [
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    options = [
        "--headless",
        "--disable-gpu",
        *quiet,
        f"--user-data-dir={folder}/profile",
        "--window-size=1200,900",
    ]
    command = [browser, *options, *["--no-sandbox"] * (os.geteuid() == 0), "--dump-dom", page.as_uri()]
    dumped = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dumped, re.DOTALL)[1]))


def test_a_failing_run_in_a_browser(tmp_path):
    seen = in_a_browser(RUNS, tmp_path)
    assert seen["drawn"] == seen["images"] >= 3
    assert not seen["overflows"]
    assert "22 failed" in seen["text"]
    assert "a K range is missed" in seen["text"]


def test_5000_results_with_hostile_names_in_a_browser(tmp_path):
    run = with_hostile_names(replace(RUNS[1], tests=(RUNS[1].tests * 100)[:5000]))
    seen = in_a_browser([run], tmp_path)
    assert (seen["title"], seen["scripts"], seen["overflows"]) == ("GPU kernel tests", 0, False)
    assert "5,000 GPU kernel tests" in seen["text"]
    assert HOSTILE in seen["text"]
    assert seen["rows"] > sum(len(each.benchmarks) for each in run.tests)


def test_the_page_fetches_nothing(tmp_path):
    assert cli.main(["report", *map(str, RESULTS), "-o", str(tmp_path / "page.html")]) == 0
    assert set(re.findall(r'(?:src|href)="(\w*)', (tmp_path / "page.html").read_text())) == {"data"}


def test_names_stay_text_in_markdown(tmp_path):
    report.write(tmp_path / "summary.md", [with_hostile_names(RUNS[1])])
    outside, blocks = re.subn(
        r"````text\n.*?\n````\n", "", (tmp_path / "summary.md").read_text(), flags=re.DOTALL
    )
    assert blocks == 1
    assert "script" in outside
    assert not re.search(r"[<`$\[@]|://", outside)
