"""Our kernels through `check_gemm`."""

import functools

import numpy as np
import pytest

from gpukernel import Gemm, check_gemm, gemm_cases, open_device
from gpukernel.configs import validate_kernel_config
from gpukernel.core import journal
from gpukernel.device import open_compile_only
from gpukernel_kernels import candidates, gemm, hopper, kernel_for, plain_gemm
from gpukernel_kernels.hopper import scratch
from gpukernel_kernels.hopper.member import Member, tile_k
from gpukernel_kernels.hopper.tail import plan_tail

DTYPES = ["fp32", "fp16", "bf16", "fp8", "int8"]
LAYOUTS = ["rcr", "rrr", "crr", "ccr"]


def some(cases, device, step):
    """All of them on a card."""
    return cases[step // 2 :: step] if device.emulated else cases


@pytest.mark.parametrize(("dtype", "layout"), [*zip(DTYPES, [*LAYOUTS, "rcc"], strict=True), ("fp64", "ccc")])
@pytest.mark.parametrize("run", [plain_gemm, gemm], ids=["plain", "tiled"])
def test_every_kind_of_case(device, run, dtype, layout):
    switches = dict.fromkeys(("zero_sizes", "misaligned", "stream", "nonfinite"), True)
    for problem in some(gemm_cases(dtype=dtype, layout=layout, tile=(16, 32, 64), **switches), device, 3):
        check_gemm(device, run, problem)


@pytest.mark.parametrize("scales", ["tensor", "row", "block"])
def test_scales_bias_and_batches(device, scales):
    check_gemm(device, gemm, Gemm(37, 150, 300, dtype="fp8", scales=scales, bias=True, batch=2, beta=1))


def test_offsets_past_32_bits(device):
    huge = [
        each
        for each in gemm_cases(dtype="bf16", layout="rcr", multiple_of=8, huge=True)
        if each.lda + each.ldb + each.ldc > 2**20
    ]
    assert len(huge) == 6
    for problem in huge:
        check_gemm(device, gemm, problem)


@pytest.fixture
def sm_90(device):
    return device if device.arch == "sm_90" else open_device("cpu", arch="sm_90")


@pytest.mark.parametrize(
    "problem",
    [
        Gemm(200, 328, 200, dtype="bf16"),
        Gemm(5, 264, 1096, dtype="fp16", layout="rrr", beta=2, bias=True),
        Gemm(136, 72, 136, dtype="bf16", out_dtype="fp32", layout="ccc", batch=2, alpha=-1),
        Gemm(130, 272, 400, dtype="fp8", scales="block"),
        Gemm(24, 200, 528, dtype="bf8", scales="row", bias=True, stream=True),
    ],
)
def test_the_hopper_family(sm_90, problem):
    configs = candidates(problem, sm_90)
    assert all(each.pipeline == "wgmma" and validate_kernel_config(each).is_valid for each in configs)
    for config in configs[:: 13 if sm_90.emulated else 4]:
        check_gemm(
            sm_90,
            lambda *operands, config=config, **extras: gemm(*operands, config=config, **extras),
            problem,
        )


@pytest.mark.parametrize(
    ("problem", "member", "compute"),
    [
        (Gemm(70, 72, 272, dtype="int8"), Member(64, 48, 48, 1), None),
        (
            Gemm(80, 48, 272, dtype="int8", layout="crr", alpha=2, beta=3, bias=True),
            Member(64, 24, 24, 1, split_k=2),
            None,
        ),
        (Gemm(70, 72, 100), Member(64, 64, 64, 1, swapped=True), "tf32"),
        (Gemm(130, 72, 100, bias=True, beta=2), Member(128, 64, 64, 2), None),
        (Gemm(70, 70, 50, dtype="fp64", layout="crc", batch=2), Member(64, 64, 64, 1, True, split_k=3), None),
        (Gemm(100, 72, 328, dtype="bf16"), Member(64, 64, 64, 1, cluster_x=2, split_k=2), None),
        (Gemm(40, 250, 800, dtype="fp8", scales="tensor"), Member(64, 40, 40, 1, True, cluster_x=4), None),
        (
            Gemm(180, 136, 328, dtype="bf16", layout="ccr"),
            Member(192, 40, 40, 3, cluster_y=4, stages=2),
            None,
        ),
    ],
)
def test_hopper_in_every_arithmetic(sm_90, problem, member, compute):
    run = functools.partial(gemm, config=member.config(problem), compute=compute)
    check_gemm(sm_90, run, problem, compute=compute)


@pytest.mark.parametrize(
    ("dtype", "scales", "member"),
    [("bf16", None, Member(64, 32, 32, 1)), ("fp8", "block", Member(64, 32, 32, 1, True, cluster_y=2))],
)
@pytest.mark.parametrize(("waves", "shares"), [(0.25, 4), (0.75, 1), (1.5, 2)])
def test_the_whole_card_shares_a_partial_wave(sm_90, dtype, scales, member, waves, shares):
    member = member._replace(stream_k=True)
    clusters = sm_90.info.multiprocessors // member.cluster
    sizes = (61, int(waves * clusters) * 32 * member.cluster - 8)[:: -1 if member.swapped else 1]
    problem = Gemm(*sizes, 64 * tile_k(Gemm(1, 1, 1, dtype=dtype)) - 16, dtype=dtype, scales=scales)
    plan = plan_tail(member, problem, clusters, fast=False)
    assert plan.shares + (plan.helped_steps > 0) >= max(shares - 1, 2)
    check_gemm(sm_90, functools.partial(gemm, config=member.config(problem)), problem)


def test_a_held_tile_goes_to_its_own_place(sm_90):
    """The PTX of this member was right, and ptxas built it wrongly, so only a card can fail it."""
    problem = Gemm(10, 48 * (sm_90.info.multiprocessors + 18), 256, dtype="fp8", scales="tensor")
    check_gemm(sm_90, functools.partial(gemm, config=Member(64, 48, 48, 1).config(problem)), problem)


def test_a_card_that_holds_fewer_clusters_than_expected(sm_90, monkeypatch):
    monkeypatch.setattr(type(sm_90.driver), "resident_blocks", lambda *_: 2)
    problem = Gemm(128, 128, 1000, dtype="bf16")
    run = functools.partial(gemm, config=Member(64, 64, 64, 1, cluster_x=2).config(problem))
    check_gemm(sm_90, run, problem)


@pytest.mark.parametrize("k", [8192, 8191], ids=["partial sums", "copied operands"])
def test_a_cuda_graph_may_be_the_first_to_need_scratch_memory(device, k):
    if device.info.mode != "hardware" or device.arch != "sm_90":
        pytest.skip("needs an H100 or H200")
    torch = pytest.importorskip("torch")
    problem = Gemm(128, 4096, k, dtype="bf16", out_dtype="fp32")
    run = functools.partial(gemm, problem, config=Member(128, 64, 64, 2, stream_k=True).config(problem))
    a, b = (torch.ones(rows, k, dtype=torch.bfloat16, device="cuda") for rows in (128, 4096))
    c, graph = torch.zeros(128, 4096, device="cuda"), torch.cuda.CUDAGraph()
    run(a, b.T, c)
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        run(a, b.T, c, stream=torch.cuda.current_stream())
    for value in (2, 3):
        a.fill_(value)
        graph.replay()
        assert c.unique().tolist() == [value * k]


def test_tf32_is_used_only_where_it_is_allowed():
    device, problem = open_compile_only("sm_90"), Gemm(256, 256, 256)
    config = Member(64, 64, 64, 1).config(problem)
    assert "tf32" not in kernel_for(problem, device, config).assembly
    assert "tf32" in hopper.kernel_for(problem, device, config, fast=True).assembly


@pytest.mark.parametrize("dtype", ["bf16", "fp8"])
def test_unaligned_operands_are_copied_for_hopper(sm_90, dtype):
    problem, entries = Gemm(63, 63, 4229, dtype=dtype, misaligned=True, stream=dtype == "bf16"), []
    with journal.listening(entries.append):
        check_gemm(sm_90, gemm, problem)
    launches = [each for each in entries if isinstance(each, journal.Launching) and not each.internal]
    assert [each.name for each in launches[:2]] == ["realign", "hopper_gemm"]


def test_each_stream_copies_into_its_own_scratch_memory(sm_90):
    problem = Gemm(64, 64, 64, layout="rrr")
    run = functools.partial(gemm, problem, config=Member(64, 64, 64, 1).config(problem))
    ones, streams = sm_90.array(np.ones((64, 64), np.float32)), [sm_90.stream(), sm_90.stream()]
    inputs = [sm_90.array(np.full((64, 64), value, np.float32)) for value in (1, 2)]
    outputs = [sm_90.empty((64, 64), "fp32") for _ in streams]
    sm_90.synchronize()
    for b, c, stream in zip(inputs, outputs, streams, strict=True):
        run(ones, b, c, stream=stream)
    sm_90.synchronize()
    assert [np.unique(c.numpy()).tolist() for c in outputs] == [[64], [128]]
    assert len({scratch.scratch(sm_90, stream.handle, "operands", 1).ptr for stream in streams}) == 2


def test_hopper_leaves_what_it_cannot_copy_to_the_general_kernel(sm_90):
    problem = Gemm(33, 35, 37, dtype="bf16")

    def run(p, a, b, c):
        assert "multiples of 16 bytes" in hopper.refusal(p, a, b, c)
        gemm(p, a, b, c)

    check_gemm(sm_90, run, problem)
