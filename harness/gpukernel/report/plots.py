"""The page's charts, drawn by Matplotlib as SVG."""

from __future__ import annotations

import io
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpukernel.bench.records import Benchmark
from gpukernel.bench.results import Run
from gpukernel.report import tables

_OURS, _THEIRS, _FAINT = "#2166ac", "#e08214", "#b0b7bf"
_MOST_BARS, _MOST_LINES, _MOST_VECTOR_POINTS = 32, 30, 500
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ec",
    "legend.frameon": False,
    "svg.hashsalt": "gpukernel",
    "text.parse_math": False,  # a test's name may have dollar signs
    "axes.formatter.min_exponent": 6,
}


def charts(runs: Sequence[Run]) -> Iterator[tuple[str, bytes]]:
    """Titles and images. Each card has its own, as times do not carry over."""
    by_card = defaultdict(list)
    for test, benchmark in tables.timed(runs[-1]):
        by_card[test.device.name if test.device else ""].append((tables.label(test, benchmark), benchmark))
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        for card, rows in by_card.items():
            rated = [(label, each) for label, each in rows if each.tflops]
            if rated:
                yield f"Throughput by shape on {card}", _throughput(rated)
            if placed := [each for _, each in rated if each.bytes_moved and each.roofline]:
                yield f"Roofline of {card}", _roofline(placed)
            if trend := _trend(runs, card):
                yield f"Speed over saved runs on {card}", trend


def _axes(height: float = 3.8) -> Axes:
    axes = Figure(figsize=(6.2, height), layout="constrained").subplots()
    axes.grid(True)
    return axes


def _svg(axes: Axes) -> bytes:
    image = io.BytesIO()
    axes.figure.savefig(image, format="svg", dpi=160, metadata={"Date": None})  # type: ignore[union-attr]
    return image.getvalue()


def _logarithmic(axes: Axes, *which: str) -> None:
    for name in which:
        getattr(axes, f"set_{name}scale")("log")
        getattr(axes, f"{name}axis").set_major_formatter(lambda value, _: f"{value:g}")
        getattr(axes, f"{name}axis").set_minor_formatter(lambda *_: "")


def _throughput(rows: list[tuple[str, Benchmark]]) -> bytes:
    rows = sorted(rows, key=lambda row: row[1].flops or 0)
    work = [each.flops or 0 for _, each in rows]
    ours = [each.tflops or 0 for _, each in rows]
    theirs = [
        flops / each.baseline.timing.median / 1e12 if each.baseline else float("nan")
        for flops, (_, each) in zip(work, rows, strict=True)
    ]
    rival = next((each.baseline.name for _, each in rows if each.baseline), None)
    axes = _axes(max(3.8, 0.8 + 0.2 * len(rows)) if len(rows) <= _MOST_BARS else 3.8)
    if len(rows) <= _MOST_BARS:
        axes.barh(
            [place - 0.2 * bool(rival) for place in range(len(rows))],
            ours,
            0.4,
            color=_OURS,
            label="under test",
        )
        if rival:
            axes.barh(
                [place + 0.2 for place in range(len(rows))], theirs, 0.4, color=_THEIRS, label=rival[:40]
            )
        names = [(each.problem.id if each.problem else label)[:44] for label, each in rows]
        axes.set_yticks(range(len(rows)), names)
        axes.invert_yaxis()
        axes.set_xlabel("TFLOP/s")
    else:
        for rates, colour, name in ((theirs, _THEIRS, rival), (ours, _OURS, "under test")):
            if name:
                many = len(rows) > _MOST_VECTOR_POINTS
                axes.scatter(
                    [each / 1e9 for each in work],
                    rates,
                    s=9,
                    color=colour,
                    label=name[:40],
                    alpha=0.7,
                    rasterized=many,
                )
        _logarithmic(axes, "x")
        axes.set(xlabel="size of the problem, GFLOP", ylabel="TFLOP/s")
    axes.legend()
    return _svg(axes)


def _roofline(placed: list[Benchmark]) -> bytes:
    axes, groups = _axes(), defaultdict(list)
    for each in placed:
        groups[each.roofline and each.roofline.arithmetic].append(each)
    intensities = [(each.flops or 0) / (each.bytes_moved or 1) for each in placed]
    left, right = min(intensities) / 2, max(intensities) * 2
    for arithmetic, group in groups.items():
        points = [((each.flops or 0) / (each.bytes_moved or 1), each.tflops or 0) for each in group]
        many = len(placed) > _MOST_VECTOR_POINTS
        (dots,) = axes.plot(
            *zip(*points, strict=True), "o", markersize=4, alpha=0.7, label=arithmetic, rasterized=many
        )
        if roof := group[0].roofline:
            corner = min(max(roof.peak / roof.bandwidth, left), right) if roof.peak else right
            heights = [
                min(roof.bandwidth * each, roof.peak or float("inf")) / 1e12 for each in (left, corner, right)
            ]
            axes.plot((left, corner, right), heights, color=dots.get_color(), linewidth=1)
    _logarithmic(axes, "x", "y")
    axes.set(xlabel="operations per byte", ylabel="TFLOP/s")
    if any(groups):
        axes.legend()
    return _svg(axes)


def _trend(runs: Sequence[Run], card: str) -> bytes | None:
    """Each benchmark's speed as a multiple of its first."""
    series: defaultdict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for index, run in enumerate(runs):
        for test, benchmark in tables.timed(run):
            if test.device and test.device.name == card:
                series[test.id, benchmark.name][index] = benchmark.median
    speeds = [
        {index: next(iter(times.values())) / time for index, time in times.items()}
        for times in series.values()
        if len(times) > 1
    ]
    if not speeds:
        return None
    axes, places = _axes(), sorted({index for each in speeds for index in each})
    changed_most = sorted(speeds, key=lambda each: -abs(each[max(each)] - 1))[:_MOST_LINES]
    for rank, each in enumerate(changed_most):
        axes.plot(
            list(each),
            list(each.values()),
            color=_FAINT,
            linewidth=0.7,
            label=None if rank else "single tests",
        )
    means = [statistics.geometric_mean(each[index] for each in speeds if index in each) for index in places]
    axes.plot(places, means, "o-", color=_OURS, label="geometric mean")
    ticks = places[:: -(-len(places) // 8)]
    axes.set_xticks(ticks, [f"{runs[index].time:%m-%d %H:%M}\n{runs[index].commit[:7]}" for index in ticks])
    axes.set_ylabel("speed against the first run")
    axes.legend()
    return _svg(axes)
