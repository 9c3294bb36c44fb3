"""Builds generated source, and calls it on the device that its arguments are on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from gpukernel.compiler.nvidia import nvcc
from gpukernel.compiler.records import PathLike
from gpukernel.core.errors import LaunchError
from gpukernel.device import Array, Device, Function, Stream, open_device, opened_devices
from gpukernel.jit._source import ArgDefs, Argument, arguments, with_entry


def get_nvcc_compiler() -> tuple[str, str]:
    """The path of the nvcc in use and its version, such as `13.0`. Raises `CompileError` if there is none."""
    path = nvcc.program()
    return str(path), nvcc.version(path)


def build(
    name: str,
    arg_defs: ArgDefs,
    code: str,
    *,
    include_dirs: Iterable[PathLike] = (),
    flags: Iterable[str] = (),
) -> Callable[..., int]:
    """Compile `code` from `generate`. The result takes tensors or arrays, and returns the body's code."""
    __tracebackhide__ = True
    if not isinstance(name, str) or not isinstance(code, str):
        raise TypeError(f"name and code must be str, not {type(name).__name__} and {type(code).__name__}")
    wanted = arguments(arg_defs)
    entry = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII) + "_"
    source = with_entry(code, entry, wanted)
    # A str is kept whole, for `device.function` to refuse.
    folders = include_dirs if isinstance(include_dirs, str) else list(include_dirs)
    options = flags if isinstance(flags, str) else list(flags)
    functions: dict[Device, Function] = {}

    def function_on(device: Device) -> Function:
        if device not in functions:
            functions[device] = device.function(
                source, f"gpukernel_jit::{entry}", include_dirs=folders, flags=options
            )
        return functions[device]

    home = _default_device()
    function_on(home)  # so that a mistake in the code shows here

    def call(*args: object) -> int:
        __tracebackhide__ = True
        if len(args) != len(wanted):
            names = ", ".join(each.name for each in wanted)
            raise LaunchError(f"{name}({names}) takes {len(wanted)} arguments, not {len(args)}")
        device = _device_of(args, home)
        values = [_checked(name, device, each, value) for each, value in zip(wanted, args, strict=True)]
        return int(function_on(device)(*values))

    return call


def _default_device() -> Device:
    latest = opened_devices()[-1:]
    return latest[0] if latest and latest[0].compile_only else open_device()


def _device_of(args: Sequence[object], default: Device) -> Device:
    for value in args:
        if isinstance(value, Array | Stream):
            return value.device
        if getattr(value, "is_cuda", False):
            index = value.device.index  # type: ignore[attr-defined]
            here = default.info.mode == "hardware" and default.info.index == index
            return default if here else open_device("cuda", index=index)
    return default


def _checked(name: str, device: Device, argument: Argument, value: object) -> object:
    """Stricter than a launch, which lets an integer pointer take any array."""
    if argument.element is None:
        return value
    array = device.wrap(value)
    if array is None:
        given = type(value).__name__ + (" in host memory" if hasattr(value, "shape") else "")
        raise LaunchError(f"{name}: {argument.name} must be an array on {device.name}, not a {given}")
    if array.element != argument.element:
        raise LaunchError(f"{name}: {argument.name} must be of {argument.element}, not of {array.element}")
    return array
