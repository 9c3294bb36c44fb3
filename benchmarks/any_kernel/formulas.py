"""Definitions in plain torch. Each is a reference, or with `slip` a kernel with one small mistake."""

import math

import torch
import torch.nn.functional as F

EPS = 1e-5


def slips(forward="", backward=""):
    """Names the mistakes that a formula can make, in its result and in its gradients alone."""

    def mark(formula):
        formula.forward, formula.backward = (
            tuple(filter(None, each.split(", "))) for each in (forward, backward)
        )
        return formula

    return mark


def but_last(x, count=1):
    """Zero in place of the last elements of each row."""
    return F.pad(x[..., :-count], (0, count))


def held(x, is_held):
    return x.detach() if is_held else x


def steeper(x, factor):
    """The same value, with a gradient that is so many times as large."""
    return x.detach() + factor * (x - x.detach())


@slips(
    "scale of d - 1, last key dropped, padding scores 0, mask off by one", "scale 1% off, last key gets none"
)
def attention(q, k, v, causal=False, slip=None):
    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    if slip == "last key gets none":
        v = torch.cat([v[..., :-1, :], v[..., -1:, :].detach()], -2)
    scores = q @ k.transpose(-1, -2) / math.sqrt(q.shape[-1] - (slip == "scale of d - 1"))
    scores = steeper(scores, 1.01) if slip == "scale 1% off" else scores
    rows, columns = (torch.arange(size, device=q.device) for size in scores.shape[-2:])
    hidden = (columns > rows[:, None] + (slip == "mask off by one")) & causal
    hidden |= (columns == columns[-1]) & (slip == "last key dropped")
    hidden |= (columns == 0) & (rows[:, None] > 0) & (slip == "mask off by one" and not causal)
    scores = scores.masked_fill(hidden, -math.inf)
    if slip == "padding scores 0":
        return F.pad(scores, (0, 6)).softmax(-1)[..., :-6] @ v
    return scores.softmax(-1) @ v


@slips("n - 1, eps of 1e-2, mean drops 8, last bias dropped", "mean held, variance held")
def layer_norm(x, weight, bias, slip=None):
    mean = (but_last(x, 8) if slip == "mean drops 8" else x).mean(-1, keepdim=True)
    centred = x - held(mean, slip == "mean held")
    variance = centred.square().sum(-1, keepdim=True) / (x.shape[-1] - (slip == "n - 1"))
    factor = torch.rsqrt(held(variance, slip == "variance held") + (1e-2 if slip == "eps of 1e-2" else EPS))
    return centred * factor * weight + (but_last(bias) if slip == "last bias dropped" else bias)


@slips("n - 1, squares drop 8, eps of 1e-2, last weight repeated", "factor held")
def rms_norm(x, weight, slip=None):
    squares = (but_last(x, 8) if slip == "squares drop 8" else x).square().sum(-1, keepdim=True)
    factor = torch.rsqrt(
        squares / (x.shape[-1] - (slip == "n - 1")) + (1e-2 if slip == "eps of 1e-2" else EPS)
    )
    if slip == "last weight repeated":
        weight = torch.cat([weight[:-1], weight[-2:-1]])
    return x * held(factor, slip == "factor held") * weight


def _standardized(x, axes, slip):
    centred = x - held(x.mean(axes, keepdim=True), slip == "mean held")
    count = math.prod(x.shape[axis] for axis in axes) - (slip == "n - 1")
    variance = centred.square().sum(axes, keepdim=True) / count
    return centred * torch.rsqrt(variance + (1e-2 if slip == "eps of 1e-2" else EPS))


@slips("n - 1, eps of 1e-2", "mean held")
def group_norm(x, weight, bias, slip=None):
    normal = _standardized(x.reshape(len(x), 8, -1), (2,), slip).reshape(x.shape)
    return normal * weight[:, None, None] + bias[:, None, None]


@slips("n - 1, eps of 1e-2", "mean held")
def batch_norm(x, weight, bias, slip=None):
    return _standardized(x, (0, 2, 3), slip) * weight[:, None, None] + bias[:, None, None]


@slips("n - 1, eps of 1e-2", "mean held")
def instance_norm(x, slip=None):
    return _standardized(x, (2, 3), slip)


@slips("squares drop 8", "factor held")
def normalize(x, slip=None):
    length = (but_last(x, 8) if slip == "squares drop 8" else x).square().sum(-1, keepdim=True).sqrt()
    return x / held(length, slip == "factor held")


@slips("tanh form, sigmoid form, 0.7 for the root of a half", "density dropped")
def gelu(x, slip=None):
    if slip == "tanh form":
        return gelu_tanh(x)
    if slip == "sigmoid form":
        return x * torch.sigmoid(1.702 * x)
    root = 0.7 if slip == "0.7 for the root of a half" else math.sqrt(0.5)
    return 0.5 * x * (1 + held(torch.erf(x * root), slip == "density dropped"))


@slips("cubic term dropped, 0.0447 as 0.0477", "cubic term held")
def gelu_tanh(x, slip=None):
    cubic = {"cubic term dropped": 0, "0.0447 as 0.0477": 0.0477}.get(slip, 0.044715) * x**3
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + held(cubic, slip == "cubic term held"))))


@slips("log2(e) as 1.414, clamped at -4", "slope 2% off")
def silu(x, slip=None):
    gate = {"log2(e) as 1.414": x * 0.98026, "clamped at -4": x.clamp(min=-4)}.get(slip, x)
    return x * torch.sigmoid(steeper(gate, 1.02) if slip == "slope 2% off" else gate)


@slips("threshold of 3", "slope 2% off")
def softplus(x, slip=None):
    smooth = torch.log1p(torch.exp(steeper(x, 1.02) if slip == "slope 2% off" else x))
    return torch.where(x > (3 if slip == "threshold of 3" else 20), x, smooth)


@slips("threshold of 1", "slope 2% off")
def mish(x, slip=None):
    inner = F.softplus(x, threshold=1) if slip == "threshold of 1" else softplus(x, slip)
    return x * torch.tanh(inner)


@slips("alpha of 1.01")
def elu(x, slip=None):
    return torch.where(x > 0, x, (1.01 if slip else 1) * torch.expm1(x.clamp(max=0)))


@slips("rational form")
def tanh(x, slip=None):
    return (x * (27 + x * x) / (27 + 9 * x * x)).clamp(-1, 1) if slip else torch.tanh(x)


@slips("log2(e) as 1.414")
def sigmoid(x, slip=None):
    return 1 / (1 + torch.exp(-x * (0.98026 if slip else 1)))


@slips("a sixth as 0.17")
def hardswish(x, slip=None):
    return x * (x + 3).clamp(0, 6) * (0.17 if slip else 1 / 6)


@slips("last gate repeated")
def glu(x, slip=None):
    value, gate = x.chunk(2, -1)
    return value * torch.sigmoid(torch.cat([gate[..., :-1], gate[..., -2:-1]], -1) if slip else gate)


def _log_total(x, slip):
    top = x.amax(-1, keepdim=True).detach()
    powers = torch.exp(x - top)
    total = (but_last(powers, 8) if slip == "sum drops 8" else powers).sum(-1, keepdim=True)
    return top + torch.log(total + (slip == "sum starts at 1"))


@slips("sum drops 8, sum starts at 1, temperature 1% off", "sum 2% off")
def softmax(x, slip=None):
    x = x * 1.01 if slip == "temperature 1% off" else x
    total = _log_total(x, slip)
    return torch.exp(x - (steeper(total, 1.02) if slip == "sum 2% off" else total))


@slips("sum drops 8, sum starts at 1, temperature 1% off", "sum 2% off")
def log_softmax(x, slip=None):
    x = x * 1.01 if slip == "temperature 1% off" else x
    total = _log_total(x, slip)
    return x - (steeper(total, 1.02) if slip == "sum 2% off" else total)


@slips("sum drops 8, sum starts at 1")
def logsumexp(x, slip=None):
    return _log_total(x, slip)[..., 0]


def _without_middle(x, neutral):
    return x.index_fill(-1, torch.tensor([x.shape[-1] // 2], device=x.device), neutral)


@slips("one carry lost, exclusive")
def cumsum(x, slip=None):
    sums = (_without_middle(x, 0) if slip == "one carry lost" else x).cumsum(-1)
    return sums - x if slip == "exclusive" else sums


@slips("one carry lost")
def cumprod(x, slip=None):
    return (_without_middle(x, 1) if slip else x).cumprod(-1)


@slips("starts at 0")
def logcumsumexp(x, slip=None):
    return torch.log(torch.exp(x).cumsum(-1) + bool(slip))


@slips("last dropped")
def row_sum(x, slip=None):
    return (but_last(x) if slip else x).sum(-1)


@slips("last row dropped, n - 1")
def column_mean(x, slip=None):
    return (x[:-1] if slip == "last row dropped" else x).sum(0) / (len(x) - (slip == "n - 1"))


@slips("n for n - 1")
def variance(x, slip=None):
    return (x - x.mean(-1, keepdim=True)).square().sum(-1) / (x.shape[-1] - (not slip))


@slips("sum drops 8, smoothed by 0.02", "sum 2% off")
def cross_entropy(x, labels, slip=None):
    logs = log_softmax(x, slip)
    losses = -logs.gather(-1, labels[:, None])[:, 0]
    return 0.98 * losses - 0.02 * logs.mean(-1) if slip == "smoothed by 0.02" else losses


@slips("last row dropped", "slope 2% off")
def mse(x, target, slip=None):
    squares = ((steeper(x, 1.02) if slip == "slope 2% off" else x) - target).square()
    return (squares[:-1] if slip == "last row dropped" else squares).sum() / x.numel()


@slips("threshold of 3", "slope 2% off")
def binary_cross_entropy(x, target, slip=None):
    return softplus(x, slip) - x * target


@slips("beta of 1.05")
def smooth_l1(x, target, slip=None):
    gap, beta = (x - target).abs(), 1.05 if slip else 1.0
    return torch.where(gap < beta, gap * gap / (2 * beta), gap - beta / 2)


@slips("eps in the log")
def kl_divergence(x, target, slip=None):
    return target * (torch.log(target + 0.01 * bool(slip)) - x)


@slips("last of K dropped, last bias dropped")
def linear(x, weight, bias, slip=None):
    x = but_last(x) if slip == "last of K dropped" else x
    return x @ weight.T + (but_last(bias) if slip == "last bias dropped" else bias)


@slips("log2(e) as 1.414, clamped at -4", "slope 2% off")
def swiglu(gate, up, slip=None):
    return silu(gate, slip) * up


@slips("n - 1, squares drop 8, eps of 1e-2", "factor held")
def add_rms_norm(x, residual, weight, slip=None):
    return rms_norm(x + residual, weight, slip), x + residual


@slips("position off by one, base 1% off, last pair unturned")
def rope(x, slip=None):
    working = torch.promote_types(x.dtype, torch.float32)
    tokens, half = x.shape[-2], x.shape[-1] // 2
    base = 10100.0 if slip == "base 1% off" else 10000.0
    speeds = base ** -(torch.arange(half, dtype=working, device=x.device) / half)
    positions = torch.arange(tokens, dtype=working, device=x.device) + (slip == "position off by one")
    angles = positions[:, None] * (but_last(speeds) if slip == "last pair unturned" else speeds)
    cos, sin, (first, second) = angles.cos().to(x.dtype), angles.sin().to(x.dtype), x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


@slips("cap of 50 for 30, sum drops 8")
def capped_softmax(x, slip=None):
    cap = 50 if slip == "cap of 50 for 30" else 30
    return softmax(cap * torch.tanh(4 * x / cap), slip)


@slips("cubic term dropped, last bias dropped")
def bias_gelu(x, bias, slip=None):
    return gelu_tanh(x + (but_last(bias) if slip == "last bias dropped" else bias), slip)


@slips("truncated, 128 for 127")
def quantize(x, slip=None):
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    scales = x.abs().amax(-1, keepdim=True) / (128 if slip == "128 for 127" else 127)
    codes = torch.trunc(x / scales) if slip == "truncated" else torch.round(x / scales)
    return codes.clamp(-127, 127).to(torch.int8), scales.float()


@slips("last 8 unseen, last index repeated")
def top_k(x, slip=None):
    places = torch.argsort(
        x[..., :-8] if slip == "last 8 unseen" else x, dim=-1, descending=True, stable=True
    )
    places = places[..., [0, 1, 2, 3, 4, 5, 6, 6 if slip == "last index repeated" else 7]]
    return x.gather(-1, places), places


@slips("last 8 unseen")
def argmax(x, slip=None):
    seen = x[..., :-8] if slip else x
    return (
        seen.shape[-1] - 1 - torch.argmax(seen.flip(-1), -1)
    )  # the last of equals, where torch's is the first
