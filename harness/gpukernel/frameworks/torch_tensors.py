"""Moves values between torch, NumPy and device arrays, and poisons the memory that torch hands out."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from gpukernel.core import dtypes
from gpukernel.device import Array, Device

_ALLOCATING = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_SPARE_BLOCKS = 4  # of each size, as temporaries may take the first few


def place_of(device: Device) -> Any:
    """Where torch can reach the device's memory: its card, or the host."""
    is_reachable = device.info.mode == "hardware" and torch.cuda.is_available()
    return torch.device("cuda", device.info.index) if is_reachable else torch.device("cpu")


def torch_dtype(dtype: object) -> Any:
    return getattr(torch, dtypes.resolve(dtype).numpy_name.rstrip("_"))


def as_tensor(value: Any) -> Any:
    """A tensor, NumPy array or device array as a tensor, in the same memory where torch allows."""
    if isinstance(value, torch.Tensor):
        return value.detach()
    if isinstance(value, Array):
        if not value.device.emulated and not torch.cuda.is_available():
            return as_tensor(value.numpy())
        if not value.size:
            return torch.empty(value.shape, dtype=torch_dtype(value.element), device=place_of(value.device))
        # Not every release of torch takes 8-bit floats through DLPack.
        carrier = (
            value.view(value.shape, "uint8", strides=value.strides) if value.element.is_float8 else value
        )
        return torch.from_dlpack(carrier).view(torch_dtype(value.element))
    host = np.require(value, requirements=("C", "W"))
    element = dtypes.resolve(host.dtype)
    carrier = host if element.in_numpy else host.view(f"int{element.bits}")
    return torch.from_numpy(carrier).view(torch_dtype(element))


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch's own generators, and puts them back afterwards."""
    cards = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=cards):
        torch.default_generator.manual_seed(seed)
        if cards:
            torch.cuda.manual_seed(seed)
        yield


@contextlib.contextmanager
def dirty_memory(device: Device, sizes: Sequence[int], byte: int) -> Iterator[None]:
    """Makes `torch.empty` of these sizes, in bytes, likely to be full of `byte`."""
    if device.emulated:
        with _FillEmpty(byte):
            yield
        return
    # The caching allocator hands out the blocks that were last freed, also to C++ and to compiled graphs.
    if torch.cuda.is_initialized():
        with contextlib.suppress(torch.cuda.OutOfMemoryError):
            options = {"dtype": torch.uint8, "device": place_of(device)}
            blocks = [torch.full((size,), byte, **options) for size in [*sizes] * _SPARE_BLOCKS]
            del blocks
        device.synchronize()
    yield


class _FillEmpty(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """The host's allocator keeps no blocks that could be filled ahead of time."""

    def __init__(self, byte: int) -> None:
        super().__init__()
        self._byte = byte

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        is_new = not torch.compiler.is_compiling() and getattr(function, "__name__", "") in _ALLOCATING
        if is_new and type(result) is torch.Tensor and result.is_cpu:
            result.untyped_storage().fill_(self._byte)
        return result
