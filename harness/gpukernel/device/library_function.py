"""Host functions of a prebuilt shared library, which are called with no compiler."""

from __future__ import annotations

import ctypes
import numbers
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpukernel.compiler.building import refuse_gpu_code
from gpukernel.compiler.records import VOID, Binary, Parameter
from gpukernel.compiler.symbols import find_symbol, parameter_of
from gpukernel.core import elf
from gpukernel.core.errors import CompileError, LaunchError
from gpukernel.device.backend import Arguments
from gpukernel.device.host_library import library_call
from gpukernel.device.kernel import Function

if TYPE_CHECKING:
    from gpukernel.device.device import Device

_DECLARE_IT = "declare it, as in device.function([header, library], name)"
_FLOAT_TYPES = {"float32": "float", "c_float": "float", "float64": "double", "c_double": "double"}


class LibraryFunction(Function):
    """A C++ symbol tells the parameter types. For a C symbol, each call's values do. Neither has a result."""

    def __init__(self, device: Device, library: Path, name: str) -> None:
        self.device, self.name, self._library = device, name, library
        try:
            exported = elf.exported_functions(library.read_bytes(), ".dynsym")
        except ValueError as error:
            raise CompileError(f"{library} cannot be read as a shared library: {error}") from None
        if device.emulated:
            refuse_gpu_code([library])
        self._symbol = find_symbol(name, exported, str(library))
        self._declared: dict[tuple[str, ...], Function] = {}
        if self._symbol.types is not None:
            self._taking(self._symbol.types)

    def __call__(self, *args: object) -> Any:
        __tracebackhide__ = True
        types = self._symbol.types
        if types is None:
            types = tuple(self._type_of(position, value) for position, value in enumerate(args, 1))
        return self._taking(types)(*args)

    def _taking(self, types: tuple[str, ...]) -> Function:
        if types not in self._declared:
            parameters = tuple(map(self._parameter, types))
            binary = Binary("host", b"", self._symbol.mangled, parameters, VOID)
            call = _no_call if self.device.compile_only else library_call(self._library, binary)
            self._declared[types] = Function(self.device, self.name, binary, call)
        return self._declared[types]

    def _parameter(self, type_name: str) -> Parameter:
        if (parameter := parameter_of(type_name)) is None:
            raise CompileError(f"{self.name} in {self._library} takes a {type_name}; {_DECLARE_IT}")
        return parameter

    def _type_of(self, position: int, value: object) -> str:
        if float_type := _FLOAT_TYPES.get(type(value).__name__):
            return float_type
        if isinstance(value, float):
            raise LaunchError(
                f"{self.name}: argument {position}: {self._library.name} does not say whether it is a float "
                f"or a double; pass numpy.float32({value}) or numpy.float64({value}), or {_DECLARE_IT}"
            )
        # Every integer type travels in a 64-bit slot, of which the function reads what it needs.
        if isinstance(value, numbers.Integral | ctypes._SimpleCData) and not isinstance(
            value, ctypes.c_void_p
        ):
            return "long long"
        return "void*" if value is None or hasattr(value, "shape") else "CUstream_st*"


def _no_call(arguments: Arguments, result: int) -> None:
    """The library is not even loaded, as it may need the driver."""
