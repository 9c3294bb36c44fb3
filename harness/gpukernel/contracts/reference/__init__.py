"""`check_kernel` and `check_backward`: any kernel against a reference in NumPy or torch."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

from gpukernel.check.engine import check
from gpukernel.contracts.reference.contract import Reference
from gpukernel.device import Device

__all__ = ["Reference", "check_backward", "check_kernel"]


def check_kernel(
    device: Device,
    run: Callable[..., object],
    reference: Callable[..., object],
    inputs: Any,
    *,
    compute: str | None = None,
    skip: Iterable[str] = (),
    seed: int | None = None,
    out_dtype: object = None,
    inout: Iterable[str | int] | str | int = (),
    vary: bool | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Raise a `KernelCheckError` unless `run(*inputs, *outputs)` gives what `reference(*inputs)` returns.

    `inputs` is a list or a dict of arrays, tensors and other values, or a function that makes one from a
    `numpy.random.Generator`. `run` gets the arrays on the device, then one array to write for each that the
    reference returns; or it returns its results. Masked elements of the reference are not judged.

    An output has the reference's dtype, except that float64 becomes that of the first floating-point
    input; `out_dtype` overrides both. `inout` names, by key or by position from 0, the inputs that the
    kernel updates in place: the reference returns their new values first.

    The tolerance is derived: intermediates may round as the operands do, unless `compute="fp32"`, and sums
    are fp32, unless `compute` names less. `rtol` and `atol` replace it, as in `torch.testing.assert_close`.
    Other values are tried too, such as large ones and masked rows. A wrong result on them is a failure
    with `vary=True`, and a note by default. `skip` is as in `check_gemm`.
    """
    __tracebackhide__ = True
    problem = Reference(reference, inputs, out_dtype, inout, vary, rtol, atol)
    check(device, _checked(run), problem, compute=compute, skip=skip, seed=seed)


def check_backward(
    device: Device,
    run: Callable[..., object],
    reference: Callable[..., object],
    inputs: Any,
    *,
    wrt: Iterable[str | int] | str | int | None = None,
    compute: str | None = None,
    skip: Iterable[str] = (),
    seed: int | None = None,
    out_dtype: object = None,
    vary: bool | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Raise a `KernelCheckError` unless `run` gives the gradients of `reference`, a forward pass in torch.

    `run` is an `autograd.Function`, or any differentiable function of the inputs, and then its outputs are
    judged too. Or it is a backward kernel, `run(*inputs, *output_gradients, *input_gradients)`, which may
    also return the last. The outputs' gradients are random.

    `wrt` names the inputs to differentiate: by default those that require gradients, or else every
    floating-point array. The other arguments are `check_kernel`'s.
    """
    __tracebackhide__ = True
    if "torch" not in sys.modules:
        raise TypeError("check_backward differentiates a reference in torch, which has not been imported")
    from gpukernel.contracts.reference.backward import Backward

    problem = Backward(reference, inputs, out_dtype, (), vary, rtol, atol, wrt)
    check(device, _checked(run), problem, compute=compute, skip=skip, seed=seed)


def _checked(run: Callable[..., object]) -> Callable[..., object]:
    __tracebackhide__ = True
    if not callable(run):
        raise TypeError(f"run must be a function of the inputs and the outputs, not {run!r:.80}")
    return run
