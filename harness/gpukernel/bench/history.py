"""Many saved files as a sequence of runs, and the times in them that a new run is held to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gpukernel.bench.gate import Comparison, compare
from gpukernel.bench.plain import as_saved
from gpukernel.bench.records import Benchmark
from gpukernel.bench.results import Result, Run
from gpukernel.bench.statistics import Timing
from gpukernel.core.problem import Problem


def merge_shards(files: Iterable[Run]) -> list[Run]:
    """Oldest first. Files of one commit are one run, unless a test comes again on the same device."""
    runs: list[tuple[Run, set[object]]] = []
    for file in sorted(dict.fromkeys(files), key=lambda run: run.time):
        tests: set[object] = {_identity(test) for test in file.tests if test.device}
        last = next((each for each in reversed(runs) if each[0].commit == file.commit), None)
        if last and last[1].isdisjoint(tests):
            runs.remove(last)
            file = replace(file, dirty=file.dirty or last[0].dirty, tests=last[0].tests + file.tests)
            file = replace(file, interrupted=file.interrupted or last[0].interrupted)
            tests |= last[1]
        runs.append((file, tests))
    return [run for run, _ in runs]


def _identity(test: Result) -> object:
    return test.id, test.device and (test.device.name, test.device.arch, test.device.backend)


@dataclass(frozen=True)
class SavedTime:
    test: str
    name: str
    card: str
    timing: Timing
    problem: Problem | None = None
    current: bool = False  # its test was still there in the last run on that card


def saved_times(runs: list[Run]) -> list[SavedTime]:
    """The latest time of each benchmark on each card model. One that failed the gate never counts."""
    times: dict[tuple[str, str, str], tuple[int, SavedTime]] = {}
    last_run: dict[str, int] = {}
    for index, run in enumerate(runs):
        for test in run.tests:
            for benchmark in test.benchmarks:
                card, gate = test.device.name if test.device else "", benchmark.comparison
                timing = gate.saved if gate and gate.saved and gate.verdict == "slower" else benchmark.timing
                saved = SavedTime(test.id, benchmark.name, card, timing, benchmark.problem)
                times[test.id, benchmark.name, card] = index, saved
                last_run[card] = index
    return [replace(saved, current=index == last_run[saved.card]) for index, saved in times.values()]


class Reference:
    """Saved times, to judge new ones by."""

    def __init__(self, times: Iterable[SavedTime], threshold: float) -> None:
        self.threshold = threshold
        self._times: dict[tuple[str, str], dict[str, SavedTime]] = {}
        for saved in times:
            self._times.setdefault((saved.test, saved.name), {})[saved.card] = saved

    def judge(self, test: str, card: str, benchmark: Benchmark) -> Comparison:
        by_card = self._times.get((test, benchmark.name), {})
        if not by_card:
            return Comparison("new")
        if card not in by_card:
            others = " and ".join(sorted(by_card))
            reason = f"saved on {others}, but this is {card}; times do not carry over between card models"
            return Comparison("not compared", reason=reason)
        saved = by_card[card]
        if saved.problem != as_saved(benchmark.problem):
            return Comparison("not compared", reason="the saved time is for another problem")
        return compare(saved.timing, benchmark.timing, self.threshold)
