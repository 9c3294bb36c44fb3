"""Tests that only make sense against the mock. tests/harness/device/test_hip.py runs them."""

import pytest

from gpukernel import DeviceError, Gemm, check_gemm, open_device
from gpukernel.compiler.building import build
from gpukernel.compiler.records import Request
from gpukernel.core import arch
from gpukernel.device.backend import Arguments, Launch
from gpukernel_kernels import gemm

SOURCE = "__global__ void k(int* x) { *x = 1; }"


@pytest.mark.gpu_arch("gfx942:xnack-")
def test_hip_is_found_by_auto_and_passes_a_whole_check(gpu):
    assert (gpu.backend, gpu.arch, gpu.name, gpu.info.driver) == ("hip", "gfx942", "Mock MI300X", "HIP 6.3")
    check_gemm(gpu, gemm, Gemm(40, 50, 60, dtype="fp16"))


def test_hip_refusals_become_errors():
    device = open_device("hip")
    driver, x = device.driver, device.empty(4, "int32")
    elsewhere = build(Request.of("kernel", SOURCE, "k"), arch.resolve("gfx90a")).image
    one = Launch((1, 1, 1), (1, 1, 1), 0, 0, None)
    for name, call in {
        "hipErrorInvalid(Resource)?Handle": lambda: driver.synchronize(12345678),
        "hipMemsetD8Async: hipErrorInvalidValue": lambda: driver.fill(x.ptr, b"x", 17, 0),
        "hipErrorNoBinaryForGpu": lambda: driver.load_module(elsewhere),
        "hipModuleLaunchKernel: hipErrorInvalidValue": lambda: driver.launch(
            device.kernel(SOURCE, "k")._loaded, one, Arguments(0, memoryview(bytearray(4)))
        ),
    }.items():
        with pytest.raises(DeviceError, match=name):
            call()
