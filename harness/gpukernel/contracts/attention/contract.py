"""Attention's operands as a kernel gets them: dense, packed or paged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gpukernel.check.compare import compare
from gpukernel.check.contract import Contract, Failure, Round
from gpukernel.check.finding import Finding
from gpukernel.check.message import Picture
from gpukernel.check.trial import Conditions, hostile_conditions
from gpukernel.contracts.attention.inputs import Inputs, Pick, Recipe, inputs_of
from gpukernel.contracts.attention.problem import Attention
from gpukernel.contracts.attention.reference import Numbers
from gpukernel.device import Array


class AttentionContract(Contract[Attention]):
    function = "check_attention"
    positional = ("q", "k", "v", "out")
    computes = ("tf32", "fp16", "bf16")
    timing_recipe = Recipe("real", 0)

    inputs: Inputs  # of the last trial
    got: dict[str, Numbers]  # its results, packed as the inputs are
    _recipe: Recipe | None = None

    def declare(self) -> None:
        problem, add = self.problem, self.operands.add
        self._is_packed = isinstance(problem.q_len, tuple)
        self._pages = problem.batch * problem._pages_each + 1  # one is never in use
        q_shape: tuple[int, ...] = (problem.batch, problem.heads, problem.q_len, problem.head_dim)
        kv_shape: tuple[int, ...] = (problem.batch, problem.kv_heads, problem.kv_len, problem.head_dim)
        if self._is_packed:
            q_shape = (sum(problem.q_lens), problem.heads, problem.head_dim)
            kv_shape = (sum(problem.kv_lens), problem.kv_heads, problem.head_dim)
            add("cu_seqlens_q", (problem.batch + 1,), "int32")
        if problem.page_size:
            kv_shape = (self._pages, problem.kv_heads, problem.page_size, problem.head_dim)
            add("block_table", (problem.batch, problem._pages_each), "int32")
            add("kv_lens", (problem.batch,), "int32")
        elif self._is_packed:
            add("cu_seqlens_k", (problem.batch + 1,), "int32")
        for name, shape in (("q", q_shape), ("k", kv_shape), ("v", kv_shape), ("out", q_shape)):
            order = (0, 2, 1, 3) if problem.layout == "bshd" and len(shape) == 4 else None
            add(name, shape, problem.dtype, "out" if name == "out" else "in", order=order)
        if problem.lse:
            add("lse", q_shape[1::-1] if self._is_packed else q_shape[:3], "fp32", "out")
        if problem.sinks:
            add("sinks", (problem.heads,), "fp32")
        if problem.workspace:
            add("workspace", (problem.workspace,), "uint8", "workspace")

    def rounds(self) -> Iterable[Round]:
        first, second, third = hostile_conditions(self.session.checks)
        plan: list[tuple[Any, Conditions]] = [("census", first), ("pick", second), ("sharp", third)]
        if not Pick.suits(self.problem):
            plan[1] = ("sharp", second)
        if "precision" in self.session.checks:
            plan.append(("real", third))
        return [
            Round(
                Recipe(kind, self.session.seed_of(index)),
                each,
                "precision" if kind == "real" else "values",
                False,
            )
            for index, (kind, each) in enumerate(plan)
        ]

    def fill(self, recipe: Recipe, conditions: Conditions) -> None:
        if recipe != self._recipe:
            self._recipe, self.inputs = recipe, inputs_of(self.problem, recipe, self.session.compute)
        inputs, problem = self.inputs, self.problem
        host = {
            "q": self._stored(inputs.q),
            "sinks": inputs.sinks,
            "cu_seqlens_q": inputs.first_queries,
            "cu_seqlens_k": inputs.first_keys,
            "kv_lens": np.array(problem.kv_lens),
        }
        host |= (
            self._paged(recipe, conditions)
            if problem.page_size
            else {"k": self._stored(inputs.k), "v": self._stored(inputs.v)}
        )
        for name, operand in self.operands.items():
            if operand.role == "in":
                operand.array.copy_from(host[name].astype(operand.array.dtype, copy=False))

    def judge(self, recipe: Recipe, results: Mapping[str, Array]) -> Picture | None:
        out, allowed, lse, lse_allowed = self.inputs.answer
        self.got = {name: self._packed(name, result.numpy()) for name, result in results.items()}
        if self.wrong_rows("out").any():
            got, expected, margin = (self._stored(each) for each in (self.got["out"], out, allowed))
            return compare(self.operands["out"], got, expected, margin)
        if self.problem.lse and self.wrong_rows("lse").any():
            got, expected, margin, wrong = (
                each.T if self._is_packed else self._stored(each[..., None])[..., 0]
                for each in (self.got["lse"], lse, lse_allowed, self.wrong_rows("lse"))
            )
            return compare(self.operands["lse"], got, expected, margin, wrong)
        return None

    def wrong_rows(self, name: str) -> Numbers:
        """By query and head. Kernels differ on the sign of the infinite `lse` of a row with no key."""
        out, allowed, lse, lse_allowed = self.inputs.answer
        got = self.got[name].astype(np.float32)
        with np.errstate(invalid="ignore"):
            if name == "lse":
                return ~np.where(np.isinf(lse), np.isinf(got), np.abs(got - lse) <= lse_allowed)
            return np.asarray(~(np.abs(got - out) <= allowed).all(axis=-1))

    def explain(self, failure: Failure) -> Finding:
        from gpukernel.contracts.attention import causes

        found, _ = self.experiment(failure)
        with np.errstate(all="ignore"):
            return found or causes.of_values(self, failure)

    def _stored(self, packed: Numbers) -> Numbers:
        if self._is_packed:
            return packed
        return packed.reshape(self.problem.batch, -1, *packed.shape[1:]).swapaxes(1, 2)

    def _packed(self, name: str, stored: Numbers) -> Numbers:
        if self._is_packed:
            return stored.T if name == "lse" else stored
        by_query = stored.swapaxes(1, 2)
        return by_query.reshape(-1, *by_query.shape[2:])

    def _paged(self, recipe: Recipe, conditions: Conditions) -> dict[str, Numbers]:
        """Slots that hold no key count as padding, and the table's spare entries lead to such a page."""
        problem, inputs, size = self.problem, self.inputs, self.problem.page_size or 1
        pages = (
            np.random.default_rng(recipe.seed).permutation(self._pages)
            if recipe.shuffled
            else np.arange(self._pages)
        )
        lengths = np.array(problem.kv_lens)
        in_use = np.arange(problem._pages_each) * size < lengths[:, None]
        table = np.where(in_use, pages[:-1].reshape(in_use.shape), pages[-1])
        sequence = np.repeat(np.arange(problem.batch), lengths)
        position = np.arange(len(sequence)) - inputs.first_keys[sequence]
        host = {"block_table": table}
        for name, packed in (("k", inputs.k), ("v", inputs.v)):
            host[name] = np.full(
                self.operands[name].shape, np.nan if conditions.poison_padding else 0, packed.dtype
            )
            host[name][table[sequence, position // size], :, position % size] = packed
        return host
