"""A contract from outside the package gets all that the engine has."""

from dataclasses import dataclass

import numpy as np
import pytest

from gpukernel import KernelCheckError
from gpukernel.check.compare import compare
from gpukernel.check.contract import Contract
from gpukernel.check.engine import check
from gpukernel.core.problem import Axis, Limits, Problem
from gpukernel.tuning import Family, measuring, sweeps

SOURCE = """__global__ void transpose(const float* x, float* y, int rows, int columns, int fault, int calls) {
  for (int at = threadIdx.x; at < rows * columns + (fault == 1); at += blockDim.x)
    y[at] = x[at % rows * columns + at / rows] + (fault == 2 && calls > 1) + (fault == 3 && at % rows > 20);
}"""


class TransposeContract(Contract):
    positional = ("x", "y")

    def declare(self):
        self.x = self.operands.add("x", (self.problem.rows, self.problem.columns), "fp32")
        self.y = self.operands.add("y", self.x.shape[::-1], "fp32", "out")

    def fill(self, seed, conditions):
        self.values = np.random.default_rng(seed).standard_normal(self.x.shape, np.float32)
        self.x.array.copy_from(self.values)

    def judge(self, seed, results):
        return compare(self.y, results["y"], self.values.T)


@dataclass(frozen=True)
class Transpose(Problem):
    __contract__, _within = TransposeContract, Limits((Axis("rows"), Axis("columns")))
    rows: int
    columns: int
    bytes_moved = property(lambda self: 8 * self.rows * self.columns)


def kernel(device, fault=0):
    transpose, calls = device.kernel(SOURCE, "transpose"), iter(range(1, 2**30))
    return lambda p, x, y, config={"fault": fault}: transpose(
        x, y, p.rows, p.columns, config["fault"], next(calls), grid=1, block=32
    )


@pytest.mark.parametrize(
    ("fault", "name", "smallest"),
    [(1, "bounds", Transpose(1, 1)), (2, "repeat", None), (3, "values", Transpose(22, 1))],
)
def test_it_gets_guards_repeats_and_shrinking(device, fault, name, smallest):
    with pytest.raises(KernelCheckError) as caught:
        check(device, kernel(device, fault), Transpose(45, 7))
    assert (caught.value.check, caught.value.smallest) == (name, smallest)


def test_it_is_checked_before_it_is_timed(device, gpu_benchmark):
    with pytest.raises(KernelCheckError):
        gpu_benchmark(kernel(device, 3), Transpose(45, 7))
    result = gpu_benchmark(kernel(device), Transpose(45, 7))
    assert not result.timed if device.emulated else result.gbps > 0


def test_it_is_tuned_and_its_sweep_is_stored(device, tmp_path):
    family, problem = Family(kernel(device), {"fault": [0, 3]}), Transpose(45, 7)
    task = measuring.Task(problem, family.configs_for(problem, device))
    found = measuring.measure(device, family, task, measuring.Job("", check_only=device.emulated))
    sweeps.append(tmp_path / "sweep", sweeps.Header("transposes", "", "", 1), found)
    right, wrong = sweeps.read_sweep(tmp_path / "sweep").measurements
    assert (right.status, wrong.status) == ("checked" if device.emulated else "timed", "wrong")
    assert right.problem.id == "Transpose(rows=45, columns=7)"
