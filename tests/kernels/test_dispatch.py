"""What `gemm` refuses, picks and remembers. Nothing here needs a kernel to run."""

import json
from dataclasses import replace

import numpy as np
import pytest

from gpukernel import Gemm
from gpukernel.configs import TARGETS, KernelConfig, supported_dtypes, validate_kernel_config
from gpukernel.core import dtypes, journal
from gpukernel.device.opening import open_compile_only
from gpukernel.predictor import Predictor
from gpukernel_kernels import _dispatch, candidates, choose, gemm, kernel_for, plain_gemm
from gpukernel_kernels.hopper.member import Member
from gpukernel_models import model_dir

PROBLEM = Gemm(40, 24, 32, dtype="fp16")
SMALL = KernelConfig(
    tile_m=16, tile_n=16, tile_k=16, wave_m=1, wave_n=1, warp_m=16, warp_n=16, gfx_arch="sm_80"
)


@pytest.fixture
def ampere():
    return open_compile_only("sm_80")


def operands(device, problem):
    def matrix(name, dtype):
        rows, columns = problem.shape(name)
        if problem.order(name) == "r":
            return device.empty((rows, problem.leading(name)), dtype)[:, :columns]
        return device.empty((columns, problem.leading(name)), dtype)[:, :rows].T

    return {
        "a": matrix("a", problem.dtype),
        "b": matrix("b", problem.dtype),
        "c": matrix("c", problem.out_dtype),
    }


def launches(run, problem, arrays, **keywords):
    entries = []
    with journal.listening(entries.append):
        run(problem, **arrays, **keywords)
    return [entry for entry in entries if isinstance(entry, journal.Launching)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tile_m": 17}, r"(?s)invalid.*tile_m=17"),
        ({"tile_m": [16]}, r"(?s)invalid.*tile_m"),
        ({"pipeline": "fast"}, r"(?s)invalid.*pipeline='fast'"),
        ({"dtype_a": "bf16", "dtype_b": "bf16"}, "dtype_a='bf16', but the problem has fp16"),
        ({"dtype_c": "fp32"}, "dtype_c='fp32', but the problem has fp16"),
        ({"layout_b": "row"}, "layout is rrr, but the problem has rcr"),
        ({"gfx_arch": "gfx942"}, "gfx_arch='gfx942', but the device is sm_80"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(ampere, changes, message):
    with pytest.raises(ValueError, match=message):
        gemm(PROBLEM, **operands(ampere, PROBLEM), config=replace(SMALL, **changes))
    with pytest.raises(ValueError, match=message):
        kernel_for(PROBLEM, ampere, replace(SMALL, **changes))


@pytest.mark.parametrize("run", [gemm, plain_gemm])
@pytest.mark.parametrize(
    ("problem", "changes", "message"),
    [
        (PROBLEM, {"a": ((40, 33), "fp16")}, r"a has shape \(40, 33\).* needs \(40, 32\)"),
        (PROBLEM, {"b": ((32, 24), "fp16")}, r"b has strides of \(24, 1\).*layout and ldb"),
        (PROBLEM, {"c": ((40, 24), "bf16")}, "c holds bf16.* needs fp16"),
        (PROBLEM, {"bias": ((24,), "fp16")}, "bias was given"),
        (replace(PROBLEM, bias=True), {}, "bias is missing"),
        (replace(PROBLEM, bias=True), {"bias": ((40,), "fp16")}, r"bias has shape \(40,\).*\(24,\)"),
        (replace(PROBLEM, batch=2), {}, r"a has shape .* needs \(2, 40, 32\)"),
        (replace(PROBLEM, scales="row"), {"scale_a": ((40,), "fp32")}, "scale_b is missing"),
        (replace(PROBLEM, scales="row"), {"scale_a": ((40,), "fp16")}, "scale_a holds fp16"),
        (replace(PROBLEM, scales="block"), {"scale_a": ((1,), "fp32")}, r"scale_a has shape.*\(40, 1\)"),
    ],
)
def test_operands_that_contradict_the_problem_are_refused(ampere, run, problem, changes, message):
    arrays = operands(ampere, PROBLEM) | {name: ampere.empty(*form) for name, form in changes.items()}
    with pytest.raises(ValueError, match=message):
        run(problem, **arrays)


def test_arguments_of_the_wrong_kind_are_named(ampere):
    arrays = operands(ampere, PROBLEM)
    with pytest.raises(TypeError, match="a must be an array on the device, not a ndarray"):
        gemm(PROBLEM, **arrays | {"a": np.zeros((40, 32), np.float16)})
    with pytest.raises(TypeError, match="config must be a KernelConfig"):
        gemm(PROBLEM, **arrays, config="128x128")
    with pytest.raises(TypeError, match="problem must be a Gemm"):
        gemm((40, 24, 32), **arrays)
    with pytest.raises(ValueError, match="compute must be"):
        gemm(PROBLEM, **arrays, compute="fast")


def test_the_launch_follows_the_config_even_if_it_is_changed_in_place(ampere):
    arrays, config = operands(ampere, PROBLEM), replace(SMALL)
    (first,) = launches(gemm, PROBLEM, arrays, config=config)
    config.tile_m, config.wave_m = 32, 2
    (second,) = launches(gemm, PROBLEM, arrays, config=config)
    assert (first.grid[0], first.block[0]) == (3 * 2, 32)
    assert (second.grid[0], second.block[0]) == (2 * 2, 64)


def test_a_dict_takes_the_rest_from_the_problem_and_device(ampere):
    decl = {"tile_m": 16, "tile_n": 16, "tile_k": 16, "wave_m": 1, "wave_n": 1, "warp_m": 16, "warp_n": 16}
    assert kernel_for(PROBLEM, ampere, decl) is kernel_for(PROBLEM, ampere, SMALL)


def test_a_repeated_call_is_not_planned_again(ampere, monkeypatch):
    arrays = operands(ampere, PROBLEM)
    gemm(PROBLEM, **arrays, config=SMALL)
    monkeypatch.setattr(_dispatch, "check_operands", lambda *args: pytest.fail("it was planned again"))
    assert len(launches(gemm, replace(PROBLEM), arrays, config=replace(SMALL))) == 1


@pytest.mark.parametrize("run", [gemm, plain_gemm])
def test_an_empty_result_launches_nothing(ampere, run):
    for problem in (Gemm(0, 8, 8), Gemm(8, 0, 8)):
        assert launches(run, problem, operands(ampere, problem)) == []


@pytest.mark.parametrize("target", TARGETS)
def test_every_dtype_of_a_target_has_a_valid_pick_among_the_candidates(target):
    device = open_compile_only(target)
    for dtype in set(supported_dtypes(target)) & set(dtypes.GEMM_DTYPES):
        for problem in (Gemm(8, 4096, 1024, dtype=dtype), Gemm(4096, 4096, 4096, dtype=dtype, layout="rrr")):
            options = candidates(problem, device)
            assert choose(problem, device) in options
            assert len({each.id for each in options}) == len(options)
            assert all(validate_kernel_config(each).is_valid for each in options)


def test_the_tile_grows_with_the_problem(ampere):
    tiles = [choose(Gemm(m, 4096, 4096, dtype="bf16"), ampere) for m in (1, 256, 8192)]
    small, middle, large = (each.tile_m * each.tile_n for each in tiles)
    assert small < middle < large


def test_changing_a_pick_does_not_change_the_next(ampere):
    choose(PROBLEM, ampere).tile_m = 17
    assert choose(PROBLEM, ampere).tile_m != 17


@pytest.mark.parametrize(
    ("target", "problem", "pipelines"),
    [
        ("sm_90", Gemm(512, 512, 512, dtype="bf16"), {"wgmma"}),
        ("sm_90", Gemm(512, 512, 511, dtype="bf16"), {"wgmma"}),
        ("sm_90", Gemm(64, 64, 511, dtype="bf16"), {"compv3", "compv4"}),
        ("sm_90", Gemm(512, 512, 512, dtype="int8"), {"wgmma"}),
        ("sm_90", Gemm(64, 64, 512, dtype="int8", layout="rrr"), {"compv3", "compv4"}),
        ("sm_90", Gemm(512, 512, 512, dtype="int8", out_dtype="int8"), {"compv3", "compv4"}),
        ("sm_120", Gemm(512, 512, 512, dtype="fp8"), {"compv3", "compv4"}),
        ("sm_90", Gemm(512, 512, 512, dtype="fp64"), {"wgmma"}),
        ("sm_80", Gemm(512, 512, 512, dtype="fp64"), set()),
        ("sm_75", Gemm(512, 512, 512, dtype="fp16"), set()),
    ],
)
def test_which_family_gets_a_problem(target, problem, pipelines):
    device = open_compile_only(target)
    assert {each.pipeline for each in candidates(problem, device)} == pipelines
    assert (choose(problem, device) is None) == (not pipelines)


@pytest.mark.parametrize(
    ("card", "dtype", "model"),
    [
        ("NVIDIA H100 80GB HBM3", "bf16", "bf16_sm90"),
        ("NVIDIA H100 80GB HBM3", "fp16", "bf16_sm90"),
        ("NVIDIA H100 80GB HBM3", "fp8", "fp8_sm90"),
        ("NVIDIA H200", "bf16", "fp16_sm90"),
        ("NVIDIA H200", "fp16", "fp16_sm90"),
        ("NVIDIA H200", "fp8", "fp8_sm90_h200"),
    ],
)
def test_each_card_gets_the_model_that_was_measured_on_it(card, dtype, model, monkeypatch):
    device = open_compile_only("sm_90")
    monkeypatch.setattr(device, "info", replace(device.info, name=card))
    folder = model_dir(f"gemm_universal_{model}")
    assert json.loads((folder / "train_manifest.json").read_text())["card"] == card
    for m in (3, 40, 333, 900):
        problem = Gemm(m, 4096, 7168, dtype=model.partition("_")[0])
        best = Predictor(folder).select_best(problem, configs := candidates(problem, device))
        chosen = choose(Gemm(m, 4096, 7168, dtype=dtype), device)
        assert Member.of(chosen) == Member.of(next(each for each in configs if each.id == best))
