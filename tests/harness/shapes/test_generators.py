from dataclasses import replace

import pytest

from gpukernel.shapes import attention, columns
from gpukernel.shapes.attention import generate_fused_attention_rows
from gpukernel.shapes.models import DEEPSEEK_V3_CONFIG, QWEN3_32B_CONFIG
from gpukernel.shapes.moe import generate_dispatch_ffn_combine_rows, generate_grouped_matmul_rows
from gpukernel.shapes.rope import generate_split_qkv_rmsnorm_rope_rows

MLA = {"scene_name": "scene", "num_heads": 128, "kv_lora_rank": 512, "qk_rope_head_dim": 64}


def filled(row):
    return {slot: shape for slot, shape in enumerate(row.input_shapes) if shape}


def runtime(row, *names):
    return tuple(row.extra_values[f"Runtime {name}"] for name in names)


def test_dense_prefill():
    row = attention._build_dense_prefill_row(
        scene_name="scene", batch=2, seq=256, num_heads=64, num_kv_heads=8, head_dim=128
    )
    kv = (512, 8, 128)
    assert filled(row) == {0: (512, 64, 128), 1: kv, 2: kv, 4: (2048, 2048), 5: (2,), 6: (2,)}
    assert runtime(row, "actual_seq_lengths_values", "actual_seq_lengths_kv_values") == ("256,512", "256,512")
    assert runtime(row, "block_table_shape", "block_table_valid_blocks", "sparse_mode") == ("", "", "3")
    assert list(row.extra_values) == ["Input Data Types", "Input Formats", *columns.RUNTIME_COLUMNS]
    dtypes = ["DT_BF16"] * 3 + ["DT_UNDEFINED", "INT8", "INT64", "INT64"] + ["DT_UNDEFINED"] * 24
    assert row.extra_values["Input Data Types"].split(";") == dtypes


def test_mla_decode():
    row = attention._build_mla_decode_row(batch=2, avg_seq_len=2048, **MLA)
    cache = (32, 1, 128, 512)
    ropes = {24: (2, 128, 1, 64), 25: (32, 1, 128, 64)}
    assert filled(row) == {0: (2, 128, 1, 512), 1: cache, 2: cache, 5: (2,), 6: (2,), 14: (2, 16), **ropes}
    assert row.output_shapes == [(128, 2, 1, 512)]
    assert runtime(row, "block_table_valid_blocks", "sparse_mode", "input_layout") == (
        "16,16",
        "0",
        "BNSD_NBSD",
    )
    assert runtime(row, "actual_seq_lengths_values", "actual_seq_lengths_kv_values") == ("1,1", "2048,2048")


def test_mla_prefill():
    row = attention._build_mla_prefill_row(batch=4, seq=2048, qk_nope_head_dim=128, **MLA)
    assert [row.input_shapes[slot] for slot in (0, 14, 24)] == [
        (4, 128, 2048, 512),
        (4, 16),
        (4, 128, 2048, 64),
    ]
    assert row.output_shapes == [(128, 4, 2048, 512)]
    assert runtime(row, "actual_seq_lengths_values") == ("2048,2048,2048,2048",)
    assert runtime(row, "num_key_value_heads", "block_table_valid_blocks") == ("1", "16,16,16,16")


def test_no_two_attention_rows_are_alike():
    keys = [
        (
            *row.input_shapes,
            row.extra_values["Input Data Types"],
            row.extra_values["Input Formats"],
            *row.output_shapes,
        )
        for row in generate_fused_attention_rows()
    ]
    assert len(keys) == len(set(keys)) > 680 + 102 + 54


def test_qwen_decode_scenes():
    rows = [
        row
        for row in generate_fused_attention_rows(["Qwen/Qwen3-32B"])
        if "dense_decode" in runtime(row, "source_profile")[0] and row.input_shapes[0][0] == 1
    ]
    heads = {tuple(map(int, runtime(row, "num_heads", "num_key_value_heads"))) for row in rows}
    assert heads == {(64, 8), (32, 4), (16, 2), (8, 1), (4, 1)}
    [row] = [row for row in rows if runtime(row, "avg_seq_len", "num_heads") == ("3593.000000", "16")]
    assert [row.input_shapes[slot] for slot in (0, 1, 14)] == [(1, 16, 128), (29, 2, 128, 128), (1, 29)]
    assert row.output_shapes == [(1, 16, 128)]
    assert runtime(row, "num_key_value_heads", "block_table_valid_blocks") == ("2", "29")


@pytest.mark.parametrize(
    ("config", "name", "scene"),
    [
        (QWEN3_32B_CONFIG, "Qwen/Qwen3-32B", ("qwen332b_dense_prefill_tp1", "4112.000000")),
        (QWEN3_32B_CONFIG, "any name", ("qwen332b_dense_prefill_tp1", "4112.000000")),
        (DEEPSEEK_V3_CONFIG, "deepseek-ai/DeepSeek-V3", ("deepseekv3_mla_prefill", "4099.000000")),
    ],
)
def test_scenes_follow_the_model_key(monkeypatch, config, name, scene):
    monkeypatch.setattr(attention, "resolve_configs", lambda _: [replace(config, name=name)])
    assert scene in {runtime(row, "source_profile", "avg_seq_len") for row in generate_fused_attention_rows()}


def test_dispatch_rows():
    rows = list(generate_dispatch_ffn_combine_rows(["zai-org/GLM-5.1"]))
    assert all(row.extra_values == {"EP Size": str(256 // row.input_shapes[1][0])} for row in rows)
    inputs = [(4, 6144), (8, 6144, 1024), (8, 512, 6144), (4, 8), (8192,), (49152,), (4, 8)]
    [row] = [row for row in rows if row.input_shapes == inputs]
    assert (row.output_shapes, row.extra_values["EP Size"]) == ([(4, 6144), (8,)], "32")


def test_grouped_matmul_rows():
    inputs = [(2, 3584), (16, 3584, 64, 16), (), (16, 1024), (), (), (), (16,), (2,)]
    rows = generate_grouped_matmul_rows(["DeepSeek-V3"])
    assert [row.output_shapes for row in rows if row.input_shapes == inputs] == [[(2, 1024)]]


def test_dense_models_give_no_expert_rows():
    assert [
        *generate_grouped_matmul_rows(["Qwen3-32B"]),
        *generate_dispatch_ffn_combine_rows(["Qwen3-32B"]),
    ] == []


def test_split_qkv_rows():
    for row in generate_split_qkv_rmsnorm_rope_rows(None):
        q, k, v = row.output_shapes
        assert k == v and row.input_shapes[0] == (q[0], q[1] + 2 * v[1])
    rows = generate_split_qkv_rmsnorm_rope_rows(["Qwen/Qwen3-32B"])
    [row] = [row for row in rows if row.input_shapes == [(1, 768), (128,)]]
    assert row.output_shapes == [(1, 512), (1, 128), (1, 128)]
    assert row.extra_values == {
        "Input Data Types": "DT_BF16;DT_BF16",
        "Input Formats": "ND;ND",
        "Output Data Types": "DT_BF16;DT_BF16;DT_BF16",
        "Output Formats": "ND;ND;ND",
    }
    assert list(generate_split_qkv_rmsnorm_rope_rows(["deepseek-ai/DeepSeek-V3", "zai-org/GLM-5.1"])) == []
