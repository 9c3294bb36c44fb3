import shutil

import pytest

from gpukernel import Gemm
from gpukernel.bench import results
from gpukernel.core import journal, settings
from gpukernel.device import open_compile_only
from gpukernel.predictor import Predictor
from gpukernel.tuning import sweeps
from tests.formats import FOLDER, RESULTS


def test_version_1_results_open_whole(tmp_path):
    run = results.load(RESULTS[1])
    timed = run.tests[0].benchmarks[0]
    assert (len(run.tests), timed.problem, timed.median) == (
        53,
        Gemm(128, 5120, 6400, dtype="bf16"),
        2.61508e-5,
    )
    assert (timed.speedup.value, timed.comparison.verdict) == (1.0155, "same")
    assert sum(bool(each.failure and each.failure.error_map) for each in run.tests) == 22
    assert results.load(results.save(run, tmp_path)) == run


def test_a_version_1_sweep_opens_whole():
    sweep = sweeps.read_sweep(FOLDER / "sweep-v1.jsonl.gz")
    first = sweep.measurements[0]
    assert (sweep.header.card, len(sweep.measurements)) == ("NVIDIA H200", 120)
    assert (first.problem, first.config["split_k"], first.seconds) == (
        Gemm(384, 32, 6144, dtype="bf16"),
        8,
        6.3236e-6,
    )


def test_a_version_1_model_predicts_as_it_did(tmp_path):
    predictor = Predictor(shutil.copytree(FOLDER / "model-v1", tmp_path / "model"))
    rate = predictor.predict_tflops({"m": 128, "n": 2048, "k": 2048}, {"tile_m": 128, "tile_n": 128})
    assert rate == pytest.approx(72.448954597095, rel=1e-9)


def test_a_version_1_archive_of_built_kernels_still_serves():
    entries = []
    with settings.override(archive=FOLDER / "kernels-v1.kpack"), journal.listening(entries.append):
        kernel = open_compile_only("sm_80").kernel("__global__ void one(int* x) { *x = 1; }", "one")
    assert entries[-1].origin == "archive"
    assert ".entry _Z3onePi" in kernel.assembly
