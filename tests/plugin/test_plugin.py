import re
import socket
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from gpukernel.device import visible_gpus
from gpukernel.kpack import PackedKernelArchive

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "", "GPUKERNEL_BACKEND": "auto"}


def outcomes_by_test(result):
    found = (re.search(r"^\S+::(\S+) ([A-Z]+)|\] ([A-Z]+) \S+::(\S+)", line) for line in result.outlines)
    return {each[1] or each[4]: each[2] or each[3] for each in found if each}


@pytest.mark.parametrize("workers", ["0", "2"])
def test_the_designs_example_passes_and_says_that_it_was_emulated(project, example, workers):
    result = project.run_pytest("-v", "-n", workers)
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        ["*test_sgemm?16x16x16-fp32-rrr?*", "* tests emulated, not run on a GPU: *sm_80"]
    )


def test_a_dropped_k_step_is_one_finding(project, example):
    kernel = project.path / "sgemm.cu"
    kernel.write_text(kernel.read_text().replace("start + x < k ?", "start + x < k - 1 ?"))
    result = project.run_pytest("--gpukernel-seed=5")
    failed = result.parseoutcomes()["failed"]
    result.stdout.fnmatch_lines(
        ["repeat: *--gpukernel-seed=5*", f"{failed} failures in sgemm: a K range is missed"]
    )


def test_a_compile_error_shows_the_users_line(project, example):
    kernel = project.path / "sgemm.cu"
    kernel.write_text(kernel.read_text().replace("float sum = 0;", "float sum = zero;"))
    project.run_pytest("-x").stdout.re_match_lines(
        [r"1 failure: CompileError: .*zero", r"    at .*sgemm\.cu.11"]
    )


def test_a_project_that_does_not_use_it_pays_nothing(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # other plugins may import numpy
    project.makeini("[pytest]\nmarkers = gpu: ours\naddopts = --strict-markers -W error")
    project.makeconftest("import pytest\n@pytest.fixture\ndef device(): return 'cuda:0'")
    project.makepyfile("""
    import os, sys, pytest
    collector = os.getpid()
    @pytest.mark.gpu
    def test_it(device):
        assert (device, os.getpid()) == ("cuda:0", collector)
        heavy = ("numpy", "lightgbm", "cuda", "ml_dtypes", "hip", "matplotlib", "gpukernel.device")
        assert not [name for name in heavy if name in sys.modules]
    """)
    result = project.run_pytest("-p", "gpukernel")
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*= gpukernel =*")


def test_markers_and_fixtures_without_a_gpu(project, monkeypatch):
    for name, value in NO_GPU.items():
        monkeypatch.setenv(name, value)
    project.makepyfile("""
    import pytest
    def test_fixture(gpu): pass
    @pytest.mark.gpu
    def test_marker(): pass
    @pytest.mark.gpu_arch("gfx94*", ">=sm_90")
    def test_arch(device): assert device.arch == "gfx942"
    @pytest.mark.gpu_arch("gfx94*")
    def test_arch_of_a_card(): pass
    def test_ptx(device):
        k = device.kernel('__global__ void k() { asm("{ .reg .b64 r; alloca.u64 r, 8; }"); }', "k")
        k(grid=1, block=1)
    """)
    project.run_pytest().assert_outcomes(skipped=5)
    result = project.run_pytest("--gpukernel-arch=gfx942", "-rs")
    result.assert_outcomes(passed=1, skipped=4)
    result.stdout.fnmatch_lines(["*inline PTX*"])
    project.run_pytest("--gpukernel-required").assert_outcomes(errors=5)


def test_required_fails_a_run_in_which_no_test_reached_a_gpu(project):
    project.makepyfile("def test_plain(): pass")
    result = project.run_pytest("--gpukernel-required")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["no test reached a GPU*"])


def test_a_flag_beats_a_variable_which_beats_the_ini_file(project, monkeypatch):
    project.makeini("[pytest]\ngpukernel_arch = sm_86")
    project.makepyfile("def test_it(device): pass")
    project.run_pytest().stdout.fnmatch_lines(["*imitating sm_86"])
    monkeypatch.setenv("GPUKERNEL_ARCH", "sm_89")
    project.run_pytest().stdout.fnmatch_lines(["*imitating sm_89"])
    project.run_pytest("--gpukernel-arch=gfx90a:xnack-").stdout.fnmatch_lines(["*imitating gfx90a"])
    monkeypatch.setenv("GPUKERNEL_SEED", "soon")
    project.run_pytest().stderr.fnmatch_lines(["ERROR: GPUKERNEL_SEED: use a non-negative integer*"])


@pytest.mark.parametrize("capture", ["fd", "no"])
def test_capture(project, capture):
    project.makepyfile(r'''
    import ctypes, os
    from pytest_gpukernel import Capture
    SOURCE = """#include <iostream>
    __global__ void k() { printf("device "); }
    void speak() { std::cout << "cout "; printf("printf "); k<<<1, 1>>>(); }"""
    def test_fixture(device, capture_fd):
        device.function(SOURCE, "speak")()
        assert capture_fd.capture() == "cout printf device "
    def test_nested_and_large():
        with Capture() as outer, Capture(2) as errors:
            print("a", end="")
            with Capture() as inner:
                os.write(1, b"x" * 100_000_000)
            ctypes.CDLL(None).printf(b"b")
            os.write(2, b"c")
        assert (outer.capture(), len(inner.capture()), errors.capture()) == ("ab", 100_000_000, "c")
    ''')
    project.run_pytest(f"--capture={capture}").assert_outcomes(passed=2)


@pytest.mark.slow
def test_compile_only_builds_for_each_target_and_passes_nothing(project, example, amd_compiler):
    project.makepyfile(
        test_resources="""
    from pathlib import Path
    def test_resources(device):
        kernel = device.kernel(Path("sgemm.cu"), "sgemm")
        assert (kernel.resources.spills, kernel.resources.shared_memory) == (0, 2048)
        assert "fma" in kernel.assembly
    """
    )
    options = (
        "--gpukernel-compile-only",
        "--gpukernel-arch=sm_80,sm_90,gfx942",
        "--gpukernel-write-archive=all.kpack",
    )
    result = project.run_pytest(*options, "-k", "1x1x1 or resources", "--junitxml=junit.xml", "-n", "2")
    assert (result.ret, result.parseoutcomes()) == (0, {"compiled": 6})
    assert len(ElementTree.parse(project.path / "junit.xml").findall(".//skipped")) == 6
    table = PackedKernelArchive.read(project.path / "all.kpack").toc
    assert {name.partition("@")[0]: sorted(targets) for name, targets in table.items()} == {
        name: ["gfx942", "sm_80", "sm_90"] for name in ("sgemm", "check_step", "perturb")
    }
    options = (
        "--gpukernel-compile-only",
        "--gpukernel-archive=all.kpack",
        "--gpukernel-cache-dir=empty",
        "-k",
        "1x1x1",
    )
    project.run_pytest(*options).stdout.fnmatch_lines(
        ["kernels: 0 compiled, 0 from the cache, 3 from the archive*"]
    )
    (project.path / "sgemm.cu").write_text((project.path / "sgemm.cu").read_text() + "// changed")
    project.run_pytest(*options).stdout.fnmatch_lines(
        ["kernels: 1 compiled, 0 from the cache, 2 from the archive*"]
    )


def test_a_process_that_a_test_starts_has_the_runs_archive_and_cache(project):
    project.makepyfile("""
    import subprocess, sys
    BUILD = "import faults, gpukernel.device as d; d.open_compile_only('sm_80').kernel(faults.SOURCE, 'poke')"
    def test_here(device): exec(BUILD)
    def test_child(): subprocess.run([sys.executable, "-c", BUILD], check=True)
    """)
    project.run_pytest("-k", "here", "--gpukernel-write-archive=all.kpack").assert_outcomes(passed=1)
    options = ("-k", "child", "--gpukernel-cache-dir=own")
    project.run_pytest(*options, "--gpukernel-archive=all.kpack").assert_outcomes(passed=1)
    assert not list(project.path.glob("own/binaries/*"))
    project.run_pytest(*options).assert_outcomes(passed=1)
    assert len(list(project.path.glob("own/binaries/*"))) == 1


def test_hypothesis_has_no_deadline_and_does_not_explain_unless_told(project):
    project.makepyfile("""
    from hypothesis import Phase, given, settings, strategies
    @given(strategies.none())
    def test_ours(device, nothing):
        assert (settings().deadline, set(Phase) - set(settings().phases)) == (None, {Phase.explain})
    @settings(deadline=9000, phases=[Phase.generate, Phase.explain])
    @given(strategies.none())
    def test_own(device, nothing):
        assert (settings().deadline.seconds, Phase.explain in settings().phases) == (9, True)
    """)
    project.run_pytest().assert_outcomes(passed=2)


def test_each_test_is_in_exactly_one_shard(project):
    project.makepyfile("import pytest\n@pytest.mark.parametrize('n', range(30))\ndef test_it(n): pass")
    shards = [
        outcomes_by_test(project.run_pytest("-v", f"--gpukernel-shard={index}/3")) for index in (1, 2, 3)
    ]
    assert all(shards)
    assert sum(map(len, shards)) == len(set().union(*shards)) == 30
    assert project.run_pytest("--gpukernel-shard=1/999999").ret == 0


def test_workers_share_one_seed_and_one_compilation(project):
    project.makepyfile(f"""
    import pytest
    from gpukernel.core import settings
    @pytest.mark.parametrize("n", range(4))
    def test_it(device, n, worker_id):
        device.kernel("__global__ void k() {{}} // {project.path}", "k")
        open(f"seed-{{settings.current().seed}}", "w").close()
    """)
    project.run_pytest("-n", "2").stdout.fnmatch_lines(["kernels: 1 compiled, 1 from the cache*"])
    assert len(list(project.path.glob("seed-*"))) == 1


@pytest.mark.slow
def test_socket_workers_in_other_folders_give_the_same_results(project, example, tmp_path):
    kernel = project.path / "sgemm.cu"
    kernel.write_text(kernel.read_text().replace("alpha * sum + beta * out", "alpha * sum"))
    local = outcomes_by_test(project.run_pytest("-v", "--gpukernel-seed=1"))
    servers, places = [], []
    try:
        for index in range(2):
            (folder := tmp_path / f"remote{index}").mkdir()
            for source in (kernel, example):
                (folder / source.name).write_text(source.read_text())
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            command = [sys.executable, "-u", "-m", "execnet.script.socketserver", f"127.0.0.1:{port}"]
            servers.append(subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE))
            servers[-1].stdout.readline()
            places += ["--tx", f"socket=127.0.0.1:{port}//chdir={folder}"]
        remote = outcomes_by_test(
            project.run_pytest("-v", "--gpukernel-seed=1", "--dist=load", *places, "--rsyncdir=.")
        )
    finally:
        for server in servers:
            server.kill()
            server.communicate()
    assert remote == local
    assert set(local.values()) == {"PASSED", "FAILED"}


@pytest.mark.skipif("visible_gpus()", reason="pycuda and cuda-bindings find the real card")
def test_a_backend_with_no_card_is_never_a_quiet_fall_back(project):
    project.makepyfile("def test_it(device): pass")
    result = project.run_pytest("--gpukernel-backend=cuda")
    result.assert_outcomes(errors=1)
    assert not visible_gpus()


def test_one_compile_error_in_several_files_is_one_finding(project):
    project.makefile(".cu", **dict.fromkeys("abc", "#error no such card"))
    project.makepyfile("""
    import pathlib, pytest
    @pytest.mark.parametrize("name", "abc")
    def test_it(device, name): device.kernel(pathlib.Path(name + ".cu"), name)
    """)
    lines = ["3 failures: CompileError: *no such card*", "    at *a.cu?1*, and 2 other places"]
    project.run_pytest("--gpukernel-compile-only").stdout.fnmatch_lines(lines, consecutive=True)


def test_no_skips_fails_what_the_device_cannot_run_and_nothing_else(project):
    project.makepyfile("""
    import pytest
    from gpukernel import Unsupported
    def test_lacking(device): raise Unsupported("no tcgen05")
    def test_own(device): pytest.skip("not today")
    def test_card(gpu): pass
    """)
    result = project.run_pytest("--gpukernel-no-skips")
    result.assert_outcomes(failed=1, skipped=2)
    result.stdout.fnmatch_lines(["E *no tcgen05", "This would be a skip, but for --gpukernel-no-skips."])


def test_each_test_runs_on_the_card_and_on_its_imitation(machine):
    machine.makepyfile("""
    from gpukernel import open_device
    from gpukernel.core.errors import DeviceFault
    def test_both(device, request):
        assert request.node.name == f"test_both[{device.backend}]" == f"test_both[{open_device().backend}]"
        assert device.arch == "sm_90"
    def test_card(device, gpu): assert device is gpu
    def test_fault(device): raise DeviceFault("an illegal address")
    """)
    result = machine.run_pytest("--gpukernel-backend=cpu,cuda", "--gpukernel-required", "-v")
    assert outcomes_by_test(result) == {
        **dict.fromkeys(("test_both[cuda]", "test_both[cpu]", "test_card[cuda]"), "PASSED"),
        **dict.fromkeys(("test_fault[cuda]", "test_fault[cpu]"), "FAILED"),
    }
    result.stdout.fnmatch_lines(
        ["repeat: *test_fault?cuda?* --gpukernel-backend=cpu,cuda", "*on the cpu backend"]
    )
    advice = [
        "*the emulator does: run",
        "pytest *::test_fault * --gpukernel-backend=cpu --gpukernel-arch=sm_90",
    ]
    machine.run_pytest("-k", "test_fault").stdout.fnmatch_lines(advice)


def test_the_compilers_are_imported_only_after_the_driver_has_begun_to_start(machine):
    machine.makepyfile("""
    import sys
    from gpukernel import Gemm, check_gemm, open_device
    from gpukernel.device.backends import cuda_api
    def test_it(monkeypatch):
        loaded, start = [], cuda_api.in_background
        monkeypatch.setattr(cuda_api, "in_background", lambda call: loaded.extend(sys.modules) or start(call))
        assert open_device().info.mode == "hardware"
        assert "gpukernel.check.engine" in loaded
        assert not {"gpukernel.compiler.building", "gpukernel.compiler.flags"} & {*loaded}
    """)
    machine.run_pytest().assert_outcomes(passed=1)
