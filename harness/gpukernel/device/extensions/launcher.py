"""A host function that was built against the stand-in, and so calls back to Python."""

from __future__ import annotations

import sys
import threading
from typing import TYPE_CHECKING, Any

from gpukernel.compiler.records import Binary
from gpukernel.core.errors import CompiledOnly, LaunchError
from gpukernel.device import foreign, host_library
from gpukernel.device.array import Array
from gpukernel.device.backend import HostCall
from gpukernel.device.extensions import operators
from gpukernel.device.extensions.values import Boxes
from gpukernel.device.kernel import Function

if TYPE_CHECKING:
    from gpukernel.device.device import Device

_boxes: dict[Device, Boxes] = {}  # shared, as one launcher may store a tensor for another
_lock = threading.RLock()


class TensorFunction(Function):
    """It returns torch's tensors if it was given any, and else arrays."""

    def __init__(self, device: Device, name: str, binary: Binary, call: HostCall) -> None:
        super().__init__(device, name, binary, call)
        self._boxes = _boxes.setdefault(device, Boxes(device))
        self._result: Any = None
        self._error: BaseException | None = None

    def __call__(self, *args: object) -> Any:
        __tracebackhide__ = True
        with _lock, host_library.answering(self._answer):
            self._result = self._error = None
            try:
                boxed = [self._boxed(index, value) for index, value in enumerate(args)]
                number = super().__call__(*boxed)
            except RuntimeError as thrown:
                raise (self._error or thrown) from None
            finally:
                self._boxes.release()
            result, self._result = self._result, None
        if self.binary.result.kind != "boxed":
            result = number
        elif self.device.compile_only:
            raise CompiledOnly
        if not any(map(foreign.is_torch_tensor, args)):
            return result
        if self.device.emulated:  # nothing waits when a CPU tensor is read
            self.device.synchronize()
        return _as_tensors(result)

    def _boxed(self, index: int, value: object) -> object:
        parameters = self.binary.parameters
        if index >= len(parameters) or parameters[index].kind != "boxed":
            return value
        try:
            if (
                parameters[index].spelling == "at::Tensor"
                and value is not None
                and not hasattr(value, "shape")
            ):
                raise TypeError(f"expected a tensor, not {value!r:.60}")
            return self._boxes.box(value)
        except (TypeError, ValueError) as error:
            raise LaunchError(
                f"{self.name}: argument {index + 1} ({parameters[index].name}): {error}"
            ) from None

    def _answer(self, name: bytes, pointers: int, count: int) -> int | None:
        try:
            arguments = self._boxes.unbox_all(pointers, count)
            if name.startswith(b"return"):
                self._result = tuple(arguments) if name == b"return_tuple" else arguments[0]
                return self._boxes.box(None)
            return self._boxes.box(operators.apply(self.device, name.decode(), arguments))
        except BaseException as error:  # it is raised once the launcher has unwound
            self._error = error
            return None


def _as_tensors(result: Any) -> Any:
    if isinstance(result, list | tuple):
        return type(result)(map(_as_tensors, result))
    return sys.modules["torch"].from_dlpack(result) if isinstance(result, Array) else result
