"""Other libraries' arrays and streams, recognised without importing those libraries."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from gpukernel.core import dtypes
from gpukernel.device.backend import DeviceInfo

if TYPE_CHECKING:
    from numpy.typing import NDArray


def device_layout(info: DeviceInfo, value: Any) -> tuple[int, Any, Any, Any] | None:
    """The address, shape, dtype and strides of `value`, if it lies in memory that the device can reach."""
    on_host = info.mode == "emulated"
    if _is_torch_tensor(value):  # its array interface knows neither bf16 nor fp8
        if value.is_cuda == on_host:
            return None
        if value.is_cuda and value.device.index != info.index:
            raise ValueError(f"the tensor is on {value.device}, but this device is GPU {info.index}")
        strides = [stride * value.element_size() for stride in value.stride()]
        return value.data_ptr(), tuple(value.shape), value.dtype, strides
    interface = None if on_host else getattr(value, "__cuda_array_interface__", None)
    if interface is None:
        return None
    import numpy as np

    dtype = value.dtype if hasattr(value, "dtype") else np.dtype(interface["typestr"])
    address = int(interface["data"][0] or 0)
    return address, interface["shape"], dtype, interface.get("strides")


def as_numpy(value: Any) -> NDArray[Any]:
    """Host data as a NumPy array of one of our dtypes, in this machine's byte order."""
    import numpy as np

    if _is_torch_tensor(value):
        raw = value.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8).numpy()
        value = raw.view(dtypes.resolve(value.dtype).numpy).reshape(tuple(value.shape))
    host = np.asarray(value)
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


def _is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)
