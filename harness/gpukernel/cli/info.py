"""`gpukernel info`: the devices and compilers of this machine, and what is missing."""

from __future__ import annotations

import argparse
import importlib.util
import platform
from importlib import metadata

from gpukernel.compiler.building import TOOLCHAINS, toolchain
from gpukernel.compiler.cache import Cache
from gpukernel.compiler.records import Tool
from gpukernel.core import settings
from gpukernel.core.errors import DeviceError, NoDevice
from gpukernel.device.opening import GPU_BACKENDS, backend_module
from gpukernel.emulator import source


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 1 if a GPU is present but cannot be used."


def run(args: argparse.Namespace) -> int:
    print(f"pytest-gpukernel {metadata.version('pytest-gpukernel')}, Python {platform.python_version()}")
    gpus, unusable = _gpus()
    _section("Devices", [*gpus, _pycuda(), _emulator()])
    _section("Compilers", [tool for each in (*map(toolchain, TOOLCHAINS), source) for tool in each.tools()])
    current = settings.current()
    print(
        f"\nCache: {current.cache_dir}, {Cache().size() / 2**20:.0f} of {current.cache_bytes >> 20} MiB used"
    )
    if unusable:
        print(
            "Tests that take `device` or `gpu` fail until the GPU can be used, or the cpu backend is chosen."
        )
        return 1
    automatic = next((gpu.name for gpu in gpus if gpu.found), "cpu")
    print(f"Tests that take `device` run on: {automatic if current.backend == 'auto' else current.backend}")
    return 0


def _gpus() -> tuple[list[Tool], bool]:
    lines, unusable = [], False
    for backend in GPU_BACKENDS:
        try:
            found = backend_module(backend).list_gpus()
        except DeviceError as error:
            lines.append(Tool(backend, False, str(error)))
            unusable |= not isinstance(error, NoDevice)
            continue
        for gpu in found:
            facts = f"{gpu.target}, {gpu.multiprocessors} SMs, {gpu.memory / 2**30:.0f} GiB"
            lines.append(Tool(f"{backend}:{gpu.index}", True, f"{gpu.name}, {facts}, {gpu.driver}"))
    return lines, unusable


def _pycuda() -> Tool:
    if importlib.util.find_spec("pycuda"):
        return Tool("pycuda", True, "a second driver for NVIDIA's GPUs")
    return Tool("pycuda", False, "optional second NVIDIA driver: install pytest-gpukernel[pycuda]")


def _emulator() -> Tool:
    usable = all(tool.found for tool in source.tools())
    return Tool("cpu", usable, "the emulator" if usable else "the emulator needs a C++ compiler")


def _section(title: str, lines: list[Tool]) -> None:
    print(f"\n{title}")
    for name, found, detail in lines:
        print(f"  {name:14} {'found' if found else 'missing':8} {detail}")
