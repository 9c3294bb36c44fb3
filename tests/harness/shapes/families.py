"""Small configs of transformers' families, and their layers by either of our two readers."""

import json

from gpukernel.shapes import hf_config, meta_model
from gpukernel.shapes.layers import model_layers

LAYERS = 4
# No two are alike or follow from each other, so that reading the wrong one shows.
SIZES = {
    "hidden_size": 768,
    "num_attention_heads": 96,
    "num_key_value_heads": 4,
    "head_dim": 48,
    "intermediate_size": 1000,
    "moe_intermediate_size": 136,
    "num_experts_per_tok": 2,
    **dict.fromkeys(("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"), 16),
    "vocab_size": 5003,
}


def small_config(family):
    from transformers import CONFIG_MAPPING

    config = json.loads(CONFIG_MAPPING[family]().to_json_string(use_diff=False))
    config.pop("moe_layers", None)  # it follows from the others
    count = config.get("num_hidden_layers")
    config |= {
        key: value[:LAYERS]
        for key, value in config.items()
        if isinstance(value, list) and len(value) == count
    }
    config |= {key: size for key, size in SIZES.items() if key in config}
    config |= {key: 0 for key, value in config.items() if key.endswith("token_id") and value}
    config |= {key: 1 for key in ("n_shared_experts", "first_k_dense_replace") if key in config}
    if config.get("kv_lora_rank"):
        config["num_key_value_heads"] = config["num_attention_heads"]
    return config | {"num_hidden_layers": LAYERS}


def built(config):
    return hf_config.from_model(meta_model.build(config), "config.json", "model")


def shapes(model):
    """Whole, and on one of two ranks. A gate of one row is no GEMM to speak of."""
    unsplit = {each.name for each in model.weights if each.split is None}
    whole = {each[1:] for each in model_layers(model, tp=1) if each.n > 1}
    return whole, {each for each in model_layers(model, tp=2) if each.name not in unsplit}
