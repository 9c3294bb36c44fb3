"""Attention, forward: its problem, its cases and its check."""

from __future__ import annotations

from collections.abc import Iterable

from gpukernel.check.contract import Run
from gpukernel.check.engine import check
from gpukernel.check.operands import Prepare
from gpukernel.contracts.attention.cases import attention_cases
from gpukernel.contracts.attention.problem import Attention
from gpukernel.device import Device

__all__ = ["Attention", "attention_cases", "check_attention"]


def check_attention(
    device: Device,
    run: Run,
    problem: Attention,
    *,
    prepare: Prepare | None = None,
    compute: str | None = None,
    skip: Iterable[str] = (),
    seed: int | None = None,
) -> None:
    """Raise a `KernelCheckError` unless `run(problem, q, k, v, out)` computes the problem's attention.

    The arrays are (batch, heads or kv_heads, length, head_dim). `run` writes `out`, or returns the result. It
    gets `lse`, `sinks`, `workspace`, `cu_seqlens_q`, `cu_seqlens_k`, `block_table` and `kv_lens` by keyword
    where the problem has them. The other keywords are those of `check_gemm`.
    """
    __tracebackhide__ = True
    if not isinstance(problem, Attention):
        raise TypeError(f"problem must be an Attention, not {problem!r}")
    check(device, run, problem, prepare=prepare, compute=compute, skip=skip, seed=seed)
