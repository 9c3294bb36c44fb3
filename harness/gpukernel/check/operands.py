"""A kernel's operands, and the watch kept on them while it runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpukernel.check.finding import CHECK_OF_FAULT
from gpukernel.check.guarded import Guarded, Role, poison_of
from gpukernel.check.launching import Launching
from gpukernel.check.message import Picture
from gpukernel.check.tools import MOST_WATCHED, Job, Step, Steps, Tally, job, tools_of
from gpukernel.check.trial import FINITE, Conditions, Outcome, Stray
from gpukernel.core import dtypes, journal
from gpukernel.core.errors import CompiledOnly, DeviceFault, KernelCheckError
from gpukernel.core.races import Race, element_among
from gpukernel.device import Array, Device, Stream, foreign
from gpukernel.device.arguments import named

Prepare = Callable[..., Mapping[str, object] | None]


class Operands(dict[str, Guarded]):
    """By the names under which `run` gets them."""

    stream: Stream | None = None  # if set, `run` gets it, and rounds may have the inputs arrive late on it

    def __init__(self, device: Device, checks: frozenset[str], steps: Steps) -> None:
        if not isinstance(device, Device):
            raise TypeError(
                f"device must be a gpukernel device, such as the `device` fixture, not {device!r}"
            )
        self.device, self.checks, self.tools = device, checks, tools_of(device, steps)
        self._prepared: dict[str, Guarded] = {}

    def add(
        self,
        name: str,
        shape: Sequence[int],
        dtype: object,
        role: Role = "in",
        label: str = "",
        **layout: Any,
    ) -> Guarded:
        """`label` names it in messages. `layout` is as in `Guarded`, or `layout_of` an array."""
        element, margins = dtypes.resolve(dtype), "bounds" not in self.checks
        self[name] = Guarded(self.device, label or name, shape, element, role, margins=margins, **layout)
        return self[name]

    def release(self) -> None:
        _release(self)
        _release(self._prepared)

    def place(self, conditions: Conditions) -> None:
        """Move each to its place, and fill what the contract will not."""
        self.tools.forget()
        for operand in self.values():
            operand.place(conditions.placement)
            if operand.role == "workspace":
                operand.fill_bytes(conditions.workspace)
            elif operand.role == "out":
                operand.fill_bytes(poison_of(operand.element) if conditions.poison_output else FINITE)
            elif operand.has_gaps:
                operand.fill_bytes(_padding(operand, conditions))

    def arguments(
        self, prepare: Prepare | None, problem: object, conditions: Conditions
    ) -> dict[str, object]:
        """What `run` is to be given. Arrays that `prepare` returns are guarded like the rest."""
        __tracebackhide__ = True
        arguments: dict[str, object] = {name: operand.array for name, operand in self.items()}
        if prepare is not None:
            _release(self._prepared)
            self.tools.launch()  # `prepare` may check something itself
        for name, value in replacements(self.device, prepare, problem, arguments).items():
            role = self[name].role if name in self else "in"
            if role in ("out", "inout"):
                raise ValueError(f"prepare cannot replace {name}; let run return its result instead")
            if isinstance(value, Array):
                copy = Guarded.like(f"the prepared {name}", value, role, margins="bounds" not in self.checks)
                self._prepared[name] = copy
                copy.place(conditions.placement)
                copy.array.copy_from(value)
                value = copy.array
            arguments[name] = value
        return arguments | ({"stream": self.stream} if self.stream else {})

    def observe(
        self, conditions: Conditions, call: Callable[[], object], judge: Callable[[object], Picture | None]
    ) -> Outcome:
        """Make the call, pass `judge` what it returned, and see what it did to the operands."""
        __tracebackhide__ = True
        tools, device = self.tools, self.device
        operands = sorted((self | self._prepared).values(), key=lambda each: each.role != "in")
        if len(operands) > MOST_WATCHED:
            raise ValueError(f"a check takes at most {MOST_WATCHED} arrays, not {len(operands)}")
        tools.clear()
        before, afterwards = self._watches(operands, conditions)
        tools.add(*before)
        tools.launch()
        launches = device.launches
        try:
            with device.driver.perturbed(
                reverse=conditions.reverse, shared_word=conditions.shared * 0x01010101
            ):
                device.synchronize()
                is_busy = conditions.late or conditions.graph or conditions.dependent
                busy = (
                    Launching(device, self.stream, operands, conditions) if is_busy and self.stream else None
                )
                inputs = (each.addresses for each in operands if each.role == "in" and not busy)
                with device.driver.watching(conditions.watch, inputs) as seen:
                    returned = busy.call(call) if busy else call()
                    device.synchronize()
        except DeviceFault as fault:
            if CHECK_OF_FAULT.get(fault.kind) not in self.checks:
                raise
            return Outcome(Tally(), fault, _place_of(fault, operands))
        if device.compile_only:
            raise CompiledOnly
        launched = device.launches != launches
        picture = judge(returned)
        tools.add(*afterwards)  # last, as they fill the SMs that a contract's longer step leaves idle
        tally, watches = tools.findings(len(operands))
        outcome = Outcome(picture.tally if picture else tally, launched=launched, picture=picture)
        outcome.races = [_among(operands, each) for each in seen if each.hint]
        outcome.undefined = [each for each in seen if not each.hint]
        for operand, watch in zip(operands, watches, strict=False):
            if watch.strays and not outcome.stray:
                place = operand.describe(operand.memory.ptr + watch.first_stray)
                outcome.stray = Stray(operand.name, watch.strays, place)
            if watch.changed and not outcome.changed:
                outcome.changed, outcome.left_dirty = operand.name, bool(operand.zeroed)
        return outcome

    def results(self, returned: object, problem: object) -> dict[str, Array]:
        __tracebackhide__ = True
        results = {name: each.array for name, each in self.items() if each.role in ("out", "inout")}
        parts = returned if len(results) > 1 and isinstance(returned, tuple | list) else (returned,)
        for name, part in zip(results, parts, strict=False):
            if (result := on_device(self.device, part)) is None:
                continue
            own = self[name]
            if result.shape != own.shape:
                raise KernelCheckError(
                    f"values: run returned an array of shape {result.shape}, "
                    f"but {own.name} has {own.shape} in {problem!r}",
                    check="values",
                    cause="a result of the wrong shape",
                )
            if result.element.kind not in ("float", "int", own.element.kind):
                raise TypeError(
                    f"run returned an array of {result.element}, but {own.name} holds {own.element}"
                )
            if result.ptr != own.array.ptr:
                remark_on_returned_result()
            results[name] = result
        return results

    def _watches(self, operands: Sequence[Guarded], conditions: Conditions) -> tuple[list[Job], list[Job]]:
        """The steps before the call, and those after it."""
        before, after, checks = [], [], self.checks
        for index, each in enumerate(operands):
            # The bytes of each line that a kernel must leave as it found them.
            kept = (
                each.width * ("inputs" in checks) if each.role == "in" else each.zeroed * ("repeat" in checks)
            )
            work = each.memory.nbytes - each.lines * (each.width - kept // 32)
            numbers, out = (_padding(each, conditions), "bounds" in checks, kept), self.tools.watch(index)
            before.append(job(Step.GUARD, work, *numbers, region=each.region, out=out))
            after.append(job(Step.INSPECT, work, *numbers, region=each.region, out=out))
        return before, after


def replacements(
    device: Device, prepare: Prepare | None, problem: object, arguments: Mapping[str, object]
) -> dict[str, object]:
    """What `prepare` changes, with any arrays on the device."""
    __tracebackhide__ = True
    if prepare is None:
        return {}
    device.synchronize()
    returned = prepare(problem, **arguments)
    device.synchronize()
    if not isinstance(returned, Mapping | None):
        raise TypeError(
            f"prepare must return a dict such as {{'b': packed}}, not a {type(returned).__name__}"
        )
    changed = {name: value for name, value in (returned or {}).items() if value is not arguments.get(name)}
    return {name: on_device(device, value) or value for name, value in changed.items()}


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


def _release(operands: dict[str, Guarded]) -> None:
    for operand in operands.values():
        operand.release()
    operands.clear()


def _padding(operand: Guarded, conditions: Conditions) -> int:
    if operand.role == "in":
        return poison_of(operand.element) * conditions.poison_padding
    return conditions.output_padding


def _among(operands: Sequence[Guarded], race: Race) -> Race:
    arrays = (named(each.name, each.array) for each in operands)
    return race._replace(place=element_among(arrays, race.address) or race.place)


def _place_of(fault: DeviceFault, operands: Sequence[Guarded]) -> str:
    address = fault.address
    nearest = min(operands, key=lambda each: each.distance(address), default=None) if address else None
    return nearest.describe(address) if address and nearest and nearest.distance(address) < 2**34 else ""
