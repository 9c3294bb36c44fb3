import pytest

from gpukernel import Gemm
from gpukernel.cli import main
from gpukernel.shapes import model_gemms
from gpukernel.shapes.lists import listed_gemms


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
        '\ufeffOur layers;;;\r\n"k"; n ;M;Note\r\n4;3;2;"a;b"\r\n;;;\r\n7.0;6;5;\r\n',
    ],
)
def test_lists_as_people_save_them(read, text):
    assert read(text, dtype="fp16") == [Gemm(2, 3, 4, dtype="fp16"), Gemm(5, 6, 7, dtype="fp16")]


def test_what_the_shapes_command_prints_is_read_back(read, capsys):
    assert main(["shapes", "Qwen3-32B", "--dtype=fp8", "--format=csv"]) == 0
    assert read(capsys.readouterr().out, dtype="fp16") == model_gemms("Qwen3-32B", dtype="fp8")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("2x3x4\n5x6\n", "line 2: '5x6' is not MxNxK"),
        ("M;N;K\n1;4.096;8\n", "line 2: N is '4.096'"),
        ("M,N,K\n1,4,096,8\n", "line 2: 4 cells under 3 headers"),
        ("M,N,K\n# a comment\n#N/A,2,3\n", "line 3: M is '#N/A'"),
        ("M,N,K\n1,2\n", "line 2: K is ''"),
        ("M,N,K,bias\n1,2,3,maybe\n", "line 2: bias is 'maybe'"),
        ("M,N,K,dtype\n1,2,3,fp17\n", "line 2: .*fp17"),
    ],
)
def test_a_bad_line_is_named(read, text, complaint):
    with pytest.raises(ValueError, match=complaint):
        read(text)
