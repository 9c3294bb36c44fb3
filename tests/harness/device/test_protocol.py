"""What every backend must do alike."""

import ctypes
import gc
import threading
from pathlib import Path

import numpy as np
import pytest

from gpukernel import DeviceError, LaunchError, cdiv
from gpukernel.core.errors import OutOfMemory

SOURCE = Path(__file__).with_name("protocol.cu")


class Span(ctypes.Structure):
    _fields_ = (("tag", ctypes.c_byte), ("scale", ctypes.c_double), ("first", ctypes.c_int))


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def axpy(device, alpha, x, y, stream=None):
    device.kernel(SOURCE, "axpy")(x.size, alpha, x, y, grid=cdiv(x.size, 64), block=64, stream=stream)


def test_it_describes_itself(backend_device):
    info = backend_device.info
    assert backend_device.name
    assert backend_device.arch.startswith(("sm_", "gfx"))
    assert backend_device.emulated == (backend_device.backend == "cpu")
    assert info.multiprocessors > 0
    assert 0 < backend_device.driver.free_memory() <= info.memory


@pytest.mark.parametrize("dtype", ["fp64", "fp32", "fp16", "bf16", "fp8", "bf8_fnuz", "int8", "int32"])
def test_arrays_make_the_round_trip(backend_device, dtype):
    array = backend_device.empty((3, 5), dtype)
    host = (counting(3, 5) % 7).astype(array.dtype)
    array.copy_from(host)
    assert array.ptr % 256 == 0
    assert array.numpy().tobytes() == host.tobytes()
    array.fill(3)
    assert array.numpy().astype(float).tolist() == [[3] * 5] * 3


def test_column_major_and_empty_arrays_keep_their_shape(backend_device):
    host = np.asfortranarray(counting(4, 6))
    array = backend_device.array(host)
    assert array.strides == host.strides
    np.testing.assert_array_equal(array.numpy(), host)
    assert backend_device.empty((0, 3), "fp32").numpy().shape == (0, 3)


def test_strided_views_leave_the_rest_alone(backend_device):
    host = counting(3, 6, 8)
    array = backend_device.array(host)
    array[:, 1:5, 2:6].fill(-1)
    array[1, :, ::2].copy_from(counting(6, 4))
    array[2, :3, :3].copy_from(array[0, 3:, 5:].T)
    host[:, 1:5, 2:6] = -1
    host[1, :, ::2] = counting(6, 4)
    host[2, :3, :3] = host[0, 3:, 5:].T
    np.testing.assert_array_equal(array.numpy(), host)
    np.testing.assert_array_equal(array[:, ::2, 1:].numpy(), host[:, ::2, 1:])


def test_a_kernel_runs(backend_device):
    x, y = backend_device.array(counting(1000)), backend_device.array(np.ones(1000, np.float32))
    axpy(backend_device, 2, x, y)
    np.testing.assert_array_equal(y.numpy(), 2 * counting(1000) + 1)


def test_each_kind_of_parameter_arrives(backend_device):
    out = backend_device.empty(9, "fp64")
    echo = backend_device.kernel(SOURCE, "echo")
    echo(-5, 0.1, -300, 2**63, True, 1.5, Span(7, 2.25, -9), out, grid=1, block=1)
    assert out.numpy().tolist() == [-5, 0.1, -300, 2**63, 1, 1.5, 7, 2.25, -9]


def test_each_thread_of_a_3d_launch_runs_once(backend_device):
    counts = backend_device.array(np.zeros(2 * 3 * 4 * 5 * 3 * 2, np.uint32))
    backend_device.kernel(SOURCE, "count_threads")(counts, grid=(2, 3, 4), block=(5, 3, 2))
    assert set(counts.numpy().tolist()) == {1}


def test_a_template_gets_all_the_shared_memory(backend_device):
    reverse = backend_device.kernel(SOURCE, "tiles::reverse<float, 128>")
    limit = backend_device.info.arch.shared_memory
    values = backend_device.array(counting(limit // 4))
    reverse(values.size, values, grid=1, block=128, shared=limit)
    np.testing.assert_array_equal(values.numpy(), counting(limit // 4)[::-1])
    with pytest.raises(LaunchError, match=f"exceeds the {limit} bytes"):
        reverse(values.size, values, grid=1, block=128, shared=limit + 4)


def test_events_order_streams(backend_device):
    first, second = backend_device.stream(), backend_device.stream()
    x, y, z = (backend_device.array(np.full(256, value, np.float32)) for value in (1, 0, 0))
    start = backend_device.event().record(first)
    axpy(backend_device, 3, x, y, first)
    second.wait(backend_device.event().record(first))
    axpy(backend_device, 5, y, z, second)
    assert backend_device.event().record(second).seconds_since(start) >= 0
    second.synchronize()
    assert set(z.numpy().tolist()) == {15}


def test_a_bound_launch_repeats(backend_device):
    x, y = (backend_device.array(np.full(64, value, np.float32)) for value in (1, 0))
    kernel = backend_device.kernel(SOURCE, "axpy")
    launch = kernel.bind(64, 2.0, x, y, grid=1, block=64)
    launch()
    kernel(64, 100.0, x, y, grid=1, block=64)
    launch()
    assert set(y.numpy().tolist()) == {104}
    assert kernel.resident_blocks(block=64) > 0


def test_guarded_memory_is_usable_to_its_last_byte(backend_device):
    pages = backend_device.allocate(1000, guarded=True)
    y = pages.view((64,), "fp32", offset=pages.nbytes - 256)
    y.fill(1)
    axpy(backend_device, 1, backend_device.array(counting(64)), y)
    np.testing.assert_array_equal(y.numpy(), counting(64) + 1)


def test_memory_goes_with_its_last_view(backend_device):
    before = backend_device.allocations()
    row = backend_device.array(counting(4, 4))[2]
    gc.collect()
    assert len(backend_device.allocations().keys() - before) == 1
    assert row.numpy().tolist() == [8, 9, 10, 11]
    del row
    assert not backend_device.allocations().keys() - before


def test_the_device_outlives_refusals(backend_device):
    with pytest.raises(OutOfMemory):
        backend_device.empty(2**50, "int8")
    if not backend_device.emulated:
        with pytest.raises(DeviceError):
            backend_device.load_module(b"\x7fELF" + bytes(200))
    assert not backend_device.lost
    assert backend_device.array([1, 2]).numpy().tolist() == [1, 2]


def test_other_threads_can_use_it(backend_device):
    results = {}

    def work(alpha):
        y = backend_device.array(np.zeros(64, np.float32))
        axpy(backend_device, alpha, backend_device.array(np.ones(64, np.float32)), y)
        results[alpha] = set(y.numpy().tolist())

    threads = [threading.Thread(target=work, args=(alpha,)) for alpha in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {alpha: {alpha} for alpha in range(1, 5)}
