"""A GEMM's operands on the device: made, handed to `run` and judged there."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from gpukernel.check import recipes
from gpukernel.check.guarded import Guarded, poison_of, pool_of
from gpukernel.check.recipes import Recipe
from gpukernel.check.tools import PROBLEM, Step, packed_format, packed_matrix
from gpukernel.check.trial import Conditions, Outcome, Stage, on_device, remark_on_returned_result
from gpukernel.core import dtypes
from gpukernel.core.errors import CHECKS, KernelCheckError, Unsupported
from gpukernel.core.gemm import SCALE_BLOCK, Gemm, cdiv
from gpukernel.device import Array, Device
from gpukernel.device.backend import Transfer

Run = Callable[..., object]
Prepare = Callable[..., Mapping[str, object] | None]
# These four are as in inputs.cuh.
_OPERANDS = ("a", "b", "c", "bias", "scale_a", "scale_b")
_SCALES = (None, "tensor", "row", "block")
_A_PATTERNS, _B_PATTERNS, _SCALE_PATTERNS = 61, 59, 3
_TABLE_BYTES = 16 * _A_PATTERNS * _B_PATTERNS * _SCALE_PATTERNS


class GemmStage(Stage):
    result: Array  # of the last trial
    packed: bytes  # the problem and the recipe in force

    def __init__(
        self, device: Device, problem: Gemm, checks: frozenset[str], prepare: Prepare | None
    ) -> None:
        super().__init__(device, checks)
        _require_room(device, problem)
        self.problem, self._prepare = problem, prepare
        self.element, self.out = dtypes.resolve(problem.dtype), dtypes.resolve(problem.out_dtype)
        self.operands = {name: self._matrix(name) for name in "abc"} | self._extras()
        self._replacements: list[Guarded] = []
        self._stream = device.stream() if problem.stream else None
        self._patterns = (
            min(_A_PATTERNS, problem.batch * problem.m),
            min(_B_PATTERNS, problem.batch * problem.n),
        )
        self._scratch = pool_of(device).take(_TABLE_BYTES + 8 * sum(self._patterns) * problem.k)

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        pool_of(self.device).give_back(self._scratch)
        vars(self).pop("result", None)

    def trial(self, run: Run, recipe: Recipe, conditions: Conditions) -> Outcome:
        __tracebackhide__ = True
        arguments, watched = self.set_up(recipe, conditions)
        c = self.operands["c"]
        outputs = [each for each in (c, watched.pop("workspace", None)) if each]
        inputs = [each for each in watched.values() if each is not c]

        def call() -> object:
            __tracebackhide__ = True
            stashes = self._delay([*inputs, c]) if conditions.late else []
            returned = self.call(run, arguments)
            self.device.synchronize()
            del stashes
            return returned

        def judge(returned: object) -> None:
            self.result = self._result_from(returned)
            is_poisoned = conditions.poison_output and not self.problem.beta
            poison = int.from_bytes(bytes([poison_of(self.out)]) * self.out.size, "little") * is_poisoned
            self.tools.problem = self.packed  # `run` may have checked something itself
            self.tools.add(
                Step.COMPARE,
                self.result.size,
                poison,
                matrix=packed_matrix(self.result),
                out=self.tools.tally,
            )

        return self.attend(conditions, inputs, outputs, call, judge)

    def call(self, run: Run, arguments: Mapping[str, object]) -> object:
        __tracebackhide__ = True
        extras = {name: value for name, value in arguments.items() if name not in ("a", "b", "c")}
        return run(self.problem, arguments["a"], arguments["b"], arguments["c"], **extras)

    def set_up(self, recipe: Recipe, conditions: Conditions) -> tuple[dict[str, object], dict[str, Guarded]]:
        """Fresh inputs: what `run` is to be given, and the guarded arrays among that."""
        __tracebackhide__ = True
        self.fill(recipe, conditions)
        watched = dict(self.operands)
        arguments: dict[str, object] = {name: operand.array for name, operand in watched.items()}
        self.release(self._replacements)
        self._replacements = []
        for name, value in self._prepared(arguments).items():
            if (array := on_device(self.device, value)) is None:
                arguments[name] = value
                continue
            watched[name] = self.guarded_copy(f"the prepared {name}", array, conditions.placement)
            self._replacements.append(watched[name])
            arguments[name] = watched[name].array
        if self._stream:
            arguments["stream"] = self._stream
        return arguments, watched

    def fill(self, recipe: Recipe, conditions: Conditions) -> None:
        problem, tools = self.problem, self.tools
        tools.problem = self.packed = self._packed(recipe)
        tools.add(Step.PATTERNS, sum(self._patterns) * problem.k)
        tools.launch()
        tools.add(Step.TABLE, self._patterns[0] * self._patterns[1] * 256)
        for name, operand in self.operands.items():
            operand.place(conditions.placement)
            if name == "workspace":
                self.fill_bytes(operand, conditions.workspace)
            elif name == "c" and conditions.poison_output and not problem.beta:
                self.fill_bytes(operand, poison_of(self.out))
            else:
                matrix = packed_matrix(self.as_matrix(name))
                tools.add(Step.FILL, operand.array.size, _OPERANDS.index(name), matrix=matrix)
        tools.launch()

    def as_matrix(self, name: str) -> Array:
        """An operand with all three axes. Scales per row are a column for A, and a row for B."""
        array = self.operands[name].array
        shape, strides = list(array.shape), list(array.strides)
        if name.startswith("scale") and self.problem.scales == "row":
            axis = len(shape) - (name == "scale_b")
            shape.insert(axis, 1)
            strides.insert(axis, 0)
        missing = 3 - len(shape)
        return Array(
            self.device, array.ptr, [1] * missing + shape, array.element, [0] * missing + strides, owner=array
        )

    def _packed(self, recipe: Recipe) -> bytes:
        p, table = self.problem, self._scratch.ptr
        scale_patterns = (
            min(_SCALE_PATTERNS, p.batch + cdiv(p.n, SCALE_BLOCK) - 1) if p.scales == "block" else 1
        )
        sizes = (p.m, p.n, p.k, *self._patterns, scale_patterns, p.bias, _SCALES.index(p.scales))
        formats = packed_format(self.element), packed_format(self.out)
        patterns = table + _TABLE_BYTES, table + _TABLE_BYTES + 8 * self._patterns[0] * p.k
        return PROBLEM.pack(*sizes, p.alpha, p.beta, *formats, *recipe.fields(self.out), *patterns, table)

    def _matrix(self, name: str) -> Guarded:
        element = self.out if name == "c" else self.element
        options = {"leading": self.problem.leading(name), "misaligned": self.problem.misaligned}
        return self._batched(
            name.upper(), self.problem.shape(name), element, self.problem.order(name), **options
        )

    def _batched(
        self, name: str, shape: tuple[int, ...], element: Any, order: str = "r", **options: Any
    ) -> Guarded:
        shape = (self.problem.batch, *shape) if self.problem.batch > 1 else shape
        axes = list(range(len(shape)))
        if order == "c":
            axes[-2:] = reversed(axes[-2:])
        return self.own(Guarded(self.device, name, shape, element, order=axes, roomy=self.roomy, **options))

    def _extras(self) -> dict[str, Guarded]:
        p, fp32 = self.problem, dtypes.resolve("fp32")
        depth = cdiv(p.k, SCALE_BLOCK)
        flat = {"bias": (p.n, self.out)} if p.bias else {}
        if p.workspace:
            flat["workspace"] = p.workspace, dtypes.resolve("uint8")
        if p.scales == "tensor":
            flat |= dict.fromkeys(("scale_a", "scale_b"), (1, fp32))
        extras = {
            name: self.own(Guarded(self.device, name, (length,), element, roomy=self.roomy))
            for name, (length, element) in flat.items()
        }
        if p.scales == "row":
            extras |= {
                name: self._batched(name, (size,), fp32)
                for name, size in (("scale_a", p.m), ("scale_b", p.n))
            }
        if p.scales == "block":
            extras["scale_a"] = self._batched("scale_a", (p.m, depth), fp32, p.order("a"))
            extras["scale_b"] = self._batched("scale_b", (depth, cdiv(p.n, SCALE_BLOCK)), fp32, p.order("b"))
        return extras

    def _prepared(self, arguments: dict[str, object]) -> dict[str, object]:
        __tracebackhide__ = True
        if self._prepare is None:
            return {}
        self.device.synchronize()
        returned = self._prepare(self.problem, **arguments)
        self.device.synchronize()
        if not isinstance(returned, Mapping | None):
            raise TypeError(
                f"prepare must return a dict such as {{'b': packed}}, not a {type(returned).__name__}"
            )
        replacements = {
            name: value for name, value in (returned or {}).items() if value is not arguments.get(name)
        }
        if "c" in replacements:
            raise ValueError("prepare cannot replace c; let run return its result instead")
        return replacements

    def _delay(self, operands: list[Guarded]) -> list[Array]:
        """Poison the operands, and have their contents come back late on the stream."""
        assert self._stream is not None
        driver, stashes = self.device.driver, []
        for operand in operands:
            stashes.append(self.device.empty(operand.extent, "uint8"))
            driver.copy(Transfer("within", stashes[-1].ptr, operand.array.ptr, operand.extent), 0)
            self.fill_bytes(operand, poison_of(operand.element))
        self.device.synchronize()
        self.tools.hold_up(self._stream)
        for operand, stash in zip(operands, stashes, strict=True):
            driver.copy(Transfer("within", operand.array.ptr, stash.ptr, operand.extent), self._stream.handle)
        return stashes

    def _result_from(self, returned: object) -> Array:
        __tracebackhide__ = True
        c, result = self.operands["c"].array, on_device(self.device, returned)
        if result is None:
            return c
        if result.shape != c.shape:
            raise KernelCheckError(
                f"values: run returned an array of shape {result.shape}, "
                f"but C has {c.shape} in {self.problem!r}",
                check="values",
                cause="a result of the wrong shape",
            )
        if result.element.kind not in ("float", "int"):
            raise TypeError(f"run returned an array of {result.element}, but C holds {self.out}")
        if result.ptr != c.ptr:
            remark_on_returned_result()
        return result


def random_operands(device: Device, problem: Gemm) -> dict[str, Array]:
    """A problem's arrays by name, dense and random in every bit, as a card's speed depends on its data."""
    with GemmStage(device, problem, frozenset(CHECKS), None) as stage:
        stage.fill(Recipe(recipes.REAL, amplitude=127, addend_amplitude=3), Conditions("start"))
        device.synchronize()
        return {name: stage.disown(operand) for name, operand in stage.operands.items()}


def _require_room(device: Device, problem: Gemm) -> None:
    sizes = {name: dtypes.resolve(problem.out_dtype if name == "c" else problem.dtype).size for name in "abc"}
    lines = {name: problem.batch * problem.shape(name)[problem.order(name) == "c"] for name in sizes}
    reserved = problem.workspace + sum(
        lines[name] * problem.leading(name) * size for name, size in sizes.items()
    )
    needed, room = reserved, device.info.memory
    if device.emulated and reserved <= room:  # where only pages that are touched cost anything
        needed = problem.workspace + sum(
            lines[name] * problem.dense_leading(name) * sizes[name] for name in sizes
        )
        room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    if needed > 0.95 * room and not device.compile_only:
        raise Unsupported(
            f"{problem.id} needs {needed / 2**30:.1f} GiB, and {device.name} has {room / 2**30:.1f}"
        )
