"""Names a cause of wrong values only if it reproduces every wrong element seen, and no other cause does."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gpukernel.check.arithmetic import roundoff
from gpukernel.check.finding import Finding
from gpukernel.check.tools import Tally
from gpukernel.contracts.gemm import slips
from gpukernel.contracts.gemm.evidence import Evidence, Numbers
from gpukernel.core import dtypes
from gpukernel.core.gemm import SCALE_BLOCK, Gemm, GroupedGemm

ENOUGH_ELEMENTS = 24  # integers agree by chance about one time in three
_MOST_TERMS = 2**22

# For each, the sign of what an element loses.
_ROUNDINGS: dict[str, tuple[str, Callable[[Numbers], Numbers]]] = {
    "towards zero": ("the output is truncated", np.sign),
    "downwards": ("the output is rounded one way", np.ones_like),
    "upwards": ("the output is rounded one way", lambda values: -np.ones_like(values)),
}


def of_values(seen: Sequence[Evidence]) -> Finding | None:
    if sum(int(each.window.wrong.sum()) for each in seen) < ENOUGH_ELEMENTS:
        return None
    problem = seen[0].problem
    models = slips.of(problem)
    found = [finding for finding, model in models if all(_fits(model, each) for each in seen)]
    if by_depth := _depth(seen):
        found.append(by_depth)
    if not found:
        return _factor(seen)
    return found[0] if len({each.cause for each in found}) == 1 else None


def of_history(now: Evidence, before: Evidence) -> Finding | None:
    """Whether the result is what the inputs of an earlier call would give."""
    if np.unique(now.window.got[now.window.wrong]).size < 6:  # or it could be chance
        return None
    models = {
        "A is": now.result(now.product(a=before.a)),
        "B is": now.result(now.product(b=before.b)),
        "the product is": now.result(before.product()),
        "the result is": before.result(),
        "a sum is": now.result(now.product() + before.product()),
    }
    for what, values in models.items():
        if _explains(values, now):
            return Finding("repeat", "state is kept between calls", f"{what} left over from an earlier call")
    return None


def of_place(problem: Gemm, tally: Tally, tile: Sequence[int] | None) -> Finding | None:
    """Whether all that is wrong lies in a last, partial tile, beside whole ones that are right."""
    top, _, left, _ = tally.box
    sizes = (0 if isinstance(problem, GroupedGemm) else problem.m, 0 if problem.gated else problem.n)
    for axis, (name, size, first) in enumerate(zip("MN", sizes, (top, left), strict=True)):
        for side in (tile[axis],) if tile else (256, 128, 64, 32, 16, 8):
            start = size - size % side
            others = problem.batch * (problem.n if name == "M" else problem.m)
            if 0 < start <= first and tally.wrong >= max(2, others // 2) and (tile or first == start):
                lines = "rows" if name == "M" else "columns"
                return Finding(
                    "values",
                    "an edge tile",
                    f"only {lines} from {first} on are wrong, in {name}'s last, partial tile",
                )
    return None


def of_least_byte(seen: Evidence) -> Finding | None:
    """Whether int8 inputs are taken to be symmetric, as many quantisers make them."""
    clamped = seen.result(seen.product(np.maximum(seen.a, -127), np.maximum(seen.b, -127)))
    if _explains(clamped, seen):
        return Finding("values", "-128 is mishandled", "the result is right if it counts as -127")
    return None


def of_rounding(seen: Sequence[Evidence]) -> Finding | None:
    wrong = sum(int(each.window.wrong.sum()) for each in seen)
    for way, (cause, sign) in _ROUNDINGS.items():
        if wrong >= 8 and all(_is_rounded(each, sign) for each in seen):
            detail = f"it is rounded to {seen[0].problem.out_dtype} {way}, not to nearest"
            return Finding("precision", cause, detail)
    finding = _factor(seen) if wrong >= ENOUGH_ELEMENTS else None
    return finding and finding._replace(check="precision")


def _is_rounded(seen: Evidence, sign: Callable[[Numbers], Numbers]) -> bool:
    window, out = seen.window, dtypes.resolve(seen.problem.out_dtype)
    # A narrowed alpha or beta pulls every element one way too.
    if not out.format or out.bits > 16 or seen.problem.alpha * 16 % 1 or seen.problem.beta * 16 % 1:
        return False
    size = np.maximum(np.abs(window.expected), out.format.smallest_normal)
    step = 2 * roundoff(out) * 2.0 ** np.floor(np.log2(size))
    shortfall = sign(window.expected) * (window.expected - window.got)
    return bool(np.all((shortfall >= -window.allowed) & (shortfall <= step + window.allowed)))


def _fits(model: slips.Model, seen: Evidence) -> bool:
    values = model(seen)
    return any(_explains(each, seen) for each in (values if isinstance(values, list) else [values]))


def _explains(values: Numbers | None, seen: Evidence, slack: float = 0.0) -> bool:
    if values is None:
        return False
    window = seen.window
    margin = window.allowed + (
        roundoff(seen.problem.out_dtype) * (2 if seen.problem.gated else 1) + slack
    ) * np.abs(values)
    return bool(np.all((np.abs(values - window.got) <= margin)[window.wrong]))


def _factor(seen: Sequence[Evidence]) -> Finding | None:
    """One factor on every product, wrong or not."""
    if seen[0].problem.activation:
        return None
    products = np.concatenate([(each.problem.alpha * each.product()).ravel() for each in seen])
    gotten = np.concatenate([(each.window.got - each.result(alpha=0)).ravel() for each in seen])
    usable = np.abs(products) > 0
    if not usable.any() or not np.isfinite(gotten).all():
        return None
    ratios = gotten[usable] / products[usable]
    factor = float(np.average(ratios, weights=np.abs(products[usable]) ** 0.5))
    slack = 4 * float(np.std(ratios)) / math.sqrt(ratios.size) + 1e-6
    if not factor or slack > abs(factor - 1) / 4 or slack > 0.002 * abs(factor):
        return None
    if not all(_explains(each.result(factor * each.product()), each, slack / abs(factor)) for each in seen):
        return None
    if (
        seen[0].problem.dtype.startswith(("fp8", "bf8"))
        and seen[0].problem.scales != "mx"
        and round(factor, 2) in (4, 0.25)
    ):
        detail = f"every product is {factor:.2g} times its value, as when fn is read as fnuz or the reverse"
        return Finding("values", "the fp8 flavour is confused", detail)
    return Finding(
        "values", "the result is off by a factor", f"every product is {factor:.4g} times its value"
    )


def _depth(seen: Sequence[Evidence]) -> Finding | None:
    """Which steps of K, if left out or added again, give exactly the error of every wrong element."""
    problem, terms, errors = seen[0].problem, [], []
    for each in seen:
        # An activation passes large sums on as they are.
        least = np.inf if problem.gated else 0 if problem.activation == "relu" else 8
        is_bent = np.minimum(each.window.got, each.window.expected) <= least
        rows, columns = np.nonzero(each.window.wrong & ~(is_bent & bool(problem.activation)))
        keep = np.random.default_rng(0).permutation(rows.size)[
            : max(8, _MOST_TERMS // len(seen) // max(problem.k, 1))
        ]
        rows, columns = rows[keep], columns[keep]
        terms.append((each.a * each.scale_a)[rows] * (each.b * each.scale_b).T[columns])
        errors.append((each.window.got - each.window.expected)[rows, columns] / (problem.alpha or 1))
    products, error = np.concatenate(terms), np.concatenate(errors)
    if not problem.k or not problem.alpha or not np.isfinite(error).all() or not np.isfinite(products).all():
        return None
    tails = (-1.0 * (np.arange(problem.k) >= problem.k - problem.k % 2**power) for power in range(1, 9))
    candidates = _candidate_weights(products, np.rint(error)) if error.size else ()
    for weights in itertools.chain(candidates, tails if problem.activation else ()):
        steps = np.flatnonzero(weights)
        if steps.size and all(_explains(e.result(e.product(a=e.a * (1 + weights))), e) for e in seen):
            is_run = steps[-1] - steps[0] + 1 == steps.size
            listed = (
                f"{steps[0]} to {steps[-1]}"
                if is_run
                else ", ".join(map(str, steps[:8])) + ", ..." * (steps.size > 8)
            )
            which = f"k = {steps[0] if steps.size == 1 else listed} (of {problem.k})"
            if weights.max() == -1 and abs(problem.alpha) < 1:
                return None  # an alpha that is cut to an integer loses all of K too
            if weights.max() <= 0:
                return Finding(
                    "values",
                    "a K range is missed",
                    f"the wrong elements lack exactly the products for {which}",
                )
            if problem.scales and steps[0] % (problem.scale_depth or SCALE_BLOCK) == 0:
                return None  # a scale of 2 in place of 1 looks the same
            if weights.min() >= 0:
                return Finding(
                    "values",
                    "a K range is counted twice",
                    f"the wrong elements have the products for {which} twice",
                )
            return Finding(
                "values", "one K range is used in place of another", f"{which} count twice or not at all"
            )
    return None


def _candidate_weights(products: Numbers, error: Numbers) -> Iterator[Numbers]:
    """A single run is found through running sums. Any other pattern needs more elements than steps."""
    count, depth = products.shape
    mixer = np.random.default_rng(0).integers(1, 2**20, count).astype(np.float64)
    running, target = np.concatenate([[0], np.cumsum(mixer @ products)]), float(mixer @ error)
    starts = {float(value): index for index, value in enumerate(running)}
    for sign in (-1, 1):
        for end in np.flatnonzero(np.isin(running - sign * target, running))[:4]:
            weights = np.zeros(depth)
            weights[starts[float(running[end] - sign * target)] : end] = sign
            yield weights
    if depth + ENOUGH_ELEMENTS <= count and depth <= 512:
        yield np.clip(
            np.rint(np.linalg.lstsq(products[: 4 * depth + 64], error[: 4 * depth + 64], rcond=None)[0]),
            -1,
            1,
        )
