"""Inputs, references and kernels in torch, and their gradients."""

import itertools

import numpy as np
import pytest

from gpukernel import check_backward, check_kernel
from tests.harness.contracts.reference.helpers import failure

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture
def normal(device):
    random, place = torch.Generator().manual_seed(0), "cpu" if device.emulated else "cuda"
    return lambda *shape, dtype=torch.float32: torch.randn(shape, generator=random).to(place, dtype)


@pytest.mark.parametrize(
    "name", "float64 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 int8 uint8 bool".split()
)
@pytest.mark.parametrize("is_on_host", [True, False])
def test_tensors_of_any_dtype(device, normal, name, is_on_host):
    x = (normal(4, 40).abs() * 9).round().to(getattr(torch, name))
    inputs = [x.cpu() if is_on_host else x]

    def reference(x):
        return x.float().flip(-1)

    check_kernel(device, lambda x: x.float().flip(-1), reference, inputs, vary=False)
    assert failure(device, lambda x: x.float().flip(-1) + 1, reference, inputs).check == "values"


def test_each_reference_gets_its_own_librarys_arrays(device, normal):
    seen = []

    def in_torch(x):
        result = torch.softmax(x, -1)
        seen.append((x.dtype, x.is_cuda))
        return result

    def in_numpy(x):
        seen.append(type(x))
        return np.tanh(x)

    check_kernel(device, lambda x: x.softmax(-1), in_torch, [normal(4, 40, dtype=torch.bfloat16)])
    assert set(seen) == {(torch.float64, not device.emulated)}
    seen.clear()
    check_kernel(device, lambda x: x.tanh(), in_numpy, [normal(4, 40)])
    assert all(issubclass(each, np.ndarray) for each in seen) and seen


def test_a_module_with_weights_of_its_own_is_a_reference(device, normal):
    x = normal(8, 32, dtype=torch.bfloat16)
    layer = torch.nn.Linear(32, 16).to(x)
    check_kernel(device, lambda x: layer(x), layer, [x], vary=False)
    assert failure(device, lambda x: x @ layer.weight.T, layer, [x]).check == "values"


def test_a_reference_may_change_its_arguments_and_an_input_may_require_gradients(device, normal):
    x = normal(4, 40).requires_grad_()
    before = x.detach().clone()
    check_kernel(device, lambda x: x.mul_(2), lambda x: x.mul_(2), [x], inout=[0])
    assert torch.equal(x, before)


def test_torchs_attention_passes_and_a_wrong_scale_does_not(device, normal):
    inputs = [normal(1, 2, 48, 32, dtype=torch.bfloat16) for _ in range(3)]

    def flash(q, k, v, scale=32**-0.5):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale)

    check_kernel(device, flash, flash, inputs, seed=0, vary=True)
    error = failure(device, lambda q, k, v: flash(q, k, v, 31**-0.5), flash, inputs)
    assert error.check == "values" and "compute=" not in str(error)


def test_torchs_top_k_may_break_ties_its_own_way(device, normal):
    def reference(x):
        values, places = torch.sort(x.flip(-1), descending=True, stable=True)
        return values[:, :8], 255 - places[:, :8]

    check_kernel(device, lambda x: x.topk(8), reference, [normal(16, 256, dtype=torch.bfloat16)], vary=True)


def test_what_a_wrapper_allocates_is_poisoned(device, normal):
    def run(x):
        out = torch.empty_like(x)
        out[:-1] = x[:-1].relu()
        return out

    x = normal(64, 512)
    x[-1] = -1  # so that fresh memory, which is zero, would pass
    assert "512 of them NaN" in str(failure(device, run, torch.relu, [x]))


def test_a_seed_repeats_torchs_random_inputs(device):
    seen = []

    def run(x):
        seen.append(float(x[0]))
        return x.relu()

    for _ in range(2):
        check_kernel(device, run, torch.relu, lambda _: [torch.randn(8)], seed=3)
    assert seen[:3] == seen[3:] and len(set(seen)) == 3


def test_what_cannot_be_taken_is_named(device):
    with pytest.raises(TypeError, match="input 1, a Tensor, cannot be an input: it is a sparse"):
        check_kernel(device, torch.relu, torch.relu, [torch.eye(3).to_sparse()])
    with pytest.raises(Exception, match=r"(?s)neither kind of input.*on NumPy arrays.*on torch arrays"):
        check_kernel(device, torch.relu, lambda x: x.softmax(5), [torch.eye(3)])


def silu_times(gate, up):
    return F.silu(gate) * up


def gradients(gate, up, seed, factor=1.0):
    gate, up, wide = gate.float(), up.float(), seed.float()
    sigmoid = gate.sigmoid()
    of_gate = wide * up * sigmoid * (1 + gate * (1 - sigmoid))
    return of_gate.to(seed.dtype), (wide * gate * sigmoid * factor).to(seed.dtype)


def function(factor):
    class SiluTimes(torch.autograd.Function):
        @staticmethod
        def forward(context, gate, up):
            context.save_for_backward(gate, up)
            return silu_times(gate, up)

        @staticmethod
        def backward(context, seed):
            return gradients(*context.saved_tensors, seed, factor)

    return SiluTimes


def returning(factor):
    return lambda gate, up, seed: gradients(gate, up, seed, factor)


def writing(factor):
    def run(gate, up, seed, of_gate, of_up):
        for out, values in zip((of_gate, of_up), gradients(gate, up, seed, factor), strict=True):
            out.copy_(values)

    return run


@pytest.mark.parametrize("kernel", [function, returning, writing])
def test_gradients_are_judged_like_any_result(device, normal, kernel):
    inputs = {name: normal(8, 128, dtype=torch.bfloat16) for name in ("gate", "up")}
    check_backward(device, kernel(1), silu_times, inputs, seed=0)
    error = failure(device, kernel(1.02), silu_times, inputs, check=check_backward)
    assert error.cause == "a wrong scale" and "the gradient of up" in str(error)
    assert "check_backward(device, run, reference, inputs" in str(error)


def test_wrt_and_requires_grad_choose_the_gradients(device, normal):
    gate, up = normal(4, 32), normal(4, 32)
    check_backward(device, function(2), silu_times, [gate, up], wrt=[0])
    check_backward(device, function(2), silu_times, [gate.requires_grad_(), up])
    with pytest.raises(ValueError, match="run is not differentiable"):
        check_backward(device, lambda gate, up: silu_times(gate, up).detach(), silu_times, [gate, up])


def test_the_gradient_of_a_loss_with_labels(device, normal):
    inputs = [normal(16, 50, dtype=torch.float16), torch.arange(16)]

    def loss(smoothing):
        return lambda x, labels: F.cross_entropy(x, labels, label_smoothing=smoothing)

    check_backward(device, loss(0), loss(0), inputs, seed=0)
    assert failure(device, loss(0.02), loss(0), inputs, check=check_backward).check == "values"


def test_a_reference_that_does_not_fit_runs_on_slices_of_its_batch(device, normal):
    def fitting(function):
        def reference(x):
            if x.softmax(-1).numel() > 4 * 32:
                raise torch.cuda.OutOfMemoryError("out of memory")
            return function(x)

        return reference

    inputs = [normal(16, 32)]
    check_kernel(device, torch.tanh, fitting(torch.tanh), inputs, vary=False)
    assert failure(device, torch.sin, fitting(torch.tanh), inputs).check == "values"
    with pytest.raises(MemoryError, match="gives other results on slices"):
        check_kernel(device, lambda x: x.cumsum(0), fitting(lambda x: x.cumsum(0)), inputs)


def test_flash_attention_may_take_its_row_sums_from_the_rounded_output(device, normal):
    """In a row that one key rules, the true gradient is far smaller than that rounding."""

    def reference(q, k, v):
        return (q @ k.mT).softmax(-1) @ v

    def backward(q, k, v, upstream):
        q, k, v, upstream = (torch.as_tensor(each).double() for each in (q, k, v, upstream))
        weights = (q @ k.mT).softmax(-1)
        row_sums = ((weights @ v).bfloat16() * upstream).sum(-1, keepdim=True)
        return ((weights * (upstream @ v.mT - row_sums)) @ k).bfloat16()

    inputs = [normal(*shape, dtype=torch.bfloat16) for shape in ((4096, 32), (16, 32), (16, 64))]
    check_backward(device, backward, reference, inputs, wrt=0, seed=0, vary=False)


def _log_sum(x):
    top = x.amax(-1, keepdim=True).detach()
    return (top + (x - top).exp().sum(-1, keepdim=True).log())[..., 0]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("kernel", "reference"),
    [(torch.sigmoid, lambda x: 1 / (1 + (-x).exp())), (lambda x: x.logsumexp(-1), _log_sum)],
    ids=["sigmoid", "log-sum-exp"],
)
def test_a_backward_pass_may_start_from_the_stored_output(device, normal, kernel, reference, dtype):
    inputs = [3 * normal(16, 4000, dtype=dtype)]
    check_backward(device, kernel, reference, inputs, seed=0, vary=False)

    def steeper(x):
        return kernel(x.detach() + 1.15 * (x - x.detach()))

    assert "compute=" not in str(failure(device, steeper, reference, inputs, check=check_backward))


def test_an_elementwise_kernel_may_add_its_input_and_take_it_off_again(device, normal):
    def kernel(x, target):
        return (1 - target) * x - F.logsigmoid(x)

    def reference(x, target):
        return torch.log1p(x.exp()) - x * target

    inputs = [2 * normal(200, 500, dtype=torch.bfloat16), normal(200, 500, dtype=torch.bfloat16).sigmoid()]
    check_kernel(device, kernel, reference, inputs, seed=0, vary=False)


def test_a_wrong_factor_inside_shows_though_no_element_is_far_off(device, normal):
    def attention(q, k, v, scale=64**-0.5):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale)

    inputs = [normal(2, 4, 122, 64, dtype=torch.bfloat16) for _ in range(3)]
    error = failure(device, lambda q, k, v: attention(q, k, v, 63**-0.5), attention, inputs)
    assert "as if input 1 were 0.8% too large" in str(error).replace("0.79%", "0.8%")


def test_noise_leaves_a_masks_infinities_as_they_are(device, normal):
    def reference(x):
        x = x.masked_fill(torch.arange(120, device=x.device) % 3 == 0, -torch.inf)
        return (x - _log_sum(x)[:, None]).exp()

    check_kernel(device, reference, reference, [2 * normal(256, 120, dtype=torch.bfloat16)], seed=0)


@pytest.mark.parametrize(
    "reference", [lambda x: x.cumsum(0), lambda x: x.T.cumsum(1).T, lambda x: torch.cumsum(x.T, 1).T]
)
def test_a_scan_down_columns_may_carry_its_total_in_16_bits(device, normal, reference):
    def kernel(x):
        return torch.stack(list(itertools.accumulate(x)))

    check_kernel(device, kernel, reference, [normal(256, 1000, dtype=torch.float16)], seed=0, vary=False)
