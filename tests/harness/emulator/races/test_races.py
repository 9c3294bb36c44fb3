import re
from pathlib import Path

import numpy as np
import pytest

from gpukernel import KernelCheckError, check_kernel, open_device
from gpukernel.core import settings

PORTABLE, HOPPER = (Path(__file__).with_name(name) for name in ("portable.cu", "hopper.cu"))
# What else the message must say.
WORDS = {
    "barrier": r"element \d+ of tile, in shared memory(.|\n)*fix: __syncthreads\(\)",
    "refill": r"fix: __syncthreads\(\)",
    "narrow_mask": r"fix: __syncwarp\(\)",
    "volatile_exchange": "volatile does not keep",
    "deserter": "exits without reaching the barrier",
    "plain_sum": r"on argument 1\[\d+\](.|\n)*fix: an atomic",
    "block_scope": "not atomic between blocks",
    "no_acquire": r"__threadfence\(\) on both sides",
    "copy_not_awaited": "cp.async.wait_group",
    "wrong_phase": "right phase of its mbarrier",
    "barrier_not_fenced": "fence.mbarrier_init",
    "exit_before_arrival": "may have exited when its peer arrives",
    "copy_used_early": "wgmma may still be using these registers",
    "no_proxy_fence": "fence.proxy.async",
    "source_reused": "cp.async.bulk.wait_group",
    "operand_overwritten": "wgmma may still be reading",
    "sums_used_early": "wgmma may still be using these registers",
}


def twins_in(source):
    return re.findall(r"^__global__ void (\w+)\(TWINS\)", source.read_text(), re.MULTILINE)


def marked_lines(source, name):
    comments = (line.partition("  // ")[2].split() for line in source.read_text().splitlines())
    return [number for number, words in enumerate(comments, 1) for word in words if word == name]


@pytest.fixture(params=["source", "ptx"])
def emulator(request):
    with settings.override(engine=request.param, races=True):
        yield open_device("cpu", arch="sm_80")


def judge(device, source, name, **geometry):
    kernel = device.kernel(source, name)

    def launch(fault):
        kernel(*(device.array(np.zeros(256, np.int32)) for _ in range(2)), fault, **geometry)

    launch(0)
    with device.driver.perturbed(reverse=True, shared_word=0):
        launch(0)
    with pytest.raises(KernelCheckError, match=WORDS.get(name, "a data race")) as caught:
        launch(1)
    assert caught.value.check == "race"
    named = sorted(map(int, re.findall(rf"{source.name}:(\d+)", str(caught.value))))
    assert named == marked_lines(source, name), str(caught.value)


@pytest.mark.parametrize("name", twins_in(PORTABLE))
def test_only_the_faulty_twin_races_and_both_lines_are_named(emulator, name):
    judge(emulator, PORTABLE, name, grid=4, block=64)


@pytest.mark.parametrize("name", twins_in(HOPPER))
def test_asynchronous_twins(name):
    with settings.override(engine="ptx", races=True):
        judge(open_device("cpu", arch="sm_90"), HOPPER, name, grid=2, block=128, cluster=2)


def test_the_lanes_of_an_amd_wave_move_in_step():
    source = """__global__ void k(int* out, int other) {
      __shared__ volatile int tile[128];
      tile[threadIdx.x] = threadIdx.x;
      out[threadIdx.x] = tile[threadIdx.x ^ other] + *(int*)&tile[threadIdx.x ^ other];
    }"""
    device = open_device("cpu", arch="gfx942")
    kernel, out = device.kernel(source, "k"), device.empty(128, np.int32)
    with settings.override(races=True):
        kernel(out, 32, grid=1, block=128)
        with pytest.raises(KernelCheckError, match="__syncthreads"):
            kernel(out, 64, grid=1, block=128)


def test_streams_race_unless_an_event_orders_them(emulator):
    add_one, data = emulator.kernel(PORTABLE, "add_one"), emulator.array(np.zeros((2, 64), np.int32))
    first, second = emulator.stream(), emulator.stream()

    def run(waits):
        add_one(data, grid=2, block=64, stream=first)
        if waits:
            second.wait(emulator.event().record(first))
        add_one(data, grid=2, block=64, stream=second)
        emulator.synchronize()

    run(waits=True)
    with pytest.raises(KernelCheckError, match=r"on data\[\d, \d+\](.|\n)*streams that nothing orders"):
        run(waits=False)


def test_a_check_looks_for_races_unless_told_to_skip_them(emulator):
    kernel = emulator.kernel(PORTABLE, "plain_sum")

    def check(**options):
        def run(x, sums):
            sums.fill(0)
            kernel(sums, x, 1, grid=4, block=64)

        check_kernel(emulator, run, lambda x: x + 4, [np.zeros(64, np.int32)], vary=False, **options)

    check(skip=("race",))
    with pytest.raises(KernelCheckError, match=r"a data race on the output\[\d+\]") as caught:
        check()
    assert caught.value.check == "race"


def test_an_input_that_a_kernel_borrows_as_scratch_is_watched_too(emulator):
    source = """__global__ void k(int* x, int* y) {
      const int own = x[threadIdx.x];
      x[threadIdx.x] = own + 1;
      __syncthreads();
      y[threadIdx.x] = x[threadIdx.x ^ 32] < 0 ? 0 : own;
      x[threadIdx.x] = own;
    }"""
    kernel = emulator.kernel(source, "k")
    with pytest.raises(KernelCheckError, match=r"a data race on input 1\[\d+\]"):
        check_kernel(
            emulator, lambda x, y: kernel(x, y, grid=1, block=64), np.copy, [np.arange(64, dtype=np.int32)]
        )


def test_a_plain_launch_is_watched_only_on_request(emulator):
    data = emulator.array(np.zeros(64, np.int32))
    with settings.override(races=False):
        emulator.kernel(PORTABLE, "plain_sum")(data, data, 1, grid=4, block=64)
    assert (data.numpy() == 4).all()


def test_a_read_of_unwritten_shared_memory_is_named_if_it_reaches_the_result(emulator):
    kernel, x = emulator.kernel(PORTABLE, "unwritten"), np.float32([*range(63), 0])
    (line,) = marked_lines(PORTABLE, "unwritten")
    with pytest.raises(KernelCheckError, match=rf"element 63 of tile.*portable.cu:{line}, by thread \(0,"):
        check_kernel(emulator, lambda x, y: kernel(x, y, grid=1, block=64), lambda x: x[::-1], [x])


def test_fresh_memory_is_not_zero(emulator):
    assert emulator.empty(1000, np.int32).numpy().all()
