"""What every form of the report says, as plain text in rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpukernel.bench.history import SavedTime
from gpukernel.bench.records import Benchmark
from gpukernel.bench.results import Result, Run, Target

OUTCOMES = ("passed", "failed", "compiled", "skipped")


class Table(NamedTuple):
    """The first column is text; the others are figures."""

    header: Sequence[str]
    rows: list[list[str]]


def where(device: Target | None) -> str:
    if device is None:
        return "no device"
    return {
        "hardware": f"{device.name} ({device.arch}, {device.backend})",
        "emulated": f"CPU emulator, imitating {device.arch}",
        "compile-only": f"{device.arch}, compiled only",
    }[device.mode]


def devices(run: Run) -> Table:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for test in run.tests:
        counts[where(test.device)][test.outcome] += 1
    shown = OUTCOMES + ("interrupted",) * any(test.outcome == "interrupted" for test in run.tests)
    rows = [[place, *(str(found[each] or "") for each in shown)] for place, found in sorted(counts.items())]
    return Table(("device", *shown), rows)


def interruption(run: Run) -> str:
    """Empty for a run that ended by itself."""
    during = [test.id for test in run.tests if test.outcome == "interrupted"]
    return f"The run was interrupted{f' during {_some(during)}' if during else ''}." * run.interrupted


def failures(run: Run) -> list[tuple[str, list[Result]]]:
    """By cause, the commonest first."""
    groups = defaultdict(list)
    for test in run.tests:
        if test.failure:
            groups[test.failure.cause].append(test)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def skips(run: Run) -> Table:
    reasons = Counter(test.skip_reason for test in run.tests if test.outcome == "skipped")
    return Table(("reason", "tests"), [[reason, str(count)] for reason, count in reasons.most_common()])


def timed(run: Run) -> list[tuple[Result, Benchmark]]:
    return [(test, benchmark) for test in run.tests for benchmark in test.benchmarks]


def label(test: Result, benchmark: Benchmark) -> str:
    name = test.id.partition("::")[2] or test.id
    return f"{name} {benchmark.name}" if len(test.benchmarks) > 1 else name


def times(run: Run) -> Table:
    """Slower ones first. A column that is empty throughout is left out."""
    header = ("test", "median", "±", "TFLOP/s", "GB/s", "roofline", "vs baseline", "vs saved", "note")
    ordered = sorted(
        timed(run), key=lambda each: not (each[1].comparison and each[1].comparison.verdict == "slower")
    )
    rows = [[label(test, benchmark), *_figures(benchmark)] for test, benchmark in ordered]
    kept = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return Table([header[index] for index in kept], [[row[index] for index in kept] for row in rows])


def regression_notes(run: Run, saved: Iterable[SavedTime]) -> list[str]:
    """Why some times were not compared, and which tests are new or gone."""
    now = timed(run)
    verdicts = [(test, each.comparison) for test, each in now if each.comparison]
    reasons = Counter(f"{compared.verdict}: {compared.reason}" for _, compared in verdicts if compared.reason)
    cards, present = {test.device.name for test, _ in now if test.device}, {test.id for test in run.tests}
    lists = {
        "new": {test.id for test, compared in verdicts if compared.verdict == "new"},
        "vanished, or not selected": {each.test for each in saved if each.current and each.card in cards}
        - present,
    }
    notes = [f"{reason} ({count})" for reason, count in reasons.most_common(3)]
    return notes + [
        f"{name} ({len(tests)}): {_some(sorted(tests))}" for name, tests in lists.items() if tests
    ]


def duration(seconds: float) -> str:
    scale, unit = next(
        each for each in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= each[0] or each[1] == "µs"
    )
    return f"{seconds / scale:.4g} {unit}"


def _figures(each: Benchmark) -> list[str]:
    timing, compared, speedup = each.timing, each.comparison, each.baseline and each.baseline.speedup
    notes = [f"throttled to {timing.clock / 1e6:.0f} MHz"] if timing.throttled and timing.clock else []
    return [
        duration(timing.median),
        f"{max(timing.high - timing.median, timing.median - timing.low) / timing.median:.1%}",
        f"{each.tflops:.4g}" if each.tflops else "",
        f"{each.gbps:.0f}" if each.gbps else "",
        f"{each.roofline_share:.0%}" if each.roofline_share else "",
        f"{speedup.value:.2f}x ({speedup.low:.2f} to {speedup.high:.2f})" if speedup else "",
        (f"{compared.verdict} {compared.change.value - 1:+.1%}" if compared.change else compared.verdict)
        if compared
        else "",
        ", ".join(notes + ["includes host time"] * timing.synchronous),
    ]


def _some(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
