import pytest

from gpukernel import Gemm
from gpukernel.shapes import table_gemms

HEADER = "Type,Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types\n"


def line(operator, inputs, output, dtypes="DT_BF16;DT_BF16", formats="ND;ND", out="DT_BF16"):
    return f'{operator},"""{inputs}""",{dtypes},{formats},"""{output}""",{out}\n'


def bf16(m, n, k, layout, **options):
    return Gemm(m, n, k, dtype="bf16", layout=layout, **options)


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        path = tmp_path / "trace.csv"
        path.write_text(HEADER + "".join(lines))
        return table_gemms(path)

    return read


@pytest.mark.parametrize(
    ("row", "gemm"),
    [
        (line("MatMulV2", "2,5;3,5", "2,3"), bf16(2, 3, 5, "rcr")),
        (line("MatMulV3", "2,5;5,3", "2,3"), bf16(2, 3, 5, "rrr")),
        (line(" \uff2datmul.", "2,5;5,3", "2,3", dtypes="dt_bf16; BF16."), bf16(2, 3, 5, "rrr")),
        (line("MatMul", "5,2;5,3", "2,3"), bf16(2, 3, 5, "crr")),
        (line("MatMul", "5,2;3,5", "2,3"), bf16(2, 3, 5, "ccr")),
        (line("MatMul", "4,4;4,4", "4,4"), bf16(4, 4, 4, "rcr")),
        (
            line("MatMulV2", "2,5;3,5;3", "2,3", out="FLOAT"),
            bf16(2, 3, 5, "rcr", bias=True, out_dtype="fp32"),
        ),
        (line("MatMulV2", "2,32;3,2,16,16", "2,48", formats="ND;FRACTAL_NZ"), bf16(2, 48, 32, "rcr")),
        (line("BatchMatMulV2", "6,7,2,5;6,7,5,3", "6,7,2,3"), bf16(2, 3, 5, "rrr", batch=42)),
        (line("BatchMatMulV2", "7,2,5;3,5", "7,2,3"), bf16(14, 3, 5, "rcr")),
        (line("TransposeBatchMatMul", "7,2,5;7,5,3", "2,7,3"), bf16(2, 3, 5, "rrr", batch=7)),
        (line("TransposeBatchMatMul", "2,7,5;7,5,3", "2,7,3"), bf16(2, 3, 5, "rrr", batch=7)),
        (
            line("QuantBatchMatmulV3", "2,128;8,8,16,32;256;256", "2,256", dtypes="INT8;INT8;FLOAT;INT32"),
            Gemm(2, 256, 128, dtype="int8", out_dtype="bf16"),
        ),
    ],
)
def test_sizes_and_layouts(read, row, gemm):
    assert read(line("Add", "1;1", "1"), row, row, "hcom_allReduce_,N/A,N/A,N/A,N/A,N/A\n") == [gemm]


@pytest.mark.parametrize(
    ("row", "why"),
    [
        (line("GroupedMatmul", "2,5;4,5,3", "2,3"), "not a plain or batched product"),
        (line("MatMul", "2,5;3,5", "2,3", dtypes="FLOAT16;INT8"), "A is fp16 but B is int8"),
        (line("MatMul", "2,5;3,5", "2,3", dtypes="DT_INT4;DT_INT4"), "not a GEMM dtype"),
        (line("MatMul", "1,1,16,16;1,1,16,16", "1,1,16,16", formats="FRACTAL_NZ;FRACTAL_NZ"), "in blocks"),
        ("MatMul,N/A,N/A,N/A,N/A,N/A\n", "recorded no shapes"),
        ("MatMul,,,,,\n", "recorded no shapes"),
    ],
)
def test_products_that_are_left_out_are_announced(read, row, why):
    with pytest.warns(UserWarning, match=f"2 row.* left out: .*{why}"):
        assert read(row, row) == []


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (line("MatMul", "2,5;3,6", "2,3"), "2,5;3,6 cannot be multiplied to give 2,3"),
        (line("BatchMatMul", "4,2,5;6,5,3", "4,2,3"), "cannot be multiplied"),
        (line("MatMul", "25;35", "23"), "cannot be multiplied"),
        (line("MatMul", "2,5", "2,3"), "needs two input shapes"),
        (line("MatMul", "-1,5;3,5", "-1,3"), "'-1' is not a dimension"),
    ],
)
def test_a_damaged_row_is_named_by_line(read, row, cause):
    with pytest.raises(ValueError, match=f"trace.csv, line 2: .*{cause}"):
        read(row)


def test_a_table_is_named_after_its_operator(tmp_path):
    text = HEADER.replace("Type,", "Note,", 1) + line("", "2,5;3,5", "2,3")
    for name in ("matmulv2 (1).csv", "export.csv"):
        (tmp_path / name).write_text(text)
    assert table_gemms(tmp_path / "matmulv2 (1).csv") == [bf16(2, 3, 5, "rcr")]
    assert table_gemms(tmp_path / "export.csv", operator="MatMulV2")[0].name == "MatMulV2"
    with pytest.raises(ValueError, match="not named after a matrix product"):
        table_gemms(tmp_path / "export.csv")


def test_the_bf16_trace(shared_data):
    forward = [(4096, 1024), (1024, 2048), (6144, 1024), (1024, 3072)]
    input_gradients = [(3072, 1024), (1024, 6144), (2048, 1024), (1024, 4096)]
    weight_gradients = [(1024, 3072), (6144, 1024), (1024, 2048)]
    gemms = table_gemms(shared_data / "profiles/traces/llm_training_kernel_details.csv")
    assert len(gemms) == 11
    assert set(gemms) == {
        *(bf16(4096, n, k, "rcr") for n, k in forward),
        *(bf16(4096, n, k, "rrr") for n, k in input_gradients),
        *(bf16(m, n, 4096, "crr") for m, n in weight_gradients),
    }
    tables = [shared_data / "profiles/tables" / name for name in ("MatMulV3.csv", "MatMulV2.csv")]
    assert [gemm for table in tables for gemm in table_gemms(table)] == gemms


def test_the_fp16_trace(shared_data):
    linear = [(4608, 12288), (12288, 1536), (6144, 12288), (12288, 6144), (6400, 12288)]
    assert set(table_gemms(shared_data / "profiles/traces/fp16_training_kernel_details.csv")) == {
        *(Gemm(4096, n, k, dtype="fp16") for n, k in linear),
        *(Gemm(1024, n, k, dtype="fp16", layout="rrr", batch=12) for n, k in [(1024, 512), (512, 1024)]),
    }
