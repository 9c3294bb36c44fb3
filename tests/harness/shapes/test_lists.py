import pytest

from gpukernel import Gemm
from gpukernel.cli import main
from gpukernel.shapes import model_gemms
from gpukernel.shapes.lists import listed_gemms, listed_sizes


@pytest.fixture
def read(tmp_path):
    def read(text, **defaults):
        (tmp_path / "list.csv").write_bytes(text.encode())
        return listed_gemms(tmp_path / "list.csv", **defaults)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "2x3x4\n\n5 \u00d7 6 \u00d7 7  # the second\n",
        "2,3,4\r\n5,6,7\r\n",
        "M,N,K\n2,3,4\n5,6,7",
        "Layer,M,N,K\nup,2,3,4\nSubtotal,2,3,4\ndown,5,6,7\nTOTAL:,7,9,11\nAverage,3.5,4.5,5.5\n",
        "M,N,K\n2,3,4\n5,6,7\nTotal,9,11\n",
        "2x3x4\n5x6x7\nTotal 2\n",
        '"M (tokens)",N,K,"Note, if any",Type\n2,3,4,"a\n1,1,1",mlp\n5,6,7,,attention\n',
        "M,N,K\n2,3,4\n\ufeffK;N;M\n7;6;5\n",
        "# K,N,M\n4,3,2\n5x6x7\n",
        "2x3x4\nM,N,K\n5,6,7\n",
        "| M | N | K |\n|--:|--:|--:|\n| 2 | 3 | 4 |\n| 5 | 6 | 7 |\n",
        "# sizes as M N K\n(2, 3, 4),\n[5, 6, 7]\n",
        '\ufeffOur layers;;;\r\n"k"; n ;M;Note\r\n4;3;2;"a;b"\r\n;;;\r\n7.0;6;5;\r\n',
    ],
)
def test_lists_as_people_save_them(read, text):
    assert read(text, dtype="fp16") == [Gemm(2, 3, 4, dtype="fp16"), Gemm(5, 6, 7, dtype="fp16")]


@pytest.mark.parametrize(
    "text",
    [
        "1,024x16,384x512",
        "1 024 x 16 384 x 512",
        'M,N,K\n"1,024","16,384",512',
        "M;N;K\n1'024;16\u202f384;512",
    ],
)
def test_grouped_digits(read, text):
    assert read(text) == [Gemm(1024, 16384, 512)]


@pytest.mark.parametrize(
    ("headers", "cells", "fields"),
    [
        *[(name, "FP8", {"dtype": "fp8"}) for name in ("Data Type", "data_type", "Precision", "Input type")],
        ("Type,Output Type", "torch.float16,fp32", {"dtype": "fp16", "out_dtype": "fp32"}),
        ("dtype,Accumulator,B type", "fp8,fp32,fp8", {"dtype": "fp8"}),
        ("Batch Size,Has bias", "8,yes", {"batch": 8, "bias": True}),
        ("alpha,beta,ldc", "0.5,1,16", {"alpha": 0.5, "beta": 1, "ldc": 16}),
    ],
)
def test_no_column_that_describes_the_product_is_ignored(read, headers, cells, fields):
    expected = Gemm(2, 3, 4, **{"dtype": "bf16"} | fields)
    assert read(f"M,N,K,{headers}\n2,3,4,{cells}\n", dtype="bf16") == [expected]


def test_a_series_is_no_total(read):
    assert len(read("64x128x64\n128x256x128\n192x384x192\n")) == 3


@pytest.mark.parametrize("style", ["csv", "table"])
def test_what_the_shapes_command_prints_is_read_back(read, capsys, style):
    assert main(["shapes", "Qwen3-32B", "--dtype=fp8", f"--format={style}"]) == 0
    assert read(capsys.readouterr().out, dtype="fp16") == model_gemms("Qwen3-32B", dtype="fp8")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("2x3x4\n5x6\n", "line 2: '5x6' is not MxNxK"),
        ("M;N;K\n1;4.096;8\n", "line 2: N is '4.096'"),
        ("M,N,K\n1,4,096,8\n", "line 2: 4 cells under 3 headers"),
        ("M,N,K\n# a comment\n#N/A,2,3\n", "line 3: M is '#N/A'"),
        ("1,024x4096\n", "line 1: .*1,024 may be one number or two"),
        ("16,384 4096\n", "16,384 may be one number"),
        ("4096 1 024\n", "1 024 may be one number"),
        ("M,N,K,Note\n1,4,096,8\n", "line 2: 4,096 may be one number"),
        ("Ebene,M,N,K\na,1,8,4\nb,2,8,9\nInsgesamt,3,16,13\n", "line 4: its sizes are the sums"),
        ("M,N,K,Weights\n1,2,3,fp8\n", "line 2: 'fp8' under 'Weights' looks like a dtype"),
        ("M,N,K,dtype,B type\n1,2,3,bf16,int8\n", "'int8' under 'B type'"),
        ("M,N,K,Order\n1,2,3,rrr\n", "looks like a layout"),
        ("M,N,K,transA\n1,2,3,T\n", "line 1: the column 'transA'"),
        ("M,N,K,dtype,Data Type\n", "both 'dtype' and 'Data Type'"),
        ('M,N,K,Note\n1,2,3,"a\n4,5,6,b\n', "a quote is never closed"),
        ("M,N,K\n", "lists no shapes"),
        ("M,N,K\n1,2\n", "line 2: K is ''"),
        ("M,N,K,bias\n1,2,3,maybe\n", "line 2: bias is 'maybe'"),
        ("M,N,K,dtype\n1,2,3,fp17\n", "line 2: .*fp17"),
    ],
)
def test_a_bad_line_is_named(read, text, complaint):
    with pytest.raises(ValueError, match=complaint):
        read(text)


def test_sizes_of_any_kernel(tmp_path):
    (path := tmp_path / "sizes.txt").write_text("# rows x columns\n1,024 X 8\n\n16*32  # small\n")
    assert listed_sizes(str(path)) == [(1024, 8), (16, 32)]
    for text, complaint in (("", "lists no shapes"), ("8x8\nTotal", "line 2: 'total' is not sizes")):
        path.write_text(text)
        with pytest.raises(ValueError, match=complaint):
            listed_sizes(str(path))
