"""The kernels whose verdicts are reported. A change that one of them prompts needs new ones to judge it."""

import functools
import math

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.any_kernel import formulas
from benchmarks.any_kernel.cases import IMAGES, affine, fused, labelled, one, rows, sdpa, two
from benchmarks.any_kernel.formulas import EPS, but_last, held, slips, steeper

ODD_HEADS = {"short": (3, 8, 61, 80), "long": (1, 8, 900, 112)}
TOKENS = {"short": (300, 72), "long": (24, 11008)}
UNREDUCED = {"reduction": "none"}
HALF_TYPES = ("bf16", "fp16")
WINDOW = 33


def _sloped(x, slip):
    return steeper(x, 1.02) if slip == "slope 2% off" else x


@slips("scale of 0.105, last key dropped", "slope 2% off")
def cross_attention(q, k, v, slip=None):
    scores = _sloped(q @ k.mT, slip) * (0.105 if slip == "scale of 0.105" else 0.1)
    kept = slice(-1 if slip == "last key dropped" else None)
    return scores[..., kept].softmax(-1) @ v[..., kept, :]


def _flash_across(q, k, v):
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return F.scaled_dot_product_attention(q, k, v, scale=0.1)


def _within(window, q):
    places = torch.arange(q.shape[-2], device=q.device)
    return (places <= places[:, None]) & (places > places[:, None] - window)


@slips("window one short, window one long", "slope 2% off")
def windowed_attention(q, k, v, slip=None):
    seen = _within(WINDOW + (slip == "window one long") - (slip == "window one short"), q)
    scores = _sloped(q @ k.mT, slip) / math.sqrt(q.shape[-1])
    return scores.masked_fill(~seen, -math.inf).softmax(-1) @ v


def _efficient_in_window(q, k, v):
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION if q.is_cuda else SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v, _within(WINDOW, q))


@slips("eps of 3e-2, last column left out", "mean held")
def plane_norm(x, slip=None):
    seen = x[..., :-1] if slip == "last column left out" else x
    mean = held(seen.mean((1, 2, 3), keepdim=True), slip == "mean held")
    variance = (seen - mean).square().mean((1, 2, 3), keepdim=True)
    return (x - mean) / (variance + (3e-2 if slip == "eps of 3e-2" else EPS)).sqrt()


@slips("squares drop 2, eps of 0.2", "factor held")
def bare_rms_norm(x, slip=None):
    squares = (but_last(x, 2) if slip == "squares drop 2" else x).square().mean(-1, keepdim=True)
    return x * held((squares + (0.2 if slip == "eps of 0.2" else EPS)).rsqrt(), slip == "factor held")


@slips("n - 1, last row left out", "variance held")
def feature_norm(x, weight, bias, slip=None):
    seen = x[:-1] if slip == "last row left out" else x
    mean = seen.mean(0)
    variance = (seen - mean).square().sum(0) / (len(seen) - (slip == "n - 1"))
    return (x - mean) / held(variance + EPS, slip == "variance held").sqrt() * weight + bias


@slips("n for n - 1, last 3 left out", "slope 2% off")
def deviation(x, slip=None):
    x = x[..., :-3] if slip == "last 3 left out" else _sloped(x, slip)
    count = x.shape[-1] - (slip != "n for n - 1")
    return ((x - x.mean(-1, keepdim=True)).square().sum(-1) / count).sqrt()


@slips("alpha of 1.55", "slope 2% off")
def celu(x, slip=None):
    x, alpha = _sloped(x, slip), 1.55 if slip == "alpha of 1.55" else 1.5
    return x.clamp(min=0) + alpha * torch.expm1(x.clamp(max=0) / alpha)


@slips("last slope repeated", "slopes get none")
def prelu(x, slopes, slip=None):
    slopes = torch.cat([slopes[:-1], slopes[-2:-1]]) if slip == "last slope repeated" else slopes
    return torch.where(x > 0, x, x * (steeper(slopes, 0.0) if slip == "slopes get none" else slopes))


@slips("beta of 2.05, threshold of 2", "slope 2% off")
def sharp_softplus(x, slip=None):
    x, beta = _sloped(x, slip), 2.05 if slip == "beta of 2.05" else 2
    is_linear = beta * x > (2 if slip == "threshold of 2" else 20)
    return torch.where(is_linear, x, torch.log1p(torch.exp(beta * x)) / beta)


@slips("rational form", "slope 2% off")
def arctangent(x, slip=None):
    if slip == "rational form":
        return math.pi / 2 * x / (0.69 + (0.9 + x * x).sqrt())
    return torch.atan(_sloped(x, slip))


@slips("log2(e) as 1.414", "slope 2% off")
def expm1(x, slip=None):
    return torch.expm1(_sloped(x, slip) * (0.98026 if slip == "log2(e) as 1.414" else 1))


@slips("sum drops a channel, temperature 2% off", "sum held")
def channel_log_softmax(x, slip=None):
    x = x * 1.02 if slip == "temperature 2% off" else x
    total = (x[:, :-1] if slip == "sum drops a channel" else x).logsumexp(1, keepdim=True)
    return x - held(total, slip == "sum held")


@slips("sum drops 8, sum starts at 1, temperature 1% off", "sum 2% off")
def head_softmax(x, slip=None):
    return formulas.softmax(x, slip)


@slips("last row dropped", "slope 2% off")
def column_logsumexp(x, slip=None):
    return torch.exp(x[:-1] if slip == "last row dropped" else _sloped(x, slip)).sum(0).log()


@slips("one carry lost, exclusive")
def reverse_cumsum(x, slip=None):
    return formulas.cumsum(x.flip(-1), slip).flip(-1)


@slips("one carry lost, exclusive")
def channel_cumsum(x, slip=None):
    return formulas.cumsum(x.movedim(1, -1), slip).movedim(-1, 1)


@slips("starts at 0")
def column_logcumsumexp(x, slip=None):
    return formulas.logcumsumexp(x.T, slip).T


@slips("eps in the logs", "slope 2% off")
def log_loss(p, target, slip=None):
    p, eps = _sloped(p, slip), 0.01 * (slip == "eps in the logs")
    return -(target * torch.log(p + eps) + (1 - target) * torch.log(1 - p + eps))


@slips("weights a class late, sum starts at 1", "sum 2% off")
def weighted_cross_entropy(x, labels, slip=None):
    weights = _class_weights(x).roll(int(slip == "weights a class late"))
    return formulas.cross_entropy(x, labels, slip) * weights[labels]


def _class_weights(x):
    return (0.5 + torch.arange(x.shape[1], device=x.device) % 4 / 2).to(x.dtype)


@slips("variance floored at 0.5, log not halved", "slope 2% off")
def gaussian_loss(x, target, variance, slip=None):
    variance = variance.clamp(min=0.5) if slip == "variance floored at 0.5" else variance
    logs = torch.log(variance) * (2 if slip == "log not halved" else 1)
    return 0.5 * (logs + (_sloped(x, slip) - target).square() / variance)


@slips("threshold of 3, last 4 dropped", "slope 2% off")
def multilabel_loss(x, target, slip=None):
    losses = formulas.binary_cross_entropy(x, target, slip)
    return (but_last(losses, 4) if slip == "last 4 dropped" else losses).mean(-1)


@slips("last of K dropped, 2% large", "slope 2% off")
def batched_product(a, b, slip=None):
    a = but_last(a) if slip == "last of K dropped" else _sloped(a, slip)
    return a @ b.mT * (1.02 if slip == "2% large" else 1)


@slips("0.31 for 0.3", "slope 2% off")
def lerp(start, end, slip=None):
    return start + (0.31 if slip == "0.31 for 0.3" else 0.3) * (_sloped(end, slip) - start)


@slips("n - 1, last bias dropped, tanh form", "mean held")
def norm_then_gelu(x, weight, bias, slip=None):
    return formulas.gelu(formulas.layer_norm(x, weight, bias, slip), slip)


@slips("leaks a tenth", "slope 2% off")
def squared_relu_gate(gate, up, slip=None):
    gate = _sloped(gate, slip)
    return torch.where(gate > 0, gate, gate * 0.1 * (slip == "leaks a tenth")).square() * up


@slips("temperature of 2.05, sum drops 8", "sum 2% off")
def distillation(student, teacher, slip=None):
    temperature = 2.05 if slip == "temperature of 2.05" else 2
    logs, wanted = (formulas.log_softmax(each / temperature, slip) for each in (student, teacher))
    return (wanted.exp() * (wanted - logs)).sum(-1)


@slips("cap of 16, sum starts at 1", "sum 2% off")
def capped_cross_entropy(x, labels, slip=None):
    cap = 16 if slip == "cap of 16" else 15
    return formulas.cross_entropy(cap * torch.tanh(x / cap), labels, slip)


def _across(shape, normal):
    return [normal(*shape[:2], 19, shape[3]), normal(*shape), normal(*shape)]


def _three(shape, normal):
    return [normal(*shape) for _ in "qkv"]


def _probabilities(shape, normal):
    return [normal(*shape).sigmoid(), normal(*shape).sigmoid()]


tokens = functools.partial(rows, shapes=TOKENS)
FAMILIES = [
    sdpa("FLASH_ATTENTION", causal=True, groups=8, shapes=ODD_HEADS),
    sdpa("CUDNN_ATTENTION", groups=4, shapes=ODD_HEADS),
    sdpa("EFFICIENT_ATTENTION", shapes=ODD_HEADS),
    sdpa("MATH", causal=True, groups=2, shapes=ODD_HEADS),
    rows(cross_attention, _flash_across, _across, shapes=ODD_HEADS, dtypes=HALF_TYPES),
    rows(windowed_attention, _efficient_in_window, _three, shapes=ODD_HEADS),
    rows(plane_norm, lambda x: F.layer_norm(x, x.shape[1:], eps=EPS), one, shapes=IMAGES),
    tokens(bare_rms_norm, lambda x: F.rms_norm(x, x.shape[-1:], eps=EPS)),
    tokens(feature_norm, lambda x, w, b: F.batch_norm(x, None, None, w, b, True), affine),
    tokens(deviation, lambda x: x.std(-1)),
    tokens(celu, lambda x: F.celu(x, 1.5)),
    tokens(prelu, F.prelu, lambda s, n: [2 * n(*s), 0.25 + n(s[1]) / 8]),
    tokens(sharp_softplus, lambda x: F.softplus(x, 2)),
    tokens(arctangent, torch.atan),
    tokens(expm1, torch.expm1, one),
    rows(channel_log_softmax, lambda x: x.log_softmax(1), shapes=IMAGES),
    rows(head_softmax, lambda x: x.softmax(-1), one, shapes=ODD_HEADS),
    tokens(column_logsumexp, lambda x: x.logsumexp(0), one),
    tokens(reverse_cumsum, lambda x: x.flip(-1).cumsum(-1).flip(-1), one, has_backward=False),
    rows(channel_cumsum, lambda x: x.cumsum(1), one, shapes=IMAGES, has_backward=False),
    tokens(column_logcumsumexp, lambda x: x.logcumsumexp(0), one, has_backward=False),
    tokens(log_loss, functools.partial(F.binary_cross_entropy, **UNREDUCED), _probabilities),
    tokens(
        weighted_cross_entropy, lambda x, y: F.cross_entropy(x, y, _class_weights(x), **UNREDUCED), labelled
    ),
    tokens(
        gaussian_loss,
        functools.partial(F.gaussian_nll_loss, **UNREDUCED),
        lambda s, n: [*two(s, n), (n(*s) / 2).exp()],
    ),
    tokens(
        multilabel_loss,
        functools.partial(F.multilabel_soft_margin_loss, **UNREDUCED),
        lambda s, n: [2 * n(*s), n(*s).sigmoid()],
    ),
    rows(batched_product, lambda a, b: a @ b.mT, two, shapes=ODD_HEADS),
    tokens(lerp, lambda start, end: torch.lerp(start, end, 0.3), two),
    fused(norm_then_gelu, affine, "bf16", "long", shapes=TOKENS),
    fused(squared_relu_gate, two, "fp16", "short", shapes=TOKENS),
    fused(distillation, two, "fp32", "long", shapes=TOKENS),
    fused(capped_cross_entropy, labelled, "bf16", "long", shapes=TOKENS),
]
