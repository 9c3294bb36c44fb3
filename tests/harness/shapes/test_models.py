import json
import subprocess
import sys
import types

import pytest

from gpukernel import Gemm
from gpukernel.shapes import model_gemms

pytestmark = pytest.mark.filterwarnings("ignore:.*its layers are a guess")
SMALL = {
    "hidden_size": 64,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "intermediate_size": 96,
    "vocab_size": 1001,
}
SMALL_LAYERS = {
    "qkv_proj": (96, 64),
    "o_proj": (64, 64),
    "gate_up_proj": (192, 64),
    "down_proj": (64, 96),
    "lm_head": (1001, 64),
}

# (N, K) of each weight, worked out from the architectures: whole, and then on one of four ranks.
LLAMA_70B = {
    "qkv_proj": [(10240, 8192), (2560, 8192)],
    "o_proj": [(8192, 8192), (8192, 2048)],
    "gate_up_proj": [(57344, 8192), (14336, 8192)],
    "down_proj": [(8192, 28672), (8192, 7168)],
    "lm_head": [(128256, 8192), (32064, 8192)],
}
LAYERS = {
    "meta-llama--Meta-Llama-3.1-70B": LLAMA_70B,
    "Qwen--Qwen3-32B": {
        "qkv_proj": [(10240, 5120), (2560, 5120)],
        "o_proj": [(5120, 8192), (5120, 2048)],
        "gate_up_proj": [(51200, 5120), (12800, 5120)],
        "down_proj": [(5120, 25600), (5120, 6400)],
        "lm_head": [(151936, 5120), (37984, 5120)],
    },
    "mistralai--Mixtral-8x7B-v0.1": {
        "qkv_proj": [(6144, 4096), (1536, 4096)],
        "o_proj": [(4096, 4096), (4096, 1024)],
        "router": [(8, 4096), (8, 4096)],
        "expert_gate_up_proj": [(28672, 4096), (7168, 4096)],
        "expert_down_proj": [(4096, 14336), (4096, 3584)],
        "lm_head": [(32000, 4096), (8000, 4096)],
    },
    "Qwen--Qwen3-VL-30B-A3B-Instruct": {
        "qkv_proj": [(5120, 2048), (1280, 2048)],
        "o_proj": [(2048, 4096), (2048, 1024)],
        "router": [(128, 2048), (128, 2048)],
        "expert_gate_up_proj": [(1536, 2048), (384, 2048)],
        "expert_down_proj": [(2048, 768), (2048, 192)],
        "lm_head": [(151936, 2048), (37984, 2048)],
    },
    "deepseek-ai--DeepSeek-V3": {
        "q_a_proj": [(1536, 7168), (1536, 7168)],
        "q_b_proj": [(24576, 1536), (6144, 1536)],
        "kv_a_proj": [(576, 7168), (576, 7168)],
        "kv_b_proj": [(32768, 512), (8192, 512)],
        "o_proj": [(7168, 16384), (7168, 4096)],
        "gate_up_proj": [(36864, 7168), (9216, 7168)],
        "down_proj": [(7168, 18432), (7168, 4608)],
        "router": [(256, 7168), (256, 7168)],
        "expert_gate_up_proj": [(4096, 7168), (1024, 7168)],
        "expert_down_proj": [(7168, 2048), (7168, 512)],
        "shared_expert_gate_up_proj": [(4096, 7168), (1024, 7168)],
        "shared_expert_down_proj": [(7168, 2048), (7168, 512)],
        "lm_head": [(129280, 7168), (32320, 7168)],
    },
    "zai-org--GLM-5.1": {
        "q_a_proj": [(2048, 6144), (2048, 6144)],
        "q_b_proj": [(16384, 2048), (4096, 2048)],
        "kv_a_proj": [(576, 6144), (576, 6144)],
        "kv_b_proj": [(28672, 512), (7168, 512)],
        "indexer_q_proj": [(4096, 2048), (4096, 2048)],
        "indexer_k_proj": [(128, 6144), (128, 6144)],
        "indexer_weights_proj": [(32, 6144), (32, 6144)],
        "o_proj": [(6144, 16384), (6144, 4096)],
        "gate_up_proj": [(24576, 6144), (6144, 6144)],
        "down_proj": [(6144, 12288), (6144, 3072)],
        "router": [(256, 6144), (256, 6144)],
        "expert_gate_up_proj": [(4096, 6144), (1024, 6144)],
        "expert_down_proj": [(6144, 2048), (6144, 512)],
        "shared_expert_gate_up_proj": [(4096, 6144), (1024, 6144)],
        "shared_expert_down_proj": [(6144, 2048), (6144, 512)],
        "lm_head": [(154880, 6144), (38720, 6144)],
    },
}


def layers(model, **options):
    gemms = model_gemms(model, tokens=1, **options)
    return {name: (gemm.n, gemm.k) for gemm in gemms for name in gemm.name.split("+")}


def assert_layers(model, expected):
    for column, tp in enumerate((1, 4)):
        assert layers(model, tp=tp) == {name: shapes[column] for name, shapes in expected.items()}


@pytest.fixture
def save(tmp_path):
    def save(config, encoding="utf-8"):
        path = tmp_path / "config.json"
        path.write_text(config if isinstance(config, str) else json.dumps(config), encoding)
        return path

    return save


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """Stands in for huggingface_hub in every test here, so that none can reach the network."""
    hub = types.SimpleNamespace(files={}, requests=[])

    def hf_hub_download(repo_id, filename):
        hub.requests.append((repo_id, filename))
        if repo_id not in hub.files:
            raise RuntimeError("404 Repository Not Found")
        return str(hub.files[repo_id])

    hub.hf_hub_download = hf_hub_download
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    monkeypatch.setitem(sys.modules, "transformers", None)  # test_families.py has the tests with it
    return hub


@pytest.mark.parametrize("name", LAYERS)
def test_real_configs(shared_data, name):
    assert_layers(shared_data / "hf_configs" / f"{name}.json", LAYERS[name])


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["Qwen/Qwen3-32B", "Qwen3-32B", "qwen3_32b"], LAYERS["Qwen--Qwen3-32B"]),
        (["deepseek-ai/DeepSeek-V3", "DeepSeek-V3", "deepseekv3"], LAYERS["deepseek-ai--DeepSeek-V3"]),
        (["zai-org/GLM-5.1", "GLM-5.1", "glm51"], LAYERS["zai-org--GLM-5.1"]),
        (["meta-llama/Meta-Llama-3-70B", "Meta-Llama-3-70B", "Llama-3 70B", "llama3-70b"], LLAMA_70B),
    ],
)
def test_built_in_models_need_no_hub(hub, spellings, expected):
    for spelling in spellings:
        assert_layers(spelling, expected)
    assert hub.requests == []


def test_gemms_are_distinct_and_named():
    gemms = model_gemms("DeepSeek-V3", tp=8)
    assert len(gemms) == len(set(gemms))
    assert {1, 4096} <= {gemm.m for gemm in gemms}
    assert gemms[1] == Gemm(1, 3072, 1536, dtype="bf16", layout="rcr")
    assert gemms[1].id.startswith("q_b_proj-1x3072x1536")


def test_an_expert_sees_its_share_of_the_tokens():
    rows = {gemm.name: gemm.m for gemm in model_gemms("DeepSeek-V3", tokens=[4097])}
    assert (rows["expert_down_proj"], rows["shared_expert_down_proj"], rows["router"]) == (129, 4097, 4097)


def test_expert_parallelism_keeps_experts_whole():
    found = layers("DeepSeek-V3", tp=8, ep=8)
    assert (found["expert_down_proj"], found["shared_expert_down_proj"]) == ((7168, 2048), (7168, 256))


def test_kv_heads_are_copied_when_ranks_outnumber_them():
    assert layers("Qwen3-32B", tp=16)["qkv_proj"] == (768, 5120)


def test_other_keywords_reach_the_gemms():
    gemms = model_gemms("Qwen3-32B", tokens=iter([8]), dtype="fp8", scales="block")
    assert {(gemm.m, gemm.dtype, gemm.scales) for gemm in gemms} == {(8, "fp8", "block")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tp": 3}, "tp=3 cannot split the 128 attention heads"),
        ({"tp": 0}, "tp must be"),
        ({"tp": 2, "ep": 4}, "ep=4 must divide"),
        ({"tokens": []}, "tokens is empty"),
        ({"tokens": "128"}, "tokens must be"),
        ({"tokens": [1.5]}, "tokens must be"),
        ({"dtype": "fp7"}, "dtype must be"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        model_gemms("DeepSeek-V3", **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_or_its_folder(save, encoding):
    path = save(SMALL, encoding)
    assert layers(path) == layers(str(path)) == layers(path.parent) == SMALL_LAYERS


def test_the_nested_language_model_wins(save):
    inner = {key: value for key, value in SMALL.items() if key != "vocab_size"}
    config = {"hidden_size": 7, "vocab_size": 1001, "vision_config": {"hidden_size": 9}, "text_config": inner}
    assert layers(save(config)) == SMALL_LAYERS


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"num_local_experts": 4}, {"expert_down_proj": (64, 96), "router": (4, 64), "down_proj": None}),
        ({"moe_num_experts": 4, "moe_layer_start_index": 1}, {"router": (4, 64), "down_proj": (64, 96)}),
        ({"num_experts": 4, "mlp_only_layers": [0]}, {"down_proj": (64, 96)}),
        ({"num_experts": 4, "moe_layer_freq": [0, 1]}, {"down_proj": (64, 96)}),
        ({"num_experts": 4, "shared_expert_intermediate_size": 40}, {"shared_expert_down_proj": (64, 40)}),
        (
            {"n_routed_experts": 4, "moe_intermediate_size": 16, "n_shared_experts": 2},
            {"expert_down_proj": (64, 16), "shared_expert_down_proj": (64, 32)},
        ),
        ({"n_routed_experts": None}, {"router": None, "down_proj": (64, 96)}),
    ],
)
def test_expert_spellings(save, fields, expected):
    found = layers(save(SMALL | {"num_experts_per_tok": 2} | fields))
    assert {name: found.get(name) for name in expected} == expected


def test_latent_attention_without_query_compression(save):
    mla = {
        "q_lora_rank": None,
        "kv_lora_rank": 20,
        "qk_nope_head_dim": 6,
        "qk_rope_head_dim": 4,
        "v_head_dim": 5,
    }
    found = layers(save(SMALL | mla))
    assert (found["q_proj"], found["kv_b_proj"], found["o_proj"]) == ((80, 64), (88, 20), (64, 40))


def test_an_mlp_without_a_gate(save):
    assert layers(save(SMALL | {"hidden_act": "relu2"}))["up_proj"] == (96, 64)
    assert layers(save(SMALL | {"hidden_act": "gelu", "model_type": "gemma", "head_dim": 8})) == SMALL_LAYERS
    assert layers(save(SMALL | {"hidden_act": " \uff33iLU."})) == SMALL_LAYERS


def test_layers_that_are_left_out_are_announced(save):
    with pytest.warns(UserWarning, match="linear-attention"):
        model_gemms(save(SMALL | {"linear_num_value_heads": 32}))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        *[
            (SMALL | {field: None}, f"'{field}' is missing")
            for field in SMALL
            if field != "num_key_value_heads"
        ],
        (SMALL | {"hidden_size": 60}, "'head_dim' is missing"),
        (SMALL | {"num_experts": 4}, "'num_experts_per_tok' is missing"),
        (SMALL | {"num_experts_per_tok": 2}, "'n_routed_experts' is missing"),
        (SMALL | {"kv_lora_rank": 8}, "'qk_nope_head_dim' is missing"),
        (SMALL | {"num_key_value_heads": 3}, "does not divide"),
        *[
            (SMALL | {"hidden_size": bad}, "'hidden_size' must be")
            for bad in (-1, 1.5, True, "big", [64], 1e300)
        ],
        (SMALL | {"hidden_act": "sliu"}, "cannot tell from 'hidden_act'"),
        ("{", "not valid JSON"),
        ("[]", "must hold a JSON object"),
        pytest.param("[" * 200_000, "nested too deeply", id="deep"),
    ],
)
def test_an_unreadable_config_names_the_field(save, config, cause):
    with pytest.raises(ValueError, match=f"config.json.*{cause}"):
        model_gemms(save(config))


@pytest.mark.parametrize("fields", [{}, {"model_type": "homemade", "auto_map": {"AutoModel": "mine.Model"}}])
def test_a_guess_is_called_one(save, fields):
    with pytest.warns(UserWarning, match="its layers are a guess"):
        assert layers(save(SMALL | fields)) == SMALL_LAYERS


@pytest.mark.parametrize("fields", [{"model_type": "qwen3_next"}, {"model_type": "gpt_neox", "head_dim": 4}])
def test_an_untested_family_is_refused_and_the_extra_is_named(save, fields):
    with pytest.raises(ValueError, match=rf"{fields['model_type']}.*pytest-gpukernel\[models\]"):
        model_gemms(save(SMALL | fields))


def test_a_field_that_is_left_out_has_its_familys_default(save):
    config = {"model_type": "gemma3", "text_config": SMALL | {"model_type": "gemma3_text"}}
    assert layers(save(config))["o_proj"] == (64, 8 * 256)


def test_a_hub_id(hub, save):
    hub.files["acme/small-1b"] = save(SMALL)
    assert layers("acme/small-1b") == SMALL_LAYERS
    assert hub.requests == [("acme/small-1b", "config.json")]
    with pytest.raises(ValueError, match=r"'acme/gone' from the hub: 404"):
        model_gemms("acme/gone")


def test_a_hub_id_without_the_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ValueError, match="pip install huggingface_hub"):
        model_gemms("acme/small-1b")


def test_mistyped_names_and_paths_do_not_go_to_the_hub(hub, tmp_path):
    with pytest.raises(ValueError, match=r"unknown model 'Qwen3-23B'.*Qwen/Qwen3-32B"):
        model_gemms("Qwen3-23B")
    for missing in ("models/config.json", tmp_path / "gone", tmp_path):
        with pytest.raises(FileNotFoundError, match="config"):
            model_gemms(missing)
    assert hub.requests == []


def test_importing_is_light():
    code = "import sys, gpukernel.shapes as s; s.model_gemms('GLM-5.1'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "yaml", "rich", "huggingface_hub"} & set(modules.split())


@pytest.mark.parametrize("tokens", [1, 300])
def test_experts_come_as_groups_on_request(tokens):
    def layers(**options):
        return {each.name: each for each in model_gemms("DeepSeek-V3", tokens=tokens, **options)}

    plain, whole, dealt = layers(), layers(grouped=True), layers(grouped=True, tp=8, ep=8)
    experts = whole["expert_down_proj"]
    assert (experts.groups, experts.m, experts.n, experts.k) == (256, 8 * tokens, 7168, 2048)
    assert (experts.layout, min(experts.rows) < experts.most_rows <= tokens) == ("rcr", True)
    assert whole["expert_gate_up_proj"].rows == experts.rows
    assert (dealt["expert_down_proj"].groups, dealt["expert_down_proj"].m >= tokens) == (32, True)
    assert whole["o_proj"] == plain["o_proj"]
