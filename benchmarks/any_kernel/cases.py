"""torch's kernels, each with its formula and its inputs. A family lies wholly in one half."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.any_kernel import formulas
from benchmarks.any_kernel.formulas import EPS

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
ROWS = {"short": (256, 120), "long": (16, 16392)}
IMAGES = {"short": (8, 16, 3, 3), "long": (4, 16, 56, 56)}
HEADS = {"short": (2, 4, 122, 64), "long": (1, 4, 1018, 128)}


@dataclass(frozen=True)
class Case:
    family: str
    kernel: Callable
    formula: Callable
    draw: Callable  # of a shape and a function that gives normal values
    shapes: dict
    has_backward: bool = True
    dtypes: tuple = tuple(DTYPES)
    is_compiled: bool = False
    needs_card: bool = False
    options: tuple = ()  # of the formula
    half: str = ""
    dtype: str = ""
    size: str = ""
    is_backward: bool = False
    slip: str | None = None

    @property
    def name(self):
        parts = [
            self.family,
            "backward" * self.is_backward,
            self.dtype,
            self.size,
            self.slip and f"({self.slip})",
        ]
        return " ".join(filter(None, parts))

    def inputs(self, seed, place):
        random = torch.Generator(place).manual_seed(seed)
        drawn = self.draw(
            self.shapes[self.size], lambda *shape: torch.randn(shape, generator=random, device=place)
        )
        return [each.to(DTYPES[self.dtype]) if each.is_floating_point() else each for each in drawn]

    def reference(self, *inputs):
        return self.formula(*inputs, **dict(self.options))

    def run(self, *inputs):
        """torch's kernel; or with a slip, the formula in fp32, rounded once."""
        if not self.slip:
            return _compiled(self.kernel)(*inputs) if self.is_compiled else self.kernel(*inputs)
        wide = [each.float() if each.is_floating_point() else each for each in inputs]
        results = self.formula(*wide, **dict(self.options), slip=self.slip)
        if self.formula is formulas.quantize:
            return results
        dtype, results = DTYPES[self.dtype], results if isinstance(results, tuple) else (results,)
        return tuple(each.to(dtype) if each.is_floating_point() else each for each in results)


_compiled = functools.cache(functools.partial(torch.compile, dynamic=False))


def one(shape, normal):
    return [normal(*shape)]


def wide(shape, normal):
    return [3 * normal(*shape)]


def two(shape, normal):
    return [2 * normal(*shape), normal(*shape)]


def weighted(shape, normal):
    return [normal(*shape) + 0.5, 1 + normal(shape[1]) / 4]


def affine(shape, normal):
    return [*weighted(shape, normal), normal(shape[1]) / 4]


def labelled(shape, normal):
    return [3 * normal(*shape), normal(*shape).argmax(-1)]


def with_probabilities(shape, normal):
    return [2 * normal(*shape), normal(*shape).sigmoid()]


def _attention(backend, *, causal=False, groups=1):
    def kernel(q, k, v):
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=groups > 1)

    def draw(shape, normal):
        shared = (shape[0], shape[1] // groups, *shape[2:])
        return [normal(*shape), normal(*shared), normal(*shared)]

    name = f"sdpa {backend.lower().removesuffix('_attention')}{' causal' * causal}{' gqa' * (groups > 1)}"
    dtypes = tuple(DTYPES)[: 2 if backend in ("FLASH_ATTENTION", "CUDNN_ATTENTION") else 3]
    needs_card = backend in ("CUDNN_ATTENTION", "EFFICIENT_ATTENTION")
    return Case(
        name, kernel, formulas.attention, draw, HEADS, True, dtypes, False, needs_card, (("causal", causal),)
    )


def _rows(formula, kernel, draw=wide, **options):
    return Case(formula.__name__, kernel, formula, draw, options.pop("shapes", ROWS), **options)


def _fused(formula, draw, dtype, size, **options):
    shapes = {size: options.pop("shapes", ROWS)[size]}
    return Case(
        f"compiled {formula.__name__}",
        formula,
        formula,
        draw,
        shapes,
        dtypes=(dtype,),
        is_compiled=True,
        **options,
    )


def _linear_inputs(shape, normal):
    return [normal(*shape), normal(96, shape[1]) / math.sqrt(shape[1]), normal(96)]


FAMILIES = [
    _attention("FLASH_ATTENTION"),
    _attention("FLASH_ATTENTION", causal=True),
    _attention("CUDNN_ATTENTION", causal=True),
    _attention("CUDNN_ATTENTION"),
    _attention("EFFICIENT_ATTENTION"),
    _attention("EFFICIENT_ATTENTION", causal=True),
    _attention("FLASH_ATTENTION", causal=True, groups=4),
    _attention("MATH", causal=True),
    _rows(formulas.layer_norm, lambda x, w, b: F.layer_norm(x, w.shape, w, b, EPS), affine),
    _rows(formulas.rms_norm, lambda x, w: F.rms_norm(x, w.shape, w, EPS), weighted),
    _rows(formulas.group_norm, lambda x, w, b: F.group_norm(x, 8, w, b, EPS), affine, shapes=IMAGES),
    _rows(
        formulas.batch_norm, lambda x, w, b: F.batch_norm(x, None, None, w, b, True), affine, shapes=IMAGES
    ),
    _rows(formulas.normalize, lambda x: F.normalize(x, dim=-1), one),
    _rows(formulas.instance_norm, F.instance_norm, one, shapes=IMAGES),
    _rows(formulas.gelu, F.gelu),
    _rows(formulas.gelu_tanh, lambda x: F.gelu(x, approximate="tanh")),
    _rows(formulas.silu, F.silu),
    _rows(formulas.mish, F.mish),
    _rows(formulas.softplus, F.softplus),
    _rows(formulas.elu, F.elu),
    _rows(formulas.tanh, torch.tanh),
    _rows(formulas.sigmoid, torch.sigmoid),
    _rows(formulas.glu, F.glu),
    _rows(formulas.hardswish, F.hardswish, has_backward=False),
    _rows(formulas.log_softmax, lambda x: x.log_softmax(-1)),
    _rows(formulas.softmax, lambda x: x.softmax(-1)),
    _rows(formulas.cumsum, lambda x: x.cumsum(-1), one, has_backward=False),
    _rows(formulas.logsumexp, lambda x: x.logsumexp(-1), one),
    _rows(formulas.logcumsumexp, lambda x: x.logcumsumexp(-1), one, has_backward=False),
    _rows(
        formulas.cumprod,
        lambda x: x.cumprod(-1),
        lambda s, n: [(n(*s) / math.sqrt(s[1])).exp()],
        has_backward=False,
    ),
    _rows(formulas.row_sum, lambda x: x.sum(-1), one, has_backward=False),
    _rows(formulas.column_mean, lambda x: x.mean(0), one, has_backward=False),
    _rows(formulas.cross_entropy, functools.partial(F.cross_entropy, reduction="none"), labelled),
    _rows(formulas.variance, lambda x: x.var(-1), one),
    _rows(formulas.mse, F.mse_loss, two),
    _rows(
        formulas.binary_cross_entropy,
        functools.partial(F.binary_cross_entropy_with_logits, reduction="none"),
        with_probabilities,
    ),
    _rows(formulas.kl_divergence, functools.partial(F.kl_div, reduction="none"), with_probabilities),
    _rows(formulas.smooth_l1, functools.partial(F.smooth_l1_loss, reduction="none"), two),
    _rows(formulas.top_k, lambda x: tuple(x.topk(8)), one, has_backward=False),
    _rows(formulas.linear, F.linear, _linear_inputs),
    _rows(formulas.argmax, lambda x: x.argmax(-1), one, has_backward=False, shapes={"short": ROWS["short"]}),
    _fused(formulas.swiglu, two, "bf16", "long"),
    _fused(formulas.add_rms_norm, lambda s, n: [*two(s, n), 1 + n(s[1]) / 4], "bf16", "short"),
    _fused(formulas.rope, one, "fp16", "long", shapes=HEADS, has_backward=False),
    _fused(formulas.capped_softmax, wide, "fp16", "short", has_backward=False),
    _fused(formulas.quantize, one, "bf16", "long", has_backward=False),
    _fused(formulas.bias_gelu, lambda s, n: [2 * n(*s), n(s[1])], "fp32", "long", has_backward=False),
    _fused(formulas.cross_entropy, labelled, "fp32", "long"),
]


def right_kernels():
    for index, family in enumerate(FAMILIES):
        half = ("tuning", "held-out")[index % 2]
        for is_backward in (False, True)[: 1 + family.has_backward]:
            for dtype in family.dtypes:
                for size in family.shapes:
                    yield replace(family, half=half, dtype=dtype, size=size, is_backward=is_backward)


def slips():
    """Each slip of each formula, in every type and size that a kernel of its half has."""
    seen = set()
    for case in right_kernels():
        for slip in case.formula.backward if case.is_backward else case.formula.forward:
            key = (case.half, case.formula, case.options, case.dtype, case.size, slip)
            if key not in seen:
                seen.add(key)
                yield replace(case, slip=slip, is_compiled=False, needs_card=False)
