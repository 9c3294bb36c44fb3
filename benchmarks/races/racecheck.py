"""`python -m benchmarks.races.racecheck`: compute-sanitizer on the zoo's mutants. Needs a card.

The other subjects are left out, as a mutant of a pipelined kernel may never end.
"""

import argparse
import concurrent.futures
import contextlib
import re
import subprocess
import sys
from dataclasses import replace
from unittest import mock

from benchmarks.races.mutants import loading, mutants_of
from gpukernel import KernelCheckError, open_device
from gpukernel.device.backends.cuda import CudaBackend
from tests.harness.emulator.races.subjects import SUBJECTS


def mutants(name):
    """Each as its symbol and its PTX, after the kernel as it is."""
    (arch, check), images = SUBJECTS[name], {}
    with loading(images.setdefault):
        check(open_device("cpu", arch=arch), ())
    [(symbol, image)] = (each for each in images.items() if "gemm" in each[0])
    return [(symbol, image), *((symbol, each.of(image)) for each in mutants_of(symbol, image))]


def run_on_the_card(name, symbol, ptx):
    load = CudaBackend.load_kernel

    def changed(backend, binary):
        return load(backend, replace(binary, image=ptx + b"\0") if binary.symbol == symbol else binary)

    with mock.patch.object(CudaBackend, "load_kernel", changed), contextlib.suppress(KernelCheckError):
        SUBJECTS[name][1](open_device("cuda"), ())


def is_reported(name, symbol, ptx):
    tool = ["compute-sanitizer", "--tool=racecheck", f"--kernel-name=kns={symbol}"]
    command = [*tool, sys.executable, "-m", __spec__.name, "--one", name, symbol]
    said = subprocess.run(command, input=ptx, stdout=subprocess.PIPE, check=True).stdout
    return int(re.search(rb"RACECHECK SUMMARY: (\d+)", said)[1]) > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    if one := parser.parse_args().one:
        run_on_the_card(*one, sys.stdin.buffer.read())
        return
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        subjects = {
            name: [pool.submit(is_reported, name, *each) for each in mutants(name)]
            for name in SUBJECTS
            if name.startswith("zoo")
        }
        for name, (right, *others) in subjects.items():
            found = sum(each.result() for each in others)
            print(f"{name}: {found} of {len(others)} mutants{'; the right kernel too' * right.result()}")


if __name__ == "__main__":
    main()
