"""Builds and checks the kernels of valid configs, in workers that a bad kernel may take down."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import gpukernel
from gpukernel.configs import KernelConfig, stages
from gpukernel.core import arch as archs
from gpukernel.core import dtypes, settings
from gpukernel.core.errors import CompileError, Unsupported
from gpukernel.core.gemm import Gemm, cdiv
from gpukernel.core.workers import run_tasks
from gpukernel.device import Array, Device
from gpukernel.device.opening import open_compile_only, open_device, visible_gpus
from gpukernel.stress.findings import Finding, Status

# A `run` for `check_gemm` that also takes `config`. It travels to the workers by pickle.
ConfigurableGemm = Callable[..., object]

_COMPILED, _ON_GPU, _EMULATED = "kernels compiled", "kernels run on the GPU", "kernels emulated"
_SECONDS_PER_KERNEL = 600
_LONGEST_SIDE = 264  # beyond it, the problem lies within one tile
_DEEPEST = 1024
_ALIGNMENT = 16  # elements of a line, as tensor copies need


def card_arch() -> str | None:
    """The architecture of the GPU that `open_device` would take, if there is one."""
    gpus = visible_gpus(settings.current().backend)
    return gpus[0].arch.name if gpus else None


def build_kernels(
    gemm: ConfigurableGemm, configs: Sequence[KernelConfig], *, run: bool, seed: int, workers: int
) -> Iterator[Finding]:
    """Compile each kernel, or else `run` it: on the card if that is its target, else on the emulator."""
    card = card_arch() if run else None
    tasks = [(config, _place(config, run, card)) for config in configs]
    build = functools.partial(_build, gemm, seed)
    for outcome in run_tasks(build, tasks, workers=workers, timeout=_SECONDS_PER_KERNEL):
        yield outcome.value or _finding(*outcome.task, "failed", outcome.error)


def problem_for(config: KernelConfig) -> Gemm:
    """A problem that goes once round the stages, and past the tile's edge wherever the config pads."""
    m = min(config.tile_m, _LONGEST_SIDE) + 5 * config.pad_m
    n = min(config.tile_n, _LONGEST_SIDE) + 3 * config.pad_n
    k = max(1, min(stages(config) + 1, _DEEPEST // config.tile_k)) * config.tile_k + 7 * config.pad_k
    dtype = dtypes.resolve(config.dtype_a)
    flavour = (
        "_fnuz"
        if dtype.name in ("fp8", "bf8") and archs.resolve(config.gfx_arch).fp8_flavour == "fnuz"
        else ""
    )
    dense = Gemm(m, n, k, layout=config.layout)
    lda, ldb, ldc = (cdiv(dense.leading(operand), _ALIGNMENT) * _ALIGNMENT for operand in "abc")
    return Gemm(
        m,
        n,
        k,
        dtype=dtype.name + flavour,
        out_dtype=config.dtype_c,
        layout=config.layout,
        lda=lda,
        ldb=ldb,
        ldc=ldc,
    )


def _place(config: KernelConfig, run: bool, card: str | None) -> str:
    if not run:
        return _COMPILED
    return _ON_GPU if card == config.gfx_arch else _EMULATED


def _finding(config: KernelConfig, place: str, status: Status, detail: str = "") -> Finding:
    return Finding(place, repr(config), status, detail)


def _build(gemm: ConfigurableGemm, seed: int, task: tuple[KernelConfig, str]) -> Finding:
    config, place = task
    problem, run = problem_for(config), functools.partial(gemm, config=config)
    try:
        if place == _COMPILED:
            device = open_compile_only(config.gfx_arch)
            run(problem, *(_operand(device, problem, name) for name in "abc"))
        else:
            device = open_device("auto" if place == _ON_GPU else "cpu", arch=config.gfx_arch)
            gpukernel.check_gemm(device, run, problem, seed=seed)
    except Unsupported as error:
        return _finding(config, place, "skipped", str(error))
    except CompileError as error:  # a failed check is left to end the worker, whose GPU context may be dead
        return _finding(config, place, "failed", str(error))
    return _finding(config, place, "passed", problem.id)


def _operand(device: Device, problem: Gemm, name: str) -> Array:
    by_rows = problem.order(name) == "r"
    lines, length = problem.shape(name)[:: 1 if by_rows else -1]
    array = device.empty((lines, problem.leading(name)), problem.out_dtype if name == "c" else problem.dtype)
    return array[:, :length] if by_rows else array[:, :length].T
