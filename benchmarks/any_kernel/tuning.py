"""The kernels on which the check's method and limits were fixed."""

import functools
import math

import torch
import torch.nn.functional as F

from benchmarks.any_kernel import formulas
from benchmarks.any_kernel.cases import (
    HEADS,
    IMAGES,
    ROWS,
    affine,
    fused,
    labelled,
    one,
    rows,
    sdpa,
    two,
    weighted,
    wide,
    with_probabilities,
)
from benchmarks.any_kernel.formulas import EPS


def _linear_inputs(shape, normal):
    return [normal(*shape), normal(96, shape[1]) / math.sqrt(shape[1]), normal(96)]


FAMILIES = [
    sdpa("FLASH_ATTENTION"),
    sdpa("FLASH_ATTENTION", causal=True),
    sdpa("CUDNN_ATTENTION", causal=True),
    sdpa("CUDNN_ATTENTION"),
    sdpa("EFFICIENT_ATTENTION"),
    sdpa("EFFICIENT_ATTENTION", causal=True),
    sdpa("FLASH_ATTENTION", causal=True, groups=4),
    sdpa("MATH", causal=True),
    rows(formulas.layer_norm, lambda x, w, b: F.layer_norm(x, w.shape, w, b, EPS), affine),
    rows(formulas.rms_norm, lambda x, w: F.rms_norm(x, w.shape, w, EPS), weighted),
    rows(formulas.group_norm, lambda x, w, b: F.group_norm(x, 8, w, b, EPS), affine, shapes=IMAGES),
    rows(formulas.batch_norm, lambda x, w, b: F.batch_norm(x, None, None, w, b, True), affine, shapes=IMAGES),
    rows(formulas.normalize, lambda x: F.normalize(x, dim=-1), one),
    rows(formulas.instance_norm, F.instance_norm, one, shapes=IMAGES),
    rows(formulas.gelu, F.gelu),
    rows(formulas.gelu_tanh, lambda x: F.gelu(x, approximate="tanh")),
    rows(formulas.silu, F.silu),
    rows(formulas.mish, F.mish),
    rows(formulas.softplus, F.softplus),
    rows(formulas.elu, F.elu),
    rows(formulas.tanh, torch.tanh),
    rows(formulas.sigmoid, torch.sigmoid),
    rows(formulas.glu, F.glu),
    rows(formulas.hardswish, F.hardswish, has_backward=False),
    rows(formulas.log_softmax, lambda x: x.log_softmax(-1)),
    rows(formulas.softmax, lambda x: x.softmax(-1)),
    rows(formulas.cumsum, lambda x: x.cumsum(-1), one, has_backward=False),
    rows(formulas.logsumexp, lambda x: x.logsumexp(-1), one),
    rows(formulas.logcumsumexp, lambda x: x.logcumsumexp(-1), one, has_backward=False),
    rows(
        formulas.cumprod,
        lambda x: x.cumprod(-1),
        lambda s, n: [(n(*s) / math.sqrt(s[1])).exp()],
        has_backward=False,
    ),
    rows(formulas.row_sum, lambda x: x.sum(-1), one, has_backward=False),
    rows(formulas.column_mean, lambda x: x.mean(0), one, has_backward=False),
    rows(formulas.cross_entropy, functools.partial(F.cross_entropy, reduction="none"), labelled),
    rows(formulas.variance, lambda x: x.var(-1), one),
    rows(formulas.mse, F.mse_loss, two),
    rows(
        formulas.binary_cross_entropy,
        functools.partial(F.binary_cross_entropy_with_logits, reduction="none"),
        with_probabilities,
    ),
    rows(formulas.kl_divergence, functools.partial(F.kl_div, reduction="none"), with_probabilities),
    rows(formulas.smooth_l1, functools.partial(F.smooth_l1_loss, reduction="none"), two),
    rows(formulas.top_k, lambda x: tuple(x.topk(8)), one, has_backward=False),
    rows(formulas.linear, F.linear, _linear_inputs),
    rows(formulas.argmax, lambda x: x.argmax(-1), one, has_backward=False, shapes={"short": ROWS["short"]}),
    fused(formulas.swiglu, two, "bf16", "long"),
    fused(formulas.add_rms_norm, lambda s, n: [*two(s, n), 1 + n(s[1]) / 4], "bf16", "short"),
    fused(formulas.rope, one, "fp16", "long", shapes=HEADS, has_backward=False),
    fused(formulas.capped_softmax, wide, "fp16", "short", has_backward=False),
    fused(formulas.quantize, one, "bf16", "long", has_backward=False),
    fused(formulas.bias_gelu, lambda s, n: [2 * n(*s), n(s[1])], "fp32", "long", has_backward=False),
    fused(formulas.cross_entropy, labelled, "fp32", "long"),
]
