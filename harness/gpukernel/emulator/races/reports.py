"""Takes the race detector's reports, and puts them into words."""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Iterable

from gpukernel.core import journal
from gpukernel.core.races import Access, NamedArray, Race, element_among
from gpukernel.emulator.runtime import RUNTIME
from gpukernel.emulator.source import lines

# In the order of races.h's Op.
_ACTIONS = (
    *("read", "write", "atomic", "atomic", "atomic"),
    *("cp.async read", "cp.async write", "bulk copy read", "bulk copy write", "wgmma read", "use"),
)
_COPIES, _BULK_COPIES, _PRODUCT = range(5, 7), range(7, 9), 9
# In the order of state.h's Kind, with the likely missing synchronisation where the kind alone tells it.
_KINDS = {
    "unordered": "",
    "narrow scope": "an atomic of block scope, such as atomicAdd_block, is not atomic between blocks: "
    "use the device's scope",
    "exited": "the writer exits without reaching the barrier, which therefore does not order its write: "
    "let every thread reach it",
    "in step": "volatile does not keep the lanes of a warp in step: put __syncwarp() between the two",
    "in flight": "",
    "proxy": "TMA and wgmma see an ordinary write only after a fence.proxy.async: put one between the two",
    "mbarrier": (
        "the mbarrier may be used before it is initialised: put a barrier after mbarrier.init, "
        "and fence.mbarrier_init before a relaxed one"
    ),
    "departed": (
        "the mbarrier's block may have exited when its peer arrives: "
        "let it wait for that phase first, or end with a barrier of the cluster"
    ),
    "register in flight": "the wgmma may still be using these registers: wait with wgmma.wait_group first",
    "register unfenced": "a wgmma.fence must come before the first wgmma, and after any use of its registers",
    "streams": "the two are on streams that nothing orders: use one stream, or make one wait for an event",
    "unwritten": "",
    "undefined shuffle": "",
    "skipped": "",
}
_SHUFFLE = [*_KINDS].index("undefined shuffle")
# By how far apart the threads are.
_BARRIERS = (
    "__syncwarp() between the two; shuffles and votes order no memory",
    "__syncthreads() between the two",
    "a barrier of the cluster between the two",
    "a __threadfence() on both sides of a flag or counter, after a barrier if other threads wrote; "
    "blocks run in any order, so otherwise each needs memory of its own",
)
_TRITONS_BARRIERS = (
    "tl.debug_barrier() between the two, as different threads of a program may hold one element",
    "atomics on a flag or counter that release and acquire, after a tl.debug_barrier(); "
    "programs run in any order, so otherwise each needs memory of its own",
)


class _Side(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_char_p) for name in ("kernel", "file")),
        *((name, ctypes.c_uint) for name in ("line", "op", "scope", "bytes", "is_unit")),
        *((name, ctypes.c_uint * 3) for name in ("block", "thread")),
    )


class _Report(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint) for name in ("kind", "distance", "is_shared", "element_bytes")),
        ("variable", ctypes.c_char_p),
        ("address", ctypes.c_size_t),
        *((name, _Side) for name in ("earlier", "later")),
    )


def take(arrays: Collection[NamedArray]) -> list[Race]:
    """What this thread's launches found since the last call."""
    first, count = ctypes.POINTER(_Report)(), ctypes.c_size_t()
    RUNTIME.export("take_races", 2)(ctypes.byref(first), ctypes.byref(count))
    found = []
    for report in sorted(first[: count.value], key=lambda each: -each.distance):
        kind = [*_KINDS][report.kind]
        if kind == "skipped":
            kernel, reason = _text(report.later.kernel), _text(report.variable)
            journal.record(journal.Remark(f"`race` was skipped for {kernel}: {reason}"))
            continue
        address = 0 if report.is_shared or report.variable else report.address
        place = element_among(arrays, address) or _place(report)
        accesses = _access(report.earlier), _access(report.later)
        found.append(Race(kind, place, address, *accesses, _KINDS[kind] or _hint(kind, report)))
    return found


def one_for_each_cause(races: Iterable[Race]) -> list[Race]:
    """A missing barrier makes many pairs of lines race. Pairs that share a line are taken for one cause."""
    seen: set[tuple[str, str, int]] = set()
    causes = []
    for race in races:
        places = {(each.kernel, each.file, each.line) for each in (race.earlier, race.later)}
        if not places & seen:
            causes.append(race)
        seen |= places
    return causes


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _access(side: _Side) -> Access:
    action = f"volatile or atomic {_ACTIONS[side.op]}" if side.scope and side.op < 2 else _ACTIONS[side.op]
    thread = None if side.is_unit else tuple(side.thread)
    file, line = lines.locate(_text(side.file), side.line)
    return Access(action, _text(side.kernel), file, line, tuple(side.block), thread)


def _place(report: _Report) -> str:
    name, offset = _text(report.variable), report.address
    if report.element_bytes:
        return f"element {offset // report.element_bytes} of {name}, in shared memory"
    # PTX declares bytes, so only the accesses tell how wide an element is.
    widths = [each.bytes for each in (report.earlier, report.later) if each.bytes and not each.is_unit]
    width = min(widths, default=0)
    if name and report.is_shared and 0 < width <= 8:
        return f"element {offset // width} of {name}, in shared memory (counting in {width} bytes)"
    if name or report.is_shared:
        return f"byte {offset} of {name or 'shared memory'}"
    return (
        f"global memory at {offset:#x}" if offset else "the registers of a wgmma" * (report.kind != _SHUFFLE)
    )


def _hint(kind: str, report: _Report) -> str:
    earlier, later = report.earlier, report.later
    if kind == "in flight":
        if earlier.op == _PRODUCT:
            return "the wgmma may still be reading: free its operands only after a wgmma.wait_group for it"
        if earlier.is_unit:
            return "the copy may not have ended: wait for the right phase of its mbarrier first"
        wait = "cp.async.bulk.wait_group" if earlier.op in _BULK_COPIES else "cp.async.wait_group"
        return f"the copy may not have ended: its thread needs a commit and a {wait} that covers it"
    if kind != "unordered":
        return ""
    if later.is_unit:
        return (
            "a barrier, or a wait on an mbarrier, before the asynchronous operation is issued; "
            "if the other access is to come after it, a wait for the right phase of its mbarrier"
        )
    barrier = _BARRIERS[report.distance]
    if _text(later.file).endswith(".py"):
        barrier = _TRITONS_BARRIERS[report.distance > 1]
    if earlier.op in _COPIES:
        return f"a wait shows a copy to its own thread alone, so it also needs {barrier}"
    places = {lines.locate(_text(each.file), each.line) for each in (earlier, later)}
    if len(places) == 1 and {earlier.op, later.op} == {0, 1}:
        return f"an atomic, if the threads update one value; otherwise {barrier}"
    return barrier
