"""Right kernels, and the same kernels with one realistic fault each. `benchmarks/zoo.py` scores them too."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from gpukernel import KernelCheckError, cdiv, check_gemm, gemm_cases
from gpukernel.core import dtypes

HERE = Path(__file__).parent
FAMILIES = {
    "tiled": {"layout": "rrr", "tile": (16, 16, 16)},
    "buffered": {"layout": "rrr", "tile": (32, 32, 8), "multiple_of": (1, 4, 4)},
    "tensor_core": {"layout": "rcr", "tile": (32, 32, 32)},
    "split_k": {"layout": "rrr", "tile": (16, 16, 16)},
    "persistent": {"layout": "rcr", "tile": (4, 4, 32)},
    "scaled": {"layout": "rcr", "tile": (16, 16, 128), "bias": True},
}


@dataclass(frozen=True)
class Specimen:
    """A kernel and its contract. `edits` turn its family's source into its own."""

    family: str
    dtype: str
    contract: dict = field(default_factory=dict)
    compute: str | None = None
    edits: tuple = ()
    check: str | None = None  # that must catch it
    causes: tuple = ()  # that are true of it
    ignores_stream: bool = False

    def but(self, old, new, check=None, *causes, **contract):
        return replace(
            self,
            edits=(*self.edits, (old, new)),
            check=check,
            causes=causes,
            contract=self.contract | contract,
        )

    @property
    def kills_a_card(self):
        return any("the operands" in cause or "misaligned" in cause for cause in self.causes)

    def cases(self):
        return gemm_cases(dtype=self.dtype, **FAMILIES[self.family] | self.contract)

    def source(self):
        text = (
            (HERE / f"{self.family}.cu")
            .read_text()
            .replace('#include "common.cuh"', (HERE / "common.cuh").read_text())
        )
        for old, new in self.edits:
            assert text.count(old) == 1, f"{old!r} is not in {self.family}.cu exactly once"
            text = text.replace(old, new)
        return text.replace("#pragma once", "")

    def run_on(self, device):
        sample, source = self.cases()[0], self.source()
        kinds = {"IN": sample.dtype, "OUT": sample.out_dtype, "SUM": dtypes.accumulator_of(sample.dtype)}
        defines = {
            key: dtypes.resolve(kind).cuda_type.replace("int8_t", "signed char").replace("32_t", "")
            for key, kind in kinds.items()
        }
        names = ("start", "gemm", "end") if self.family == "split_k" else ("gemm",)
        kernels = {name: device.kernel(source, name, defines=defines) for name in names}
        side = FAMILIES[self.family]["tile"][0]

        def run(p, a, b, c, stream=None, workspace=None, **scaling):
            extras = {
                "split_k": (workspace,),
                "scaled": (*map(scaling.get, ("bias", "scale_a", "scale_b")), p.scales == "block"),
            }
            arguments = (
                p.m,
                p.n,
                p.k,
                p.alpha,
                a,
                p.lda,
                b,
                p.ldb,
                p.beta,
                c,
                p.ldc,
                *extras.get(self.family, ()),
            )
            block = {"buffered": 64, "tensor_core": 128, "persistent": 32}.get(self.family, (16, 16))
            for name, kernel in kernels.items():
                depth = 3 if self.family == "split_k" and name == "gemm" else p.batch
                grid = 5 if self.family == "persistent" else (cdiv(p.n, side), cdiv(p.m, side), depth)
                kernel(*arguments, grid=grid, block=block, stream=None if self.ignores_stream else stream)

        return run

    def verdicts(self, device, seed):
        """The error of each case that fails."""
        run = self.run_on(device)
        for case in self.cases():
            try:
                check_gemm(device, run, case, compute=self.compute, seed=seed)
            except KernelCheckError as error:
                error.__cause__ = None  # whose frames hold the operands
                yield error.with_traceback(None)
