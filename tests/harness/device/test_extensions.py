import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpukernel import CompileError, LaunchError, Unsupported, open_device
from gpukernel.compiler.extensions.pruning import pruned
from gpukernel.compiler.records import Request

SOURCE = Path(__file__).with_name("extension.cu")
X = np.arange(6, dtype=np.float16).reshape(2, 3)


def test_a_kernel_takes_accessors_and_host_code_blocks_nothing(device):
    kernel, y = device.kernel(SOURCE, "scale_kernel<at::Half>"), device.empty((3, 2), "fp16")
    kernel(device.array(X).T, y, None, 2, grid=3, block=2)
    assert (y.numpy() == 2 * X.T).all()
    with pytest.raises(LaunchError, match="array of fp16, not of fp32"):
        kernel(device.empty((3, 2), "fp32"), y, None, 2, grid=3, block=2)


def test_a_launcher_takes_tensors_and_checks_them(device):
    scale, x, y = device.function(SOURCE, "scale_half"), device.array(X), device.empty((2, 3), "fp16")
    scale(y, x, x[1], 0.5)
    assert (y.numpy() == X / 2 + X[1]).all()
    with pytest.raises(RuntimeError, match=r"x is \[3, 2\], but y is \[2, 3\]"):
        scale(y, x.T, None, 1)
    with pytest.raises(RuntimeError, match="expected scalar type Half but found Float"):
        scale(y, device.empty((2, 3), "fp32"), None, 1)
    with pytest.raises(LaunchError, match=r"argument 2.*expected a tensor"):
        scale(y, 3, None, 1)


def test_a_launcher_makes_and_returns_tensors(device):
    several = device.function(SOURCE, "several")
    twice, (zeros, moved, unset), count = several(device.array(X), [2, 1], "twice", np.dtype("int64"))
    assert (twice.numpy().tolist(), moved.numpy().tolist(), count) == ([0, 2, 4, 6, 8, 10], [3, 4], 6)
    assert (zeros.numpy().tolist(), zeros.dtype) == ([[0], [0]], np.int64)
    assert np.isnan(unset.numpy()).all() or not device.emulated


def test_complex_numbers_compute_as_numpys_do(device):
    x = np.complex64([1 + 2j, -3 + 0.5j, 0.25j])
    expected = x * (2 * np.conj(x + 1) - np.exp(-x)) / x[0] * abs(x[1])
    np.testing.assert_allclose(device.function(SOURCE, "spin")(device.array(x)).numpy(), expected, rtol=1e-5)


def test_a_launcher_takes_tuples_and_uses_atens_helpers(device):
    gather, x = device.function(SOURCE, "gather_range"), device.array(X).T
    assert gather(x, device.empty(4, "fp16"), (1, 5)).numpy().tolist() == X.T.flatten()[1:5].tolist()
    with pytest.raises(RuntimeError, match=r"argument 1 \(x\) and argument 2 \(y\) must have the same dtype"):
        gather(x, device.empty(4, "fp32"), (1, 5))
    with pytest.raises(RuntimeError, match="must have 3 along axis 0"):
        gather(x, device.empty(4, "fp16"), (2, 5))
    with pytest.raises(RuntimeError, match="expected a tuple of 2"):
        gather(x, device.empty(4, "fp16"), (1,))


def test_a_static_tensor_outlives_the_call_and_python():
    script = f"""
import gpukernel, numpy as np
device = gpukernel.open_device()
remember = device.function({str(SOURCE)!r}, "remember")
print([remember(device.array(np.full(1, each))).numpy().item() for each in (1, 2, 3)])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("[1, 1, 1]\n", 0), done.stderr


def test_other_operators_are_torchs_own(device):
    torch = pytest.importorskip("torch")
    x = torch.from_dlpack(device.array(X))
    assert device.function(SOURCE, "with_operators")(x).tolist() == [6, 10, 14]


def test_more_of_torch_needs_a_card(device):
    if device.emulated:
        with pytest.raises(Unsupported, match=r"(?s)uses more of torch.*torch::nn"):
            device.function(SOURCE, "beyond")
        return
    torch = pytest.importorskip("torch")
    x = device.array(X)
    assert torch.equal(device.function(SOURCE, "beyond")(x), torch.nn.functional.gelu(x))


def test_torchs_headers_bring_others_along():
    source = """#include <ATen/cuda/CUDAContext.h>
    struct Layer { cublasHandle_t handle; std::map<int, std::set<int>> tuned; };
    int64_t count(at::Tensor x) { return x.data().numel() + Layer{}.tuned.size(); }"""
    device = open_device("cpu")
    assert device.function(source, "count")(device.array(X)) == 6


def test_a_mistake_in_the_launcher_is_no_skip(device):
    source = "#include <torch/types.h>\nvoid f(at::Tensor x) { x.unheard_of();\nint y = ; }"
    with pytest.raises(CompileError, match=r"<source>.3.*expected"):
        device.function(source, "f")


@pytest.mark.parametrize(
    ("kind", "name", "kept"),
    [("kernel", "k", "k helper size"), ("function", "b", "k helper size a b MADE")],
)
def test_only_host_code_out_of_reach_is_blanked(kind, name, kept):
    text = """
#define INLINE __device__
#define MADE(name) void name(at::Tensor) {}
namespace n {
INLINE at::Half helper() { return '}'; }
constexpr int size() { return sizeof(at::Half); }
__global__ void __launch_bounds__(32) k(float (*x)[size()]) {}
}
template <class T, class U = std::vector<T>>
static at::Tensor a(at::Tensor x) { /* } */ return x; }
MADE(pasted)
void b() {
#ifdef SOME
  a<int>({});
#endif
}
void c(torch::Tensor);
PYBIND11_MODULE(name, m)
{ m.def("c", &c); }
"""
    left = pruned(Request.of(kind, text, name))
    marks = {"k": " k(", "helper": "helper(", "size": "int size(", "a": " a(", "b": " b(", "c": " c("}
    marks |= {"MADE": "MADE(pasted", "module": "PYBIND11"}
    assert {each for each, mark in marks.items() if mark in left} == set(kept.split())
    assert (left.count("\n"), left.count("#")) == (text.count("\n"), text.count("#"))


HELPERS = """
#include <ATen/cuda/DeviceUtils.cuh>
#include <ATen/cuda/NumericLimits.cuh>
#include <ATen/cuda/detail/KernelUtils.h>
#include <ATen/native/cuda/KernelUtils.cuh>
__global__ void helpers(double* x) {
  CUDA_KERNEL_LOOP(i, 32) at::native::fastAtomicAdd(x, i, 32, WARP_SHFL_XOR(double(i), 1), true);
  x[32] = at::numeric_limits<at::Half>::lowest(), x[33] = at::numeric_limits<float>::upper_bound();
}
bool is_channels_last(at::Tensor x) { return x.is_contiguous(at::MemoryFormat::ChannelsLast); }
"""


def test_atens_helpers_come_with_their_headers(device):
    x = device.array(np.zeros(34))
    device.kernel(HELPERS, "helpers")(x, grid=1, block=32)
    assert x.numpy().tolist() == [*(lane ^ 1 for lane in range(32)), -65504, np.inf]
    is_channels_last, images = (
        device.function(HELPERS, "is_channels_last"),
        device.empty((2, 3, 4, 5), "fp32"),
    )
    assert is_channels_last(images.view(images.shape, strides=(240, 4, 60, 12)))
    assert not is_channels_last(images)
