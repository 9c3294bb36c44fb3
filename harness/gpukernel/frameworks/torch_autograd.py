"""Takes gradients of torch functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from gpukernel.frameworks.torch_tensors import as_tensor, torch_dtype


def callable_of(run: Any) -> Any:
    """An `autograd.Function` is called through `apply`."""
    is_function = inspect.isclass(run) and issubclass(run, torch.autograd.Function)
    return run.apply if is_function else run


def normal(shape: Sequence[int], dtype: object, place: Any, seed: int) -> Any:
    random = torch.Generator(place).manual_seed(seed)
    return torch.randn(shape, generator=random, device=place).to(torch_dtype(dtype))


def differentiate(
    function: Callable[..., object],
    values: Sequence[Any],
    positions: Sequence[int],
    seeds: Sequence[Any],
    names: Sequence[str],
    *,
    is_run: bool,
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Its outputs, and the gradients of the values at `positions`, given one for each float output."""
    __tracebackhide__ = True
    who, arguments = "run" if is_run else "the reference", list(values)
    for position in positions:
        arguments[position] = as_tensor(values[position]).requires_grad_()
    with torch.enable_grad():
        returned = function(*arguments)
        outputs = tuple(returned) if isinstance(returned, tuple | list) else (returned,)
        floats = [each for each in outputs if isinstance(each, torch.Tensor) and each.is_floating_point()]
        if len(floats) != len(seeds):
            raise ValueError(f"{who} must return {len(seeds)} floating-point tensors, not {len(floats)}")
        pairs = [
            (each, as_tensor(seed).to(each.device, each.dtype).reshape(each.shape))
            for each, seed in zip(floats, seeds, strict=True)
            if each.requires_grad
        ]
        if not pairs:
            raise ValueError(f"{who} is not differentiable: none of its results has a grad_fn")
        leaves = [arguments[position] for position in positions]
        gradients = torch.autograd.grad(
            [each for each, _ in pairs], leaves, [each for _, each in pairs], allow_unused=True
        )
    # An input that gets no gradient has one of zero, which is judged like any other.
    filled = (
        torch.zeros_like(leaf) if each is None else each for leaf, each in zip(leaves, gradients, strict=True)
    )
    return tuple(each.detach() for each in outputs if isinstance(each, torch.Tensor)), tuple(filled)
