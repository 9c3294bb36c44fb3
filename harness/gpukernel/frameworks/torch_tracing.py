"""Runs a torch reference in float64, with each value that it computes moved as a kernel's rounding might."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from gpukernel.core import dtypes
from gpukernel.frameworks import torch_slicing
from gpukernel.frameworks.torch_tensors import as_tensor

# These select, copy or make values, and round nothing.
_EXACT = frozenset(
    "_local_scalar_dense _to_copy _unsafe_index _unsafe_view abs amax amin aminmax arange cat ceil clamp "
    "clamp_max clamp_min clone constant_pad_nd copy copysign cummax cummin diag_embed embedding empty "
    "empty_like empty_strided eye fill flip floor fmax fmin full full_like gather hardtanh index index_copy "
    "index_fill index_select kthvalue lift_fresh_copy masked_fill masked_scatter masked_select max "
    "max_pool2d_with_indices max_pool3d_with_indices maximum median min minimum nan_to_num neg new_empty "
    "new_empty_strided new_full new_ones new_zeros ones ones_like reflection_pad1d reflection_pad2d relu "
    "repeat replication_pad2d roll round scalar_tensor scatter select_backward sgn sign slice_backward sort "
    "stack take threshold_backward topk tril triu trunc where zero zeros zeros_like".split()
)
_RANKING = frozenset("argmax argmin argsort kthvalue max min sort topk".split())
_PRODUCTS = frozenset("addmm addmv baddbmm bmm dot mm mv".split())
_SCANS = ("cumsum", "logcumsumexp")
_CHUNK, _HOST_CHUNK = 2**26, 2**16  # elements that are moved at a time


class Trace(Protocol):
    """A value's level is the unit roundoff of the coarsest operand that it came from, or 0."""

    seed: int
    gain: float
    makes_indices: bool

    def input_noise(self, level: float) -> float: ...
    def noise(self, level: float, terms: int, is_product: bool) -> tuple[float, float]: ...
    def carry_noise(self, level: float, is_contiguous: bool) -> float: ...
    def rank(self, keys: Any) -> None: ...


class Torch:
    """The library of a reference that is written in torch."""

    name, xp = "torch", torch

    def __init__(self, place: Any, widest: Any = torch.float64) -> None:
        """`widest` is the type that floats are given in; with None, they keep their own."""
        self._place, self._widest = place, widest
        self._slicer = torch_slicing.Slicer()

    def take(self, value: Any) -> Any:
        return as_tensor(value).to(self._place)

    def doubles(self, value: Any) -> Any:
        return self.take(value).to(torch.float64)

    def call(
        self,
        function: Callable[..., Any],
        arrays: Sequence[Any],
        levels: Sequence[float],
        trace: Trace | None,
    ) -> Any:
        """`function` gets copies of `arrays`."""
        __tracebackhide__ = True
        # On a card, an index that the noise pushed out of range would end the process's use of it.
        place = torch.device("cpu") if trace and trace.makes_indices else self._place
        tracer = _Tracer(trace, place)

        def traced(*tensors: Any) -> Any:
            __tracebackhide__ = True
            copies = [self._copy(each, place) for each in tensors]
            for copy, level in zip(copies, levels, strict=True):
                tracer.start(copy, level)
            with place, torch.no_grad(), sdpa_kernel(SDPBackend.MATH), tracer:
                return function(*copies)

        return self._slicer.call(traced, arrays)

    def _copy(self, tensor: Any, place: Any) -> Any:
        dtype = self._widest if self._widest and tensor.is_floating_point() else tensor.dtype
        return tensor.to(place, dtype, copy=True, memory_format=torch.contiguous_format)


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, trace: Trace | None, place: Any) -> None:
        super().__init__()
        self._trace = trace
        self._levels: dict[int, float] = {}  # by storage, so that views share theirs
        self._random = torch.Generator(place).manual_seed(trace.seed) if trace else None

    def start(self, tensor: Any, level: float) -> None:
        self._levels[_storage(tensor)] = level
        if self._trace and self._trace.gain and level and not _holds_integers(tensor):
            self._move(tensor, self._trace.input_noise(level), 0.0, spare_integers=False)

    def __torch_dispatch__(
        self, operator: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        __tracebackhide__ = True
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            return operator(*args, **(kwargs or {}))
        given = _tensors([*args, *(kwargs or {}).values()])
        level = max((self._levels.get(_storage(each), 0.0) for each in given), default=0.0)
        if any(each.dtype == torch.float64 and each.ndim for each in given):
            args = _widened(operator, args)
        returned = operator(*args, **(kwargs or {}))
        if self._trace:
            self._follow(self._trace, operator, given, _tensors([returned]), level)
            name = operator.overloadpacket.__name__
            if name in _SCANS and (
                size := self._trace.carry_noise(level, not returned.ndim or args[0].stride(args[1]) == 1)
            ):
                self._carry(returned, args[1], size)
            elif name == "_softmax_backward_data" and self._trace.gain:
                self._shift_row_sums(returned, *args[:3], size=self._trace.noise(level, 1, False)[0])
        return returned

    def _follow(
        self, trace: Trace, operator: Any, given: list[Any], results: list[Any], level: float
    ) -> None:
        name = operator.overloadpacket.__name__.removesuffix("_")
        if name in _RANKING and any(each.dtype == torch.int64 for each in results):
            trace.rank(given[0].clone())
        for result in results:
            if not result.is_floating_point() and not result.is_complex():
                trace.makes_indices |= name == "_to_copy" and level > 0 and result.element_size() >= 4
                self._levels[_storage(result)] = 0.0
                continue
            form = dtypes.resolve(result.dtype).format if result.element_size() == 2 else None
            self._levels[_storage(result)] = own = max(level, form.unit_roundoff if form else 0.0)
            if name not in _EXACT and result.element_size() > 1 and result.numel():
                terms = 1 if torch.Tag.pointwise in operator.tags else _terms(name, given, results)
                size, smallest_normal = trace.noise(own, terms, name in _PRODUCTS or "convolution" in name)
                if size:
                    self._move(result, size, smallest_normal, spare_integers=not own)

    def _carry(self, totals: Any, axis: int, size: float) -> None:
        errors = totals.nan_to_num(0.0, 0.0, 0.0)
        self._move(errors, size, 0.0, spare_integers=False)
        totals += (errors - totals.nan_to_num(0.0, 0.0, 0.0)).cumsum(axis)

    def _shift_row_sums(self, result: Any, upstream: Any, weights: Any, axis: int, *, size: float) -> None:
        """FlashAttention takes each row's sum from its rounded output, which errs as a typical term does."""
        typical = upstream.nan_to_num(0.0, 0.0, 0.0).square().mean(axis, keepdim=True).sqrt()
        moved = typical.clone()
        self._move(moved, size, 0.0, spare_integers=False)
        result += weights * (moved - typical)

    def _move(self, tensor: Any, size: float, smallest_normal: float, *, spare_integers: bool) -> None:
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        chunk = _CHUNK if tensor.is_cuda else _HOST_CHUNK
        for part in tensor.view(-1).split(chunk) if tensor.is_contiguous() else [tensor]:
            noise = self._normal(part)
            if spare_integers:
                noise = noise * (part != part.round())
            if part.element_size() < 4:
                part.copy_(part.float() * (1 + size * noise))
                continue
            # An infinity must stay one, whatever the noise. A card multiplies by that before `size`.
            step = part.abs().clamp_(smallest_normal, torch.finfo(part.dtype).max / 16)
            part.addcmul_(step, noise * (part != 0) if smallest_normal else noise, value=size)

    def _normal(self, like: Any) -> Any:
        """A CPU draws slowly, so its whole chunks are random windows on one long draw."""
        assert self._random is not None
        place = self._random.device
        if place.type == "cpu" and like.numel() == _HOST_CHUNK:
            start = int(torch.randint(15 * _HOST_CHUNK, (), generator=self._random, device=place))
            return _long_draw()[start : start + _HOST_CHUNK].view(like.shape).to(like.device)
        return torch.randn(like.shape, generator=self._random, device=place, dtype=torch.float32).to(
            like.device
        )


@functools.cache
def _long_draw() -> Any:
    random = torch.Generator().manual_seed(0)
    return torch.randn(16 * _HOST_CHUNK, generator=random, device="cpu", dtype=torch.float64)


def _storage(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr()) if tensor.layout == torch.strided else 0


def _tensors(values: Sequence[Any]) -> list[Any]:
    nested = (_tensors(each) if isinstance(each, list | tuple) else [each] for each in values)
    return [each for group in nested for each in group if isinstance(each, torch.Tensor)]


def _widened(operator: Any, args: Sequence[Any]) -> list[Any]:
    """`x.float() @ w`, or a module's own weights, would otherwise clash with the float64 inputs."""
    return [
        each.double()
        if isinstance(each, torch.Tensor) and each.is_floating_point() and not parameter.alias_info
        else each
        for each, parameter in zip(args, operator._schema.arguments, strict=False)
    ]


def _holds_integers(tensor: Any) -> bool:
    """Such floats may be labels or flags, which a nudge would turn into others."""
    sample = tensor.view(-1)[:_CHUNK].double()
    return bool(((sample == sample.round()) & (sample.abs() <= 2**15)).all())


def _terms(name: str, given: Sequence[Any], results: Sequence[Any]) -> int:
    """The most values that one element of an operator's result may be summed from."""
    if not given:
        return 1
    if name in _PRODUCTS:
        return int(given[-2].shape[-1])
    largest = max(each.numel() for each in given)
    ratio = largest // min(each.numel() or largest or 1 for each in results)
    if name in ("sum", "mean"):
        return int(ratio)
    if "convolution" in name:
        return int(max(math.prod(each.shape[1:]) for each in given) * len(given[0]) ** ("backward" in name))
    return int(max(ratio, *(size for each in given for size in each.shape), 1))
