"""Other libraries' arrays and streams, recognised without importing those libraries."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from gpukernel.core import dtypes
from gpukernel.device.backend import DeviceInfo

if TYPE_CHECKING:
    from numpy.typing import NDArray

DEFAULT_STREAMS = (0, 1)  # the null handle, and CUDA's own name for the legacy default stream


class Layout(NamedTuple):
    address: int
    shape: Sequence[int]
    dtype: object
    strides: Sequence[int] | None  # in bytes
    owner: object  # keeps the memory alive


def device_layout(info: DeviceInfo, value: Any) -> Layout | None:
    """Of `value`, if it lies in memory that the device can reach."""
    on_host = info.mode == "emulated"
    if is_torch_tensor(value):  # its array interface knows neither bf16 nor fp8
        if value.is_cuda == on_host:
            return None
        if value.is_cuda and value.device.index != info.index:
            raise ValueError(f"the tensor is on {value.device}, but this device is GPU {info.index}")
        strides = [stride * value.element_size() for stride in value.stride()]
        return Layout(value.data_ptr(), tuple(value.shape), value.dtype, strides, value)
    if on_host:
        return None
    if (interface := getattr(value, "__cuda_array_interface__", None)) is None:
        return _dlpack_layout(info, value) if hasattr(value, "__dlpack_device__") else None
    import numpy as np

    dtype = value.dtype if hasattr(value, "dtype") else np.dtype(interface["typestr"])
    address = int(interface["data"][0] or 0)
    return Layout(address, interface["shape"], dtype, interface.get("strides"), value)


def _dlpack_layout(info: DeviceInfo, value: Any) -> Layout | None:
    from gpukernel.device import dlpack

    (kind, index), own = value.__dlpack_device__(), dlpack.device_of(info)
    if kind != own[0]:
        return None
    if index != info.index:
        raise ValueError(f"the array is on GPU {index}, but this device is GPU {info.index}")
    capsule = value.__dlpack__()  # which makes it ready for the default stream
    return Layout(*dlpack.describe(capsule), capsule)


def producing_stream(info: DeviceInfo, value: Any) -> int | None:
    """The stream on which another library's array may still be written."""
    if is_torch_tensor(value):
        return sys.modules["torch"].cuda.current_stream(info.index).cuda_stream if value.is_cuda else None
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return cast("int | None", interface.get("stream"))
    return 0 if hasattr(value, "__dlpack__") else None


def as_numpy(value: Any) -> NDArray[Any]:
    """Host data as a NumPy array of one of our dtypes, in this machine's byte order."""
    import numpy as np

    if is_torch_tensor(value):
        raw = value.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8).numpy()
        value = raw.view(dtypes.resolve(value.dtype).numpy).reshape(tuple(value.shape))
    has_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    host = np.from_dlpack(value) if has_only_dlpack else np.asarray(value)
    return host.astype(dtypes.resolve(host.dtype).numpy, copy=False)


def stream_handle(stream: Any) -> int:
    """The driver's handle of a stream of ours, torch, CuPy, pycuda or cuda-bindings. None is the default."""
    if stream is None:
        return 0
    for attribute in ("handle", "cuda_stream", "ptr"):
        # A CuPy array has no `ptr`, but one of ours does.
        if hasattr(stream, attribute) and not hasattr(stream, "shape"):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if hasattr(stream, "getPtr") or (type(stream) is int and (0 <= stream <= 2 or stream >= 2**16)):
        return int(stream)
    raise TypeError(f"expected a stream or None, not {stream!r}")


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)
