import csv
import io
import json
import shutil

import pytest

from gpukernel import Gemm
from gpukernel.cli import main
from gpukernel.shapes import model_gemms, parse_shape_text
from gpukernel.shapes.operators import load_shape_grid_config

HEADER = (
    "OP State,Input Shapes,Input Data Types,Input Formats,"
    "Output Shapes,Output Data Types,Output Formats,Average Duration(us),Note\n"
)
SWIGLU = HEADER + 'static,"""1,256""",FLOAT16,ND,"""1,128""",FLOAT16,ND,1.50,keep me\n'
GRID_ROWS = 481


@pytest.fixture
def shapes(capsys):
    def shapes(*words, status=0):
        assert main(["shapes", *map(str, words)]) == status
        printed = capsys.readouterr()
        return printed.out + printed.err

    return shapes


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "SwiGlu.csv"
    path.write_text(SWIGLU)
    return path


@pytest.fixture
def extend(shapes, tmp_path):
    return lambda *words, status=0: shapes("--database-path", tmp_path, *words, status=status)


def rows_in(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_models_gemms_in_each_format(shapes):
    words = ("Qwen3-32B", "--tp", 4, "--tokens", "1,128", "--dtype", "fp16")
    gemms = model_gemms("Qwen3-32B", tp=4, tokens=[1, 128], dtype="fp16")
    assert [Gemm(**fields) for fields in json.loads(shapes(*words, "--format", "json"))] == gemms
    rows = csv.DictReader(io.StringIO(shapes(*words, "--format", "csv")))
    assert [(row["name"], int(row["n"])) for row in rows] == [(gemm.name, gemm.n) for gemm in gemms]
    assert shapes(*words).splitlines()[1].split()[:4] == ["qkv_proj", "1", "2560", "5120"]


def test_a_tables_gemms_and_warnings(shapes, tmp_path):
    path = tmp_path / "MatMulV2.csv"
    path.write_text(HEADER + ',"2,5;3,5",FLOAT;FLOAT,,"2,3"\n,"2,5;3,5",FLOAT;INT8,,"2,3"\n')
    printed = shapes(path, "--format", "csv")
    assert "MatMulV2,2,3,5,1,fp32,fp32,rcr" in printed
    assert f"warning: {path}: 1 row(s) left out" in printed


def test_new_rows_follow_the_old_sorted_and_unmeasured(extend, table):
    table.chmod(0o440)
    assert f"Added {GRID_ROWS - 1} unmeasured rows to 1 of 1 tables" in extend()
    assert table.read_text().startswith(SWIGLU)
    assert table.stat().st_mode & 0o777 == 0o440
    new = rows_in(table)[1:]
    assert {(row["Average Duration(us)"], row["Note"], row["Input Data Types"]) for row in new} == {
        ("0", "", "FLOAT16")
    }
    found = [parse_shape_text(row["Input Shapes"]) for row in new]
    assert found == sorted(found)


def test_the_seed_alone_decides_the_sample(extend, table):
    def sample(*seed):
        table.write_text(SWIGLU)
        printed = extend("--rows", 20, *seed)
        assert len(rows_in(table)) == 21
        return table.read_text(), printed.split("seed ")[1].rstrip(").\n")

    first, seed = sample()
    table.with_name("Add.csv").write_text(HEADER)
    assert sample("--seed", seed)[0] == first != sample("--seed", int(seed) + 1)[0]


def test_the_cap_counts_only_new_rows_that_fit(extend, table):
    for expected in (31, 61):
        extend("--rows", 30, "--max-hbm-gb", 1 / 1024, "--seed", 0)
        assert len(rows_in(table)) == expected
    assert all(
        m * n * 2 * 1.5 <= 1 << 20 for row in rows_in(table) for m, n in parse_shape_text(row["Input Shapes"])
    )


def test_a_dry_run_writes_nothing(extend, table):
    printed = extend("--dry-run", "--rows", 100)
    assert printed.splitlines()[1].split() == ["SwiGlu.csv", "1", "100", "1", "0", "380"]
    assert "Dry run: would add 100" in printed
    assert table.read_text() == SWIGLU


def test_every_pattern_fills_an_empty_table(extend, tmp_path):
    operators = {pattern: op for op, pattern in load_shape_grid_config()["assignments"].items()}
    del operators["skip"]
    for operator in operators.values():
        (tmp_path / f"{operator}.csv").write_text(HEADER)
    extend("--target-models", "DeepSeek-V3, Qwen3-32B", "--rows", 2)
    for operator in operators.values():
        rows = rows_in(tmp_path / f"{operator}.csv")
        assert len(rows) == 2, operator
        for side in ("Input", "Output"):
            cells = [rows[0][f"{side} {part}"] for part in ("Shapes", "Data Types", "Formats")]
            assert len({cell.count(";") for cell in cells}) == 1, operator
    assert rows_in(tmp_path / "DispatchFFNCombine.csv")[0]["EP Size"].isdigit()


def test_every_file_is_accounted_for_and_one_failure_stops_no_other(extend, table, tmp_path):
    broken = HEADER + 'static,"-1,4",FLOAT\n'
    files = {
        "Add.csv": broken,
        "Mul.csv": "A,B\n",
        "notes.csv": "",
        "MatMulCommon.csv": HEADER,
        "Sub.xlsx": "",
    }
    files |= {"GroupedMatmul.csv": HEADER, "deep/Tile.csv": HEADER, "deep/concatd.CSV": HEADER}
    files |= {"deep/op_mapping.yaml": "operator_mappings: {view: {kernel_type: TILE, zero_cost: true}}"}
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    printed = extend("--target-models", "Qwen3-32B", status=2)
    for message in (
        "Add.csv, line 2: bad shape text",
        "Mul.csv has no 'Input Shapes' column",
        "skipped notes.csv: no pattern",
        "skipped MatMulCommon.csv: it is assigned 'skip'",
        "skipped Sub.xlsx: it is a workbook",
        "skipped GroupedMatmul.csv: the pattern 'grouped_matmul' gives no rows",
        "skipped deep/Tile.csv: op_mapping.yaml flags it as zero_cost",
        "to 2 of 9 tables (5 skipped, 2 failed",
    ):
        assert message in printed
    assert (tmp_path / "Add.csv").read_text() == broken
    assert len(rows_in(table)) == GRID_ROWS


def test_a_pattern_that_fails_midway_leaves_the_table_alone(extend, table, tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text("patterns: {swiglu: {iterators: {t: [9, 1]}, inputs: ['(t - 2,)']}}")
    assert "a dimension cannot be -1" in extend("--operators", mine, status=2)
    assert table.read_text() == SWIGLU


def test_versions_pick_the_folder(extend, shapes, tmp_path, monkeypatch):
    tables = [tmp_path / f"A3/vllm_ascend/vllm{v}_torch2.9_cann8.5/SwiGlu.csv" for v in ("0.1", "0.2")]
    for path in tables:
        path.parent.mkdir(parents=True)
        path.write_text(SWIGLU)
    assert "several folders match" in extend("--device", "A3", status=2)
    assert "no folder" in extend("--vllm-version", "0.2", status=2)
    monkeypatch.chdir(tmp_path)
    shapes("--device", "A3", "--vllm-version", "0.2", "--torch-version", "2.9", "--cann-version", "8.5")
    assert [len(rows_in(path)) for path in tables] == [1, GRID_ROWS]


def test_bad_usage(shapes, extend, tmp_path):
    assert "--database-path" in shapes(status=2)
    assert "no CSV tables" in extend(status=2)
    assert "no folder" in shapes("--database-path", tmp_path / "gone", status=2)
    assert "--rows is for extending" in shapes("Qwen3-32B", "--rows", 0, status=2)
    assert "--tp needs a model" in extend("--tp", 2, status=2)
    for words in (["--rows", "-1"], ["--max-hbm-gb", "nan"], ["--tokens", "1k"]):
        with pytest.raises(SystemExit, match="2"):
            shapes(*words)


def test_the_real_tables_grow_once_and_keep_their_rows(extend, shared_data, tmp_path):
    originals = sorted((shared_data / "profiles/tables").glob("*.csv"))
    for original in originals:
        shutil.copyfile(original, tmp_path / original.name)
    words = ("--target-models", "deepseek-ai/DeepSeek-V3,Qwen/Qwen3-32B", "--rows", 0)
    assert "to 7 of 8 tables (1 skipped, 0 failed" in extend(*words)
    for original in originals:
        old, grown = original.read_bytes(), (tmp_path / original.name).read_bytes()
        if original.stem == "FusedInferAttentionScore":  # gains the runtime columns
            assert [line[:-15] for line in grown.splitlines()[1:11]] == old.splitlines()[1:]
        else:
            assert grown.startswith(old)
    after_one_run = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    assert "Added 0 unmeasured rows" in extend(*words)
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == after_one_run
