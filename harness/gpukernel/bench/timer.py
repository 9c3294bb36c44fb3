"""Times calls on a GPU: interleaved, with cold caches, and without the host's launch overhead."""

from __future__ import annotations

import contextlib
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpukernel.bench.instruments import Instruments, instruments_of
from gpukernel.bench.statistics import Timing, median_interval
from gpukernel.core.errors import Unsupported
from gpukernel.device.foreign import stream_handle

if TYPE_CHECKING:
    from gpukernel.device import Device

Call = Callable[[], object]

DEFAULT_BUDGET = 0.04  # seconds for each call
_BATCH_ON_HOST = 0.002  # seconds of queueing; more could fill the driver's queue behind the hold
_BATCH_ON_DEVICE = 0.004
# At its power limit a card turns each pause into a higher clock rate, so long work gets few pauses.
_SUSTAINED_BATCH = 0.035
_WARM_UP = 0.018  # an H200 lowers its clock rate 20 to 50 ms after the load begins
_LONG = 1e-4  # seconds; shorter kernels leave the card below that limit, between the flushes
_FLUSH_SECONDS = 6e-5  # roughly
_HOLD_DEADLINE = 0.01
_STEADY_SAMPLES = 15  # fewer can agree by chance
_HOST_TRIES = 4
_PROBES = 3  # another process's turn on the card may fall into one, and would read as a slow clock
_REST = 3  # times the work
_GATE_PRECISION, _GATE_PATIENCE = 0.005, 4
_SHORTEST = 1e-7


@dataclass
class _Subject:
    call: Call
    samples: list[float] = field(default_factory=list)
    clocks: list[float] = field(default_factory=list)
    host_seconds: float = 0.0
    device_seconds: float = 0.0
    synchronous: bool = False


def time_calls(
    device: Device,
    calls: Sequence[Call],
    *,
    budget: float = DEFAULT_BUDGET,
    precision: float = 0.002,
    min_samples: int = 5,
    cold: bool = True,
    rested: bool = False,
    stream: object = None,
) -> list[Timing]:
    """Time the device's work for each of `calls`, in turns. Nothing is checked.

    Each is sampled until its median is known within `precision`, or for `budget` seconds. With `rested`,
    pauses keep the card from its power limit, which makes times from different runs comparable, and a
    time that is not yet known within 0.5% gets up to four times the budget.
    """
    if device.info.mode != "hardware":
        raise Unsupported(f"times are taken only on a real GPU, and {device.name} is {device.info.mode}")
    subjects = [_Subject(call) for call in calls]
    sampler = _Sampler(instruments_of(device), stream_handle(stream), cold)
    for subject in subjects:
        sampler.warm_up(subject)
    if rested:
        sampler.instruments.rest()
    settling = 0.0 if rested else sampler.load(subjects, min(_WARM_UP, budget * len(subjects) / 2))
    spent, active = 0.0, subjects
    while active:
        start = time.perf_counter()
        longest = _BATCH_ON_DEVICE if rested else min(_SUSTAINED_BATCH, budget * len(active)) - settling
        sampler.batch(active, longest)
        spent += (lasted := time.perf_counter() - start)
        settling = 0.0
        if rested:
            time.sleep(_REST * lasted)
        if all(_steady(each, precision, min_samples) for each in active):
            break
        is_vague = rested and not all(_steady(each, _GATE_PRECISION, min_samples) for each in active)
        allowed = budget * (_GATE_PATIENCE if is_vague else 1)
        late = spent + lasted / 2 > allowed * len(subjects)
        active = [
            each
            for each in active
            if len(each.samples) < min_samples or not (late or sum(each.samples) > allowed)
        ]
    full_clock = sampler.instruments.full_clock
    return [
        Timing.of(
            each.samples,
            clock=statistics.median(each.clocks),
            full_clock=full_clock,
            synchronous=each.synchronous,
        )
        for each in subjects
    ]


def _steady(subject: _Subject, precision: float, min_samples: int) -> bool:
    enough = len(subject.samples) >= max(min_samples, _STEADY_SAMPLES)
    return enough and median_interval(subject.samples).spread <= precision


class _Sampler:
    def __init__(self, instruments: Instruments, stream: int, cold: bool) -> None:
        self.instruments, self.stream, self.cold = instruments, stream, cold
        self._random = random.Random(0)

    def warm_up(self, subject: _Subject) -> None:
        subject.call()
        if self.cold:
            self.instruments.flush(self.stream)
        self.instruments.collect()
        subject.host_seconds = self._queue_once(subject)
        subject.synchronous = subject.host_seconds > 0.9 * _HOLD_DEADLINE
        subject.device_seconds = self.instruments.collect()[0]
        if not subject.synchronous and _LONG < subject.device_seconds <= subject.host_seconds:
            # A call after a wait takes the host longer than one in a loop does.
            subject.host_seconds = min(self._queue_once(subject) for _ in range(_HOST_TRIES))
            self.instruments.collect()

    def _queue_once(self, subject: _Subject) -> float:
        """Returns the host's time."""
        with self.instruments.held(self.stream, _HOLD_DEADLINE):
            start = time.perf_counter()
            self._queue(subject)
            return time.perf_counter() - start

    def load(self, subjects: list[_Subject], seconds: float) -> float:
        """Bring the card to the clock rate that it keeps under long work. Returns the time spent settling.

        The calls run back to back for about `seconds`, and then as long again between flushes.
        """
        if not self._is_long(subjects):
            return 0.0
        work = sum(each.device_seconds for each in subjects)
        for subject in subjects * int(seconds / work):
            subject.call()
        round_seconds = work + _FLUSH_SECONDS * len(subjects)
        rounds = int(seconds / round_seconds)
        for subject in subjects * rounds:
            self.instruments.flush(self.stream)
            subject.call()
        return rounds * round_seconds

    def batch(self, subjects: list[_Subject], long_batch: float) -> None:
        round_seconds = sum(each.device_seconds + _FLUSH_SECONDS * self.cold for each in subjects)
        deadline = _HOLD_DEADLINE + 2 * sum(each.host_seconds for each in subjects)
        is_long = self._is_long(subjects)
        unheld = is_long or any(each.synchronous for each in subjects)
        queued: list[_Subject] = []
        start, rounds = time.perf_counter(), 0
        with contextlib.nullcontext() if unheld else self.instruments.held(self.stream, deadline):
            if is_long:
                self.instruments.flush(self.stream)  # a head start
            while not rounds or (
                (is_long or time.perf_counter() - start < _BATCH_ON_HOST)
                and rounds * round_seconds < (long_batch if is_long else _BATCH_ON_DEVICE)
            ):
                for subject in self._order(subjects):
                    self._queue(subject)
                    queued.append(subject)
                rounds += 1
            for _ in range(_PROBES):
                self.instruments.probe(self.stream)
        spans = self.instruments.collect()
        clock = self.instruments.clock(min(spans[-_PROBES:]))
        for subject, seconds in zip(queued, spans[:-_PROBES], strict=True):
            subject.samples.append(max(seconds - self.instruments.overhead, _SHORTEST))
            subject.clocks.append(clock)

    def _is_long(self, subjects: list[_Subject]) -> bool:
        """Such work keeps ahead of the host, and a hold would give the card rests that real loops lack."""
        return self.cold and all(each.device_seconds > max(each.host_seconds, _LONG) for each in subjects)

    def _order(self, subjects: list[_Subject]) -> list[_Subject]:
        """A kernel that follows itself finds its code cached, so all must do that equally often."""
        return self._random.sample(subjects, len(subjects))

    def _queue(self, subject: _Subject) -> None:
        if self.cold:
            self.instruments.flush(self.stream)
        self.instruments.span(subject.call, self.stream)
