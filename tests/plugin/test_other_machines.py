"""Cards and drivers that we do not have, against the mock of NVIDIA's driver."""

import pytest

from gpukernel.compiler.nvidia import install

LAUNCH = """
def test_it(device):
    print("opened", device.arch, device.info.arch.family, device.emulated)
    device.kernel("__global__ void k() {}", "k")(grid=1, block=1)
    start = device.event().record()
    assert device.event().record().seconds_since(start) > 0
    device.synchronize()
"""
HAS_CUDA_12 = any(each.version[0] == 12 for each in install.nvrtc_wheels())


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"MOCK_CAPABILITY": "103"}, ["*opened sm_103 Blackwell False", "*1 passed*"]),
        ({"MOCK_CAPABILITY": "190"}, ["*too old for sm_190a*", "*opened sm_190 unknown False", "*1 failed*"]),
        ({"MOCK_DRIVER": "12040"}, ["*1 passed*" if HAS_CUDA_12 else "*only code from CUDA 12*[[]cuda12]*"]),
        ({"MOCK_CAPABILITY": "70"}, ["*1 passed*" if HAS_CUDA_12 else "*Only CUDA 12 compiles for sm_70*"]),
        ({"MOCK_DRIVER": "11080"}, ["*install driver 525 or newer*"]),
        ({"MOCK_FAULT": "721"}, ["*DeviceFault: a kernel failed*CUDA_ERROR_721*"]),
        ({"MOCK_FAULT": "810"}, ["*DeviceFault: this process lost the GPU*CUDA_ERROR_810*"]),
    ],
    ids=lambda each: "-".join(*each.items()) if isinstance(each, dict) else "",
)
def test_a_card_works_or_says_why_not(machine, monkeypatch, variables, said):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    machine.makepyfile(LAUNCH)
    machine.run_pytest("-rP").stdout.fnmatch_lines(said)


def test_with_no_virtual_memory_there_are_no_guard_pages(machine, monkeypatch):
    monkeypatch.setenv("MOCK_NO_PAGES", "1")
    machine.makepyfile("def test_it(gpu): assert gpu.allocate(5, guarded=True).nbytes == 4096")
    machine.run_pytest().stdout.fnmatch_lines(["*Mock 0 has no guard pages*", "*1 passed*"])


def test_other_libraries_arrays_and_their_streams(machine):
    machine.makepyfile("""
    from types import SimpleNamespace

    def test_it(gpu, monkeypatch):
        ours, side, waits = gpu.empty((4, 6), "bf16")[:, 1:], gpu.stream(), []
        only_dlpack = SimpleNamespace(__dlpack__=ours.__dlpack__, __dlpack_device__=ours.__dlpack_device__)
        seen = gpu.wrap(only_dlpack)
        assert (seen.ptr, seen.shape, seen.strides, seen.dtype) == (ours.ptr, (4, 5), (12, 2), ours.dtype)

        monkeypatch.setattr(gpu.driver, "wait_event", lambda event, stream: waits.append(stream))
        interface = gpu.empty(4, "fp32").__cuda_array_interface__ | {"stream": side.handle}
        kernel = gpu.kernel("__global__ void k(void* x) {}", "k")
        for stream in (side, None):
            kernel(SimpleNamespace(__cuda_array_interface__=interface), grid=1, block=1, stream=stream)
        kernel(only_dlpack, grid=1, block=1)
        assert waits == [0]

        monkeypatch.setattr(gpu.driver, "synchronize", lambda stream=None: waits.append(stream))
        for stream in (None, 1, -1, side.handle):
            ours.__dlpack__(stream=stream)
        assert waits == [0, 0]
    """)
    machine.run_pytest().assert_outcomes(passed=1)
