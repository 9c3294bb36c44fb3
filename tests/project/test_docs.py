"""The manual's code runs, its commands parse, and its links lead somewhere."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gpukernel.cli import _parser
from gpukernel.device import open_compile_only
from gpukernel.kpack import KpackWriter
from pytest_gpukernel.options import OPTIONS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_page(page, folder, *options):
    for library in re.findall(r"^ *(?:import|from) (torch|triton)\b", page.read_text(), re.MULTILINE):
        if not importlib.util.find_spec(library):
            pytest.skip(f"the page needs {library}")
    (folder / "test_page.py").write_text("\n\n".join(blocks(page, "python")))
    command = [sys.executable, "-m", "pytest", "-qrs", "--tb=short", "-p", "no:randomly", *options]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_XDIST")}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=280)


def name_of(page):
    return page.name


@pytest.mark.parametrize(
    "page", [each for each in PAGES if blocks(each, "python") and each != TUTORIAL], ids=name_of
)
def test_the_python_runs(page, tmp_path):
    shutil.copy(ROOT / "examples/sgemm/sgemm.cu", tmp_path)
    if page.name == "kpack.md":
        with KpackWriter(tmp_path / "dist/blas-any.kpack", "blas", "any") as writer:
            writer.add(
                "one",
                "sm_90a",
                open_compile_only("sm_90").kernel("__global__ void k() {}", "k").binary.image,
            )
    done = run_page(page, tmp_path)
    assert done.returncode in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED), done.stdout
    assert "emulator cannot" not in done.stdout


@pytest.mark.slow
def test_the_tutorial_finds_each_bug_until_it_is_mended(tmp_path):
    (source,), kernel = blocks(TUTORIAL, "cuda"), tmp_path / "matmul.cu"
    for message, change in zip(blocks(TUTORIAL, "text"), blocks(TUTORIAL, "diff"), strict=True):
        kernel.write_text(source)
        assert message.splitlines()[0] in run_page(TUTORIAL, tmp_path, "--gpukernel-backend=cpu").stdout
        old, new = ("".join(line[1:] for line in change.splitlines(True) if line[0] == sign) for sign in "-+")
        source = source.replace(old, new)
    kernel.write_text(source)
    assert "33 passed" in run_page(TUTORIAL, tmp_path).stdout


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_options_and_links_are_real(page):
    text = page.read_text()
    for line in re.findall(r"^gpukernel (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        _parser(line.split()[0]).parse_args(shlex.split(line))
    assert set(re.findall(r"--gpukernel-[a-z-]+", text)) <= {option.flag for option in OPTIONS}
    assert all(map(yaml.safe_load, blocks(page, "yaml")))
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https:|\.\.\.\))([^)#]+)#?([^)]*)\)", prose):
        assert (page.parent / path).exists(), path
        headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor


def test_the_reference_has_every_option_and_ci_runs_the_readmes_command():
    assert all(option.flag in (ROOT / "docs/reference.md").read_text() for option in OPTIONS)
    assert blocks(ROOT / "README.md", "sh")[0].splitlines()[1] in (ROOT / ".ci/run").read_text().splitlines()
