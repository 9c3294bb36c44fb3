"""`python -m benchmarks.races [-v] [--match TEXT]`: which mutants are caught. Needs Triton, nvcc and CUTLASS.

Each synchronising instruction that a subject executes is deleted or weakened in turn. The mutant is checked
with `race`, and then with its output alone. `racecheck.py` gives compute-sanitizer the same on a card.
"""

import argparse
import collections
import contextlib
import multiprocessing
import os
import sys

import triton  # noqa: F401  (once, and not in each process)

from benchmarks.races import silent
from benchmarks.races.mutants import loading, mutants_of
from gpukernel import KernelCheckError, open_device
from gpukernel.core.errors import DeviceFault
from tests.harness.emulator.races.subjects import SUBJECTS

COLUMNS = ("mutants", "a race is named", "caught otherwise", *silent.KINDS, "by the output alone")


def fresh(work, *arguments):
    """In a process of its own, as devices keep what they have loaded. None if it hangs or dies."""
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        contextlib.suppress(multiprocessing.TimeoutError),
    ):
        return pool.apply_async(work, [arguments]).get(300 if work is sites else 20)


def sites(task):
    (arch, check), images = SUBJECTS[task[0]], {}
    with loading(images.setdefault):
        check(open_device("cpu", arch=arch), ())
    return [each for symbol, image in images.items() for each in mutants_of(symbol, image)]


def verdict(task):
    name, mutant, skip = task
    arch, check = SUBJECTS[name]
    with loading(lambda symbol, image: mutant.of(image) if symbol == mutant.symbol else image):
        try:
            check(open_device("cpu", arch=arch), skip)
        except KernelCheckError as error:
            return error.check
        except DeviceFault:
            return "fault"
    return "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every mutant")
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # or Triton warns in every process
    options, total = parser.parse_args(), collections.Counter()
    print(f"| Kernel | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for name in (each for each in SUBJECTS if options.match in each):
        counts, reasons = collections.Counter(), silent.Reasons(name)
        for mutant in fresh(sites, name):
            if fresh(verdict, name, mutant._replace(new=b"trap;"), ("race",)) == "passed":
                continue  # it is never executed
            watched, alone = (fresh(verdict, name, mutant, skip) for skip in ((), ("race",)))
            kind = COLUMNS[1] if watched == "race" else COLUMNS[2]
            kind, reason = reasons.take(mutant) if watched == "passed" else (kind, watched)
            counts.update(["mutants", kind, *[COLUMNS[-1]] * (alone != "passed")])
            if options.verbose:
                print(f"  {name}, byte {mutant.start}: {mutant}\n    {kind}: {reason}", flush=True)
        print(f"| {name} | {' | '.join(str(counts[each]) for each in COLUMNS)} |", flush=True)
        total += counts
    print(f"| all | {' | '.join(str(total[each]) for each in COLUMNS)} |")
    return total[silent.UNEXPLAINED] > 0


if __name__ == "__main__":
    sys.exit(main())
