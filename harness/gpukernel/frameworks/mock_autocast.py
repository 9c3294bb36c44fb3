"""Gives CPU tensors the types that `torch.autocast("cuda")` would, through the CPU's own autocast."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

# The operators that CUDA's autocast runs in fp32, and in 16 bits, where the CPU's leaves them alone.
_IN_FP32 = """acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp expm1 group_norm layer_norm
linalg_vector_norm log log10 log1p log2 log_softmax.int logsumexp native_layer_norm pow.Scalar
pow.Tensor_Scalar pow.Tensor_Tensor reciprocal rms_norm rsqrt sinh softmax.int softplus sum sum.dim_IntList
tan""".split()
_IN_16_BITS = ("addmv", "addr", "convolution", "einsum", "mv")


@contextlib.contextmanager
def replacements() -> Iterator[list[tuple[Any, str, Any]]]:
    """Each as its owner, its name and what stands in for it."""
    set_enabled, set_dtype = torch.set_autocast_enabled, torch.set_autocast_dtype
    with torch.library._scoped_library("aten", "IMPL") as library:
        register = functools.cache(functools.partial(_register, library))  # few tests need it

        def set_both(setter: Callable[..., None], *args: Any) -> None:
            setter(*args)
            if args[0] == "cuda":
                register()
                setter("cpu", *args[1:])

        yield [
            (torch.cuda.amp.common, "amp_definitely_not_available", lambda: False),
            (torch, "set_autocast_enabled", functools.partial(set_both, set_enabled)),
            (torch, "set_autocast_dtype", functools.partial(set_both, set_dtype)),
        ]


def _register(library: Any) -> None:
    for name in (*_IN_FP32, *_IN_16_BITS):
        has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, f"aten::{name}")
        if has_kernel("AutocastCUDA") and not has_kernel("AutocastCPU"):  # the lists change between releases
            library.impl(name, functools.partial(_cast_and_run, name), "AutocastCPU")


def _cast_and_run(name: str, *args: Any, **kwargs: Any) -> Any:
    packet, _, overload = name.partition(".")
    dtype = torch.float32 if name in _IN_FP32 else torch.get_autocast_dtype("cpu")
    with torch.autocast("cpu", enabled=False):
        operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
        return operator(*torch.amp.autocast_mode._cast(args, "cuda", dtype), **kwargs)
