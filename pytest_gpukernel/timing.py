"""The `gpu_benchmark` fixture, which also holds a test to its saved time."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

from pytest_gpukernel import options, records, results, sharing

if TYPE_CHECKING:
    from gpukernel.bench.gate import Comparison
    from gpukernel.bench.records import Benchmark
    from gpukernel.device import Device


class PerformanceRegression(AssertionError):
    """A kernel takes longer than its saved time allows."""


@pytest.fixture
def gpu_benchmark(request: pytest.FixtureRequest, _gpukernel_device: Device) -> Callable[..., Any]:
    """`gpu_benchmark(run, problem=None, inputs=None, *, baseline=None, prepare=None, compute=None, skip=())`.

    Checks a kernel on a problem, or against a reference and `inputs`, then times it; or times any callable.
    It takes all that `gpukernel.bench.benchmark` does.
    """
    from dataclasses import replace

    from gpukernel.bench.plain import to_plain
    from gpukernel.bench.running import benchmark
    from gpukernel.compiler.building import compiler_of

    item, device, reference = request.node, _gpukernel_device, results.reference(request.config)
    uses: Counter[str] = Counter()

    def named(result: Benchmark) -> Benchmark:
        """A test may time one function several times."""
        return (
            replace(result, name=f"{result.name} #{uses[result.name] + 1}") if uses[result.name] else result
        )

    def judge(result: Benchmark) -> Comparison:
        assert reference is not None
        return reference.judge(item.nodeid, device.name, named(result))

    def timed(run: Callable[..., object], problem: Any = None, inputs: Any = None, **keywords: Any) -> Any:
        __tracebackhide__ = True
        keywords.setdefault("rested", bool(reference or options.of(request.config).save))
        alone = functools.partial(sharing.exclusive, request.config)
        result: Any = benchmark(
            device, run, problem, inputs, **keywords, _judge=judge if reference else None, _alone=alone
        )
        if not result.timed:
            return result
        name, result = result.name, named(result)
        uses[name] += 1
        records.of(item)["compiler"] = compiler_of(device.info.arch.vendor)
        records.of(item).setdefault("benchmarks", []).append(to_plain(result))
        if (compared := result.comparison) and compared.verdict == "slower":
            raise PerformanceRegression(
                f"slower than saved\n{result.name} takes {result.median * 1e6:.1f} us, "
                f"{compared.change.value - 1:.1%} more than the saved {compared.saved.median * 1e6:.1f} us, "
                f"in two measurements; the threshold is {options.of(request.config).threshold:.1%}"
            )
        return result

    return timed
