"""More kernels on which the limits were fixed, with their formulas."""

import functools
import math

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.any_kernel import formulas
from benchmarks.any_kernel.cases import IMAGES, fused, labelled, one, rows, sdpa, two, weighted
from benchmarks.any_kernel.formulas import EPS, but_last, held, slips, steeper

NARROW_HEADS = {"short": (2, 8, 90, 32), "long": (1, 4, 778, 96)}
SIGNALS = {"short": (4, 32, 50), "long": (2, 8, 6000)}
UNREDUCED = {"reduction": "none"}


@slips("bias halved, bias a key late, last key dropped", "scores 2% off")
def biased_attention(q, k, v, bias, slip=None):
    bias = {"bias halved": bias / 2, "bias a key late": bias.roll(1, -1)}.get(slip, bias)
    scores = q @ k.mT / math.sqrt(q.shape[-1]) + bias
    scores = steeper(scores, 1.02) if slip == "scores 2% off" else scores
    kept = slice(-1 if slip == "last key dropped" else None)
    return scores[..., kept].softmax(-1) @ v[..., kept, :]


def _efficient_with_bias(q, k, v, bias):
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION if q.is_cuda else SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v, bias)


@slips("n - 1, mean drops 4", "mean held")
def bare_layer_norm(x, slip=None):
    mean = (but_last(x, 4) if slip == "mean drops 4" else x).mean(-1, keepdim=True)
    centred = x - held(mean, slip == "mean held")
    variance = centred.square().sum(-1, keepdim=True) / (x.shape[-1] - (slip == "n - 1"))
    return centred / (variance + EPS).sqrt()


@slips("squares drop 4, 1% large", "length held")
def weight_norm(direction, gain, slip=None):
    squares = (but_last(direction, 4) if slip == "squares drop 4" else direction).square()
    length = held(squares.sum(-1, keepdim=True).sqrt(), slip == "length held")
    return direction * gain / length * (1.01 if slip == "1% large" else 1)


@slips("product drops 4", "lengths held")
def cosine(x, y, slip=None):
    product = (but_last(x, 4) if slip == "product drops 4" else x) * y
    return product.sum(-1) / held((x.square().sum(-1) * y.square().sum(-1)).sqrt(), slip == "lengths held")


@slips("squares drop 4", "slope 2% off")
def length(x, slip=None):
    x = steeper(x, 1.02) if slip == "slope 2% off" else but_last(x, 4) if slip else x
    return x.square().sum(-1).sqrt()


@slips("eps of 1e-2, last mean dropped")
def frozen_batch_norm(x, mean, variance, slip=None):
    mean = but_last(mean) if slip == "last mean dropped" else mean
    return (x - mean[:, None, None]) / (
        variance[:, None, None] + (1e-2 if slip == "eps of 1e-2" else EPS)
    ).sqrt()


@slips("linear below -3", "slope 2% off")
def log_sigmoid(x, slip=None):
    smooth = -torch.log1p(torch.exp(-(steeper(x, 1.02) if slip == "slope 2% off" else x)))
    return torch.where(x < -3, x, smooth) if slip == "linear below -3" else smooth


@slips("scale of 1.04, alpha of 1.7", "slope 2% off")
def selu(x, slip=None):
    x = steeper(x, 1.02) if slip == "slope 2% off" else x
    alpha = 1.7 if slip == "alpha of 1.7" else 1.6732632423543772
    scale = 1.04 if slip == "scale of 1.04" else 1.0507009873554805
    return scale * torch.where(x > 0, x, alpha * torch.expm1(x.clamp(max=0)))


@slips("1.05 for 1", "denominator held")
def softsign(x, slip=None):
    return x / held(x.abs() + (1.05 if slip == "1.05 for 1" else 1), slip == "denominator held")


@slips("rational form")
def tanhshrink(x, slip=None):
    return x - formulas.tanh(x, slip)


@slips("slope of 0.11")
def leaky_relu(x, slip=None):
    return torch.where(x > 0, x, x * (0.11 if slip else 0.1))


@slips("tanh form", "slope 2% off")
def erf(x, slip=None):
    return torch.tanh(1.2 * x) if slip == "tanh form" else torch.erf(steeper(x, 1.02) if slip else x)


@slips("sum drops a row, temperature 2% off", "sum held")
def column_softmax(x, slip=None):
    powers = torch.exp((x - x.amax(0).detach()) * (1.02 if slip == "temperature 2% off" else 1))
    return powers / held((powers[:-1] if slip == "sum drops a row" else powers).sum(0), slip == "sum held")


@slips("sum drops 8, temperature 1% off", "sum 2% off")
def softmin(x, slip=None):
    return formulas.softmax(-x, slip)


@slips("one carry lost, exclusive")
def column_cumsum(x, slip=None):
    return formulas.cumsum(x.T, slip).T


@slips("first unseen")
def running_maximum(x, slip=None):
    return (F.pad(x[..., 1:], (1, 0), value=-9) if slip else x).cummax(-1).values


@slips("half dropped", "slope 2% off")
def huber(x, target, slip=None):
    gap = ((steeper(x, 1.02) if slip == "slope 2% off" else x) - target).abs()
    return torch.where(gap < 1.5, gap * gap / 2, 1.5 * (gap - (0 if slip == "half dropped" else 0.75)))


@slips("threshold of 3", "slope 2% off")
def soft_margin(x, target, slip=None):
    return formulas.softplus(-x * target, slip)


@slips("log2(e) as 1.414", "slope 2% off")
def poisson(x, target, slip=None):
    x = steeper(x, 1.02) if slip == "slope 2% off" else x
    return torch.exp(x * (0.98026 if slip == "log2(e) as 1.414" else 1)) - target * x


@slips("smoothed by 0.15, sum starts at 1", "sum 2% off")
def smoothed_cross_entropy(x, labels, slip=None):
    logs, share = formulas.log_softmax(x, slip), 0.15 if slip == "smoothed by 0.15" else 0.1
    return -(1 - share) * logs.gather(-1, labels[:, None])[:, 0] - share * logs.mean(-1)


@slips("padding repeats the edge, a ninth as 0.11")
def average_pool(x, slip=None):
    padded = F.pad(x, (1, 1, 1, 1), "replicate" if slip == "padding repeats the edge" else "constant")
    return padded.unfold(2, 3, 1).unfold(3, 3, 1).sum((-1, -2)) * (
        0.11 if slip == "a ninth as 0.11" else 1 / 9
    )


@slips("padding repeats the edge, last bias dropped", "taps get none")
def depthwise_convolution(x, taps, bias, slip=None):
    padded = F.pad(x, (3, 3), "replicate" if slip == "padding repeats the edge" else "constant")
    sums = (padded.unfold(-1, 4, 1) * (steeper(taps, 0.0) if slip == "taps get none" else taps)).sum(-1)
    return sums + (but_last(bias) if slip == "last bias dropped" else bias)[:, None]


@slips("cubic term dropped", "cubic term held")
def geglu(gate, up, slip=None):
    return formulas.gelu_tanh(gate, slip) * up


@slips("n - 1, squares drop 8, clamped at -4")
def gated_rms_norm(x, weight, gate, slip=None):
    return formulas.rms_norm(x, weight, slip) * formulas.silu(gate, slip)


@slips("mask off by one, sum starts at 1")
def banded_softmax(x, slip=None):
    row, column = (torch.arange(size, device=x.device) for size in x.shape)
    is_hidden = (column - row[:, None] % 64).abs() > 40 + (slip == "mask off by one")
    return formulas.softmax(x.masked_fill(is_hidden, -math.inf), slip)


@slips("decay dropped, betas swapped")
def adam_step(weight, gradient, first, second, slip=None):
    one, other = (0.95, 0.9) if slip == "betas swapped" else (0.9, 0.95)
    first, second = one * first + (1 - one) * gradient, other * second + (1 - other) * gradient**2
    return (
        weight * (1 if slip == "decay dropped" else 0.98) - 0.1 * first / (second.sqrt() + 1e-8),
        first,
        second,
    )


def _with_bias(shape, normal):
    return [*(normal(*shape) for _ in "qkv"), normal(*shape[:3], shape[2])]


def _with_statistics(shape, normal):
    return [normal(*shape), normal(shape[1]) / 2, (normal(shape[1]) / 2).exp()]


def _with_taps(shape, normal):
    return [normal(*shape), normal(shape[1], 1, 4) / 2, normal(shape[1])]


FAMILIES = [
    sdpa("FLASH_ATTENTION", groups=2, shapes=NARROW_HEADS),
    sdpa("CUDNN_ATTENTION", causal=True, groups=2, shapes=NARROW_HEADS),
    sdpa("EFFICIENT_ATTENTION", causal=True, shapes=NARROW_HEADS),
    sdpa("MATH", shapes=NARROW_HEADS),
    rows(
        biased_attention,
        _efficient_with_bias,
        _with_bias,
        shapes={"short": (2, 4, 96, 64), "long": (1, 2, 640, 64)},
    ),
    rows(bare_layer_norm, lambda x: F.layer_norm(x, x.shape[-1:], eps=EPS)),
    rows(weight_norm, torch._weight_norm, lambda s, n: [n(*s), 1 + n(s[0], 1) / 4]),
    rows(cosine, F.cosine_similarity, two),
    rows(length, lambda x: torch.linalg.vector_norm(x, dim=-1)),
    rows(frozen_batch_norm, F.batch_norm, _with_statistics, shapes=IMAGES, has_backward=False),
    rows(log_sigmoid, F.logsigmoid),
    rows(selu, F.selu),
    rows(softsign, F.softsign),
    rows(tanhshrink, F.tanhshrink, one),
    rows(leaky_relu, lambda x: F.leaky_relu(x, 0.1)),
    rows(erf, torch.erf, one),
    rows(column_softmax, lambda x: x.softmax(0)),
    rows(softmin, lambda x: F.softmin(x, -1)),
    rows(column_cumsum, lambda x: x.cumsum(0), one, has_backward=False),
    rows(running_maximum, lambda x: x.cummax(-1).values, one, has_backward=False),
    rows(huber, functools.partial(F.huber_loss, delta=1.5, **UNREDUCED), two),
    rows(
        soft_margin,
        lambda x, t: F.soft_margin_loss(x, t.to(x.dtype), **UNREDUCED),
        lambda s, n: [2 * n(*s), n(*s).sign().int()],
    ),
    rows(poisson, functools.partial(F.poisson_nll_loss, **UNREDUCED), lambda s, n: [n(*s), n(*s).exp()]),
    rows(
        smoothed_cross_entropy, functools.partial(F.cross_entropy, label_smoothing=0.1, **UNREDUCED), labelled
    ),
    rows(average_pool, lambda x: F.avg_pool2d(x, 3, 1, 1), one, shapes=IMAGES),
    rows(
        depthwise_convolution,
        lambda x, w, b: F.conv1d(x, w, b, padding=3, groups=len(w)),
        _with_taps,
        shapes=SIGNALS,
    ),
    fused(geglu, two, "fp16", "long"),
    fused(gated_rms_norm, lambda s, n: [*weighted(s, n), 2 * n(*s)], "bf16", "long"),
    fused(banded_softmax, one, "bf16", "short"),
    fused(adam_step, lambda s, n: [n(*s), n(*s), n(*s), n(*s).exp()], "fp32", "short", has_backward=False),
]
