"""Runs a NumPy reference in float64, with each value that it computes moved as a kernel's rounding might."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukernel.contracts.reference.rounding import Trace
from gpukernel.core import dtypes
from gpukernel.device import foreign

# These select or copy values, and round nothing.
_EXACT_UFUNCS = frozenset(
    "absolute ceil clip conjugate copysign fabs floor fmax fmin frexp ldexp maximum minimum negative "
    "positive rint sign trunc".split()
)
# Functions that sum, and are no ufuncs. Those of linalg and fft count too; all others only move values.
_SUMS = frozenset(
    "average convolve corrcoef correlate cov cross cumprod cumsum cumulative_sum diff dot einsum inner "
    "interp kron mean nanmean nanstd nansum nanvar outer polyval prod std sum tensordot "
    "trace var vdot".split()
)
_PRODUCTS = frozenset("dot einsum inner tensordot".split())
_RANKING = frozenset("argmax argmin argpartition argsort nanargmax nanargmin".split())
_patching = threading.RLock()


class NumPy:
    """The library of a reference that is written in NumPy."""

    name = "NumPy"
    xp: Any = np

    def __init__(self, *, widens: bool = True) -> None:
        self._widens = widens

    def take(self, value: Any) -> NDArray[Any]:
        return foreign.as_numpy(value)

    def doubles(self, value: Any) -> NDArray[np.float64]:
        return self.take(value).astype(np.float64, copy=False)

    def call(
        self,
        function: Callable[..., Any],
        arrays: Sequence[Any],
        levels: Sequence[float],
        trace: Trace | None,
    ) -> Any:
        """`function` gets copies of `arrays`."""
        __tracebackhide__ = True
        copies = [
            each.astype(np.float64) if self._widens and _is_float(each) else each.copy() for each in arrays
        ]
        with np.errstate(all="ignore"):
            if trace is None:
                return function(*copies)
            tracer = _Tracer(trace)
            nudged = [tracer.start(each, level) for each, level in zip(copies, levels, strict=True)]
            try:
                with tracer.following_angles():
                    returned = function(*(each.copy() for each in nudged))
                is_followed = all(isinstance(each, _Traced) for each in _flat(returned))
            except Exception:  # it takes no subclass, so the nudged inputs must do
                returned, is_followed = function(*_plain(nudged)), False
        trace.is_followed = is_followed
        return _plain(returned)


class _Tracer:
    def __init__(self, trace: Trace) -> None:
        self.trace, self._random = trace, np.random.default_rng(trace.seed)

    def start(self, array: NDArray[Any], level: float) -> _Traced:
        # Floats that are all integers may be labels or flags, which a nudge would turn into others.
        if self.trace.gain and level and not np.all((array == np.rint(array)) & (np.abs(array) <= 2**15)):
            self._move(array, self.trace.input_noise(level), 0.0, spare_integers=False)
        return self._traced(array, level)

    def follow(self, result: Any, level: float, terms: int | None, is_product: bool = False) -> Any:
        """`terms` is None for a result that was only selected or copied."""
        if type(result) in (tuple, list):
            return type(result)(self.follow(each, level, terms, is_product) for each in result)
        if type(result) is not np.ndarray and not isinstance(result, np.floating):
            return result
        array = np.asarray(result)
        if not _is_float(array) and array.dtype.kind != "c":
            return self._traced(array, 0.0)
        if array.itemsize == 2:
            level = max(level, dtypes.resolve(array.dtype).format.unit_roundoff)  # type: ignore[union-attr]
        if terms is not None and array.flags.writeable:
            size, smallest_normal = self.trace.noise(level, terms, is_product)
            if size:
                self._move(array, size, smallest_normal, spare_integers=not level)
        return self._traced(array, level)

    def carry(self, totals: NDArray[Any], level: float, axis: int | None) -> None:
        is_contiguous = axis is None or totals.strides[axis] == totals.itemsize  # they keep the terms' order
        if size := self.trace.carry_noise(level, is_contiguous):
            errors = (
                size * self._random.standard_normal(totals.shape) * np.where(np.isfinite(totals), totals, 0)
            )
            totals += errors.cumsum(axis).astype(totals.dtype)

    @contextlib.contextmanager
    def following_angles(self) -> Iterator[None]:
        """An angle made from `np.arange` meets no input before its cosine is taken, yet fp32 blurs it."""
        with _patching:
            originals = {name: getattr(np, name) for name in ("sin", "cos", "exp")}
            vars(np).update({name: _OfAngle(each, self) for name, each in originals.items()})
            try:
                yield
            finally:
                vars(np).update(originals)

    def _traced(self, array: NDArray[Any], level: float) -> _Traced:
        view = array.view(_Traced)
        view.tracer, view.level = self, level
        return view

    def _move(
        self, array: NDArray[Any], size: float, smallest_normal: float, *, spare_integers: bool
    ) -> None:
        noise = size * self._random.standard_normal(array.shape, np.float32).astype(np.float64)
        if spare_integers:
            noise = noise * (array != np.rint(array))
        if smallest_normal:
            noise = noise * np.clip(
                smallest_normal / np.abs(array.astype(np.result_type(array, 1.0))), 1, 2**40
            )
        array[...] = array * (1 + noise)


class _OfAngle:
    """Stands in for a ufunc. Other threads get the ufunc's own results."""

    def __init__(self, ufunc: np.ufunc, tracer: _Tracer) -> None:
        self._ufunc, self._tracer, self._thread = ufunc, tracer, threading.get_ident()

    def __call__(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        is_ours = threading.get_ident() == self._thread and type(value) is np.ndarray
        if is_ours and value.dtype.kind == ("c" if self._ufunc.__name__ == "exp" else "f"):
            value = self._tracer.follow(value.copy(), 0.0, 1)
        return self._ufunc(value, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ufunc, name)


class _Traced(np.ndarray[Any, Any]):
    tracer: _Tracer
    level: float

    def __array_finalize__(self, parent: Any) -> None:
        if isinstance(parent, _Traced):
            self.tracer, self.level = parent.tracer, parent.level * (self.dtype.kind not in "iub")
            self.tracer.trace.makes_indices |= parent.level > self.level and self.itemsize >= 4

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        result = getattr(ufunc, method)(*_plain(args), **{key: _plain(each) for key, each in kwargs.items()})
        if method == "at":
            self.tracer.trace.noise(0.0, max(np.size(args[1]), 1), False)
            return None
        if ufunc.signature:  # a matrix product
            terms = np.shape(args[0])[-1]
        else:
            terms = 1 if method in ("__call__", "outer") else _terms(method == "reduce", args, result)
        level = _level(args)
        if method == "accumulate" and ufunc in (np.add, np.logaddexp):
            self.tracer.carry(result, level, kwargs.get("axis", 0))
        is_exact = ufunc.__name__ in _EXACT_UFUNCS
        followed = self.tracer.follow(result, level, None if is_exact else terms, bool(ufunc.signature))
        for each in kwargs.get("out", ()):
            if isinstance(each, _Traced) and _is_float(each):
                each.level = max(each.level, level)
        return followed

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        name, plain = function.__name__, _plain(args)
        result = function(*plain, **{key: _plain(each) for key, each in kwargs.items()})
        if name in _RANKING and plain:
            self.tracer.trace.rank(np.array(plain[0]))
        if name == "cumsum":
            self.tracer.carry(result, _level(args), args[1] if args[1:] else kwargs.get("axis"))
        sums = name in _SUMS or function.__module__.endswith(("linalg", "fft"))
        is_fresh = not any(
            np.may_share_memory(result, each) for each in _flat(plain) if sums and np.ndim(each)
        )
        terms = _terms(name in ("sum", "mean"), args, result) if sums and is_fresh else None
        return self.tracer.follow(result, _level([*args, *kwargs.values()]), terms, name in _PRODUCTS)

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        self.level = _level([self, value]) * _is_float(self)

    # These methods do not pass through the two protocols above.

    def dot(self, *args: Any, **kwargs: Any) -> Any:
        return np.dot(self, *args, **kwargs)

    def argmax(self, *args: Any, **kwargs: Any) -> Any:
        return np.argmax(self, *args, **kwargs)

    def argmin(self, *args: Any, **kwargs: Any) -> Any:
        return np.argmin(self, *args, **kwargs)

    def argsort(self, *args: Any, **kwargs: Any) -> Any:
        return np.argsort(self, *args, **kwargs)

    def argpartition(self, *args: Any, **kwargs: Any) -> Any:
        return np.argpartition(self, *args, **kwargs)


def _is_float(array: NDArray[Any]) -> bool:
    return "float" in array.dtype.name


def _plain(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_plain, value))
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.masked_array(np.asarray(value.data), np.asarray(value.mask))
    return value.view(np.ndarray) if isinstance(value, _Traced) else value


def _flat(value: Any) -> list[Any]:
    return [each for part in value for each in _flat(part)] if isinstance(value, tuple | list) else [value]


def _level(values: Sequence[Any]) -> float:
    return max((each.level for each in _flat(values) if isinstance(each, _Traced)), default=0.0)


def _terms(is_reduction: bool, args: Sequence[Any], result: Any) -> int:
    """The most values that one element of a result may be summed from."""
    arrays = [each for each in _flat(args) if isinstance(each, np.ndarray)]
    ratio = max((each.size for each in arrays), default=1) // max(np.size(_flat(result)[0]), 1)
    axes = [] if is_reduction else [size for each in arrays for size in each.shape]
    return int(max(ratio, 1, *axes))
