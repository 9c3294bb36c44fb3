"""Takes gradients of torch functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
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
        if not is_run:
            pairs = [(each, _through_saved_logarithm(each, seed, arguments)) for each, seed in pairs]
        leaves = [arguments[position] for position in positions]
        gradients = torch.autograd.grad(
            [each for each, _ in pairs], leaves, [each for _, each in pairs], allow_unused=True
        )
    # An input that gets no gradient has one of zero, which is judged like any other.
    filled = (
        torch.zeros_like(leaf) if each is None else each for leaf, each in zip(leaves, gradients, strict=True)
    )
    if not is_run and len(pairs) == 1:
        filled = (_through_saved_saturation(each, *pairs[0]) for each in filled)
    return tuple(each.detach() for each in outputs if isinstance(each, torch.Tensor)), tuple(filled)


# A backward kernel may start from the output that the forward one stored. Where that costs digits, these
# two pass the output's rounding on to the gradient. In a run of the reference without noise they do nothing.


def _rounding_of(output: Any) -> Any:
    return (output.detach() * 1 - output.detach()).nan_to_num(0.0, 0.0, 0.0)


def _through_saved_logarithm(output: Any, seed: Any, inputs: Sequence[Any]) -> Any:
    """The gradient of a log-sum-exp is exp(x - output). Like rows round alike, so this is doubled."""
    is_reduced = any(isinstance(each, torch.Tensor) and each.numel() > output.numel() for each in inputs)
    terms = set(_terms(output.grad_fn)) if is_reduced else set()
    is_logarithm = terms - {"Amax", "Max"} == {"Log"}
    return seed + 2 * seed * _rounding_of(output) if is_logarithm else seed


def _terms(node: Any, depth: int = 4) -> Iterator[str]:
    """The operators whose results a value is the sum of."""
    name = node.name().partition("Backward")[0] if node else ""
    if depth and name in ("Add", "Alias", "Select", "Squeeze", "View"):
        for earlier, _ in node.next_functions:
            yield from _terms(earlier, depth - 1)
    elif node:
        yield name


def _through_saved_saturation(gradient: Any, output: Any, seed: Any) -> Any:
    """The slope of a sigmoid or a tanh is a difference of its output, such as 1 - y², which cancels."""
    if gradient.shape != output.shape or not output.numel():
        return gradient
    tops = [float(each.detach().nan_to_num(0.0, 0.0, 0.0).abs().amax()) for each in (gradient, output, seed)]
    if not all(tops) or int((output.abs() > tops[1] / 2).sum()) < output.numel() / 4:
        return gradient
    return gradient.addcmul(_rounding_of(output), seed, value=3 * tops[0] / tops[1] / tops[2])
