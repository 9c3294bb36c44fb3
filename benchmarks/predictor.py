"""How long ranking and picking take: python benchmarks/predictor.py [--live]

`--live` needs an H100 or H200. It times every candidate on the layers that hopper.py draws, whose N and K are
in no sweep, and scores the picks of `gemm`.
"""

import argparse
import itertools
import sys
import timeit
import warnings

from held_out import draw_layers

from gpukernel import Gemm, open_device
from gpukernel.check import random_operands
from gpukernel.device import open_compile_only
from gpukernel.predictor import Predictor
from gpukernel.tuning import measuring, scores
from gpukernel_kernels import candidates, choose, family, gemm
from gpukernel_models import model_dir

SIDES, WAVES = (32, 64, 128, 256), (1, 2, 4)
SPACE = {"tile_m": SIDES, "tile_n": SIDES, "tile_k": SIDES, "warp_m": WAVES, "warp_n": WAVES}
SPACE |= {"pipeline": ("compv3", "mem"), "pad_m": (0, 1), "persistent": (0, 1)}
LEADERS = 10


def least(call, number):
    return min(timeit.repeat(call, number=number, repeat=7)) / number


def ranking(name):
    configs = [dict(zip(SPACE, each, strict=True)) for each in itertools.product(*SPACE.values())]
    predictor, problem = Predictor(model_dir(name)), {"m": 128, "n": 1536, "k": 7168}
    warnings.simplefilter("ignore")
    together = least(lambda: predictor.rank_kernels(problem, configs), 1)
    singly = least(lambda: predictor.predict_tflops(problem, configs[0]), 20) * len(configs)
    print(f"{name}: {len(configs)} configs in {together * 1e3:.0f} ms, {together / singly:.3f} of one by one")
    return together <= 0.1


def picking():
    """Launches do nothing on this device, so all that is timed is ours."""
    device, problem = open_compile_only("sm_90"), Gemm(128, 1536, 7168, dtype="bf16")
    arrays, config = random_operands(device, problem), choose(problem, device)
    picked = least(lambda: gemm(problem, **arrays), 2000)
    given = least(lambda: gemm(problem, **arrays, config=config), 2000)
    print(
        f"a repeated launch takes {picked * 1e6:.1f} us with a pick, {given * 1e6:.1f} us with a given config"
    )
    return picked - given < 1e-5


def efficiencies(device, problem):
    """The speed of the member that `gemm` picks over that of the best candidate: at first, and timed again.

    The least of many noisy times is too low, which closer timing of the leaders shows.
    """
    configs = family.configs_for(problem, device)
    picked = candidates(problem, device).index(choose(problem, device))

    def seconds(places, job):
        found = measuring.measure(
            device, family, measuring.Task(problem, [configs[at] for at in places]), job
        )
        return {at: each.seconds for at, each in zip(places, found, strict=True)}

    first = seconds(range(len(configs)), measuring.Job(""))
    leaders = sorted({picked, *sorted(first, key=first.get)[:LEADERS]})
    again = seconds(leaders, measuring.Job("", budget=10 * measuring.Job.budget))
    return [min(each.values()) / each[picked] for each in (first, again)]


def live(dtype, seed):
    shapes, device = draw_layers(seed, 48), open_device()
    problems = [Gemm(*shape, dtype=dtype, scales="tensor" if dtype == "fp8" else None) for shape in shapes]
    first, again = map(scores.summary, zip(*(efficiencies(device, each) for each in problems), strict=True))
    for label, figures in (("live", first), ("with the leaders timed again", again)):
        print(
            f"{dtype}, {label}: mean {figures['mean']:.1%}, tenth percentile {figures['p10']:.1%}", flush=True
        )
    return first["mean"] >= 0.985 and first["p10"] >= 0.96


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--seed", type=int, default=0, help="of the layers")
    options = parser.parse_args()
    held = [*map(ranking, ("gemm_universal_bf16_sm90", "gemm_universal_fp8_gfx950")), picking()]
    if options.live:
        held += [live(dtype, options.seed) for dtype in ("bf16", "fp8")]
    return not all(held)


if __name__ == "__main__":
    sys.exit(main())
