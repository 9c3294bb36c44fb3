"""A Triton driver for a device that is no card: the emulator, or one that only compiles."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.errors import TritonError
from triton.runtime import driver as drivers
from triton.runtime.autotuner import Autotuner

from gpukernel.core import elf
from gpukernel.core.errors import CompiledOnly, GpuKernelError, Unsupported
from gpukernel.device import Array, Device, dlpack
from gpukernel.frameworks.triton_launcher import Launcher

# Triton keeps kernels by device index and not by target, so each device has one that no card has.
_indices = itertools.count(1000)
_REGISTERS_PER_SM = 65536
_REGISTER_COUNT = 0x2F  # a cubin's record of a function's symbol and registers


@contextlib.contextmanager
def active(device: Device) -> Iterator[None]:
    """Send Triton's launches to `device` until the block ends."""
    __tracebackhide__ = True
    with (
        mock.patch.object(drivers, "_active", _driver_of(device)),  # `set_active` has no undo without a GPU
        mock.patch.object(Autotuner, "run", _autotune),
        _lending_zeros(device) if device.compile_only else contextlib.nullcontext(),
    ):
        yield


@contextlib.contextmanager
def _lending_zeros(device: Device) -> Iterator[None]:
    """So that a test that only compiles gets to its launch, torch takes zeros in place of our arrays."""
    __tracebackhide__ = True
    launches, lent = device.launches, []

    def lend(array: Array, *, max_version: Any = None, **_: object) -> Any:
        lent.append(array.ptr)
        return dlpack.export_zeros(array, max_version)

    with mock.patch.multiple(Array, __dlpack__=lend, __dlpack_device__=lambda _: dlpack.HOST):
        try:
            yield
        except (TritonError, GpuKernelError):
            raise
        except Exception:
            # torch reads CPU tensors without asking us, so a test goes on to judge what no kernel wrote.
            if lent or device.launches != launches:
                raise CompiledOnly from None
            raise


class Driver(DriverBase):  # type: ignore[misc]
    """Also stands for its own `utils`."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.utils = self
        self.choices: weakref.WeakKeyDictionary[Autotuner, dict[Any, Any]] = weakref.WeakKeyDictionary()
        self._index = next(_indices)
        self._launchers: dict[str, Launcher] = {}

    @classmethod
    def is_active(cls) -> bool:
        return True

    def launcher_cls(self, source: Any, metadata: Any) -> Launcher:
        if metadata.hash not in self._launchers:
            self._launchers[metadata.hash] = Launcher(self.device, source, metadata)
        return self._launchers[metadata.hash]

    def load_binary(
        self, name: str, image: bytes, shared: int, index: int
    ) -> tuple[None, int, int, int, int]:
        """The module, function, registers, spills and most threads.

        With no module, a kernel that is collected later asks no other driver to unload one.
        """
        registers = _registers(image) if self.device.info.arch.vendor == "nvidia" else 0
        return None, 0, registers, 0, self.device.info.arch.max_threads

    def unload_module(self, module: object) -> None:
        """A card's kernel that is collected meanwhile stays loaded."""

    def get_device_properties(self, index: object) -> dict[str, int]:
        info = self.device.info
        return {
            "max_shared_mem": info.arch.shared_memory,
            "max_num_regs": _REGISTERS_PER_SM,
            "multiprocessor_count": info.multiprocessors,
            "warpSize": info.arch.lanes,
        }

    def set_printf_fifo_size(self, size: int) -> None:
        """The emulator prints at once."""

    def get_current_target(self) -> GPUTarget:
        arch = self.device.info.arch
        if arch.vendor == "nvidia":
            return GPUTarget("cuda", int(arch.name.removeprefix("sm_")), arch.lanes)
        if not self.device.compile_only:
            raise Unsupported(f"the emulator runs Triton kernels as PTX, which {arch} does not have")
        return GPUTarget("hip", arch.name, arch.lanes)

    def get_current_device(self) -> int:
        return self._index

    def set_current_device(self, index: object) -> None:
        """There is only one."""

    def get_current_stream(self, index: object) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        from gpukernel.frameworks.mock_cuda import default_device

        return default_device()

    def get_benchmarker(self) -> Callable[..., Any]:
        return _call_once

    def get_device_interface(self) -> Any:
        raise Unsupported("Triton's timer needs a GPU, and the emulator gives no times")

    def map_python_to_cpp_type(self, ty: str) -> str:
        from triton.backends.nvidia.driver import ty_to_cpp

        return str(ty_to_cpp(ty))


_driver_of = functools.cache(Driver)
_tritons_autotune = Autotuner.run


@functools.lru_cache(64)
def _registers(cubin: bytes) -> int:
    """Persistent kernels divide by it, for their occupancy."""
    records = elf.cuda_records(elf.sections(cubin)[".nv.info"])
    return max(
        int.from_bytes(payload[4:], "little") for kind, _, payload in records if kind == _REGISTER_COUNT
    )


def _call_once(call: Callable[[], object], *, quantiles: Sequence[float], **_: object) -> list[float]:
    """Every config runs on the user's tensors, as on a card, and the first one that fits wins."""
    call()
    return [1.0] * len(quantiles)


def _autotune(tuner: Autotuner, *args: Any, **kwargs: Any) -> Any:
    """Choices that rest on no times must reach neither a card in this process nor Triton's disk cache."""
    __tracebackhide__ = True
    driver = drivers.active
    if not isinstance(driver, Driver):
        return _tritons_autotune(tuner, *args, **kwargs)
    untimed = {"cache": driver.choices.setdefault(tuner, {}), "cache_results": False, "do_bench": _call_once}
    kept = {name: vars(tuner).pop(name) for name in untimed if name in vars(tuner)}
    vars(tuner).update(untimed)
    try:
        return _tritons_autotune(tuner, *args, **kwargs)
    finally:
        for name in untimed:
            del vars(tuner)[name]
        vars(tuner).update(kept)
