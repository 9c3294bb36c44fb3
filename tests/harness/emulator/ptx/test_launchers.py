"""Host code that nvcc builds, on the stand-in for CUDA's runtime."""

from pathlib import Path

import numpy as np
import pytest

from gpukernel import CompileError, DeviceError, Unsupported
from gpukernel.core.errors import DeviceFault


@pytest.fixture
def call(hopper):
    return lambda name, *args: hopper.function(Path(__file__).with_name("runtime_calls.cu"), name)(*args)


@pytest.fixture
def x(hopper):
    return hopper.array(np.arange(1, 9, dtype=np.int32))


def test_device_constant_and_managed_variables(call, x):
    assert call("symbols", x) == 1000 + 100 + 2 * 2 + 3 * 3 + 4 * 4


@pytest.mark.parametrize(("wait", "first"), [(True, 22), (False, 12)])
def test_a_missing_wait_between_streams_shows(call, x, wait, first):
    assert (call("two_streams", x, wait), x.numpy()[0]) == (0, first)


def test_the_device_describes_the_imitated_card(call):
    assert call("describe") == 932


def test_large_shared_memory_must_be_asked_for(call, x):
    with pytest.raises(DeviceError, match="invalid argument"):
        call("large_shared", x, False)
    call("large_shared", x, True)
    assert x.numpy()[0] == 7


def test_a_tensor_map_from_the_driver_with_libcudacxxs_barrier(call, hopper, x):
    row = hopper.empty(4, "int32")
    assert call("through_tma", x, row, 20) == 1  # the pitch is no multiple of 16
    assert (call("through_tma", x, row, 16), row.numpy().tolist()) == (0, [5, 6, 7, 8])


def test_a_cooperative_launch(call, x):
    assert (call("cooperate", x), x.numpy()[:4].tolist()) == (0, [4, 1, 2, 3])


@pytest.mark.parametrize("name", ["stray_and_go_on", "stray_in_noexcept"])
def test_a_fault_leaves_the_launcher(call, x, name):
    with pytest.raises(DeviceFault, match=r"^stray, .*runtime_calls.cu:\d+: illegal address: write"):
        call(name, x)
    assert call("describe") == 932


@pytest.mark.parametrize(("name", "lacking"), [("vendor", "cublasSaxpy"), ("record_a_graph", "BeginCapture")])
def test_what_we_lack_is_named_once_it_is_called(call, name, lacking):
    with pytest.raises(Unsupported, match=lacking):
        call(name, None)


def test_an_exception_is_passed_on(call):
    with pytest.raises(RuntimeError, match="too tall"):
        call("throws")


LIBRARIES = """
#include <cublasLt.h>
#include <cudnn.h>
#include <nccl.h>
#define CUBLAS_PRECISION CUBLAS_COMPUTE_32F
#define blas_create cublasLtCreate
static cudnnHandle_t cudnnHandle = nullptr;
constexpr ncclDataType_t GRADIENTS = ncclFloat;
void require(cublasStatus_t status) { if (status != CUBLAS_STATUS_SUCCESS) abort(); }
void require(cudnnStatus_t status) { if (status) puts(cudnnGetErrorString(status)); }
void cublasCheckAll() {}
int vendors(float* x) {
  cublasLtHandle_t handle = NULL;
  cublasLtMatmulHeuristicResult_t found;
  cublasComputeType_t compute = CUBLAS_PRECISION;
  require(blas_create(&handle));
  if (cudnnHandle == nullptr) require(cublasLtMatmul(handle, compute, &found.algo, x));
  return 0;
}
__global__ void one(int* x) { *x = 1; }
void own(int* x) { cublasCheckAll(), one<<<1, 1>>>(x); }
"""


def test_libraries_that_are_not_installed_block_only_their_calls(hopper):
    if pytest.importorskip("cuda.pathfinder").find_nvidia_header_directory("cublas"):
        pytest.skip("cuBLAS's own headers are installed")
    x = hopper.array(np.zeros(1, np.int32))
    hopper.function(LIBRARIES, "own")(x)
    assert x.numpy()[0] == 1
    with pytest.raises(Unsupported, match="cublasLtMatmul"):
        hopper.function(LIBRARIES, "vendors")(None)
    elsewhere = '__attribute__((visibility("hidden"))) void elsewhere(); void f() { elsewhere(); }'
    with pytest.raises(CompileError, match=r"undefined reference to .elsewhere"):
        hopper.function(LIBRARIES + elsewhere, "f")


def test_curand_that_is_not_installed_blocks_only_a_draw(hopper):
    if pytest.importorskip("cuda.pathfinder").find_nvidia_header_directory("curand"):
        pytest.skip("cuRAND's own headers are installed")
    source = """#include <curand_kernel.h>
    __global__ void drop(float* x, curandState_t* state) { *x = state ? curand_uniform4(state).x : 3; }
    void launch(float* x, curandState_t* state) { drop<<<1, 1>>>(x, state); }"""
    x, kernel = hopper.array(np.zeros(1, np.float32)), hopper.kernel(source, "drop")
    for run in (hopper.function(source, "launch"), lambda *arguments: kernel(*arguments, grid=1, block=1)):
        x.fill(0)
        run(x, None)
        assert x.numpy()[0] == 3
        with pytest.raises(Unsupported, match="curand_uniform4 needs cuRAND's headers"):
            run(x, x), hopper.synchronize()
