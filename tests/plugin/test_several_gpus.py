"""Workers on a machine with several GPUs, against a mock of NVIDIA's driver."""

import pytest

SEATS = """
import pytest
@pytest.mark.parametrize("n", range(8))
def test_it(gpu, n, worker_id):
    open(f"seat {worker_id} {gpu.name}", "w").close()
"""
UUID = "GPU-33333333-3333-3333-3333-333333333333"


@pytest.mark.parametrize(("visible", "cards"), [(None, [0, 1, 2]), (f"{UUID},1", [3, 1, 3])])
def test_workers_spread_over_the_visible_gpus(machine, monkeypatch, visible, cards):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    machine.makepyfile(SEATS)
    machine.run_pytest("-n", "3").assert_outcomes(passed=8)
    seats = sorted(path.name for path in machine.path.glob("seat *"))
    assert seats == [f"seat gw{worker} Mock {card}" for worker, card in enumerate(cards)]


def test_the_worker_count_fits_the_gpus_only_on_request(machine, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "2")
    machine.makepyfile(SEATS)
    machine.run_pytest("-n", "auto").stdout.fnmatch_lines(["created: 2/2 workers"])
    machine.run_pytest("-n", "auto", "--gpukernel-fit-workers").stdout.fnmatch_lines(["created: 1/1 worker"])


def test_a_timed_test_has_its_gpu_to_itself(machine, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    machine.makepyfile("""
    import os, pathlib, time, pytest
    from pytest_gpukernel import sharing
    @pytest.mark.parametrize("n", range(8))
    def test_it(gpu, n, pytestconfig):
        if n % 3 == 2:
            with sharing.exclusive(pytestconfig):
                for _ in range(20):
                    assert not list(pathlib.Path().glob("busy*"))
                    time.sleep(0.01)
        else:
            pathlib.Path(f"busy{n}").touch()
            time.sleep(0.2)
            os.remove(f"busy{n}")
    """)
    machine.run_pytest("-n", "2").assert_outcomes(passed=8)


def test_every_call_reaches_the_driver_through_the_real_bindings(machine):
    machine.makepyfile("""
    from gpukernel import Gemm
    from gpukernel.check import random_operands
    from gpukernel_kernels import candidates, gemm
    def test_it(gpu):
        problem = Gemm(16, 512, 8192, dtype="bf16")
        clustered = next(each for each in candidates(problem, gpu) if each.split_k > 1)
        gemm(problem, **random_operands(gpu, problem), config=clustered, stream=gpu.stream())
        assert gpu.launches == 1
        gpu.empty((4, 4), "fp32")[:, :2].numpy()
        start = gpu.event().record()
        assert gpu.event().record().seconds_since(start) > 0
    """)
    machine.run_pytest().assert_outcomes(passed=1)
