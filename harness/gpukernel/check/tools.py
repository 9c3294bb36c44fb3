"""Launches the checks' own kernel, and reads what it found. The layouts here are those in `csrc/`."""

from __future__ import annotations

import ctypes
import enum
import functools
import operator
import struct
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gpukernel.compiler.records import Request
from gpukernel.core.dtypes import DType
from gpukernel.device import Array, Device
from gpukernel.device.backend import Launch, Transfer


class Step(enum.IntEnum):
    GUARD, INSPECT, FIRST_OF_CONTRACT = range(3)


class Steps(NamedTuple):
    """A source that includes steps.cuh, and the size of its `Problem`."""

    source: Path
    problem_size: int


MAP_ROWS, MAP_COLUMNS = 16, 48
MOST_WATCHED = 64
_CSRC = Path(__file__).with_name("csrc")
GUARDS_ONLY = Steps(_CSRC / "guards.cu", 8)
REGION = struct.Struct("<Q5q")
_FORMAT = struct.Struct("<4qd")
_MATRIX = struct.Struct("<Q6q40s")
_JOB = struct.Struct(f"<q{_MATRIX.size}s{REGION.size}s5qQ")
_MOST_JOBS = 12
_TALLY = struct.Struct(f"<9Q{MAP_ROWS * MAP_COLUMNS}I")
_WATCH = struct.Struct("<34Q")
_SPECIALS = ("ieee", "fn", "fnuz", None)
_WORD, _INDEX = 2**64 - 1, 2**44 - 1
_BLOCK, _BLOCKS_PER_SM = (32, 8, 1), 2  # of the three that fit, so that two steps overlap
_NO_NUMBERS = (0,) * 5


class Tally(NamedTuple):
    """The wrong elements of a result."""

    wrong: int = 0
    unchanged: int = 0  # of them, those that hold what they held before
    not_finite: int = 0
    signature: int = 0  # differs if they or their values do
    worst: int = 0  # an index, counting row by row
    box: tuple[int, int, int, int] = (0, 0, 0, 0)  # first and last row, first and last column
    cells: Sequence[int] = ()  # how many lie in each cell of the map


class Watch(NamedTuple):
    """What happened to one operand's memory."""

    strays: int  # bytes changed around it
    first_stray: int  # as an offset in its allocation
    changed: bool


Job = tuple[bytes, int]
_NOTHING_WRONG = Tally()


def job(step: int, work: int, *numbers: int, matrix: bytes = b"", region: bytes = b"", out: int = 0) -> Job:
    """`work` is about how many elements it visits."""
    return _JOB.pack(step, matrix, region, *numbers, *_NO_NUMBERS[len(numbers) :], out), work


class Tools:
    def __init__(self, device: Device, steps: Steps) -> None:
        self.device = device
        request = Request.of("kernel", steps.source, "check_step", include_dirs=[_CSRC])
        self._kernel = device.load_kernel(request, internal=True)
        self._results = device.allocate(_TALLY.size + MOST_WATCHED * _WATCH.size, internal=True)
        self.tally = self._results.ptr
        self.problem = bytes(steps.problem_size)  # for the steps that need one
        self._jobs: list[Job] = []
        self._is_clear = False
        info = device.info
        self._most_blocks = _BLOCKS_PER_SM * info.multiprocessors if info.parallel else 1
        self._block = _BLOCK if info.parallel else (1, 1, 1)
        self._download = ctypes.create_string_buffer(self._results.nbytes)

    def add(self, *jobs: Job) -> None:
        """Queue steps that depend on none in the queue."""
        self._jobs += jobs

    def forget(self) -> None:
        """The steps that were queued for a trial that never came."""
        self._jobs.clear()

    def launch(self) -> None:
        """Start the steps in the queue."""
        while self._jobs:
            (jobs, sizes), self._jobs = zip(*self._jobs[:_MOST_JOBS], strict=True), self._jobs[_MOST_JOBS:]
            grid = min(max(sizes) // 256 + 1, self._most_blocks), len(jobs), 1
            self._kernel.start_packed(self.problem + b"".join(jobs), Launch(grid, self._block, 0, 0, None))

    def watch(self, index: int) -> int:
        """Where the findings on an operand go."""
        return self._results.ptr + _TALLY.size + index * _WATCH.size

    def clear(self) -> None:
        if not self._is_clear:
            self.device.driver.fill(self._results.ptr, bytes(4), self._results.nbytes // 4, 0)
        self._is_clear = False

    def findings(self, watched: int) -> tuple[Tally, list[Watch]]:
        """There are no watches if nothing at all was found."""
        self.launch()
        nbytes, host = _TALLY.size + watched * _WATCH.size, ctypes.addressof(self._download)
        self.device.driver.copy(Transfer("download", host, self._results.ptr, nbytes), 0)
        self.device.synchronize()
        raw = ctypes.string_at(host, nbytes)
        self._is_clear = raw == bytes(nbytes)  # digests that cancel leave zeros
        if self._is_clear:
            return _NOTHING_WRONG, []
        watches = [
            Watch(words[0], ~words[1] & _WORD, bool(sum(words[2:]) & _WORD))
            for words in _WATCH.iter_unpack(raw[_TALLY.size :])
        ]
        if not any(raw[:8]):
            return _NOTHING_WRONG, watches
        wrong, unchanged, not_finite, signature, worst, top, bottom, left, right, *cells = _TALLY.unpack_from(
            raw
        )
        box = (~top & _WORD, bottom, ~left & _WORD, right)
        return Tally(wrong, unchanged, not_finite, signature, ~worst & _INDEX, box, cells), watches


_of_thread = threading.local()


def tools_of(device: Device, steps: Steps = GUARDS_ONLY) -> Tools:
    """Each thread has its own, so that checks may run side by side."""
    known: dict[object, Tools] = vars(_of_thread).setdefault("tools", {})
    return known.get((device, steps)) or known.setdefault((device, steps), Tools(device, steps))


def largest(element: DType) -> float:
    return element.format.largest if element.format else 2.0 ** (element.bits - 1) - 1


@functools.cache
def packed_format(element: DType) -> bytes:
    form = element.format
    bits = (form.mantissa_bits, form.bias) if form else (0, 0)
    return _FORMAT.pack(
        element.size, *bits, _SPECIALS.index(form.specials if form else None), largest(element)
    )


def packed_matrix(array: Array, axes: str = "") -> bytes:
    """As a batch of matrices. `axes` says which it has of batch, rows and columns, if not the last."""
    sizes = _with_all_axes(axes or "brc"[3 - len(array.shape) :])
    shape, strides = sizes((*array.shape, 1)), sizes((*array.strides, 0))
    return _MATRIX.pack(array.ptr, *shape, *strides, packed_format(array.element))


@functools.cache
def _with_all_axes(axes: str) -> Callable[[tuple[int, ...]], tuple[int, ...]]:
    """An axis that is absent gets the last value."""
    return operator.itemgetter(*map(axes.find, "brc"))
