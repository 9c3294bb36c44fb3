"""A kernel of torch's with its formula and its inputs, and the ways to make one."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.any_kernel import formulas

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


def sdpa(backend, *, causal=False, groups=1, shapes=HEADS):
    def kernel(q, k, v):
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=groups > 1)

    def draw(shape, normal):
        shared = (shape[0], shape[1] // groups, *shape[2:])
        return [normal(*shape), normal(*shared), normal(*shared)]

    name = f"sdpa {backend.lower().removesuffix('_attention')}{' causal' * causal}{' gqa' * (groups > 1)}"
    name += f" d{shapes['short'][-1]}" * (shapes is not HEADS)
    dtypes = tuple(DTYPES)[: 2 if backend in ("FLASH_ATTENTION", "CUDNN_ATTENTION") else 3]
    needs_card = backend in ("CUDNN_ATTENTION", "EFFICIENT_ATTENTION")
    return Case(
        name, kernel, formulas.attention, draw, shapes, True, dtypes, False, needs_card, (("causal", causal),)
    )


def rows(formula, kernel, draw=wide, **options):
    return Case(formula.__name__, kernel, formula, draw, options.pop("shapes", ROWS), **options)


def fused(formula, draw, dtype, size, **options):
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
