"""Our timer beside Triton's and the profiler, and how often the gate errs. Needs a GPU, torch and Triton.

python benchmarks/timer.py [--parts triton profiler] [--trials 200] [--record samples.json]
"""

import argparse
import functools
import json
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

import torch
import triton.testing

from gpukernel import open_device
from gpukernel.bench import benchmark, time_calls
from gpukernel.bench.gate import compare

PARTS = ("triton", "unchanged", "planted", "profiler")
WARMING, ROUNDS = 3, 11  # at the power limit, each timer differs from itself by some 3% from round to round
# Its time is in proportion to `rounds`, so that a slowdown of a known size can be planted.
WORK = """__global__ void work(float* x, int rounds) {
  float value = x[blockIdx.x * blockDim.x + threadIdx.x];
  for (int i = 0; i < rounds; ++i) value = value * 0.999f + 0.001f;
  x[blockIdx.x * blockDim.x + threadIdx.x] = value;
}"""


def matmul(m, n, k):
    a, b, c = (torch.randn(each, dtype=torch.bfloat16, device="cuda") for each in ((m, k), (n, k), (m, n)))
    return functools.partial(torch.matmul, a, b.T, out=c)


def add(count):
    x = torch.randn(count, device="cuda")
    return functools.partial(torch.add, x, 1, out=torch.empty_like(x))


def walled(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def beside_triton(device):
    calls = {"matmul 4096^3": matmul(4096, 4096, 4096), "matmul 4096x7168x2048": matmul(4096, 7168, 2048)}
    calls |= {"matmul 8192^3": matmul(8192, 8192, 8192), "add 2^26": add(2**26), "add 2^28": add(2**28)}
    for name, call in calls.items():
        sides = (
            lambda call=call: benchmark(device, call).median,
            lambda call=call: triton.testing.do_bench(call, return_mode="median") / 1e3,
        )
        rounds = [[each for side in sides for each in walled(side)] for _ in range(WARMING + ROUNDS)]
        ours, our_wall, theirs, their_wall = map(statistics.median, zip(*rounds[WARMING:], strict=True))
        print(
            f"{name:<24}{ours * 1e6:8.1f} us, {ours / theirs:.3f} of do_bench's, "
            f"in {our_wall / their_wall:.2f} of its time"
        )
        yield abs(ours / theirs - 1) <= 0.03 and our_wall <= their_wall / 2


def beside_the_profiler(device):
    flush = torch.empty(2**27, dtype=torch.int8, device="cuda")
    calls = {"add 2^20": add(2**20), "add 2^21": add(2**21), "add 2^22": add(2**22)}
    calls |= {"matmul 1024^3": matmul(1024, 1024, 1024), "matmul 16x7168x2048": matmul(16, 7168, 2048)}
    for name, call in calls.items():
        ours = benchmark(device, call).median
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(50):
                flush.zero_()
                call()
            torch.cuda.synchronize()
        kernels = [
            each for each in profile.key_averages() if each.device_time_total and "Fill" not in each.key
        ]
        theirs = sum(each.device_time_total for each in kernels) / 50 / 1e6
        print(f"{name:<24}{ours * 1e6:8.2f} us, {ours / theirs:.3f} of the profiler's")
        yield abs(ours / theirs - 1) <= 0.1 or not 5e-6 <= theirs <= 2e-5


def gate(device, parts, trials, record):
    x, kernel = device.empty(2**18, "fp32"), device.kernel(WORK, "work")

    def work(rounds):
        return kernel.bind(x, rounds, grid=2**10, block=256)

    unchanged = [matmul(4096, 4096, 4096), matmul(128, 1536, 7168), add(2**24), work(2000)]
    # Each pair has 5% more work in the second: more rounds, more elements, or a longer K.
    planted = [
        (work(20000), work(21000)),
        (add(20 * 2**21), add(21 * 2**21)),
        (matmul(4224, 4096, 5120), matmul(4224, 4096, 5376)),
    ]
    recorded = {}
    for name, pairs, count in (
        ("unchanged", [(each, each) for each in unchanged], trials),
        ("planted", planted, trials // 2),
    ):
        if name not in parts:
            continue
        verdicts = Counter()
        for trial in range(count):
            before, after = pairs[trial % len(pairs)]
            (saved,) = time_calls(device, [before], rested=True)
            result = benchmark(
                device, after, rested=True, _judge=lambda now, saved=saved: compare(saved, now.timing)
            )
            verdicts[trial % len(pairs), result.comparison.verdict] += 1
            if trial < 4 * len(pairs):
                samples = [
                    {"clock": round(each.clock), "ns": [round(t * 1e9) for t in each.samples[:60]]}
                    for each in (saved, result.timing)
                ]
                recorded.setdefault(name, []).append(samples)
        slower = sum(found for (_, verdict), found in verdicts.items() if verdict == "slower")
        print(f"{name}: {slower} of {count} slower; by kernel: {dict(sorted(verdicts.items()))}")
        yield slower <= count / 200 if name == "unchanged" else slower >= 0.95 * count
        if record:
            record.write_text(json.dumps({"card": device.name, **recorded}, separators=(",", ":")) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--record", type=Path, help="keep some samples, for the tests of the statistics")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options, device = parser.parse_args(), open_device("cuda")
    print(device.name)
    held = [*beside_triton(device)] if "triton" in options.parts else []
    held += gate(device, options.parts, options.trials, options.record)
    held += beside_the_profiler(device) if "profiler" in options.parts else []
    return not all(held)


if __name__ == "__main__":
    sys.exit(main())
