import os
import sys
import tracemalloc
from unittest import mock

import pytest

from gpukernel.shapes.database import Database, Plan
from gpukernel.shapes.saving import append_rows, replace_csv_with_generated_rows
from gpukernel.shapes.tables import load_csv_template_rows, read_table

HEADER = "Input Shapes,Input Data Types,Extra"
ROW = '"""1,2;3""",FLOAT;INT8,val'
CELLS = {"Input Shapes": '"1,2;3"', "Input Data Types": "FLOAT;INT8", "Extra": "val"}
NEW = {"Input Shapes": '"4,5;6"', "Input Data Types": "FLOAT;INT8", "Extra": ""}
SAVED_FORMS = {
    "clean": f"{HEADER}\n{ROW}\n".encode(),
    "no final newline": f"{HEADER}\n{ROW}".encode(),
    "crlf and bom": f"{HEADER}\r\n{ROW}\r\n".encode("utf-8-sig"),
    "old mac": f"{HEADER}\r{ROW}\r".encode(),
    "utf-16 tabs": 'Input Shapes\tInput Data Types\tExtra\r\n"""1,2;3"""\tFLOAT;INT8\tval\r\n'.encode(
        "utf-16"
    ),
    "utf-16 without a mark": f"{HEADER}\n{ROW}\n".encode("utf-16-be"),
    "utf-16, big end first": f"\ufeff{HEADER}\n{ROW}\n".encode("utf-16-be"),
    "utf-32": f"{HEADER}\n{ROW}\n".encode("utf-32"),
    "semicolons": b'sep=;\nInput Shapes;Input Data Types;Extra\n"""1,2;3""";"FLOAT;INT8";val\n',
    "header spelling": f" input_shapes , INPUT  DATA TYPES,Extra \n{ROW}\n".encode(),
    "wrapped header": f'"Input\nShapes",Input Data Types,Extra\n{ROW}\n'.encode(),
    "title in a code page": f'Mesur\xe9 "\xe0 midi,,\n\n{HEADER}\n{ROW}\n'.encode("cp1252"),
    "title that names the column": f"Input shapes,,\n{HEADER}\n{ROW}\n".encode(),
    "empty rows": f"\n{HEADER}\n,,\n\n{ROW}\n , ,\n\n".encode(),
    "notes": f"{HEADER}\n# 2 runs, 3, 4, 5\n{ROW}\nTotal,,1\n".encode(),
    "repeated header": f"{HEADER}\n{ROW}\n{HEADER}\n".encode(),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "Op.csv"


def calls(path):
    return [record.cells for record in read_table(path).records() if record.is_call]


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_saved_form_reads_and_grows_like_the_clean_one(path, form):
    path.write_bytes(SAVED_FORMS[form])
    assert calls(path) == [CELLS]
    table = read_table(path)
    old_lines = list(table.lines)
    append_rows(table, [NEW])
    assert path.read_bytes()[:4] == SAVED_FORMS[form][:4]
    assert calls(path) == [CELLS, NEW]
    grown = read_table(path)
    assert (grown.encoding, grown.delimiter) == (table.encoding, table.delimiter)
    assert [line.rstrip("\r\n") for line in grown.lines if "4,5;6" not in line] == [
        line.rstrip("\r\n") for line in old_lines
    ]


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_saved_form_takes_a_new_column(path, form):
    path.write_bytes(SAVED_FORMS[form])
    append_rows(read_table(path), [NEW | {"EP Size": "8"}])
    assert calls(path) == [CELLS | {"EP Size": ""}, NEW | {"EP Size": "8"}]


def test_unnamed_and_repeated_columns_are_kept(path):
    path.write_text(',Input Shapes,Note,Note,\n7,"1,2",a,"b\nc",d\n')
    append_rows(read_table(path), [{"Input Shapes": "3"}])
    assert path.read_text() == ',Input Shapes,Note,Note,\n7,"1,2",a,"b\nc",d\n,3,,,\n'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"A,B\n1,2\n", "no 'Input Shapes' column"),
        (b"Input Shapes,input shapes\n1,2\n", "two 'Input Shapes' columns"),
        (b"Input Shapes,B\n1,2\n128,512,3\n", "line 3: 3 cells under 2 headers"),
        (b'Input Shapes,B\n1,2\n"128,5\n', "line 3: a quote is never closed"),
        (b"PK\x03\x04", "save it as CSV"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"Input Shapes\n1\0\0", "NUL bytes"),
        ("Input Shapes\n".encode("utf-16")[:-1], "damaged utf-16"),
    ],
)
def test_a_broken_table_is_named_with_the_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"Op.csv.*{cause}"):
        load_csv_template_rows(path, require_rows=True)


def test_loading_keeps_other_columns_and_appends_headers(path):
    path.write_text(f"{HEADER}\n{ROW}\n")
    loaded = load_csv_template_rows(path, require_rows=True, extra_headers=["Runtime col", "Extra"])
    assert loaded == ([*CELLS, "Runtime col"], [CELLS])


@pytest.mark.parametrize("text", ["Input Shapes\n", f"{HEADER}\n", "A,B\n1,2\n"])
def test_a_file_without_rows_or_shapes(path, text):
    path.write_text(text)
    assert load_csv_template_rows(path, require_rows=False) is None
    with pytest.raises(ValueError, match=r"no rows|no 'Input Shapes'"):
        load_csv_template_rows(path, require_rows=True)


def test_replacing_adds_missing_columns_and_keeps_permissions(path):
    path.write_text("A\nold\n")
    path.chmod(0o640)
    replace_csv_with_generated_rows(path, ["A"], [{"A": "old"}], [{"A": "new", "EP Size": "8"}])
    assert path.read_bytes() == b"A,EP Size\r\nold,\r\nnew,8\r\n"
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(sys.version_info < (3, 11), reason="pathlib binds os.replace at import")
def test_a_failed_replace_leaves_the_old_file_and_no_other(path):
    path.write_text("A\nold\n")
    with (
        mock.patch.object(os, "replace", side_effect=[PermissionError(), None, OSError()]),
        mock.patch.object(os, "remove") as remove,
        pytest.raises(OSError),
    ):
        replace_csv_with_generated_rows(path, ["A"], [{"A": "old"}], [{"A": "new"}])
    remove.assert_not_called()
    assert path.read_text() == "A\nold\n"
    assert list(path.parent.iterdir()) == [path]


def test_a_row_measured_meanwhile_is_not_overwritten(path):
    path.write_text(f"{HEADER}\n{ROW}\n")
    table = read_table(path)
    path.write_text(f"{HEADER}\n{ROW}\n9,FLOAT,measured\n")
    with pytest.raises(OSError, match="changed while"):
        append_rows(table, [NEW])
    assert path.read_text().endswith("measured\n")


def test_extending_does_not_hold_the_table(path):
    rows = (f'"""{size},2""",FLOAT,{"x" * 2000}\n' for size in range(3000))
    path.write_text(f"{HEADER}\n{''.join(rows)}")
    pattern = {"iterators": {"size": [5, 7000]}, "inputs": ["(size, 2)"], "outputs": []}
    plan = Plan({"patterns": {"p": pattern}, "assignments": {"Op": "p"}}, [], 0, None, None)
    tracemalloc.start()
    try:
        (outcome,) = Database(path.parent).extend(plan)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (outcome.old, outcome.known, outcome.added) == (3000, 1, 1)
    assert peak < path.stat().st_size / 2
