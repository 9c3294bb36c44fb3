"""What the PTX engine says of a faulty kernel."""

import signal
import threading
from pathlib import Path

import numpy as np
import pytest

from gpukernel import CompileError, Unsupported
from gpukernel.core.errors import DeviceFault

SOURCE = Path(__file__).with_name("faults.cu")
LINES = {line.rpartition("// ")[2]: at for at, line in enumerate(SOURCE.read_text().splitlines(), 1)}


@pytest.mark.parametrize(
    ("which", "name", "thread", "message"),
    [
        (0, "global", 0, "illegal address: write .* 0 bytes past the end"),
        (1, "misaligned", 0, "misaligned address: write .* not a multiple of 16"),
        (2, "assert", 3, "device assertion `i != 3` failed"),
        (3, "shared", 63, "write outside shared memory: to byte 256 of tile"),
        (4, "barriers", 0, r"deadlock: 32 .* barrier 1 \(1 of 2 warps .*; 32 from thread \(32, .* barrier 2"),
        (5, "phase", 0, r"deadlock: 64 .* mbarrier at byte 0 of barrier \(its phase 0 lacks 1 of 65"),
        (6, "uninitialised", 0, "the mbarrier at byte 0 of barrier is used before it is initialised"),
        (7, "recursion", 0, "stack overflow"),
    ],
)
def test_a_fault_is_placed_and_survived(hopper, which, name, thread, message):
    kernel, x = hopper.kernel(SOURCE, "faults"), hopper.empty(64, "int32")
    place = rf"^faults, in block \(0, 0, 0\), thread \({thread}, 0, 0\), at .*/faults.cu:{LINES[name]}: "
    with pytest.raises(DeviceFault, match=place + message):
        kernel(which, x, grid=1, block=64)
    kernel(-1, x, grid=1, block=64)


@pytest.mark.parametrize("which", [9, 10, 11], ids=["register", "shared", "local"])
def test_what_nothing_wrote_is_no_convenient_zero(hopper, which):
    x = hopper.array(np.zeros(64, np.uint32))
    with hopper.driver.perturbed(reverse=False, shared_word=0x12345678):
        hopper.kernel(SOURCE, "faults")(which, x, grid=1, block=64)
    assert set(x.numpy().tolist()) == {0x12345678}


def test_ctrl_c_leaves_an_endless_kernel(hopper, ctrl_c):
    kernel, x = hopper.kernel(SOURCE, "faults"), hopper.empty(64, "int32")
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        kernel(8, x, grid=1, block=1)


def test_an_instruction_that_we_lack_is_named(hopper):
    with pytest.raises(Unsupported, match=r"instruction tex\.2d\S+, at .*faults.cu:\d+"):
        hopper.kernel(SOURCE, "with_a_texture")


def test_assembly_that_a_card_refuses_is_refused(hopper):
    with pytest.raises(CompileError, match="tcgen05"):
        hopper.kernel('__global__ void k() { asm volatile("tcgen05.fence::after_thread_sync;"); }', "k")
