"""Whether a config that the caller gave can run a problem on a device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpukernel.configs import KernelConfig, validate_kernel_config
from gpukernel.core import arch as archs
from gpukernel.core import dtypes
from gpukernel.core.gemm import Gemm
from gpukernel.device import Device
from gpukernel_kernels._general import config_target

ConfigLike = KernelConfig | Mapping[str, Any]


def as_config(config: ConfigLike, problem: Gemm, device: Device) -> KernelConfig:
    """A dict, as expansion returns, takes what it leaves unsaid from the problem and the device."""
    if isinstance(config, KernelConfig):
        return config
    if not isinstance(config, Mapping):
        raise TypeError(f"config must be a KernelConfig, a dict of its fields or None, not {config!r}")
    implied = {"dtype_a": problem.dtype, "dtype_c": problem.out_dtype}
    implied["gfx_arch"] = config_target(device.info.arch) or device.arch
    if not any(name in config for name in ("layout_a", "layout_b", "layout_c")):
        implied["layout"] = problem.layout
    return KernelConfig.from_dict({**implied, **config})


def check_fit(config: KernelConfig, problem: Gemm, device: Device) -> None:
    """Raise a `ValueError` with every reason why not."""
    verdict = validate_kernel_config(config)
    if not verdict.is_valid:
        errors = "".join(f"\n  {error}" for error in verdict.errors)
        raise ValueError(
            f"the config is invalid; auto_correct_kernel_config finds the nearest valid one:{errors}"
        )
    arch = device.info.arch
    misfits = [
        f"{name}={getattr(config, name)!r}, but the problem has {dtype}"
        for name, dtype in (
            ("dtype_a", problem.dtype),
            ("dtype_b", problem.dtype),
            ("dtype_c", problem.out_dtype),
        )
        if not _names(getattr(config, name), dtype, arch)
    ]
    if config.layout != problem.layout:
        misfits.append(f"its layout is {config.layout}, but the problem has {problem.layout}")
    if archs.base_name(config.gfx_arch) != config_target(arch):
        misfits.append(f"gfx_arch={config.gfx_arch!r}, but the device is {arch}")
    if misfits:
        raise ValueError(f"the config does not fit {problem!r} on {device.name}: {'; '.join(misfits)}")


def _names(spelling: str, dtype: str, arch: archs.Arch) -> bool:
    """On AMD, a config's fp8 and bf8 stand for either flavour, as in Composable Kernel."""
    named = dtypes.resolve(spelling).name
    return dtype == named or (arch.vendor == "amd" and dtype == f"{named}_fnuz")
