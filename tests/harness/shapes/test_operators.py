from pathlib import Path

import pytest

from gpukernel.shapes.memory import estimate_row_memory
from gpukernel.shapes.operators import (
    get_default_theory_generator,
    load_op_mapping_metadata,
    load_operators,
    load_shape_grid_config,
)
from gpukernel.shapes.templates import generate_from_template

CONFIG = load_shape_grid_config()
BOTH = ["deepseek-ai/DeepSeek-V3", "Qwen/Qwen3-32B"]
VERSION_1 = Path(__file__).parents[2] / "formats" / "operators-v1.yaml"
# The counts of msmodeling's generator for the same two models.
ROW_COUNTS = {
    "TransposeBatchMatMul": 11840, "BatchMatMulNd": 5550, "AddAiCore": 481, "TensorMove": 321,
    "InterleaveRope": 208, "_triton_rope": 208, "KvRmsNormRopeCache": 13, "ReshapeAndCacheNdKernel": 234,
    "PagedCacheLoadNdKernel": 273, "AttentionUpdate": 432, "GatherV2": 4329, "GatherV3": 6253, "Index": 3367,
    "AsStrided": 147, "ConcatD": 91, "Tile": 78, "Sort": 104, "PadV3": 925, "ArgMaxV2": 56,
    "MoeGatingTopK": 117, "FusedInferAttentionScore": 782, "DispatchFFNCombine": 275, "GroupedMatmul": 340,
    "split_qkv_rmsnorm_rope_kernel": 65,
}  # fmt: skip


def rows_of(operator, models=None, config=CONFIG, meta=None):
    generated = get_default_theory_generator(operator, models, config, meta or {})
    return None if generated is None else list(generated)


def test_every_operator_yields_rows_whose_memory_can_be_estimated():
    generators = {op: get_default_theory_generator(op, BOTH, CONFIG, {}) for op in CONFIG["assignments"]}
    assert len(generators) == 85
    assert generators.pop("MatMulCommon") is None
    for operator, generated in generators.items():
        row = next(generated)
        assert estimate_row_memory(row.input_shapes, row.output_shapes, [], []) > 0, operator


def test_row_counts():
    assert {operator: len(rows_of(operator, BOTH)) for operator in ROW_COUNTS} == ROW_COUNTS


def test_pad_keeps_only_unaligned_cases():
    pattern = CONFIG["patterns"][CONFIG["assignments"]["PadV3"]]
    rows = generate_from_template(pattern | {"iterators": {"tokens": [1, 8, 127], "D": [7168]}}, None)
    cases = [(row.input_shapes[0], row.output_shapes[0]) for row in rows]
    assert cases == [((1, 7168), (8, 7168)), ((127, 7168), (128, 7168))]


def test_tensor_move_is_large_and_keeps_its_shape():
    rows = rows_of("TensorMove", ["Qwen3-32B"])
    assert min(row.input_shapes[0][0] * row.input_shapes[0][1] for row in rows) == 262144
    assert all(row.output_shapes == row.input_shapes for row in rows)


@pytest.mark.parametrize("models", [None, ["GLM-5.1"]])
def test_quantised_weights_are_whole_blocks(models):
    rows = rows_of("QuantBatchMatmulV3", models)
    assert rows
    for row in rows:
        n, k = row.output_shapes[0][1], row.input_shapes[0][1]
        assert n >= 128 and k >= 128 and n % 32 == 0 and k % 16 == 0
        assert row.input_shapes[1] == (n // 32, k // 16, 16, 32)


def test_op_mapping(tmp_path):
    assert load_op_mapping_metadata(tmp_path) == {}
    (tmp_path / "op_mapping.yaml").write_text("""
operator_mappings:
  view: {kernel_type: Tile, zero_cost: true}
  mla: {kernel_type: Sort, composite: true}
  all_reduce: {kernel_type: Fill, category: communication}
  fused_add: {kernel_type: Add, composite: true}
  add: {kernel_type: Add}
  argmax: {kernel_type: ArgMaxV2, alternate_kernel_types: [ArgMaxV9, ConcatD]}
  gelu: {kernel_type: Gelu, query_mode: elementwise}
  reshape: {zero_cost: true}
""")
    meta = load_op_mapping_metadata(tmp_path)
    assert [rows_of(op, meta=meta) for op in ("Tile", "Sort", "Fill", "Unheard")] == [None] * 4
    assert rows_of("ArgMaxV9", meta=meta) == rows_of("ArgMaxV2")
    assert rows_of("ConcatD", meta=meta) == rows_of("ConcatD")
    assert rows_of("Gelu", meta=meta) == rows_of("Add", meta=meta) == rows_of("Add")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_version_1_file_extends_the_built_in_operators(tmp_path, encoding):
    path = tmp_path / "mine.yaml"
    path.write_text("# caf\xe9\n" + VERSION_1.read_text().replace('"NULL"', "NULL"), encoding, newline="\r\n")
    config = load_operators([path])
    rows = rows_of("LayerNorm", config=config)
    assert (len(rows), rows[-1].input_shapes) == (9, [(1000, 128), (128,), ()])
    assert rows[-1].extra_values["Input Formats"] == "ND;ND;NULL"
    assert rows_of("MyProjection", config=config)[0].output_shapes == [(1, 128)]
    assert len(rows_of("MyAttention", ["GLM-5.1"], config)) == 54
    assert rows_of("MyAdd", config=config) == rows_of("Add", config=config) == rows_of("Add")
    assert rows_of("Sort", config=config) is None


ALIAS_TOWER = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither 'patterns' nor 'assignments'"),
        ("[1]", "must map names"),
        ("version: 2\nassignments: {A: skip}", "version 2"),
        ("pattern: {}", "did you mean 'patterns'"),
        ("assignments: {A: swiglue}", "did you mean 'swiglu'"),
        ("assignments: {A: [swiglu]}", "must be assigned a pattern's name"),
        ("assignments:\n  A: skip\n  A: swiglu", "line 3 repeats the key 'A'"),
        ("assignments:\n\tA: skip", "line 2.*not tabs"),
        ("assignments: {A: skip}\n---\nassignments: {B: skip}", "2 YAML documents"),
        ("patterns: {p: {inputs: [(T, D)]}}", "pattern 'p'.*in quotes"),
        ("patterns: {p: {inputs: ['(9**9**9,)']}}", "too large"),
        ("patterns: {p: {generator_function: print}}", "unknown generator_function"),
        ("patterns: {p: {inputs: ['(1,)'], empty_table: {dtypes: []}}}", "unknown key 'dtypes'"),
        ("patterns: !!python/name:os.getcwd", "not valid YAML"),
        ("[" * 40, "nested more than 30"),
        (ALIAS_TOWER, "more than 1,000,000 values"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    path = tmp_path / "mine.yaml"
    path.write_text(text)
    with pytest.raises(ValueError, match=f"mine.yaml.*{cause}"):
        load_operators([path])
