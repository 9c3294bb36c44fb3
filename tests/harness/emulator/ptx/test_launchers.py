"""Host code that nvcc builds, on the stand-in for CUDA's runtime."""

from pathlib import Path

import numpy as np
import pytest

from gpukernel import DeviceError, Unsupported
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
