"""The examples as a new user meets them: in another folder, with the package installed from a wheel."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = ("harness", "kernels", "models/gpukernel_models", "pytest_gpukernel")
LITTER = shutil.ignore_patterns("__pycache__", "*.lgbm", ".pytest_cache", ".hypothesis")
# An example's test, one of its files, an edit to that file, and what the failure must then say.
FAULTS = [
    ("sgemm", "sgemm.cu", "start < k;", "start + TILE <= k;", "a K range is missed"),
    ("any_kernel", "rows.cu", "__syncthreads();", "", "__syncthreads() between the two"),
    ("plain_cuda -k template", "include/sgemm_tiled.cuh", "alpha * acc", "acc", "alpha is ignored"),
    ("plain_cuda -k launcher", "src/hgemm.cu", "C[col * M + row]", "C[row * N + col]", "of C are wrong"),
    ("plain_cuda -k launcher", "src/hgemm.cu", "? 16 : 4", "? 160 : 4", "hgemm.cu:24: invalid"),
    ("inference -k packed", "packed.cu", "i < k;", "i < k - 1;", "a K range is missed"),
    ("inference -k scaled", "block_scaled.cu", " * scale_a[row * blocks + block]", "", "scale_a is ignored"),
    ("inference -k grouped", "grouped.cu", "starts[expert + 1];", "starts[expert + 1] - 1;", "never written"),
    ("hip_repo", "gemm.hip", "offset = warpSize / 2", "offset = 16", "a K range is missed"),
    ("own_conftest", "../sgemm/sgemm.cu", "start < k;", "start + TILE <= k;", "a K range is missed"),
    ("own_kernel -k any_config", "blocked.cu", "start < k;", "start + 1 < k;", "problem=Gemm("),
    ("frameworks -k returns_a", "test_torch.py", "matmul(a, b)", "matmul(a, b) * 1.01", "off by a factor"),
]  # fmt: skip
IS_EMULATED = "import gpukernel; print(gpukernel.open_device().emulated)"
CARD_FAULTS = [
    ("frameworks -k triton", "triton_gemm.py", "rows * lda", "rows * k", "a leading dimension is ignored"),
    ("frameworks -k cupy", "test_cupy.py", "p.alpha * (a @ b)", "(a @ b)", "alpha is ignored"),
    ("frameworks -k pycuda", "test_pycuda.py", "np.float32(p.beta)", "np.float32(0)", "beta is ignored"),
    ("plain_cuda -k cublas", "src/vendor.cu", "M, N, K, &one", "M, N, K - 8, &one", "a K range is missed"),
    ("plain_cuda -k cubin", "src/hgemm.cu", "C[col * M + row]", "C[row * N + col]", "of C are wrong"),
    ("own_kernel -k pick", "blocked.cu", "step < DEPTH;", "step < DEPTH - 1;", "a K range is missed"),
]


def run(*command, folder=None):
    """Without this run's settings, but with its cache of kernels."""
    own = ("PYTHONPATH", "PYTEST_", "GPUKERNEL_BACKEND", "GPUKERNEL_ARCH", "COV_CORE")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=280)


def installed(folder, what):
    """A new environment that borrows our dependencies, but not our checkout."""
    venv.create(folder, symlinks=True)
    borrowed = (each for each in sys.path if each and not Path(each, "pytest_gpukernel").exists())
    next(folder.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text("\n".join(borrowed))
    python, options = folder / "bin/python", ("--no-deps", "--no-index", "--no-build-isolation")
    done = run(python, "-m", "pip", "install", "--ignore-installed", *options, what)
    assert done.returncode == 0, done.stderr
    assert run(python, "-c", "import gpukernel; print(gpukernel.__file__)").stdout.startswith(str(folder))
    return python


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    versions = {each.name: each.version for each in importlib.metadata.distributions()}
    if "pip" not in versions or int(versions.get("setuptools", "0").partition(".")[0]) < 77:
        pytest.skip("building needs pip, and setuptools 77 or later")
    folder = tmp_path_factory.mktemp("source")
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name, ignore=LITTER)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def python(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    options = ("--no-deps", "--no-index", "--no-build-isolation")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", *options, source, "-w", folder], check=True)
    return installed(folder / "environment", next(folder.glob("*.whl")))


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=LITTER)


def pytest_in(folder, python, *options):
    return run(python, "-m", "pytest", "-q", "-p", "no:benchmark", *options, folder=folder)


def test_the_wheel_installs_only_our_four_names(python):
    site = next(python.parents[1].glob("lib/*/site-packages"))
    packages = {path.parent.name for path in site.glob("*/py.typed")}
    assert packages == {"gpukernel", "gpukernel_kernels", "gpukernel_models", "pytest_gpukernel"}
    assert {path.name for path in site.iterdir() if "." not in path.name} == packages
    assert len(list(site.glob("gpukernel_models/*/*.gz"))) == 7
    assert "emulator" in run(python.with_name("gpukernel"), "info").stdout


def test_pytest_takes_our_modules_as_pip_compiled_them(python, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import gpukernel.check.engine as ours, pytest_gpukernel.summary as part\n"
        "def test_it(): assert '@pytest_ar' in globals().keys() - vars(ours).keys() - vars(part).keys()"
    )
    assert "1 passed" in pytest_in(tmp_path, python).stdout


@pytest.mark.slow
def test_it_installs_from_a_git_url(source, examples, tmp_path):
    repository = shutil.copytree(source, tmp_path / "repository", ignore=shutil.ignore_patterns("build"))
    git = (
        shutil.which("git") or pytest.skip("git is not installed"),
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@b",
    )
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *words, folder=repository)
    done = pytest_in(examples / "sgemm", installed(tmp_path / "environment", f"git+{repository.as_uri()}"))
    assert done.returncode == 0, done.stdout
    assert "47 passed" in done.stdout


@pytest.mark.parametrize(("test", "file", "old", "new", "words"), FAULTS + CARD_FAULTS)
@pytest.mark.slow
def test_an_example_passes_until_a_fault_is_planted(python, examples, test, file, old, new, words):
    name, *options = test.split()
    if (test, file, old, new, words) in CARD_FAULTS and run(python, "-c", IS_EMULATED).stdout == "True\n":
        pytest.skip("it needs a GPU")
    options += ["-p", "no:randomly", *["--gpukernel-backend=cpu"] * (name == "any_kernel")]
    before = pytest_in(examples / name, python, *options)
    if before.returncode == pytest.ExitCode.NO_TESTS_COLLECTED and name == "frameworks":
        pytest.skip("its library is not installed")
    assert before.returncode == 0, before.stdout
    if "cublas" in options and " passed" not in before.stdout:
        pytest.skip("cuBLAS is not installed")
    assert " passed" in before.stdout

    text = (examples / name / file).read_text()
    assert old in text
    (examples / name / file).write_text(text.replace(old, new, 1))
    after = pytest_in(examples / name, python, "--maxfail=8", *options)
    assert after.returncode == 1
    assert words in after.stdout


def test_a_project_with_its_own_conftest_keeps_its_results(python, examples):
    options = ["--cov=.", "--timeout=200"]
    for plugin in ("pytest_cov", "pytest_randomly", "pytest_timeout"):
        pytest.importorskip(plugin)
    without = pytest_in(examples / "own_conftest", python, *options, "-p", "no:gpukernel", "test_existing.py")
    with_it = pytest_in(examples / "own_conftest", python, *options)
    assert (without.returncode, with_it.returncode) == (0, 0), with_it.stdout
    assert "2 passed" in without.stdout
    assert "3 passed" in with_it.stdout
    assert "1 test " in with_it.stdout, "only the adopted test is ours"
