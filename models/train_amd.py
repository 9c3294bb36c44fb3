"""Trains the three AMD models from AMD's public measurements: python models/train_amd.py FOLDER

FOLDER holds the three files named below, which come from ROCm/aiter and ROCm/rocm-libraries
(Copyright Advanced Micro Devices, Inc., MIT licence). docs/predictor.md gives their commits.
"""

import csv
import gzip
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from gpukernel import Gemm
from gpukernel.configs import KernelConfig
from gpukernel.tuning import scores
from gpukernel.tuning.training import Shape, Trainer

TUNED, ORACLE, FP16 = (
    "tuned_gemm_gfx942_gfx950.csv.gz",
    "oracle_fp8_rcr_gfx950.csv",
    "benchmark_results_fp16_rcr.json",
)
SIZES = [f"{part}_{axis}" for part in ("tile", "warp", "warp_tile") for axis in "mnk"][
    :-1
]  # few rows have warp_tile_k
# AMD's data sheets for the MI300X and the MI355X: compute units, bytes per second, and dense fp8 TFLOP/s.
CARDS = {"gfx942": (304, 5.3e12, 2615), "gfx950": (256, 8e12, 5033)}
WINNERS = (
    "It learned from each shape's fastest kernels only, so it estimates throughput "
    "and is unproven for ranking."
)
FEW = (
    "it rests on only 50 measurements of 2 kernels, and that their card is a gfx950 is inferred; "
    "it cannot rank kernels"
)


def tuned(folder, arch):
    with gzip.open(folder / TUNED, "rt") as file:
        for row in csv.DictReader(file):
            if (row["arch"], row["dtype"], row["num_cus"]) == (arch, "fp8", str(CARDS[arch][0])) and all(
                map(row.get, SIZES)
            ):
                yield row, {name: int(row[name]) for name in (*SIZES, "split_k")}, row["tflops"]


def oracle(folder):
    with (folder / ORACLE).open() as file:
        for row in csv.DictReader(file):
            measured = {
                row["oracle_best_kernel"]: row["oracle_best_tflops"],
                row["ml_selected_kernel"]: row["ml_actual_tflops"],
            }
            for name, rate in measured.items():
                yield row, KernelConfig.from_benchmark_name(name, "gfx950").to_benchmark_dict(), rate


def fp16(folder):
    for kernel in json.loads((folder / FP16).read_text())["results"]:
        yield from (
            (row, kernel["kernel_config"], row["tflops"]) for row in kernel["benchmarks"] if row["is_valid"]
        )


def train(dtype, arch, rows, files, note, **facts):
    grouped = defaultdict(list)
    for row, config, rate in rows:
        kernel = {
            "pipeline": "compv3",
            "split_k": config.get("split_k", 1),
            **{name: config[name] for name in SIZES},
        }
        grouped[Gemm(*(int(row[axis]) for axis in "mnk"), dtype=dtype)].append((kernel, float(rate)))
    # One measurement to a group: there are no rivals here to rank it against.
    shapes = [
        Shape(problem, [kernel], np.array([rate]))
        for problem, found in grouped.items()
        for kernel, rate in found
        if rate > 0
    ]
    units, bandwidth, peak = CARDS[arch]
    trainer = Trainer(shapes, {"num_cus": units}, trees=300 if dtype == "fp8" else 100)
    measured = [each.tflops for each in shapes]
    roofs = [
        [min(peak / (1 + (dtype == "fp16")), bandwidth * p.flops / p.bytes_moved / 1e12)]
        for p, _, _ in shapes
    ]
    best_factor = np.median(np.concatenate(measured) / np.concatenate(roofs))
    errors = {
        "model": scores.error(measured, trainer.held_out()),
        "roofline": scores.error(measured, roofs),
        "roofline_times_its_best_factor": scores.error(measured, np.multiply(roofs, best_factor)),
    }
    credit = (
        "Measurements are Copyright Advanced Micro Devices, Inc., under the MIT licence; see LICENSE-AMD.txt."
    )
    manifest = {
        "unique_shapes": len(grouped),
        "card": arch,
        "data": files,
        "credit": credit,
        "note": note,
        "relative_error": errors,
    }
    name = f"gemm_universal_{dtype}_{arch}"
    trainer.write(Path(__file__).with_name("gpukernel_models") / name, {"arch": arch, **facts}, manifest)
    print(name, len(shapes), errors)


if __name__ == "__main__":
    data = Path(sys.argv[1])
    train("fp8", "gfx942", tuned(data, "gfx942"), [TUNED], WINNERS)
    train("fp8", "gfx950", [*tuned(data, "gfx950"), *oracle(data)], [TUNED, ORACLE], WINNERS)
    train("fp16", "gfx950", fp16(data), [FP16], f"Beware: {FEW}.", warning=FEW)
