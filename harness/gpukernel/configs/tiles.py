"""The rules on a block's tile: divisibility, bounds, shared memory and registers."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpukernel.configs.record import TILE, Values
from gpukernel.configs.rules import Fault, fault, size_distance
from gpukernel.configs.tables import Triple

UNBOUNDED = 2**62


class TileSpace(NamedTuple):
    """The tiles that are legal once the waves, the warp tile and the pipeline are chosen."""

    covered: Triple  # by one matrix operation of every wave
    multiple: Triple
    least: Triple
    most: Triple
    a_bits: int  # per element in shared memory
    b_bits: int
    stage_bytes: int  # the room for one A tile and one B tile
    max_outputs: int = UNBOUNDED

    def sizes(self, axis: int) -> range:
        """The legal sizes along one axis, if there is room for them."""
        step = math.lcm(self.covered[axis], self.multiple[axis])
        return range(-(-self.least[axis] // step) * step, self.most[axis] + 1, step)

    def bytes_for(self, m: int, n: int, k: int) -> int:
        return -(-(m * self.a_bits + n * self.b_bits) * k // 8)

    def has_room(self, m: int, n: int, k: int) -> bool:
        return self.bytes_for(m, n, k) <= self.stage_bytes and m * n <= self.max_outputs

    def admits(self, tile: Triple) -> bool:
        (ms, ns, ks), (m, n, k) = _axes(self), tile
        return m in ms and n in ns and k in ks and self.has_room(m, n, k)

    def sizes_with_room(self, axis: int, tile: Sequence[int], limit: int = UNBOUNDED) -> range:
        """The legal sizes, up to `limit`, that one axis can take while the others stay as in `tile`."""

        def overflows(size: int) -> bool:
            m, n, k = (size if place == axis else each for place, each in enumerate(tile))
            return size > limit or not self.has_room(m, n, k)

        sizes = self.sizes(axis)
        return sizes[: bisect.bisect(sizes, False, key=overflows)]

    def smallest(self) -> Triple | None:
        """The smallest legal tile, if there is any."""
        tile = tuple(sizes.start for sizes in _axes(self))
        return tile if self.admits(tile) else None


@functools.lru_cache(maxsize=8192)
def _axes(space: TileSpace) -> tuple[range, range, range]:
    return space.sizes(0), space.sizes(1), space.sizes(2)


def covered_by_waves(values: Values) -> Triple:
    return (
        values["wave_m"] * values["warp_m"],
        values["wave_n"] * values["warp_n"],
        values["wave_k"] * values["warp_k"],
    )


@functools.lru_cache(maxsize=32768)
def nearest_tile(space: TileSpace, given: Triple) -> tuple[float, Triple] | None:
    """The legal tile nearest to `given` and its distance, if there is any."""
    if space.smallest() is None:
        return None
    snapped = tuple(map(_snap, _axes(space), given))
    if space.has_room(*snapped):
        return sum(map(size_distance, given, snapped)), snapped
    return _shrink(space, given, snapped)


def _snap(sizes: range, given: int) -> int:
    below = max(sizes.start, _round_down(sizes, given))
    above = below + sizes.step
    return above if above in sizes and given * given > below * above else below


def _round_down(sizes: range, size: int) -> int:
    return min(size, sizes.stop - 1) // sizes.step * sizes.step


def _shrink(space: TileSpace, given: Triple, snapped: Triple) -> tuple[float, Triple]:
    """Search below `snapped`, which meets every rule but those of room."""
    (ms, ns, ks), (m, n, k) = _axes(space), snapped
    room = 8 * space.stage_bytes
    wanted_row = m * space.a_bits + n * space.b_bits
    shallowest = max(ks.start, min(k, _round_down(ks, room // wanted_row)))
    deepest = min(k, room // (ms.start * space.a_bits + ns.start * space.b_bits))
    best = (math.inf, snapped)
    for depth in range(shallowest, deepest + 1, ks.step):
        row, spent = room // depth, size_distance(given[2], depth)
        # M and N must together shrink by the overflow, so most depths need no closer look.
        given_row = max(given[0], 1) * space.a_bits + max(given[1], 1) * space.b_bits
        if given_row > row and spent + 1 + math.log2(given_row / row) >= best[0]:
            continue
        for rows, columns in _largest_faces(space, row, m, n):
            distance = spent + size_distance(given[0], rows) + size_distance(given[1], columns)
            if distance < best[0]:
                best = distance, (rows, columns, depth)
    return best


def _largest_faces(space: TileSpace, row_bits: int, m: int, n: int) -> Iterator[tuple[int, int]]:
    """The M x N, at most `m` x `n`, that fit in `row_bits` for each step of K and cannot be widened."""
    ms, ns, _ = _axes(space)
    tallest = min(m, (row_bits - ns.start * space.b_bits) // space.a_bits, space.max_outputs // ns.start)
    for rows in range(_round_down(ms, tallest), ms.start - 1, -ms.step):
        widest = min(n, (row_bits - rows * space.a_bits) // space.b_bits, space.max_outputs // rows)
        yield rows, _round_down(ns, widest)
        if widest == n:
            return


@functools.lru_cache(maxsize=32768)
def tile_faults(space: TileSpace, given: Triple, remedy: Triple, memory: str) -> tuple[Fault, ...]:
    """Each rule that `given` breaks. `memory` says where the room for a stage comes from."""
    faults = [
        fault({name: given[axis]}, _axis_rule(space, axis, given[axis]), {name: remedy[axis]})
        for axis, (name, sizes) in enumerate(zip(TILE, _axes(space), strict=True))
        if given[axis] not in sizes
    ]
    sized = tuple(size if size > 0 else fixed for size, fixed in zip(given, remedy, strict=True))
    reasons = []
    if (needed := space.bytes_for(*sized)) > space.stage_bytes:
        reasons.append(
            f"the A and B tiles take {needed} bytes of shared memory (LDS), "
            f"over the budget of {space.stage_bytes} ({memory})"
        )
    if sized[0] * sized[1] > space.max_outputs:
        reasons.append(f"the waves' registers hold at most {space.max_outputs} elements of the tile of C")
    if not reasons and not space.has_room(*map(_snap, _axes(space), given)):
        reasons.append("once rounded to legal sizes, the tile overflows shared memory (LDS) or the registers")
    if reasons:
        whole, fitting = (dict(zip(TILE, tile, strict=True)) for tile in (given, remedy))
        faults += [fault(whole, reason, fitting) for reason in reasons]
    return tuple(faults)


def _axis_rule(space: TileSpace, axis: int, size: int) -> str:
    letter, least, most = "mnk"[axis], space.least[axis], space.most[axis]
    if least == most:
        return f"this pipeline's tile is exactly {least} along {letter.upper()}"
    if size > most:
        return f"the tile is at most {most} along {letter.upper()}"
    if size > 0 and size % space.covered[axis]:
        return f"the tile must be divisible by wave_{letter} * warp_{letter} = {space.covered[axis]}"
    if size < least:
        return f"the tile must be positive, and at least {least} along {letter.upper()}"
    return f"the tile must be a multiple of {space.multiple[axis]} along {letter.upper()}"
