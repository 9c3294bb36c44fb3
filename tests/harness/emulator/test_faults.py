"""What only the source engine can tell, and what it cannot run."""

import signal
import threading
from pathlib import Path

import numpy as np
import pytest

from gpukernel import CompileError, DeviceError, LaunchError, Unsupported, open_device
from gpukernel.core.errors import DeviceFault

LAUNCHERS = Path(__file__).with_name("launchers.cu")
FAULTS = """
#include <assert.h>
__global__ void __launch_bounds__(64) faults(int which, float* x) {
  __shared__ float tile[64];
  const int i = threadIdx.x;
  switch (which) {
    case 0: x[64 + i] = 1; break;
    case 1: *x = reinterpret_cast<float4*>(x + 1)->w; break;
    case 2: assert(i != 3); break;
    case 3: tile[i + 1] = 1; break;
    case 4: if (i % 2) __syncthreads();
            else __syncthreads(); break;
    case 5: if (i % 2) __syncthreads(); else __shfl_sync(~0u, i, 0); break;
    case 6: tile[i] = i; x[i] = tile[63 - i]; break;
    case 7: for (;;) *x += 1;
  }
}
"""
ASSEMBLY = """
__device__ unsigned lane() { unsigned id; asm volatile("mov.u32 %0, %%laneid;" : "=r"(id)); return id; }
__global__ void with_ptx(int* x) { *x = lane(); }
__global__ void without(int* x) { asm volatile("" : "+r"(*x) :: "memory"); *x = 5; }
void either(int* x, bool ptx) { (ptx ? with_ptx : without)<<<1, 1>>>(x); }
"""


@pytest.fixture
def cpu():
    return open_device("cpu", arch="sm_80", engine="source")


@pytest.mark.parametrize(
    ("which", "message"),
    [
        (
            0,
            r"faults, in block \(0, 0, 0\), thread \(0, 0, 0\): illegal address: "
            r"write .* 0 bytes past the end",
        ),
        (1, r"misaligned address: .* not a multiple of 16, at <source>:8"),
        (2, r"thread \(3, 0, 0\): device assertion `i != 3` failed at <source>:9"),
        (3, "write outside shared memory: to byte 256 of tile"),
        (4, "divergent barrier: .* lines 12 and 11"),
        (5, "deadlock: .* a shuffle at line 13; .* __syncthreads at line 13"),
    ],
)
def test_a_fault_is_named_and_survived(cpu, which, message):
    x = cpu.empty(64, "fp32")
    with pytest.raises(DeviceFault, match=message):
        cpu.kernel(FAULTS, "faults")(which, x, grid=1, block=64)
    cpu.kernel(FAULTS, "faults")(-1, x, grid=1, block=64)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_missing_barrier_shows_in_either_order(cpu, reverse):
    x = cpu.empty(64, "fp32")
    cpu.driver.schedule(reverse=reverse)
    try:
        cpu.kernel(FAULTS, "faults")(6, x, grid=1, block=64)
    finally:
        cpu.driver.schedule()
    assert np.isnan(x.numpy()).tolist() == [not reverse] * 32 + [reverse] * 32


def test_launch_bounds_hold(cpu):
    with pytest.raises(LaunchError, match="__launch_bounds__ allow 64"):
        cpu.kernel(FAULTS, "faults")(-1, None, grid=1, block=65)


def test_ctrl_c_leaves_an_endless_kernel(cpu, ctrl_c):
    kernel, x = cpu.kernel(FAULTS, "faults"), cpu.empty(64, "fp32")
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        kernel(7, x, grid=1, block=1)


def test_ctrl_c_is_not_lost_while_a_kernel_calls_the_engine(cpu, ctrl_c):
    source = """__global__ void k(const int* next, int* end) {
      int at = 0;
      for (long long step = 0; step < 2000000000; ++step) at = next[at];
      *end = at + 1;
    }"""
    kernel, x = cpu.kernel(source, "k"), cpu.empty(2, "int32")
    for _ in range(12):
        x.fill(0)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            kernel(x, x[1:], grid=1, block=1)
        assert x.numpy()[1] == 0


def test_inline_ptx_is_unsupported_only_where_it_is_reached(cpu):
    x, named = cpu.empty(1, "int32"), r"inline PTX \(`mov.u32` at <source>:2\)"
    with pytest.raises(Unsupported, match=named):
        cpu.kernel(ASSEMBLY, "with_ptx")
    cpu.kernel(ASSEMBLY, "without")(x, grid=1, block=1)
    cpu.function(ASSEMBLY, "either")(x, False)
    assert x.numpy()[0] == 5
    with pytest.raises(Unsupported, match=named):
        cpu.function(ASSEMBLY, "either")(x, True)


def test_a_mistake_is_an_error_and_a_gap_of_ours_is_not(cpu):
    with pytest.raises(CompileError, match=r"<source>.2.*__syncthread"):
        cpu.kernel("__global__ void k() {\n __syncthread(); }", "k")
    with pytest.raises(Unsupported, match=r"tex2D|cudaTextureObject_t"):
        cpu.kernel("__global__ void k(cudaTextureObject_t t, float* x) { *x = tex2D<float>(t, 0, 0); }", "k")


def test_without_a_compiler_it_says_so(cpu, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(CompileError, match=r"needs a C\+\+ compiler"):
        cpu.kernel("__global__ void k() {}", "k")


def test_every_way_to_launch(cpu):
    x = cpu.array(np.zeros(4, np.int32))
    cpu.function(LAUNCHERS, "every_way")(x, cpu.stream())
    assert x.numpy().tolist() == [111121] * 4


def test_a_cooperative_launch(cpu):
    x = cpu.array(np.arange(4, dtype=np.int32))
    cpu.function(LAUNCHERS, "cooperate")(x)
    assert x.numpy().tolist() == [3, 0, 1, 2]


def test_large_shared_memory_must_be_asked_for(cpu):
    x, launch = cpu.empty(1, "int32"), cpu.function(LAUNCHERS, "large_shared")
    with pytest.raises(DeviceError, match="invalid argument"):
        launch(x, False)
    launch(x, True)
    assert x.numpy()[0] == 7


def test_cublas_is_unsupported(cpu):
    with pytest.raises(Unsupported, match="cublasSaxpy"):
        cpu.function(LAUNCHERS, "vendor")(None)
