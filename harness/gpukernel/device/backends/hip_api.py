"""Starts AMD's runtime, lists its GPUs, and turns its return codes into errors."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from pathlib import Path
from typing import Any

from gpukernel.compiler.amd.install import rocm_roots
from gpukernel.core import arch
from gpukernel.core.errors import DeviceError, DeviceFault, NoDevice, OutOfMemory
from gpukernel.device.backend import DeviceInfo

_OUT_OF_MEMORY, _NO_DEVICE = 2, 100
_FAULTS: dict[int, Any] = {
    700: "address",
    702: "other",
    710: "assert",
    719: "trap",
}  # hip_runtime_api.h's codes
# A processor's own graphics, which few people mean to compute on.
_INTEGRATED = re.compile(r"gfx(90[29c]|103[3567]|1103|115[023])")
_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


@functools.cache
def api() -> Any:
    """hip-python's runtime module, once the library is known to load and to see a GPU."""
    has_library = any(True for root in rocm_roots() for _ in root.glob("lib*/libamdhip64.so*"))
    if not has_library and not _card():  # so a machine without AMD's software never pays for the import
        raise NoDevice("no AMD GPU was found, and no ROCm")
    try:
        from hip import hip

        status, _ = hip.hipGetDeviceCount()
    except ImportError as error:
        raise _unusable(f"hip-python cannot be imported ({error})", "install pytest-gpukernel[hip]") from None
    except RuntimeError as error:
        raise _unusable(
            f"ROCm's libamdhip64 does not load ({error})", "install ROCm, and set ROCM_PATH"
        ) from None
    if status == _NO_DEVICE and not (_card() and not _may_use_card()):
        raise NoDevice("ROCm sees no AMD GPU; HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES can hide one")
    if status:
        fix = "check that rocminfo works, and that you may open /dev/kfd (the render group)"
        raise _unusable(f"ROCm does not start ({status.name})", fix)
    return hip


def call(function: Any, *args: object) -> Any:
    """Call the runtime, and return its results without the status."""
    status, *results = function(*args)
    if status:
        api().hipGetLastError()  # or a host function's check would find it
        if int(status) in _FAULTS:
            raise DeviceFault(f"a kernel failed: {status.name}", kind=_FAULTS[int(status)])
        raise (OutOfMemory if status == _OUT_OF_MEMORY else DeviceError)(
            f"{function.__name__}: {status.name}"
        )
    return results[0] if len(results) == 1 else results


@functools.cache
def list_gpus() -> tuple[DeviceInfo, ...]:
    """The runtime applies HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES itself."""
    return tuple(_describe(index) for index in range(call(api().hipGetDeviceCount)))


def _describe(index: int) -> DeviceInfo:
    card, version = call(api().hipGetDeviceProperties, index), call(api().hipRuntimeGetVersion)
    target = _text(card.gcnArchName)
    return DeviceInfo(
        backend="hip",
        mode="hardware",
        name=_text(card.name) or target,
        arch=arch.of_card(target, shared_memory=card.sharedMemPerBlock, lanes=card.warpSize),
        target=target,
        multiprocessors=card.multiProcessorCount,
        memory=card.totalGlobalMem,
        l2_cache=card.l2CacheSize,
        index=index,
        uuid=f"{card.pciDomainID:04x}:{card.pciBusID:02x}:{card.pciDeviceID:02x}",  # Radeons have no UUID
        driver=f"HIP {version // 10**7}.{version // 10**5 % 100}",
    )


def _text(field: Any) -> str:
    """Older bindings give bytes."""
    return (field if isinstance(field, str) else bytes(field).decode(errors="replace")).partition("\0")[0]


def _card() -> str | None:
    """A GPU that the kernel's driver shows, whether we know it or not."""
    for node in _NODES.glob("*/properties") if Path("/dev/kfd").exists() else ():
        with contextlib.suppress(OSError):
            if found := re.search(r"gfx_target_version (\d+)(\d\d)(\d\d)\b", node.read_text()):
                name = f"gfx{found[1]}{int(found[2]):x}{int(found[3]):x}"
                if not _INTEGRATED.fullmatch(name):
                    return name
    return None


def _may_use_card() -> bool:
    return os.access("/dev/kfd", os.R_OK | os.W_OK)


def _unusable(cause: str, fix: str) -> DeviceError:
    if card := _card():
        return DeviceError(f"there is an AMD GPU ({card}), but {cause}: {fix}, or choose the cpu backend")
    return NoDevice(f"no AMD GPU was found, and {cause}")
