import json
from pathlib import Path

import numpy as np
import pytest

from gpukernel.bench import Timing, ratio
from gpukernel.bench.gate import compare
from gpukernel.bench.statistics import median_interval


def recorded_verdicts(kind, least_ns=0):
    """Pairs of measurements from `benchmarks/timer.py --record`, each drawn again 50 times."""
    pairs, random = (
        json.loads(Path(__file__).with_name("recorded.json").read_text())[kind],
        np.random.default_rng(0),
    )

    def drawn(side):
        return Timing.of(random.choice(side["ns"], len(side["ns"])) / 1e9, clock=side["clock"])

    pairs = [pair for pair in pairs if min(pair[0]["ns"]) >= least_ns]
    return [compare(*map(drawn, pair)).verdict for pair in pairs for _ in range(50)]


def test_recorded_samples_of_unchanged_kernels_are_not_slower():
    verdicts = recorded_verdicts("unchanged")
    assert verdicts.count("slower") <= len(verdicts) / 200
    # Only 60 samples of each are kept, and a short kernel needs hundreds to be called the same.
    assert set(recorded_verdicts("unchanged", least_ns=100_000)) == {"same"}


def test_recorded_samples_with_five_percent_more_work_are_slower():
    verdicts = recorded_verdicts("planted")
    assert verdicts.count("slower") >= 0.95 * len(verdicts)
    assert "faster" not in verdicts


@pytest.mark.parametrize("count", [8, 15, 100])
def test_the_interval_holds_the_median_of_skewed_noise(count):
    intervals = list(map(median_interval, np.random.default_rng(0).lognormal(0, 1, (2000, count))))
    assert 0.94 <= np.mean([each.low <= 1 <= each.high for each in intervals]) < 0.998


def test_a_ratio_cancels_drift():
    drift = np.linspace(1, 2, 30)
    found = ratio(Timing.of(1.1 * drift), Timing.of(drift))
    assert (found.low, found.high) == pytest.approx((1.1, 1.1))


def test_a_lower_clock_or_a_wide_interval_leaves_it_undecided():
    saved = Timing(1, 1, 1, clock=2e9)
    assert compare(saved, Timing(1.1, 1.1, 1.1, clock=2e9)).verdict == "slower"
    assert "1800 MHz, against 2000" in compare(saved, Timing(1.1, 1.1, 1.1, clock=1.8e9)).reason
    assert compare(saved, Timing(1.1, 1.0, 1.2, clock=2e9)).verdict == "undecided"


def test_half_a_microsecond_between_processes_decides_nothing():
    quick, slow = Timing(9.61e-6, 9.58e-6, 9.64e-6), Timing(10.19e-6, 10.15e-6, 10.23e-6)
    assert compare(quick, slow).verdict == compare(slow, quick).verdict == "undecided"
    assert compare(quick, Timing(11e-6, 11e-6, 11e-6)).verdict == "slower"
