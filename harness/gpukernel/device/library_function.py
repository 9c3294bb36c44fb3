"""Host functions of a prebuilt shared library, called through a declaration that we write for them."""

from __future__ import annotations

import ctypes
import numbers
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpukernel.compiler.symbols import find_symbol, parameter_of
from gpukernel.core import elf
from gpukernel.core.errors import CompileError, LaunchError
from gpukernel.device.kernel import Function

if TYPE_CHECKING:
    from gpukernel.device.device import Device

_DECLARE_IT = "declare it, as in device.function([header, library], name)"
_FLOAT_TYPES = {"float32": "float", "c_float": "float", "float64": "double", "c_double": "double"}
# Kept as they are, so that launches can check an array's dtype and take a stream.
_POINTEES = re.compile(r"(float|double|__half|__nv_bfloat16|CUstream_st|ihipStream_t)( const)?\*")


class LibraryFunction(Function):
    """A C++ symbol tells the parameter types. For a C symbol, each call's values do. Neither has a result."""

    def __init__(self, device: Device, library: Path, name: str) -> None:
        self.device, self.name, self._library = device, name, library
        try:
            exported = elf.exported_functions(library.read_bytes(), ".dynsym")
        except ValueError as error:
            raise CompileError(f"{library} cannot be read as a shared library: {error}") from None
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
            name = re.sub(r"\W+", "_", self._symbol.name)
            source = (self._declaration(name, types), self._library)
            self._declared[types] = self.device.function(source, f"prebuilt::{name}")
        return self._declared[types]

    def _declaration(self, name: str, types: Sequence[str]) -> str:
        if unknown := [each for each in types if parameter_of(each) is None]:
            raise CompileError(f"{self.name} in {self._library} takes a {unknown[0]}; {_DECLARE_IT}")
        spelled = [each if _POINTEES.fullmatch(each) or "*" not in each else "void*" for each in types]
        structs = "struct __half; struct __nv_bfloat16; struct CUstream_st; struct ihipStream_t;"
        function = f'void {name}({", ".join(spelled)}) asm("{self._symbol.mangled}");'
        return f"{structs}\nnamespace prebuilt {{ {function} }}"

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
