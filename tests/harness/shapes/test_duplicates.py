from pathlib import Path

import pytest

from gpukernel.shapes.duplicates import _dedupe_key, dedupe_generated_rows


def call(inputs, outputs="1", **cells):
    return {
        "OP State": cells.pop("state", "static"),
        "Input Shapes": f'"{inputs}"',
        "Input Data Types": cells.pop("dtypes", "DT_BF16;DT_BF16"),
        "Input Formats": cells.pop("formats", "ND;ND"),
        "Output Shapes": f'"{outputs}"',
        "Output Data Types": cells.pop("out", "DT_BF16"),
        "Average Duration(us)": cells.pop("time", "0"),
        **{name.replace("EP_", "EP "): cell for name, cell in cells.items()},
    }


def is_duplicate(operator, old, new):
    return dedupe_generated_rows(list(old), [old], [new], csv_path=Path(f"{operator}.csv")) == []


def test_key_without_a_path():
    row = {"OP State": " static ", "Input Shapes": '"128,5120"', "Average Duration(us)": "12.5"}
    assert _dedupe_key(list(row), row) == ("static", '"128,5120"')
    assert _dedupe_key(["A"], {"A": ""}) == ("",)


def test_copies_of_source_rows_and_of_earlier_rows_are_dropped():
    old = call("128,10240;128,10240;10240;10240", time="9.5")
    new, other = call("2048,384;2048,384;384;384"), call("1,1")
    generated = [old | {"Average Duration(us)": "0"}, new, dict(new), other]
    assert dedupe_generated_rows(list(old), [old], generated) == [new, other]


@pytest.mark.parametrize("operator", ["MatMulV2", "MatMulV3", "MatMulCommon"])
def test_matmul_signature(operator):
    old = call("32,6144;2048,6144", "32,2048")
    assert is_duplicate(operator, old, call("32,6144;6144,2048", "32,2048", state="dynamic"))
    assert is_duplicate(operator, old, call("6144,32;6144,2048", "32,2048"))
    assert not is_duplicate(operator, old, call("48,6144;2048,6144", "48,2048"))
    assert not is_duplicate(operator, old, call("32,6144;2048,6144", "32,2048", out="FLOAT"))
    assert not is_duplicate(operator, old, call("32,6144;2048,6144;2048", "32,2048"))
    assert not is_duplicate(operator, old, call("32,6144;2048,6144", "32,2048", formats="ND;FRACTAL_NZ"))
    assert not is_duplicate(operator, old, call("32,6144;7,7", "32,2048"))


@pytest.mark.parametrize("operator", ["Transpose", "TransposeAiCore", "Slice", "SliceAiCore"])
def test_only_the_first_input_counts(operator):
    old = call("1024,12288;2;2", "12288,1024")
    assert is_duplicate(operator, old, call("1024,12288;1;3", "12288,1024", state="dynamic", formats="NCL"))
    assert not is_duplicate(operator, old, call("512,12288;1;3", "12288,512"))


def test_index_counts_the_rows_picked():
    old = call("64,8;1;4;1", "4,8")
    assert is_duplicate("Index", old, call("64,8;2;4;2", "4,8"))
    assert not is_duplicate("Index", old, call("64,8;1;16;1", "16,8"))


def test_general_signature_ignores_empty_slots_and_spelling():
    old = call("8;;8", dtypes="FLOAT;INT64;FLOAT", formats="FORMAT_ND;ND;FORMAT_ND")
    new = call("8;;8;;", dtypes="DT_FLOAT;DT_UNDEFINED;DT_FLOAT;BOOL;BOOL", formats="ND;NULL;ND;ND;ND")
    assert is_duplicate("Add", old, new)
    assert not is_duplicate("Add", old, call("8;;8", dtypes="FLOAT16;INT64;FLOAT", formats="ND;ND;ND"))


def test_ep_size_counts_for_dispatch():
    assert is_duplicate("DispatchFFNCombine", call("8", EP_Size="32"), call("8", EP_Size="32.0"))
    assert not is_duplicate("DispatchFFNCombine", call("8", EP_Size="32"), call("8", EP_Size="16"))


def test_context_length_counts():
    old = call("1,33", avg_seq_len="4100")
    assert is_duplicate("Attention", old, call("1,33") | {"Runtime avg_seq_len": "4100.000000"})
    assert not is_duplicate("Attention", old, call("1,33") | {"Runtime avg_seq_len": "4224.000000"})
