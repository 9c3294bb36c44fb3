"""Turns a call of a compiled Triton kernel into a launch of its PTX."""

from __future__ import annotations

import functools
import math
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from triton.runtime import _allocation
from triton.runtime.cache import get_cache_manager

from gpukernel.compiler.records import VOID, Binary, Parameter
from gpukernel.core import dtypes
from gpukernel.core.errors import Unsupported
from gpukernel.device import Device, Kernel
from gpukernel.device.backend import TensorLayout
from gpukernel.device.transfers import scalar_bytes
from gpukernel.frameworks.staging import staged

_TENSOR_MAP_ALIGNMENT = 64
_LONGEST_FILE_NAME = 150  # in Triton's cache
_INLINE_ASSEMBLY = re.compile(rb"(?s)// begin inline asm.*?// end inline asm")
_LOCATION = re.compile(rb"\.loc\s.*")


class Argument(NamedTuple):
    name: str
    value: bytes | int | TensorLayout  # an integer is an address
    tensor: Any = None  # that it points to


class Launcher:
    """What Triton calls with a grid and every argument of the Python function."""

    def __init__(self, device: Device, source: Any, metadata: Any) -> None:
        self._device, self._metadata = device, metadata
        self._file_name = source.name[:_LONGEST_FILE_NAME]
        self._signature = {str(name): kind for name, kind in source.signature.items()}
        self._kernel: Kernel | None = None

    def __call__(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        __tracebackhide__ = True
        _function, _packed, description, enter, leave, *values = rest
        if enter:
            enter(description)
        if self._device.compile_only:
            self._device.launches += 1
        elif x * y * z:
            self._launch((x * self._metadata.num_ctas, y, z), values)
        if leave:
            leave(description)

    def _launch(self, grid: tuple[int, int, int], values: list[Any]) -> None:
        __tracebackhide__ = True
        metadata = self._metadata
        maps = iter(getattr(metadata, "tensordesc_meta", None) or ())
        arguments = [
            argument
            for (name, kind), value in zip(self._signature.items(), values, strict=True)
            for argument in _flattened(name, kind, value, maps)
        ]
        scratch = math.prod(grid) * metadata.global_scratch_size
        memory = _allocation._allocator.get()(scratch, metadata.global_scratch_align, 0) if scratch else None
        arguments += [_pointer("Triton's scratch memory", memory), _pointer("Triton's profile", None)]
        tensors = {each.name: each.tensor for each in arguments if each.tensor is not None}
        movable = self._hides_addresses and not any(isinstance(each, int) for each in tensors.values())
        with staged(self._device, tensors, movable=movable) as moved:
            contents = [self._encoded(each.value, moved) for each in arguments]
            self._kernel = self._kernel or self._load([each.name for each in arguments], contents)
            self._kernel(
                *contents,
                grid=grid,
                block=metadata.num_warps * metadata.warp_size,
                shared=metadata.shared,
                cluster=metadata.num_ctas if metadata.num_ctas > 1 else None,
            )

    def _encoded(self, value: bytes | int | TensorLayout, moved: Callable[[int], int]) -> bytes:
        if isinstance(value, TensorLayout):
            return self._device.driver.encode_tensor_map(value._replace(address=moved(value.address)))
        return _scalar("u64", moved(value)) if isinstance(value, int) else value

    @functools.cached_property
    def _hides_addresses(self) -> bool:
        """Whether the kernel reaches memory only through its arguments, and never shows where that is."""
        ir = self._stage("ttgir")
        return not re.search(rb"tt\.int_to_ptr|tt\.ptr_to_int|tt\.ptr<!tt\.ptr", ir)

    def _stage(self, suffix: str) -> bytes:
        path = get_cache_manager(self._metadata.hash).get_file(f"{self._file_name}.{suffix}")
        if path is None:
            raise Unsupported("the emulator needs a Triton kernel's PTX; unset TRITON_STORE_BINARY_ONLY")
        return Path(path).read_bytes()

    def _load(self, names: list[str], contents: list[bytes]) -> Kernel:
        parameters = tuple(
            Parameter("opaque", size, f"{size} bytes", min(size, _TENSOR_MAP_ALIGNMENT), name)
            for size, name in zip(map(len, contents), names, strict=True)
        )
        name = self._metadata.name
        # LLVM numbers the lines of inline assembly as if the user had written them, one below the other.
        ptx = _INLINE_ASSEMBLY.sub(lambda found: _LOCATION.sub(b"", found[0]), self._stage("ptx"))
        return Kernel(self._device, name, Binary("ptx", ptx, name, parameters, VOID))


def _flattened(name: str, kind: Any, value: Any, maps: Iterator[Any]) -> Iterator[Argument]:
    if isinstance(kind, tuple):
        for index, (inner, part) in enumerate(zip(kind, value, strict=True)):
            yield from _flattened(f"{name}[{index}]", inner, part, maps)
    elif kind.startswith("tensordesc"):
        yield from _descriptor(name, value, next(maps, None))
    elif kind.startswith("*"):
        yield _pointer(name, value)
    elif kind != "constexpr":
        yield Argument(name, _scalar(kind, value))


def _descriptor(name: str, value: Any, tensor_map: dict[str, Any] | None) -> Iterator[Argument]:
    """A tensor map where the GPU has TMA, else its fields. The shape and strides follow either."""
    fills_nan, rounds = value.padding == "nan", getattr(value, "round_f32_to_tf32", None)
    if tensor_map is None:
        yield _pointer(name, value.base)
        yield from (Argument(name, _scalar("i64", each)) for each in (*value.shape, *value.strides))
        yield from (Argument(name, _scalar("i1", each)) for each in (fills_nan, rounds) if each is not None)
    elif tensor_map.get("is_im2col") or tensor_map["fp4_padded"]:
        raise Unsupported(f"the emulator has no tensor maps for im2col or padded fp4, as {name} needs")
    else:
        size = tensor_map["elem_size"]
        layout = TensorLayout(
            address=value.base.data_ptr(),
            element=_element(value.base.dtype, size),
            sizes=tuple(reversed(value.shape)),
            strides=tuple(stride * size for stride in reversed(value.strides[:-1])),
            box=tuple(reversed(tensor_map["block_size"])),
            swizzle=(0, 32, 64, 128)[tensor_map["swizzle"]],
            l2_promotion=128,
            fills_with_nan=fills_nan,
            rounds_to_tf32=bool(rounds),
        )
        yield Argument(name, layout, value.base)
    yield from (Argument(name, _scalar("i32", each)) for each in value.shape)
    yield from (Argument(name, _scalar("i64", each)) for each in value.strides)


def _element(dtype: object, size: int) -> dtypes.DType:
    """Triton's own types, which `reinterpret` gives, are moved as bits."""
    try:
        return dtypes.resolve(dtype)
    except ValueError:
        return dtypes.resolve(f"uint{8 * size}")


def _pointer(name: str, value: Any) -> Argument:
    if value is None or isinstance(value, int):
        return Argument(name, value or 0, value)
    if not hasattr(value, "data_ptr"):
        raise TypeError(
            f"{name} must be a tensor, a device array or an address, not a {type(value).__name__}"
        )
    return Argument(name, value.data_ptr(), value)


def _scalar(kind: str, value: Any) -> bytes:
    if kind == "bf16":  # Triton's launcher truncates
        return struct.pack("<f", value)[2:]
    if kind[0] == "f":
        return scalar_bytes(value, dtypes.resolve(kind))
    size = max(int(kind[1:]) // 8, 1)
    return int(int(value) % 256**size).to_bytes(size, "little")
