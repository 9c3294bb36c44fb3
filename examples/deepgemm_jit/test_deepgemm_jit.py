"""DeepGEMM's JIT calls, with torch's tensors and streams."""

from pathlib import Path

import pytest

from gpukernel import jit
from pytest_gpukernel import Capture

pytestmark = pytest.mark.gpu_arch("sm_*")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def tensor_on(device, torch, count, dtype):
    # Through DLPack, the same test gets CUDA tensors on a card and CPU tensors on the emulator.
    return torch.from_dlpack(device.empty(count, dtype))


def test_the_body_sees_its_arguments(device, torch):
    pointers = (("lhs", torch.float8_e4m3fn), ("rhs", torch.float8_e4m3fn),
                ("scale", torch.float), ("out", torch.bfloat16))  # fmt: skip
    args = (*pointers, ("double_streams", bool), ("stream", torch.cuda.Stream))
    shown = [name if kind is bool else f"reinterpret_cast<uint64_t>({name})" for name, kind in args]
    body = "".join(f"std::cout << {value} << std::endl;\n" for value in shown)
    function = jit.build("print_arguments", args, jit.generate((), args, body))

    tensors = [tensor_on(device, torch, 1, dtype).clone() for _, dtype in pointers]
    stream = device.stream() if device.emulated else torch.cuda.Stream()
    with Capture() as capture:
        assert function(*tensors, True, stream) == 0

    handle = stream.handle if device.emulated else stream.cuda_stream
    expected = [*(tensor.data_ptr() for tensor in tensors), 1, handle]
    assert capture.capture() == "".join(f"{value}\n" for value in expected)


def test_a_header_from_another_folder_launches_a_kernel(device, torch):
    args = (("values", torch.float), ("count", int), ("factor", float), ("stream", torch.cuda.Stream))
    code = jit.generate(('"scale.cuh"',), args, "scale<128>(values, count, factor, stream);")
    scale = jit.build("scale", args, code, include_dirs=[Path(__file__).with_name("include")])

    values = tensor_on(device, torch, 1000, torch.float).fill_(3)
    assert scale(values, 999, 0.5, None if device.emulated else torch.cuda.current_stream()) == 0
    assert values.tolist() == [1.5] * 999 + [3]
