import gzip
import json
import re
import shutil
import subprocess
import sys

import pytest

from gpukernel import Gemm
from gpukernel.audit import check_model
from gpukernel.configs import KernelConfig
from gpukernel.predictor import ModelError, Predictor, PredictorWarning, folder
from gpukernel_models import model_dir

PROBLEM = {"m": 128, "n": 1536, "k": 7168}
NESTED = {
    "tile_shape": {"m0": 128, "n0": 128, "k0": 16},
    "wave_shape": {"m1": 2, "n1": 2, "k1": 1},
    "warp_tile": {"m2": 32, "n2": 32, "k2": 8},
}
KERNEL = {"tile_m": 64, "tile_n": 128, "tile_k": 128}
SHIPPED = ["bf16_sm90", "fp16_sm90", "fp8_sm90", "fp8_sm90_h200", "fp8_gfx942", "fp8_gfx950", "fp16_gfx950"]
quietly = pytest.mark.filterwarnings("ignore::gpukernel.predictor.PredictorWarning")


def fresh(name, tmp_path):
    source = model_dir(f"gemm_universal_{name}")
    return shutil.copytree(source, tmp_path / name, ignore=shutil.ignore_patterns("*.lgbm"))


@pytest.fixture
def model(tmp_path):
    return fresh("fp8_gfx950", tmp_path)


@quietly
@pytest.mark.parametrize("name", ["first_tree_fp8_gfx950", "standin_fp8_gfx950"])
def test_composable_kernels_predictions(shared_data, tmp_path, name):
    predictor = Predictor(shutil.copytree(shared_data / "ck/models" / name, tmp_path / name))
    golden = json.loads((shared_data / "ck/golden_predictions.json").read_text())
    cases = {each["name"]: each for each in golden["cases"]}
    refused = cases.pop("unknown_names")
    for label, case in cases.items():
        expected = cases[label.replace("nested_keys_ignored", "nested_values_as_flat")]["predictions"][name]
        assert predictor.predict_all(case["problem"], case["kernel"]) == pytest.approx(expected, rel=1e-9), (
            label
        )
    assert len(cases) == 25
    with pytest.raises(ValueError, match="unknown"):
        predictor.predict_tflops(refused["problem"], refused["kernel"])


@quietly
@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_unpacks_on_first_use(tmp_path, name):
    copy = fresh(name, tmp_path)
    rate = Predictor(copy).predict_tflops({**PROBLEM, "dtype": name.partition("_")[0]}, NESTED)
    assert type(rate) is float
    assert rate > 0
    assert (copy / "model_tflops.lgbm").read_bytes() == gzip.decompress(
        (copy / "model_tflops.lgbm.gz").read_bytes()
    )
    check_model(copy)


@pytest.mark.parametrize("name", ["fp8_gfx942", "fp8_gfx950"])
def test_an_amd_model_beats_a_roofline(name):
    errors = json.loads((model_dir(f"gemm_universal_{name}") / folder.MANIFEST).read_text())["relative_error"]
    assert min(errors, key=lambda each: errors[each]["median"]) == "model"


def test_ranking_agrees_with_single_predictions(model):
    predictor, kernels = Predictor(model), [{**KERNEL, "tile_m": side} for side in (16, 32, 64, 128, 256)]
    singles = {
        f"kernel_{index}": predictor.predict_tflops(PROBLEM, each) for index, each in enumerate(kernels)
    }
    assert len(set(singles.values())) == 5
    assert predictor.rank_kernels(PROBLEM, kernels) == sorted(singles.items(), key=lambda each: -each[1])
    assert predictor.select_best(PROBLEM, kernels) == max(singles, key=singles.get)


def test_records_and_dicts_mean_the_same(model):
    predictor, config = Predictor(model), KernelConfig(**KERNEL, wave_m=1, wave_n=4, warp_m=16, warp_n=16)
    flat = {**KERNEL, "warp_m": 1, "warp_n": 4, "warp_tile_m": 16, "warp_tile_n": 16}
    flat |= {name: getattr(config, name) for name in ("pipeline", "pad_m", "pad_n", "pad_k")}
    assert predictor.predict_tflops(Gemm(**PROBLEM, dtype="fp8"), config) == predictor.predict_tflops(
        PROBLEM, flat
    )


@pytest.mark.parametrize(
    ("problem", "kernel", "words"),
    [
        (PROBLEM, {"tilem": 1}, "unknown kernel key 'tilem'; did you mean 'tile_m'"),
        (PROBLEM, {"pipeline": "v9"}, "unknown pipeline 'v9'"),
        (PROBLEM, {"tile_m": "64"}, "tile_m must be a positive number"),
        (PROBLEM, {**NESTED, "tile_m": 64}, "is 128, but tile_m is 64"),
        ({"m": 1, "n": 1}, KERNEL, "k must be a positive number"),
        ({**PROBLEM, "layout": "abc"}, KERNEL, "unknown layout"),
    ],
)
def test_a_bad_request_is_named(model, problem, kernel, words):
    with pytest.raises(ValueError, match=words):
        Predictor(model).predict_tflops(problem, kernel)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"dtype": "bf16"}, "is for fp8, not bf16"), ({"m": 2**30}, "outside its training range")],
)
def test_a_doubtful_request_warns(model, change, words):
    with pytest.warns(PredictorWarning, match=words):
        Predictor(model).predict_tflops({**PROBLEM, **change}, KERNEL)


def test_the_fp16_amd_model_says_how_little_it_knows(tmp_path):
    with pytest.warns(PredictorWarning) as caught:
        Predictor(fresh("fp16_gfx950", tmp_path)).predict_tflops(PROBLEM, KERNEL)
    assert any("only 50 measurements" in str(each.message) for each in caught)


def test_a_stale_copy_is_refreshed_and_one_that_cannot_be_written_is_done_without(model):
    expected, plain = Predictor(model).predict_tflops(PROBLEM, KERNEL), model / "model_tflops.lgbm"
    content = plain.read_bytes()
    plain.write_bytes(content[:5000])
    assert Predictor(model).predict_tflops(PROBLEM, KERNEL) == expected
    assert plain.read_bytes() == content
    plain.unlink()
    plain.mkdir()  # which stops root too, as permissions would not
    assert Predictor(model).predict_tflops(PROBLEM, KERNEL) == expected


@pytest.mark.parametrize(
    "damage",
    [
        lambda packed: packed[:-99],
        lambda packed: b"version https://git-lfs",
        lambda packed: gzip.compress(gzip.decompress(packed)[:9000]),
        lambda packed: gzip.compress(gzip.decompress(packed).replace(b"leaf_value=", b"leaf=", 1)),
    ],
)
def test_a_damaged_model_is_named(model, damage):
    packed = model / "model_tflops.lgbm.gz"
    packed.write_bytes(damage(packed.read_bytes()))
    with pytest.raises(ModelError, match=r"model_tflops\.lgbm\.gz is damaged"):
        Predictor(model).predict_tflops(PROBLEM, KERNEL)


@pytest.mark.parametrize(
    "change",
    [
        {"relative_to": "nothing"},
        {"relative_to": [1]},
        {"ranges": {"M": [1]}},
        {"ranges": {"x": [1, 2]}},
        {"parameters": {"a": 1}},
    ],
)
def test_a_damaged_spec_is_named(model, change):
    path = model / folder.SPEC
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ModelError, match=r"feature_spec\.json"):
        Predictor(model).predict_tflops(PROBLEM, KERNEL)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (rb"left_child=\d+", b"left_child=0"),
        (rb"split_feature=", b"split_feature=9999"),
        (rb"(?s)Tree=1\n.*?Tree=2", b"Tree=2"),
    ],
    ids=["a loop", "no such feature", "a lost tree"],
)
def test_damaged_trees_in_plain_text_are_named(tmp_path, old, new):
    packed = fresh("fp16_gfx950", tmp_path) / "model_tflops.lgbm.gz"
    packed.with_suffix("").write_bytes(re.sub(old, new, gzip.decompress(packed.read_bytes()), count=1))
    packed.unlink()
    with pytest.raises(ModelError, match=r"model_tflops\.lgbm is damaged in tree"):
        Predictor(packed.parent).predict_tflops(PROBLEM, KERNEL)


def test_a_bomb_is_refused(model):
    (model / "model_tflops.lgbm.gz").write_bytes(gzip.compress(bytes(2**24)) * 4096)
    with pytest.raises(ModelError, match="expands past the limit"):
        Predictor(model).predict_tflops(PROBLEM, KERNEL)


def test_a_missing_model_is_named(model):
    (model / "model_tflops.lgbm.gz").unlink()
    with pytest.raises(FileNotFoundError, match=r"has no model_tflops\.lgbm"):
        Predictor(model).predict_tflops(PROBLEM, KERNEL)
    with pytest.raises(FileNotFoundError, match="there is no model folder"):
        Predictor(model / "absent")


def test_sixteen_processes_open_a_fresh_folder_at_once(model):
    script = f"""
import multiprocessing, lightgbm
from gpukernel.predictor import Predictor
context = multiprocessing.get_context("fork")
start = context.Barrier(16)
def predict(_):
    start.wait()
    return Predictor({str(model)!r}).predict_tflops({PROBLEM}, {KERNEL})
print(context.Pool(16).map(predict, range(16), chunksize=1))
"""
    rates = json.loads(subprocess.check_output([sys.executable, "-c", script], timeout=200))
    assert rates == [Predictor(model).predict_tflops(PROBLEM, KERNEL)] * 16
    assert not list(model.glob(".*")), "a draft is left"
