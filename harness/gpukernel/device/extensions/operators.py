"""The operators that a launcher calls. Making, filling and viewing tensors needs no torch."""

from __future__ import annotations

import importlib.util
import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpukernel.core import dtypes
from gpukernel.core.errors import Unsupported
from gpukernel.device import foreign
from gpukernel.device.array import Array, dense_strides
from gpukernel.device.extensions.values import Options

if TYPE_CHECKING:
    from gpukernel.device.device import Device

_FILLERS = {"empty": None, "zeros": 0, "ones": 1, "full": None}
_FUNCTIONS = ("arange", "cat", "empty_strided", "stack")  # the rest are methods too
_POISON = 0xFF


def apply(device: Device, name: str, arguments: Sequence[Any]) -> Any:
    given = [each for each in arguments if not isinstance(each, Options)]
    while given and given[-1] is None:
        given.pop()
    chosen = [each for each in arguments if isinstance(each, Options)]
    dtype = next((each.dtype for each in chosen if each.dtype), None)
    on_device = next((each.on_device for each in chosen if each.on_device is not None), None)
    if name == "current_stream":
        return _torch().cuda.current_stream(device.info.index).cuda_stream if _shares(device) else 0
    if (factory := name.removeprefix("new_").removesuffix("_like")) in _FILLERS:
        if factory != name:
            model = given.pop(0)
            given = [model.shape, *given] if name.endswith("_like") else given
            dtype, on_device = (
                dtype or model.dtype,
                isinstance(model, Array) if on_device is None else on_device,
            )
        shape, filler = given[0], given[1] if factory == "full" else _FILLERS[factory]
        return _made(device, shape, dtype or "fp32", bool(on_device), filler)
    options = Options(dtype, {"cpu": False, "cuda": True}.get(name, on_device))
    result = _plainly(device, "to" if name in ("cpu", "cuda") else name, given, options)
    return _by_torch(device, name, given, options) if result is None else result


def _shares(device: Device) -> bool:
    """Whether torch is at work on the same card, so that its allocator and its stream are the ones to use."""
    return (
        device.info.mode == "hardware" and "torch" in sys.modules and sys.modules["torch"].cuda.is_available()
    )


def _made(device: Device, shape: Any, dtype: object, on_device: bool, filler: float | None) -> Any:
    element, shape = dtypes.resolve(dtype), [shape] if isinstance(shape, int) else [*shape]
    if not on_device:
        return np.full(shape, filler or 0, element.numpy)
    if _shares(device):
        torch = _torch()
        made = torch.empty(shape, dtype=_torch_dtype(element.name), device=device.info.index)
        return made if filler is None else made.fill_(filler)
    array = device.empty(shape, element)
    if filler is None:
        array.view(array.nbytes, "uint8").fill(_POISON)
    else:
        array.fill(filler)
    return array


def _plainly(device: Device, name: str, given: Sequence[Any], options: Options) -> Any:
    """None where it takes torch."""
    tensor = given[0] if given else None
    if not isinstance(tensor, Array | np.ndarray):
        return None
    is_here, is_dense = isinstance(tensor, Array), _is_dense(tensor)
    if name == "to" and len(given) == 1 and options.dtype in (None, dtypes.resolve(tensor.dtype).name):
        if options.on_device in (None, is_here):
            return tensor
        return tensor.numpy() if isinstance(tensor, Array) else device.array(tensor)
    if name == "detach" or (name == "contiguous" and is_dense):
        return tensor
    if name in ("view", "reshape") and is_dense and isinstance(tensor, Array) and not options.dtype:
        sizes = [given[1]] if isinstance(given[1], int) else given[1]
        shape = [tensor.size // max(-math.prod(sizes), 1) if size == -1 else size for size in sizes]
        return tensor.view(shape) if math.prod(shape) == tensor.size else None
    if _shares(device):  # what follows waits for the card
        return None
    if name == "item" and tensor.size == 1:
        return (tensor.numpy() if isinstance(tensor, Array) else tensor).item()
    if name in ("zero_", "fill_"):
        tensor.fill(given[1] if name == "fill_" else 0)
        return tensor
    if name in ("clone", "contiguous") and isinstance(tensor, Array):
        (copy := device.empty(tensor.shape, tensor.element)).copy_from(tensor)
        return copy
    return None


def _is_dense(tensor: Any) -> bool:
    pairs = zip(tensor.strides, dense_strides(tensor.shape, tensor.dtype.itemsize), tensor.shape, strict=True)
    return all(stride == dense or size == 1 for stride, dense, size in pairs)


def _by_torch(device: Device, name: str, given: Sequence[Any], options: Options) -> Any:
    if not importlib.util.find_spec("torch"):
        raise Unsupported(f"the launcher calls torch's operator {name}, and torch is not installed")
    torch = _torch()
    if not device.emulated and not torch.cuda.is_available():
        raise Unsupported(f"the launcher calls torch's operator {name}, and this torch cannot use the GPU")
    tensors = [_as_torch(each) for each in given]
    keywords = {"dtype": _torch_dtype(options.dtype)} if options.dtype else {}
    if options.on_device and not device.emulated and name != "cuda":
        keywords["device"] = device.info.index
    if name in _FUNCTIONS:
        result = getattr(torch, name)(*tensors, **keywords)
    elif name == "slice":
        result = torch.ops.aten.slice(*tensors)
    else:
        result = getattr(tensors[0], name)(*tensors[1:], **keywords)
    inputs = [item for each in given for item in (each if isinstance(each, list) else [each])]
    on_device = (
        any(isinstance(each, Array) for each in inputs) if options.on_device is None else options.on_device
    )
    return result if on_device or not isinstance(result, torch.Tensor) else foreign.as_numpy(result)


def _as_torch(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_as_torch, value)]
    return sys.modules["torch"].from_dlpack(value) if isinstance(value, Array | np.ndarray) else value


def _torch() -> Any:
    return importlib.import_module("torch")


def _torch_dtype(name: str) -> Any:
    return getattr(sys.modules["torch"], dtypes.resolve(name).numpy_name.rstrip("_"))
