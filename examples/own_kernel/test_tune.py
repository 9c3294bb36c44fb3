"""Tune, train, then time the pick. Add --gpukernel-save, and later --gpukernel-compare, to gate it."""

import subprocess
import sys
from functools import partial

from blocked import __file__ as source
from blocked import family, run

from gpukernel import Gemm
from gpukernel.predictor import Predictor

SHAPES = [f"{m}x{n}x{k}" for m in (32, 256, 2048) for n in (128, 512, 2048) for k in (128, 1024)]


def test_the_models_pick(gpu, gpu_benchmark, tmp_path):
    tune = ["tune", *SHAPES, "--dtype=fp32", "--layout=rrr", f"--family={source}:family", "-o", "sweep.jsonl"]
    for command in (tune, ["train", "sweep.jsonl", "-o", "model"]):
        subprocess.run([sys.executable, "-m", "gpukernel", *command], cwd=tmp_path, check=True)

    problem = Gemm(1024, 1024, 512, layout="rrr")
    best = max(
        family.configs_for(problem, gpu), key=partial(Predictor(tmp_path / "model").predict_tflops, problem)
    )
    gpu_benchmark(partial(run, config=best), problem)
