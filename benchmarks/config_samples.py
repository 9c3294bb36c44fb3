"""Larger samples of tests/kernels/test_configs.py.

python -m benchmarks.config_samples compile|emulate COUNT TARGET...
"""

import functools
import os
import sys
from collections import Counter

from gpukernel import check_gemm, open_device
from gpukernel.core.workers import run_tasks
from gpukernel.stress.building import problem_for
from gpukernel_kernels import gemm
from tests.kernels.test_configs import check_compiled, expected_instruction, sample


def check_emulated(config):
    check_gemm(
        open_device("cpu", arch=config.gfx_arch), functools.partial(gemm, config=config), problem_for(config)
    )


def main(how, count, *targets):
    from benchmarks import config_samples  # so that workers can import its functions

    configs = [config for target in targets for config in sample(target, int(count))]
    check = check_compiled if how == "compile" else config_samples.check_emulated
    tally = Counter()
    for outcome in run_tasks(check, configs, workers=max(1, len(os.sched_getaffinity(0)) - 1), timeout=600):
        tally[outcome.task.gfx_arch, expected_instruction(outcome.task) or "fallback", outcome.status] += 1
        if not outcome.ok:
            print(outcome.task, outcome.error, flush=True)
    for key, number in sorted(tally.items()):
        print(*key, number)
    return any(status != "done" for *_, status in tally)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
