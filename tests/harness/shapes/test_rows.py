import random
from pathlib import Path

import pytest

from gpukernel.shapes.columns import extend_theory_headers, zero_fill_column
from gpukernel.shapes.memory import estimate_row_memory, exceeds_memory_budget
from gpukernel.shapes.rows import (
    build_generated_row,
    build_input_shapes_sort_key,
    build_row_template,
    collect_theory_generated_rows,
    sort_generated_rows,
)
from gpukernel.shapes.slots import dtype_to_bytes
from gpukernel.shapes.theory_row import TheoryShapeRow

SOURCE = {
    "OP State": "static",
    "Input Shapes": '"128,5120"',
    "Input Data Types": "DT_BF16",
    "Output Shapes": '"128,5120"',
    "Average Duration(us)": "12.5",
}
OPTIONAL_FOURTH = {
    "Input Shapes": '"1,512;1,512;512;"',
    "Input Data Types": "DT_BF16;DT_BF16;DT_BF16;DT_UNDEFINED",
    "Input Formats": "ND;ND;ND;NULL",
}
FOUR_INPUTS = [(128, 512), (128, 512), (512,), (512,)]


def collect(source, generated, max_rows=None, rng=None, **options):
    place = {"csv_path": Path("Op.csv"), "file_index": 1, "total_files": 1}
    return collect_theory_generated_rows(
        list(source), [source], iter(generated), **place, max_rows=max_rows, rng=rng, **options
    )


def input_cells(rows):
    return [row["Input Shapes"] for row in rows]


def numbered(counts):
    return [TheoryShapeRow([(count, 512)], []) for count in counts]


def test_measurement_columns():
    measured = [
        "Average Duration(us)",
        "Min Duration(us)",
        "Latency(us)",
        "MicroBench aiv_time(us)",
        "Cycles",
    ]
    measured += ["Ops/compute ratio", "Cache miss rate", "Utilization(%)", "AVERAGE DURATION", "kernelTime"]
    described = ["Input Shapes", "Output Shapes", "OP State", "Runtime num_heads", "Operation", "Iteration"]
    assert [header for header in measured + described if zero_fill_column(header)] == measured


def test_row_template():
    assert build_row_template(list(SOURCE), SOURCE) == SOURCE | {
        "Input Shapes": "",
        "Average Duration(us)": "0",
    }


def test_generated_row():
    row = build_generated_row(list(SOURCE), SOURCE, [(128, 5120), (5120, 25600)], [(128, 25600)])
    assert row["Input Shapes"] == '"128,5120;5120,25600"'
    assert row["Output Shapes"] == '"128,25600"'
    assert (row["Average Duration(us)"], row["OP State"]) == ("0", "static")


def test_extra_values_override_and_add():
    extra = {"Input Data Types": "DT_INT8", "NewCol": "new"}
    row = build_generated_row(list(SOURCE), SOURCE, [(1,)], [(1,)], extra_values=extra)
    assert row.items() >= extra.items()


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=A1"])
def test_no_new_cell_is_a_formula(text):
    row = build_generated_row(list(SOURCE), SOURCE | {"OP State": text}, [(1,)], [], extra_values={"X": text})
    assert (row["X"], row["OP State"]) == (f"'{text}", f"'{text.strip()}")  # a table's cells are trimmed


def test_extend_headers():
    assert extend_theory_headers(["A", "B"], ["B", "C", "D"]) == ["A", "B", "C", "D"]
    assert extend_theory_headers(["A"], ["A", "A"]) == ["A"]
    assert extend_theory_headers(["A", "B"], []) == ["A", "B"]


def test_sorting():
    assert build_input_shapes_sort_key({"Input Shapes": '"128,5120"'}) == ((128, 5120),)
    both = build_input_shapes_sort_key({"Input Shapes": '"128,5120;5120,25600"'})
    assert both == ((128, 5120), (5120, 25600))
    rows = [{"Input Shapes": f'"{m},8"'} for m in (300, 1000, 100, 200)]
    assert input_cells(sort_generated_rows(rows)) == ['"100,8"', '"200,8"', '"300,8"', '"1000,8"']


def test_absent_optional_slots_stay_empty():
    rows = collect(OPTIONAL_FOURTH, [TheoryShapeRow(FOUR_INPUTS, []), TheoryShapeRow(FOUR_INPUTS[:3], [])])
    assert input_cells(rows) == ['"128,512;128,512;512;"'] * 2


@pytest.mark.parametrize("formats", [{"Input Formats": "ND;ND;ND;ND"}, {}])
def test_a_rows_own_dtypes_fill_an_optional_slot(formats):
    extra = {"Input Data Types": "DT_BF16;DT_BF16;DT_BF16;DT_BF16", **formats}
    [row] = collect(OPTIONAL_FOURTH, [TheoryShapeRow(FOUR_INPUTS, [], extra)])
    assert (row["Input Shapes"], row["Input Formats"]) == ('"128,512;128,512;512;512"', "ND;ND;ND;ND")


def test_cap_without_rng_keeps_the_first_rows():
    source = {"Input Shapes": '"1,512"'}
    assert input_cells(collect(source, numbered([1, 2, 3]), max_rows=2)) == ['"1,512"', '"2,512"']
    assert len(collect(source, numbered([1, 2, 3]))) == 3


def test_cap_with_rng_draws_every_row_about_equally():
    draws = [collect(SOURCE, numbered(range(4)), 2, random.Random(seed)) for seed in range(400)]
    cells = [cell for rows in draws for cell in input_cells(rows)]
    assert all(165 < cells.count(f'"{count},512"') < 235 for count in range(4))


def test_the_cap_comes_after_the_memory_filter():
    assert input_cells(collect(SOURCE, numbered([9, 9, 1, 2]), 2, max_hbm_bytes=2048)) == [
        '"1,512"',
        '"2,512"',
    ]


def test_the_memory_filter_uses_the_rows_own_dtypes():
    rows = [TheoryShapeRow([(1024,)], [], {"Input Data Types": dtype}) for dtype in ("DOUBLE", "INT8")]
    assert [row["Input Data Types"] for row in collect(SOURCE, rows, max_hbm_bytes=2048)] == ["INT8"]


def test_unknown_columns_are_not_inherited():
    source = SOURCE | {"avg_seq_len": "4096", "Run by": "night job"}
    generated = [TheoryShapeRow([(1,)], []), TheoryShapeRow([(2,)], [], {"Runtime avg_seq_len": "7.000000"})]
    rows = collect(source, generated)
    assert [(row["avg_seq_len"], row["Run by"]) for row in rows] == [("", ""), ("7.000000", "")]


def test_dtype_sizes():
    sizes = {"DT_FLOAT": 4, "DT_INT8": 1, "dt_bf16": 2, "FLOAT": 4, "FLOAT16": 2, "INT8": 1, "INT32": 4}
    sizes |= {"INT64": 8, "BOOL": 1, "FLOAT32": 4, "DOUBLE": 8, "UINT64": 8, "DT_INT4": 0.5, "mystery": 2}
    sizes |= {"DT_FLOAT8_E4M3FN": 1, "DT_HIFLOAT8": 1, "DT_FLOAT4_E1M2": 0.5, "DT_COMPLEX32": 4}
    assert {name: dtype_to_bytes(name) for name in sizes} == sizes


def test_memory_estimates():
    square = [(4096, 4096)]
    assert estimate_row_memory(square, square, ["DT_FLOAT16"], ["DT_FLOAT16"]) == 67_108_864
    assert estimate_row_memory([(10,), (), (10,)], [(10,)], ["FLOAT"], []) == 40 + 0 + 20 + 40
    assert estimate_row_memory([(3,)], [], ["DT_INT4"], []) == 2


def test_memory_budget():
    huge = [(131072, 131072)]
    assert exceeds_memory_budget(huge, huge, ["DT_FLOAT16"], max_bytes=32 << 30) == (True, 64 << 30)
    assert exceeds_memory_budget(huge, huge, ["DT_FLOAT16"], max_bytes=64 << 30) == (False, 64 << 30)
