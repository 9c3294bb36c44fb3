import numpy as np
import pytest

from gpukernel import Unsupported, open_device
from gpukernel.core.errors import CompiledOnly
from gpukernel.device import open_compile_only

DOUBLE = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }"


@pytest.fixture
def cpu():
    return open_device("cpu")


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda d: d.empty(-1, "fp32"), ValueError, "negative"),
        (lambda d: d.empty(2.0, "fp32"), TypeError, "shape must be"),
        (lambda d: d.empty(2, "fp33"), ValueError, "unknown dtype"),
        (lambda d: d.empty(2, "fp4"), ValueError, "pack it into uint8"),
        (lambda d: d.empty(2, "int8").fill(128), ValueError, "cannot be stored as int8"),
        (lambda d: d.empty(2, "int32").copy_from([0.5, 1]), ValueError, "cannot all be stored"),
        (lambda d: d.empty(2, "fp32").copy_from([1, 2, 3]), ValueError, r"shape \(3,\)"),
        (lambda d: d.empty(2, "fp32").view(3), ValueError, "does not fit"),
        (lambda d: d.empty(2, "fp32")[2], IndexError, "out of range"),
    ],
)
def test_misuse_names_its_cause(cpu, action, error, words):
    with pytest.raises(error, match=words):
        action(cpu)


def test_other_byte_orders_and_reversed_views_upload_by_value(cpu):
    host = np.arange(6, dtype=">f4")[::-1]
    assert cpu.array(host).numpy().tolist() == [5, 4, 3, 2, 1, 0]


def test_numpy_shares_the_emulators_memory_through_dlpack(cpu):
    array = cpu.array(np.arange(12, dtype=np.float32).reshape(3, 4))
    view = np.from_dlpack(array[:, 1:3].T)
    array.fill(7)
    del array
    assert view.strides == (4, 16)
    assert view.tolist() == [[7] * 3] * 2


@pytest.mark.parametrize(
    ("dtype", "name"), [("fp32", "float32"), ("bf16", "bfloat16"), ("fp8", "float8_e4m3fn")]
)
def test_torch_takes_an_array_without_a_copy(device, dtype, name):
    torch = pytest.importorskip("torch")
    array = device.empty((4, 8), dtype)
    array.fill(1)
    tensor = torch.from_dlpack(array[:, :3].T)
    assert (tensor.data_ptr(), tensor.stride(), tensor.dtype) == (array.ptr, (1, 8), getattr(torch, name))
    tensor.copy_(torch.full((3, 4), 2.0))
    assert array.numpy().astype(float).tolist() == [[2] * 3 + [1] * 5] * 4


def test_torchs_tensors_and_streams_go_into_a_launch(gpu):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        tensor = torch.ones(32, device="cuda")
        gpu.kernel(DOUBLE, "twice")(tensor, grid=1, block=32, stream=stream)
        assert tensor.sum().item() == 64


def test_cupy_shares_arrays_and_streams_both_ways(gpu):
    cupy = pytest.importorskip("cupy")
    ours = gpu.array(np.ones((4, 8), np.float32))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        theirs = cupy.asarray(ours)
        theirs += 1
        gpu.kernel(DOUBLE, "twice")(theirs, grid=1, block=32, stream=stream)
    assert theirs.data.ptr == ours.ptr
    assert ours.numpy().tolist() == [[4] * 8] * 4


def test_pycudas_arrays_and_streams_go_into_a_launch(gpu):
    gpuarray, driver = pytest.importorskip("pycuda.gpuarray"), pytest.importorskip("pycuda.driver")
    device = open_device("pycuda")
    theirs, stream = gpuarray.to_gpu(np.ones(32, np.float32)), driver.Stream()
    device.kernel(DOUBLE, "twice")(theirs, grid=1, block=32, stream=stream)
    stream.synchronize()
    assert theirs.get().tolist() == [2] * 32


@pytest.mark.parametrize("read", ["numpy", "__dlpack__", "__dlpack_device__"])
def test_reading_ends_a_compile_only_test(read):
    with pytest.raises(CompiledOnly):
        getattr(open_compile_only("sm_80").array([1.0]), read)()


@pytest.mark.parametrize(
    ("view", "box", "words"),
    [
        (lambda a: a.T, (8, 8), "last axis must be contiguous"),
        (lambda a: a[:, 1:], (8, 8), "multiples of 16 bytes"),
        (lambda a: a, (512, 8), "1 to 256"),
        (lambda a: a, (8, 4), "multiple of 16 bytes, not 8"),
        (lambda a: a, (8,), "box of as many"),
    ],
)
def test_a_bad_tensor_map_names_the_rule(view, box, words):
    hopper = open_compile_only("sm_90")
    with pytest.raises(ValueError, match=words):
        hopper.tensor_map(view(hopper.empty((64, 64), "bf16")), box)


def test_tensor_maps_are_unsupported_before_hopper():
    ampere = open_compile_only("sm_80")
    with pytest.raises(Unsupported, match="sm_90 or later"):
        ampere.tensor_map(ampere.empty((64, 64), "bf16"), (8, 8))
