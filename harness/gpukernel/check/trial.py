"""One run of a kernel under chosen conditions, and what came of it. Both kinds of check build on this."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gpukernel.check.guarded import Guarded, Placement, poison_of
from gpukernel.check.tools import MOST_WATCHED, Step, Tally, tools_of
from gpukernel.core import journal, settings
from gpukernel.core.errors import CHECKS, CompiledOnly, DeviceFault
from gpukernel.device import Array, Device, foreign

FINITE = 0x3C  # as every byte of any number, a small one that is not zero
_GUARDED_FAULTS = {"address": "bounds", "misaligned": "bounds", "barrier": "repeat"}


@dataclass(frozen=True)
class Conditions:
    """All but the inputs that a result might depend on. The defaults are the kindest."""

    placement: Placement = "middle"
    poison_padding: bool = False  # of the inputs; otherwise it is zero
    poison_output: bool = False  # otherwise it starts finite and non-zero
    output_padding: int = FINITE
    workspace: int = 0  # each byte of it
    shared: int = 0  # each byte of unwritten shared memory
    reverse: bool = False
    late: bool = False

    def calm(self) -> Conditions:
        return Conditions(self.placement)


def hostile_conditions(checks: frozenset[str], *, late: bool = False) -> list[Conditions]:
    """Three that differ in every way. The first two keep their addresses, as a cache might key on them."""
    rounds = [
        Conditions("end", True, True, 0xFF, 0xFF, 0xFF, False, late),
        Conditions("end", True, True, FINITE, FINITE, FINITE, True, late),
        Conditions("start", True, True, FINITE, 0xFF, 0xFF, False, late),
    ]
    waived: dict[str, dict[str, Any]] = {
        "bounds": {"placement": "middle", "poison_padding": False},
        "unwritten": {"poison_output": False},
        "repeat": {"workspace": 0, "shared": 0, "reverse": False},
    }
    changes = {key: value for check in waived.keys() - checks for key, value in waived[check].items()}
    return [replace(each, **changes) for each in rounds]


class Stray(NamedTuple):
    operand: str
    nbytes: int
    place: str  # of the first


@dataclass
class Outcome:
    tally: Tally
    fault: DeviceFault | None = None
    fault_place: str = ""
    stray: Stray | None = None
    changed: str | None = None  # an input
    launched: bool = True

    @property
    def symptom(self) -> str | None:
        """What went wrong, before anyone asks why."""
        found = {"fault": self.fault, "stray": self.stray, "changed": self.changed, "wrong": self.tally.wrong}
        return next((name for name, seen in found.items() if seen), None)


def chosen_checks(skip: Iterable[str] | str) -> frozenset[str]:
    names = {skip} if isinstance(skip, str) else set(skip)
    if unknown := names.difference(CHECKS):
        raise ValueError(f"skip names {unknown.pop()!r}, which is no check; use {', '.join(CHECKS)}")
    return frozenset(CHECKS) - names


def chosen_seed(seed: int | None) -> int:
    seed = settings.current().seed if seed is None else seed
    if seed is None:
        return int.from_bytes(os.urandom(4), "big") >> 1
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise TypeError(f"seed must be an integer, not {seed!r}")
    return int(seed)


class Stage:
    """Guarded operands, and the watch kept on them while a kernel runs."""

    def __init__(self, device: Device, checks: frozenset[str]) -> None:
        if not isinstance(device, Device):
            raise TypeError(
                f"device must be a gpukernel device, such as the `device` fixture, not {device!r}"
            )
        self.device, self.checks = device, checks
        self.tools = tools_of(device)
        self.roomy = "bounds" not in checks
        self._owned: list[Guarded] = []

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        self.release(self._owned)

    def own(self, operand: Guarded) -> Guarded:
        self._owned.append(operand)
        return operand

    def disown(self, operand: Guarded) -> Array:
        """Its memory then lives as long as the array does."""
        self._owned.remove(operand)
        return operand.array

    def release(self, operands: Iterable[Guarded]) -> None:
        for operand in list(operands):
            self._owned.remove(operand)
            operand.release()

    def guarded_copy(self, name: str, array: Array, placement: Placement) -> Guarded:
        operand = self.own(Guarded.like(name, array, roomy=self.roomy))
        operand.place(placement)
        operand.array.copy_from(array)
        return operand

    def fill_bytes(self, operand: Guarded, byte: int) -> None:
        """A huge leading dimension is mostly padding, which must stay untouched to stay cheap."""
        is_sparse = operand.pitch > 2**16 + 2 * operand.width
        for line in range(operand.lines if is_sparse else bool(operand.extent)):
            start, count = (
                operand.array.ptr + line * operand.pitch,
                operand.width if is_sparse else operand.extent,
            )
            self.device.driver.fill(start, bytes([byte]), count, 0)

    def attend(
        self,
        conditions: Conditions,
        inputs: Sequence[Guarded],
        outputs: Sequence[Guarded],
        call: Callable[[], object],
        judge: Callable[[object], None],
    ) -> Outcome:
        """Make the call, pass `judge` what it returned, and see what it did to the operands."""
        __tracebackhide__ = True
        operands, tools, device = [*inputs, *outputs], self.tools, self.device
        if len(operands) > MOST_WATCHED:
            raise ValueError(f"a check takes at most {MOST_WATCHED} arrays, not {len(operands)}")
        fillers = [poison_of(each.element) * conditions.poison_padding for each in inputs]
        fillers += [conditions.output_padding] * len(outputs)
        tools.clear()
        for operand, filler in zip(operands, fillers, strict=True):
            tools.add(Step.SURROUND, operand.border, filler, region=operand.region)
        self._digest(inputs, 1)
        tools.launch()
        launches = device.launches
        try:
            tools.set_traps(reverse=conditions.reverse, shared_word=conditions.shared * 0x01010101)
            device.synchronize()
            returned = call()
            device.synchronize()
        except DeviceFault as fault:
            if _GUARDED_FAULTS.get(fault.kind) not in self.checks:
                raise
            return Outcome(Tally(), fault, _place_of(fault, operands))
        finally:
            tools.clear_traps()
        if device.compile_only:
            raise CompiledOnly
        self._digest(inputs, -1)
        for index, (operand, filler) in enumerate(zip(operands, fillers, strict=True)):
            if not self.roomy:
                tools.add(Step.STRAYS, operand.border, filler, region=operand.region, out=tools.watch(index))
        judge(returned)
        return self._outcome(operands, launched=device.launches != launches)

    def _digest(self, inputs: Sequence[Guarded], weight: int) -> None:
        for index, operand in enumerate(inputs if "inputs" in self.checks else ()):
            words = operand.lines * operand.width // 32
            self.tools.add(Step.DIGEST, words, weight, region=operand.region, out=self.tools.watch(index))

    def _outcome(self, operands: Sequence[Guarded], *, launched: bool) -> Outcome:
        tally, watches = self.tools.findings(len(operands))
        outcome = Outcome(tally, launched=launched)
        for operand, watch in zip(operands, watches, strict=True):
            if watch.strays and not outcome.stray:
                place = operand.describe(operand.memory.ptr + watch.first_stray)
                outcome.stray = Stray(operand.name, watch.strays, place)
            if watch.changed and not outcome.changed:
                outcome.changed = operand.name
        return outcome


def on_device(device: Device, value: object) -> Array | None:
    """An array of any library, copied over if it is on the host; None for anything else."""
    if (array := device.wrap(value)) is not None:
        return array
    is_array = getattr(value, "shape", ()) and hasattr(value, "__array__")
    return device.array(foreign.as_numpy(value)) if is_array else None


def remark_on_returned_result() -> None:
    journal.record(
        journal.Remark("run returned its result, so `unwritten` and `bounds` could not watch the output")
    )


def _place_of(fault: DeviceFault, operands: Sequence[Guarded]) -> str:
    address = fault.address
    nearest = min(operands, key=lambda each: each.distance(address), default=None) if address else None
    return nearest.describe(address) if address and nearest and nearest.distance(address) < 2**34 else ""
