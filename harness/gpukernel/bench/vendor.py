"""cuBLAS as a `run`, to time other kernels against."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from gpukernel.bench import cublas_api as api
from gpukernel.core import dtypes
from gpukernel.core.errors import Unsupported
from gpukernel.core.gemm import Gemm, cdiv
from gpukernel.device.foreign import stream_handle

if TYPE_CHECKING:
    from gpukernel.device import Array, Device
    from gpukernel.device.memory import Allocation

_WORKSPACE_BYTES = 32 * 2**20  # what NVIDIA recommends for Hopper
_KEPT_PLANS = 256
_SCALARS: dict[str, Any] = {"fp32": ctypes.c_float, "fp64": ctypes.c_double, "int32": ctypes.c_int32}
_SCALE_MODES = {
    "tensor": (api.SCALAR, api.SCALAR),
    "row": (api.OUTER_VECTOR, api.OUTER_VECTOR),
    "block": (api.VECTOR_128, api.BLOCK_128),
}


class NoCublasKernel(Unsupported):
    reason: str  # the same for all problems that it holds for


class _Place(NamedTuple):
    address: int
    batch_stride: int  # elements


def cublas(device: Device, *, compute: str | None = None) -> Cublas:
    """cuBLAS's GEMM as a `run`, or `Unsupported` where there is no such library or no NVIDIA GPU.

    It sums as exactly as `check_gemm` demands, unless `compute` is `tf32` or `fp8-fast`.
    Block scales need its `.prepare`.
    """
    if device.info.mode != "hardware" or device.info.arch.vendor != "nvidia":
        raise Unsupported(f"cuBLAS needs an NVIDIA GPU, not {device.name}")
    return Cublas(device, compute)


@functools.cache
def _session(device: Device) -> tuple[ctypes.c_void_p, Allocation]:
    workspace = device.allocate(_WORKSPACE_BYTES, internal=True)  # which makes the device's context current
    handle = ctypes.c_void_p()
    api.call("Create", ctypes.byref(handle))
    return handle, workspace


class Cublas:
    """Calls the algorithm that cuBLASLt's heuristic ranks first, as torch does."""

    def __init__(self, device: Device, compute: str | None) -> None:
        self.device = device
        self.compute = compute
        self.version = api.version()
        self._plan = functools.lru_cache(_KEPT_PLANS)(self._new_plan)

    def __call__(
        self,
        problem: Gemm,
        a: Array,
        b: Array,
        c: Array,
        *,
        bias: Array | None = None,
        scale_a: Array | None = None,
        scale_b: Array | None = None,
        workspace: object = None,
        stream: object = None,
        **beyond_dense: Array,
    ) -> None:
        if problem.scales == "block" and not _packed(problem, scale_a, scale_b):
            raise ValueError("cuBLAS wants block scales in its own order: pass its .prepare as prepare=")
        places = (self._place(problem, each, axes) for each, axes in ((a, 2), (b, 2), (c, 2), (bias, 1)))
        scales = (scale_a.ptr, scale_b.ptr) if scale_a and scale_b else (0, 0)
        try:
            self._plan(problem, *places, scales)(stream_handle(stream))
        except Unsupported as error:
            refusal = NoCublasKernel(f"cuBLAS has no kernel for {problem!r}: {error}")
            refusal.reason = f"cuBLAS has no kernel for the problem: {error}"
            raise refusal from None

    def prepare(self, problem: Gemm, **operands: Array) -> dict[str, Array]:
        """Lay block scales out as cuBLAS reads them: A's along M, and B's along K in fours."""
        if problem.scales != "block" or problem.batch > 1:
            return {}
        import numpy as np

        along_k = operands["scale_b"].numpy().T
        padded = np.pad(along_k, ((0, 0), (0, -along_k.shape[1] % 4)))
        packed = {"scale_a": operands["scale_a"].numpy().T, "scale_b": padded}
        return {name: self.device.array(np.ravel(scales)) for name, scales in packed.items()}

    def _place(self, problem: Gemm, operand: object, axes: int) -> _Place:
        array = self.device.wrap(operand)
        if array is None:
            return _Place(0, 0)
        return _Place(array.ptr, array.strides[0] // array.element.size if array.ndim > axes else 0)

    def _new_plan(
        self, problem: Gemm, a: _Place, b: _Place, c: _Place, bias: _Place, scales: tuple[int, int]
    ) -> Callable[[int], None]:
        _refuse_what_it_lacks(problem)
        handle, workspace = _session(self.device)
        # cuBLAS writes C by columns. A row-major C is the transposed product, B's transpose times A's.
        first, second = "ab" if problem.order("c") == "c" else "ba"
        places = {"a": a, "b": b, "c": c}
        operation = self._operation(problem, first, second, bias, dict(zip("ab", scales, strict=True)))
        left, right, out = (_layout(problem, name, places[name]) for name in (first, second, "c"))
        slots = zip("abcd", (first, second, "c", "c"), strict=True)
        preference = api.Descriptor(
            "MatmulPreference",
            workspace_bytes=workspace.nbytes,
            reductions=api.REDUCE_IN_COMPUTE_TYPE,
            **{f"alignment_{slot}": _alignment(places[name].address) for slot, name in slots},
        )
        best, found = api.Heuristic(), ctypes.c_int()
        request = (handle, operation, left, right, out, out, preference)
        api.call("MatmulAlgoGetHeuristic", *request, 1, ctypes.byref(best), ctypes.byref(found))
        if not found.value:
            raise Unsupported("its heuristic offers none")
        scalar = _SCALARS[dtypes.accumulator_of(problem.dtype).name]
        pointer = {name: ctypes.c_void_p(place.address) for name, place in places.items()}
        arguments = (
            *(handle, operation, ctypes.byref(scalar(problem.alpha))),
            *(pointer[first], left, pointer[second], right, ctypes.byref(scalar(problem.beta))),
            *(pointer["c"], out, pointer["c"], out, ctypes.byref(best)),
            *(ctypes.c_void_p(workspace.ptr), ctypes.c_size_t(workspace.nbytes)),
        )
        return lambda stream: api.call("Matmul", *arguments, ctypes.c_void_p(stream))

    def _operation(
        self, problem: Gemm, first: str, second: str, bias: _Place, scales: dict[str, int]
    ) -> api.Descriptor:
        attributes: dict[str, Any] = {}
        for slot, name in (("a", first), ("b", second)):
            attributes[f"transpose_{slot}"] = problem.order(name) != problem.order("c")
            if problem.scales:
                attributes[f"scale_{slot}"] = scales[name]
            if problem.scales in ("row", "block"):
                attributes[f"scale_mode_{slot}"] = _SCALE_MODES[problem.scales]["ab".index(name)]
        if problem.bias:
            attributes.update(epilogue=api.EPILOGUE_BIAS, bias=bias.address)
            attributes.update(
                bias_batch_stride=bias.batch_stride, bias_type=api.DATA_TYPES[problem.out_dtype]
            )
        if self.compute == "fp8-fast" and dtypes.resolve(problem.dtype).is_float8:
            attributes["fast_accumulate"] = problem.scales != "block"
        sums = dtypes.accumulator_of(problem.dtype).name
        arithmetic = "tf32" if self.compute == "tf32" and problem.dtype == "fp32" else sums
        return api.Descriptor("MatmulDesc", api.COMPUTE_TYPES[arithmetic], api.DATA_TYPES[sums], **attributes)

    def __repr__(self) -> str:
        return f"cuBLAS {self.version}"


def _refuse_what_it_lacks(problem: Gemm) -> None:
    if problem.beyond_dense:
        raise Unsupported(f"it is called without {problem.beyond_dense[0]}")
    if not {problem.dtype, problem.out_dtype} <= api.DATA_TYPES.keys():
        raise Unsupported("it lacks that dtype")
    if problem.scales and (problem.batch > 1 or not dtypes.resolve(problem.dtype).is_float8):
        raise Unsupported("it takes scales only for one product of 8-bit floats")
    if problem.bias and problem.order("c") == "c":
        raise Unsupported("it adds a bias only along a row-major C")


def _packed(problem: Gemm, scale_a: Array | None, scale_b: Array | None) -> bool:
    blocks = cdiv(problem.k, 128)
    sizes = [(problem.m * blocks,), (cdiv(problem.n, 128) * cdiv(blocks, 4) * 4,)]
    return problem.batch > 1 or [each and each.shape for each in (scale_a, scale_b)] == sizes


def _layout(problem: Gemm, name: str, place: _Place) -> api.Descriptor:
    """An operand as the column-major matrix that its memory holds."""
    rows, columns = problem.shape(name)[:: 1 if problem.order(name) == "c" else -1]
    data_type = api.DATA_TYPES[problem.out_dtype if name == "c" else problem.dtype]
    sizes = map(ctypes.c_int64, (rows, columns, problem.leading(name)))
    batch = {"batch_count": problem.batch, "batch_stride": place.batch_stride}
    return api.Descriptor("MatrixLayout", data_type, *sizes, **batch)


def _alignment(address: int) -> int:
    return min(address & -address, 256) or 256
