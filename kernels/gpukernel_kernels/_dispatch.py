"""`gemm`: picks a family and a config, and remembers the launch."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from gpukernel.configs import KernelConfig
from gpukernel.core.gemm import Gemm
from gpukernel.device import Array, Device, Kernel, open_device
from gpukernel.tuning import Family
from gpukernel_kernels import _general, hopper
from gpukernel_kernels._fitting import ConfigLike, as_config, check_fit
from gpukernel_kernels._launch import PLAIN, Launch, bind, build
from gpukernel_kernels._operands import Operands, check_operands, nominal_operands
from gpukernel_kernels._tiling import tiled_plan

_HOPPER_PIPELINE = "wgmma"
_COMPUTE = (None, "tf32", "fp8-fast", "fp16", "bf16")
_MOST_REMEMBERED = 4096
_launches: dict[Hashable, Launch] = {}


def gemm(
    problem: Gemm,
    a: Any,
    b: Any,
    c: Any,
    *,
    config: ConfigLike | None = None,
    bias: Any = None,
    scale_a: Any = None,
    scale_b: Any = None,
    workspace: Any = None,
    stream: Any = None,
    compute: str | None = None,
) -> None:
    """Start C = alpha * A @ B + beta * C + bias on the arrays' device. It is a `run` for `check_gemm`.

    Without a `config` it picks a kernel. With one it builds that very kernel: a config that is invalid or
    for another problem is a `ValueError`, and operands that a `wgmma` kernel cannot read are `Unsupported`.
    `compute` allows weaker arithmetic, as in `check_gemm`. No kernel needs the `workspace`.
    """
    __tracebackhide__ = True
    operands = _on_device(a, b, c, bias, scale_a, scale_b)
    _remembered(_bind_best, problem, operands, config, compute)(stream)


def plain_gemm(
    problem: Gemm,
    a: Any,
    b: Any,
    c: Any,
    *,
    bias: Any = None,
    scale_a: Any = None,
    scale_b: Any = None,
    workspace: Any = None,
    stream: Any = None,
) -> None:
    """Like `gemm`, but always with the short, slow kernel in `csrc/plain_gemm.cu`."""
    __tracebackhide__ = True
    _remembered(_bind_plain, problem, _on_device(a, b, c, bias, scale_a, scale_b), None, None)(stream)


def candidates(problem: Gemm, device: Device, *, compute: str | None = None) -> list[KernelConfig]:
    """The configs worth timing: the Hopper family's where it applies, else the tiled kernel's."""
    if hopper.suits(problem, nominal_operands(problem, device)):
        return [copy.copy(each) for each in hopper.candidates(problem, device, fast=_fast(problem, compute))]
    return _general.candidates(problem, device)


def choose(problem: Gemm, device: Device, *, compute: str | None = None) -> KernelConfig | None:
    """The config that `gemm` takes for aligned operands if given none. None stands for the plain kernel."""
    return copy.copy(_pick(problem, nominal_operands(problem, device), compute))


def kernel_for(problem: Gemm, device: Device, config: ConfigLike) -> Kernel:
    """Build the kernel that a config describes without running it, for its resources and assembly."""
    config = as_config(config, problem, device)
    check_fit(config, problem, device)
    if config.pipeline == _HOPPER_PIPELINE:
        return hopper.kernel_for(problem, device, config)
    return build(tiled_plan(config, problem, device.info.arch), problem, device, None)


family = Family(gemm, candidates)  # what `gpukernel tune` sweeps unless told otherwise


def _pick(problem: Gemm, operands: Operands, compute: str | None) -> KernelConfig | None:
    """The one place that decides among the candidates."""
    device = operands.c.device
    if hopper.suits(problem, operands):
        return hopper.choose(problem, device, fast=_fast(problem, compute))
    return _general.choose(problem, device)


def _fast(problem: Gemm, compute: str | None) -> bool:
    """Whether `compute` allows the weaker arithmetic that the tensor cores have for this dtype."""
    if compute not in _COMPUTE:
        raise ValueError(
            f"compute must be None or one of {', '.join(map(str, _COMPUTE[1:]))}, not {compute!r}"
        )
    return compute == ("tf32" if problem.dtype == "fp32" else "fp8-fast")


def _bind_best(problem: Gemm, operands: Operands, given: ConfigLike | None, compute: str | None) -> Launch:
    device, fast = operands.c.device, _fast(problem, compute)
    config = None if given is None else as_config(given, problem, device)
    if config is not None:
        check_fit(config, problem, device)
    config = config or _pick(problem, operands, compute)
    if config is None or not operands.c.size:
        return _bind_plain(problem, operands, None, None)
    if config.pipeline != _HOPPER_PIPELINE:
        return bind(tiled_plan(config, problem, device.info.arch), problem, operands)
    a, b, c, bias, scale_a, scale_b = operands
    extras = {"bias": bias, "scale_a": scale_a, "scale_b": scale_b}
    return hopper.bind(problem, a, b, c, config=config, fast=fast, **extras)


def _bind_plain(problem: Gemm, operands: Operands, config: None, compute: None) -> Launch:
    return bind(PLAIN, problem, operands) if operands.c.size else lambda stream: None


def _remembered(
    binder: Callable[[Gemm, Operands, Any, Any], Launch],
    problem: Gemm,
    operands: Operands,
    config: ConfigLike | None,
    compute: str | None,
) -> Launch:
    """A launch depends only on what is in its key, so a repeated call skips every check."""
    places = [None if x is None else (x.device, x.ptr, x.shape, x.strides, x.element.name) for x in operands]
    fields = vars(config) if isinstance(config, KernelConfig) else config
    key = (
        binder,
        problem,
        tuple(fields.items()) if isinstance(fields, Mapping) else fields,
        compute,
        *places,
    )
    try:
        launch = _launches.get(key)
    except TypeError:  # something in it is of the wrong type, which the checks will name
        launch = None
    if launch is None:
        if not isinstance(problem, Gemm):
            raise TypeError(f"problem must be a Gemm, not {problem!r}")
        check_operands(problem, operands)
        launch = binder(problem, operands, config, compute)
        if len(_launches) >= _MOST_REMEMBERED:
            _launches.clear()
        _launches[key] = launch
    return launch


def _on_device(*given: Any) -> Operands:
    """Our own arrays as they are, and other libraries' as views."""
    arrays = list(given)
    for index, value in enumerate(given):
        if type(value) is not Array and (value is not None or index < 3):
            arrays[index] = _device_of(given).wrap(value)
            if arrays[index] is None:
                name, kind = Operands._fields[index], type(value).__name__
                raise TypeError(f"{name} must be an array on the device, not a {kind}; see device.array")
    return Operands(*arrays)


def _device_of(given: tuple[Any, ...]) -> Device:
    for value in given:
        if isinstance(value, Array):
            return value.device
    place = getattr(given[2], "device", None)  # torch's has an index, and CuPy's an id
    index = getattr(place, "id", getattr(place, "index", None))
    return open_device(index=index if isinstance(index, int) else 0)
