"""A data race, as a backend reports it and as a failure shows it."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

# To `explain` is to note undefined values too, which matter only if they reach the result.
# A run to `trace`, then the same to `sift`, leave out the reads whose values are dropped.
Watch = Literal["off", "races", "explain", "trace", "sift"]
CAUSE = "a race between threads"
_MOST_SHOWN = 3


class Access(NamedTuple):
    action: str
    kernel: str
    file: str
    line: int  # 0 for a copy or a memset of the host's
    block: tuple[int, ...]
    thread: tuple[int, ...] | None  # None for an asynchronous unit

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}" if self.file else f"line {self.line}"

    def __str__(self) -> str:
        if not self.line:
            return f"{self.action} by {self.kernel}"
        who = f"thread {self.thread} of block {self.block}" if self.thread else f"block {self.block}"
        code = linecache.getline(self.file, self.line).strip()[:120]
        return f"{self.action} at {self.where}, by {who} of {self.kernel}" + f"\n    {code}" * bool(code)


class Race(NamedTuple):
    """Two accesses that nothing orders. A read of an undefined value has only one, and no hint."""

    kind: str
    place: str
    address: int  # in global memory that no variable names, else 0
    earlier: Access
    later: Access
    hint: str

    @property
    def plain_read(self) -> Access | None:
        return next((each for each in (self.earlier, self.later) if each.action == "read"), None)


class NamedArray(NamedTuple):
    name: str
    address: int
    shape: Sequence[int]
    strides: Sequence[int]  # bytes
    element_bytes: int

    def element_at(self, address: int) -> str:
        """As in C[3, 5], or "" if no element is there."""
        offset, index = address - self.address, [0] * len(self.shape)
        for axis in sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis]):
            if self.shape[axis] > 1 and self.strides[axis] > 0:
                index[axis], offset = divmod(offset, self.strides[axis])
        is_inside = all(0 <= at < size for at, size in zip(index, self.shape, strict=True))
        return f"{self.name}{index or ''}" if is_inside and 0 <= offset < self.element_bytes else ""


def element_among(arrays: Iterable[NamedArray], address: int) -> str:
    return next(filter(None, (each.element_at(address) for each in arrays)), "")


def describe(races: Sequence[Race]) -> str:
    """Lines for a failure's message."""
    lines = []
    for race in races[:_MOST_SHOWN]:
        accesses = [f"  {access}" for access in dict.fromkeys((race.earlier, race.later))]
        lines += [f"a data race on {race.place}", *accesses, f"  likely fix: {race.hint}"]
    if len(races) > _MOST_SHOWN:
        lines.append(f"and {len(races) - _MOST_SHOWN} more between other lines")
    return "\n".join(lines)
