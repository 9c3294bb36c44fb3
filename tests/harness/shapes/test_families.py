"""Layers as transformers builds them, and the families that we read without it."""

import json
import warnings

import pytest

from gpukernel.shapes import hf_config, model_gemms
from tests.harness.shapes.families import built, shapes, small_config
from tests.harness.shapes.test_models import LAYERS, assert_layers, layers

transformers = pytest.importorskip("transformers")
SMALL = {"hidden_size": 64, "num_attention_heads": 8, "num_hidden_layers": 4, "vocab_size": 1001}
SMALL |= dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)


@pytest.fixture
def save(tmp_path):
    def save(family, **fields):
        (tmp_path / "config.json").write_text(json.dumps({"model_type": family, **SMALL, **fields}))
        return tmp_path

    return save


@pytest.mark.slow
def test_every_family_that_we_claim():
    """One test, so that only one worker imports the models. Fields at their defaults are then left out."""
    claimed, differing = hf_config.tested_families(), []
    for family in claimed.keys() & transformers.CONFIG_MAPPING.keys():
        rules, config = claimed[family], small_config(family)
        sparse = {key: value for key, value in config.items() if key not in rules.get("defaults", ())}
        for given in (config, sparse)[: 1 + (sparse != config)]:
            ours = hf_config.from_fields(
                rules.get("defaults", {}) | given, family, family, gated=rules["gated"]
            )
            differing += [family] * (shapes(ours) != shapes(built(given)))
    assert not differing
    assert {"llama", "mixtral", "qwen3", "deepseek_v3", "gpt_oss", "gemma3_text"} <= claimed.keys()


@pytest.mark.parametrize("name", LAYERS)
def test_real_configs(shared_data, name):
    path = shared_data / "hf_configs" / f"{name}.json"
    assert hf_config.read_hf_config(path, name=name).weights
    assert_layers(path, LAYERS[name])


def test_gated_attention_and_linear_attention(save):
    path = save("qwen3_5_text", num_key_value_heads=2, head_dim=16, intermediate_size=96)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert layers(path)["qkv_proj"] == (2 * 8 * 16 + 2 * 2 * 16, 64)
    with pytest.warns(UserWarning, match="given whole.*linear_attn_out_proj"):
        assert layers(path, tp=4)["qkv_proj"] == (2 * 2 * 16 + 2 * 16, 64)


def test_weights_that_are_stored_transposed(save):
    expected = {"qkv_proj": (96, 64), "o_proj": (64, 32), "up_proj": (128, 64), "down_proj": (64, 128)}
    assert layers(save("gpt2"), tp=2) == expected | {"lm_head": (501, 64)}


def test_one_kv_head_in_a_fused_weight_is_copied(save):
    assert layers(save("falcon", multi_query=True), tp=2)["qkv_proj"] == (32 + 2 * 8, 64)


def test_a_repos_own_code_is_never_run(save):
    auto_map = {"AutoConfig": "mine.Config", "AutoModelForCausalLM": "mine.Model"}
    fields = {"auto_map": auto_map, "attn_implementation": "somebody/kernel", "intermediate_size": 96}
    path = save("llama", **fields)
    (path / "mine.py").write_text("raise SystemExit('it ran')")
    assert hf_config.read_hf_config(path / "config.json", name="").weights
    with pytest.warns(UserWarning, match="a guess.*does not have it"):
        assert layers(save("homemade", **fields))["down_proj"] == (64, 96)


@pytest.mark.parametrize(
    ("family", "fields", "cause"),
    [
        ("tomorrows", {}, "'tomorrows'.*transformers .* does not have it"),
        ("gpt2", {"hidden_size": 63}, "'gpt2'.*cannot build it.*divisible"),
        ("llama", {"num_hidden_layers": 10**9}, "past the limit"),
    ],
)
def test_a_refusal_names_the_cause(save, family, fields, cause):
    with pytest.raises(ValueError, match=f"config.json: .*{cause}"):
        model_gemms(save(family, **fields))
