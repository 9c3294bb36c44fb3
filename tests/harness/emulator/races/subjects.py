"""Right kernels that synchronise in many ways. Each subject is a check that takes `device` and `skip`."""

import functools
import runpy
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from gpukernel import Attention, Gemm, cdiv, check_attention, check_gemm, check_kernel
from gpukernel_kernels import gemm
from gpukernel_kernels.hopper.member import Member
from tests.zoo.specimens import RIGHT

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[3] / "examples"


def zoo(name, device, skip):
    specimen = RIGHT[name]
    run = specimen.run_on(device)
    problem = specimen.cases()[0]._within.case((70, 72, 136))
    check_gemm(device, run, problem, compute=specimen.compute, skip=skip, seed=0)


def ours(problem, member, device, skip):
    run = functools.partial(gemm, config=member.config(problem) if member else None)
    check_gemm(device, run, problem, skip=skip, seed=0)


def cub(which, count, device, skip):
    reference = (lambda x: x.sum(keepdims=True), np.cumsum, np.sort)[which]
    launch = device.function(HERE / "cub.cu", "run_cub")
    inputs = [np.random.default_rng(0).integers(0, 2**14, count, np.int32)]
    options = {"out_dtype": np.int32, "vary": False, "skip": skip, "seed": 0}
    check_kernel(device, lambda x, y: launch(which, x, y, count), reference, inputs, **options)


def cutlass(device, skip):
    source = Path(find_spec("cutlass_library").origin).with_name("source")
    options = {"include_dirs": [source / "include", source / "tools/util/include"], "flags": ["-DNDEBUG"]}
    launch = device.function(EXAMPLES / "cutlass" / "hopper_gemm.cu", "hopper_gemm", **options)

    def run(p, a, b, c):
        launch(p.m, p.n, p.k, p.alpha, a, p.lda, b, p.ldb, p.beta, c, p.ldc)

    check_gemm(device, run, Gemm(1100, 264, 520, dtype="bf16", alpha=2, beta=-1), skip=skip, seed=0)


def triton_matmul(device, skip):
    kernel = runpy.run_path(str(EXAMPLES / "frameworks" / "triton_gemm.py"))["gemm"]

    def run(p, *operands):
        kernel[cdiv(p.m, 64), cdiv(p.n, 64)](*operands, p.m, p.n, p.k, p.lda, p.ldb, p.ldc, tile=64)

    check_gemm(device, run, Gemm(100, 72, 330, dtype="bf16"), skip=skip, seed=0)


def triton_rows(name, device, skip):
    from tests.harness.emulator.races import triton_rows

    def reference(x):
        if name == "softmax":
            return np.exp(x) / np.exp(x).sum(1, keepdims=True)
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)

    def run(x, y):
        getattr(triton_rows, name)[(2,)](x, y, 12, 1008, block=1024)

    inputs = [np.random.default_rng(0).standard_normal((12, 1008), np.float32)]
    check_kernel(device, run, reference, inputs, vary=False, skip=skip, seed=0)


def triton_attention(device, skip):
    from tests.harness.contracts.triton_attention import attention

    check_attention(device, attention, Attention(1, 1, 70, 330, 64), skip=skip, seed=0)


bind = functools.partial
# With the card that each is built for.
SUBJECTS = {
    **{
        f"zoo {name}": ("sm_80", bind(zoo, name))
        for name in ("sgemm", "buffered_vector_loads", "wmma_fp16", "wmma_int8", "persistent_shuffles")
    },
    "general bf16": ("sm_80", bind(ours, Gemm(130, 136, 520, dtype="bf16"), None)),
    "general fp32": ("sm_80", bind(ours, Gemm(130, 136, 200), None)),
    "hopper": ("sm_90", bind(ours, Gemm(600, 264, 2200, dtype="bf16"), Member(128, 64, 64, 2, cluster_x=2))),
    "hopper split": ("sm_90", bind(ours, Gemm(70, 72, 4200, dtype="bf16"), Member(64, 64, 64, 1, split_k=2))),
    "hopper stream-K": (
        "sm_90",
        bind(ours, Gemm(128, 64, 2000, dtype="fp64"), Member(64, 64, 64, 1, stream_k=True)),
    ),
    "CUB reduce": ("sm_80", bind(cub, 0, 60_000)),
    "CUB scan": ("sm_80", bind(cub, 1, 60_000)),
    "CUB sort": ("sm_80", bind(cub, 2, 20_000)),
    "CUTLASS": ("sm_90", cutlass),
    **{f"Triton matmul {arch}": (arch, triton_matmul) for arch in ("sm_80", "sm_90")},
    **{f"Triton {name}": ("sm_80", bind(triton_rows, name)) for name in ("softmax", "layer_norm")},
    **{f"Triton attention {arch}": (arch, triton_attention) for arch in ("sm_80", "sm_90")},
}
