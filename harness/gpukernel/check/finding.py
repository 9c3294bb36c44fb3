"""From a trial that failed to the check that it broke, by running the same inputs under other conditions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from gpukernel.check.trial import Conditions, Outcome
from gpukernel.core import races

Retry = Callable[[Conditions], Outcome]
# A fault of any other kind, or one whose check is skipped, is raised as it is.
CHECK_OF_FAULT = {"address": "bounds", "misaligned": "bounds", "barrier": "repeat"}


class Finding(NamedTuple):
    check: str
    cause: str | None = None  # in the same words for every case that has it
    detail: str = ""
    advice: str = ""
    is_complete: bool = False  # then neighbouring problems add no advice


NOT_REPEATABLE = Finding(
    "repeat",
    "the result changes from call to call",
    "the same inputs gave different results: look for state kept between calls, or a data race",
)
NOTHING_LAUNCHED = Finding(
    "unwritten",
    "run launched nothing",
    "it launched no kernel on this device, returned no array, and left the output untouched",
)
READS_OUTPUT = Finding(
    "unwritten",
    "the output is read though beta is 0",
    "it is right when the output starts finite, and wrong when it starts as NaN; 0 times NaN is NaN",
)
_UNDEFINED = {
    "unwritten": Finding(
        "repeat", "shared memory is read before it is written", "the result depends on what it held before"
    ),
    "undefined shuffle": Finding(
        "repeat",
        "a shuffle takes a value from an absent lane",
        "the lane has exited or is not in the mask, and the result depends on its undefined value",
    ),
}
# Each is tried alone against the benign run.
_HIDDEN_INPUTS: tuple[tuple[dict[str, Any], Finding], ...] = (
    (
        {"reverse": True},
        Finding(
            "repeat",
            races.CAUSE,
            "the result depends on the order in which threads run, so there is a data race: "
            "look for a missing barrier, wait or atomic",
        ),
    ),
    (
        {"workspace": 0xFF},
        Finding(
            "repeat",
            "the workspace is expected to be clean",
            "the result depends on what it held before",
            "If every call also leaves it zeroed, declare that with zeroed_workspace=True.",
        ),
    ),
)
# These explain a failure only if the benign run is right.
_TRAPS = (
    (
        "late",
        Finding(
            "values",
            "work is launched on the wrong stream",
            "it is right only if the inputs are ready before the call",
            "If the kernel takes no stream, leave out gemm_cases(stream=True).",
        ),
    ),
    (
        "graph",
        Finding(
            "values",
            "it is wrong when a CUDA graph replays it",
            "it is right when called: look for work off its stream, and for values that the host works out",
        ),
    ),
    (
        "dependent",
        Finding(
            "values",
            "it does not wait for its predecessor",
            "it touches its first input or its output before griddepcontrol.wait",
        ),
    ),
    (
        "poison_padding",
        Finding(
            "bounds",
            "values from outside an input reach the result",
            "it is right only if zeros lie beyond the inputs' edges",
        ),
    ),
    ("poison_output", READS_OUTPUT),
)


def of_memory(outcome: Outcome) -> Finding | None:
    """The finding, if the trial shows it without any experiment."""
    if fault := outcome.fault:
        if fault.kind == "barrier":
            return Finding("repeat", "threads do not meet at a barrier", str(fault))
        access = {"read": "a read", "write": "a write", None: "an access"}[fault.access]
        if fault.kind == "misaligned":
            return Finding("bounds", "a misaligned access", _with_place(str(fault), outcome))
        memory = "shared memory" if fault.in_shared else "the operands"
        return Finding("bounds", f"{access} outside {memory}", _with_place(str(fault), outcome))
    if stray := outcome.stray:
        detail = f"{stray.nbytes:,} bytes were changed, the first {stray.place}"
        return Finding("bounds", f"a write outside {stray.operand}", detail)
    if outcome.left_dirty:
        return Finding(
            "repeat", "the workspace is not left zeroed", "the next call would start from what is left"
        )
    if outcome.changed:
        return Finding("inputs", f"{outcome.changed} is overwritten", "an input differs after the call")
    if outcome.races:
        return Finding("race", races.CAUSE, races.describe(outcome.races))
    return None


def by_experiment(
    failed: Outcome, conditions: Conditions, retry: Retry, checks: frozenset[str], *, exact: bool
) -> tuple[Finding | None, Outcome]:
    """The finding, and the outcome that shows it best. None means that the values are wrong come what may."""
    if "repeat" in checks and differ(failed, retry(conditions), exact=exact):
        return NOT_REPEATABLE, failed
    benign = retry(conditions.benign())

    def matters(change: dict[str, Any]) -> bool:
        return differ(benign, retry(replace(conditions.benign(), **change)), exact=exact)

    for change, finding in _HIDDEN_INPUTS if "repeat" in checks else ():
        if matters(change):
            return finding, failed
    if "repeat" in checks and matters({"shared": conditions.shared or 0xFF}):
        return _undefined(retry(replace(conditions.benign(), watch="explain"))), failed
    if "unwritten" in checks and _leaves_elements(failed, benign, conditions):
        return _unwritten(benign), benign
    for name, finding in () if benign.symptom else _TRAPS:
        if getattr(conditions, name) and matters({name: True}):
            return finding, failed
    if not benign.symptom:
        return Finding(
            "repeat", None, "it is right with clean shared memory and workspace, in one order"
        ), failed
    return None, benign if benign.symptom == "wrong" else failed


def differ(one: Outcome, other: Outcome, *, exact: bool) -> bool:
    """Where sums are not exact, atomics may change the last bits, and with them which elements pass."""
    first, second = one.tally, other.tally
    if one.symptom != other.symptom:
        return True
    if exact:
        return first.signature != second.signature
    return (
        first.not_finite != second.not_finite
        or abs(first.wrong - second.wrong) > (first.wrong + second.wrong) / 4
    )


def _leaves_elements(failed: Outcome, benign: Outcome, conditions: Conditions) -> bool:
    """A wrong value may equal the old one by chance, but hardly a NaN, a fraction, or all of them."""
    left = benign.tally.unchanged
    if left and left == benign.tally.wrong:
        return True
    return left > 0 and conditions.poison_output and failed.tally.unchanged >= left > benign.tally.wrong / 4


def _undefined(explained: Outcome) -> Finding:
    """On the emulator, one word stands for unwritten shared memory and for every other undefined value."""
    finding = _UNDEFINED[explained.undefined[0].kind if explained.undefined else "unwritten"]
    reads = [f"{each.place}: {each.later}".removeprefix(": ") for each in explained.undefined[:3]]
    return finding._replace(detail="\n".join([finding.detail, *reads]))


def _unwritten(outcome: Outcome) -> Finding:
    return Finding(
        "unwritten", "elements are never written", f"{outcome.tally.unchanged:,} still hold their old values"
    )


def _with_place(text: str, outcome: Outcome) -> str:
    return f"{outcome.fault_place}; {text}" if outcome.fault_place else text
