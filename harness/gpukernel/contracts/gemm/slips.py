"""Slips that GEMM kernels make, each with the result that it would give."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gpukernel.check.finding import Finding
from gpukernel.contracts.gemm import formats
from gpukernel.contracts.gemm.cases import NO_FACTORS, NO_STRIDES
from gpukernel.contracts.gemm.evidence import ACTIVATE, Evidence, Numbers
from gpukernel.core.gemm import ACTIVATIONS, Gemm, GroupedGemm

# A list has several results, of which any one may fit. None is for a slip that cannot be modelled here.
Model = Callable[[Evidence], Numbers | list[Numbers] | None]
Product = Callable[[Evidence], Numbers]


def of(problem: Gemm) -> list[tuple[Finding, Model]]:
    kinds = (_epilogues, _layouts, _scales, _zero_points, _decodings, _activations, _groups)
    return [slip for kind in kinds for slip in kind(problem)]


def _epilogues(p: Gemm) -> Iterator[tuple[Finding, Model]]:
    def finding(cause: str, detail: str, advice: str = NO_FACTORS) -> Finding:
        return Finding("values", cause, detail, advice)

    if p.alpha != 1:
        yield finding("alpha is ignored", "the result is right for alpha = 1"), lambda e: e.result(alpha=1)
    if p.beta:
        yield finding("beta is ignored", "the result is right for beta = 0"), lambda e: e.result(beta=0)
    if p.beta not in (0, 1):
        yield finding("beta is ignored", "the result is right for beta = 1"), lambda e: e.result(beta=1)
    if p.alpha != 1 and p.beta:
        both = finding("alpha and beta are ignored", "the result is A @ B")
        yield both, lambda e: e.result(alpha=1, beta=0)
        yield (
            finding("alpha scales C too", "it is applied after beta * C is added", ""),
            lambda e: e.result(beta=p.alpha * p.beta),
        )
    if p.alpha != p.beta and not p.gated:
        swapped = finding("alpha and beta are swapped", "the result is beta * A @ B + alpha * C", "")
        yield swapped, lambda e: e.result(alpha=p.beta, beta=p.alpha)
    if not p.beta and not p.gated:
        detail = "the product is added to what C held, though beta is 0"
        yield Finding("unwritten", "C is expected to be zero", detail), lambda e: e.result(beta=1)
    if p.dtype == "int8" and not p.beyond_dense:
        for name in "ab":
            unsigned = finding(
                "signed bytes are read as unsigned", f"negative values of {name.upper()} count 256 more", ""
            )
            yield unsigned, lambda e, name=name: e.result(e.product(**{name: getattr(e, name) % 256}))  # type: ignore[misc]
    if p.bias:
        yield finding("the bias is ignored", "the result is right without it", ""), lambda e: e.result(bias=0)


def _layouts(p: Gemm) -> Iterator[tuple[Finding, Model]]:
    def reading(name: str, *strides: int) -> Model:
        def model(e: Evidence) -> Numbers | None:
            part = e.misread(name, *strides)
            return (
                None
                if part is None
                else e.result(c=part)
                if name == "c"
                else e.result(e.product(**{name: part}))
            )

        return model

    for name in "abc" if p.beta else "ab":
        (rows, columns), by_rows, label = p.shape(name), p.order(name) == "r", name.upper()
        leading, dense = p.leading(name), p.dense_leading(name)
        if leading != dense:
            ignored = Finding(
                "values",
                "a leading dimension is ignored",
                f"{label} is read as if ld{name} were {dense}",
                NO_STRIDES,
            )
            yield ignored, reading(name, *((dense, 1) if by_rows else (1, dense)))
        if min(rows, columns) > 1:
            order = "column" if by_rows else "row"
            detail = f"{label} is read as {order}-major, but layout {p.layout!r} stores it the other way"
            for other in {leading, rows if by_rows else columns}:
                yield (
                    Finding("values", "a transposed operand", detail),
                    reading(name, *((1, other) if by_rows else (other, 1))),
                )
        if p.batch > 1:
            first = Finding("values", "a batch stride is ignored", f"every product reads the first {label}")
            yield first, reading(name, *((leading, 1) if by_rows else (1, leading)), 0)
    if p.m == p.n > 1 and not p.gated:
        detail = "C is written transposed"
        yield (
            Finding("values", "a transposed operand", detail),
            lambda e: e.result(e.product().T) if e.window.rows == e.window.columns else None,
        )


def _scales(p: Gemm) -> Iterator[tuple[Finding, Model]]:
    if not p.scales:
        return
    models: dict[str, Product] = {
        "scale_a is ignored": lambda e: e.product(a=e.a / e.scale_a),
        "scale_b is ignored": lambda e: e.product(b=e.b / e.scale_b),
        "both are ignored": lambda e: e.a @ e.b,
    }
    for name in "ab" if (depth := p.scale_depth) else "":
        steps = np.arange(p.k, dtype=float)
        sources = {
            "'s first block of K is used for all": 0 * steps,
            " lags one block of K behind": steps - (depth or 0),
            " is one block of K ahead": steps + (depth or 0),
            "'s blocks are taken to be twice as long": steps // 2,
        }
        for detail, source in sources.items() if formats.has_scales(p, name) else ():
            models[f"scale_{name}{detail}"] = functools.partial(_rescaled, name, source)
    if p.scales != "tensor":
        first = "block of N" if p.scales == "block" else "column"
        models[f"scale_b's first {first} is used for all"] = lambda e: replace(
            e, scale_b=e.first_scale_b
        ).product()
    yield from _products("scales are misapplied", models)


def _result_of(product: Callable[[Evidence], Numbers], evidence: Evidence) -> Numbers:
    return evidence.result(product(evidence))


def _products(cause: str, models: dict[str, Product]) -> Iterator[tuple[Finding, Model]]:
    for detail, product in models.items():
        yield Finding("values", cause, detail), functools.partial(_result_of, product)


def _rescaled(name: str, source: Numbers, e: Evidence) -> Numbers:
    """The product if each step of K takes an operand's scale from step `source`."""
    steps = np.clip(source, 0, e.problem.k - 1).astype(int)
    moved = replace(e, scale_a=e.scale_a[:, steps]) if name == "a" else replace(e, scale_b=e.scale_b[steps])
    return moved.product()


def _zero_points(p: Gemm) -> Iterator[tuple[Finding, Model]]:
    if formats.has_zero_points(p, "a"):
        yield from _products(
            "zero points are misapplied",
            {
                "zero_a is ignored": lambda e: e.product(a=e.a + e.zero_a),
                "zero_a is added, not subtracted": lambda e: e.product(a=e.a + 2 * e.zero_a),
            },
        )
    if formats.has_zero_points(p, "b"):
        middle = (formats.span(p, "b") + 1) // 2
        yield from _products(
            "zero points are misapplied",
            {
                "zero_b is ignored": lambda e: e.product(b=e.b + e.zero_b),
                f"{middle} is used in place of zero_b": lambda e: e.product(b=e.b + e.zero_b - middle),
                "zero_b is added, not subtracted": lambda e: e.product(b=e.b + 2 * e.zero_b),
                "each counts one more, as GPTQ stores them one less": lambda e: e.product(b=e.b - 1),
                "each counts one less": lambda e: e.product(b=e.b + 1),
                "zero_b's first group is used for all": lambda e: e.product(b=e.b + e.zero_b - e.zero_b[:1]),
                "they are subtracted after scaling": lambda e: e.product(
                    b=e.b + e.zero_b - e.zero_b / e.scale_b
                ),
            },
        )


def _decodings(p: Gemm) -> Iterator[tuple[Finding, Model]]:
    """Of a narrow B."""

    def read_as(decode: Callable[[Numbers], Numbers]) -> Product:
        return lambda e: e.product(b=decode(e.b + e.zero_b) - e.zero_b)

    values, steps = p.values("b"), np.minimum(np.arange(p.k) ^ 1, p.k - 1)
    count = 16 if values.endswith("4") else 256
    decoders: dict[str, Callable[[Numbers], Numbers]] = {}
    if formats.is_quantized(p, "b") and values.startswith("int"):
        decoders["they are read as unsigned"] = lambda q: q % count
        decoders[f"their offset of {count // 2} is never subtracted"] = lambda q: q + count // 2
        decoders[f"{-count // 2} counts as {1 - count // 2}"] = lambda q: np.maximum(q, 1 - count // 2)
    elif values.startswith("uint"):
        decoders["they are read as signed"] = lambda q: q - count * (q >= count // 2)
    elif values == "fp4":
        decoders["their sign is lost"] = np.abs
        decoders["0.5, the one subnormal, counts as 0"] = lambda q: q * (np.abs(q) != 0.5)
        decoders["0 and 0.5 are given an implicit one"] = lambda q: np.where(
            np.abs(q) < 1, np.copysign(0.5, q) + q / 2, q
        )
    yield from _products(
        "weights are decoded wrongly", {what: read_as(each) for what, each in decoders.items()}
    )
    if count == 16:
        swapped = {"the two halves of a byte are swapped along K": read_as(lambda q: q[steps])}
        yield from _products("weights are unpacked in the wrong order", swapped)


def _activations(p: Gemm) -> Iterator[tuple[Finding, Model]]:
    if not p.activation:
        return
    activate = ACTIVATE[p.activation]
    yield (
        Finding("values", "the activation is ignored", "the result is right without it"),
        lambda e: e.result(activation=None),
    )
    for other in sorted(set(ACTIVATIONS) - {p.activation}):
        wrong = Finding("values", "another activation is used", f"the result is right for {other}")
        yield wrong, functools.partial(Evidence.result, activation=other)
    early = "the activation comes too early"
    if not p.gated and (p.bias or p.beta):
        late = Finding("values", early, "the bias or beta * C is added after it")
        yield late, lambda e: activate(e.linear(bias=0, beta=0)) + e.linear(alpha=0)
    if not p.gated and p.alpha != 1:
        yield Finding("values", early, "alpha scales after it"), lambda e: p.alpha * e.result(alpha=1)
    if p.gated:

        def combined(combine: Callable[[Numbers, Numbers], Numbers]) -> Model:
            return lambda e: combine(*np.hsplit(e.linear(), 2))

        other = "interleaved" if p.gated == "halves" else "halves"
        models: dict[str, Model] = {
            "the two are swapped": combined(lambda gate, up: activate(up) * gate),
            "both are activated": combined(lambda gate, up: activate(gate) * activate(up)),
            "the gate is used for both": combined(lambda gate, up: activate(gate) * gate),
            f"the result is right for gated={other!r}": lambda e: e.others["gating"].result(),
        }
        for detail, model in models.items():
            yield Finding("values", "gate and up are confused", detail), model
        whole = Finding("values", "the activation comes too late", "it is applied to gate * up")
        yield whole, combined(lambda gate, up: activate(gate * up))


def _groups(p: Gemm) -> Iterator[tuple[Finding, Model]]:
    if not isinstance(p, GroupedGemm):
        return

    def taking(*names: str) -> Model:
        def model(e: Evidence) -> list[Numbers]:
            groups = (other for key, other in e.others.items() if isinstance(key, int))
            return [replace(e, **{name: getattr(each, name) for name in names}).result() for each in groups]

        return model

    cause, extras = "rows meet the wrong group", ["bias"] * p.bias + ["scale_b"] * bool(p.scales)
    yield Finding("values", cause, "they are multiplied by another group's B"), taking("b")
    for name in extras:
        yield Finding("values", cause, f"they take another group's {name}"), taking(name)
    if extras:
        yield Finding("values", cause, "they take all from another group"), taking("b", *extras)
    unshifted = Finding("values", "a group's first row is ignored", "every group reads A from row 0")
    yield unshifted, lambda e: replace(e, a=e.others["top"].a).result()
    if formats.has_scales(p, "a"):
        unshifted = unshifted._replace(detail="every group reads scale_a from row 0")
        yield unshifted, lambda e: replace(e, scale_a=e.others["top"].scale_a).result()
