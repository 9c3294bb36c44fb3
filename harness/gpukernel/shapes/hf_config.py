"""Reading a Hugging Face `config.json`."""

from __future__ import annotations

import functools
import json
import re
import reprlib
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukernel.shapes import meta_model, roles
from gpukernel.shapes.architecture import Experts, Indexer, LatentAttention, ModelConfig
from gpukernel.shapes.text_files import keyword, read_text

_MAX_MIB = 16
_MAX_FIGURE = 2**31 - 1
_LANGUAGE_SECTIONS = ("text_config", "llm_config", "language_config", "thinker_config")
_EXPERT_COUNT = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")
_TOP_K = (
    *("num_experts_per_tok", "num_experts_per_token", "experts_per_token"),
    *("moe_topk", "moe_k", "moe_top_k", "top_k_experts"),
)
_EXPERT_WIDTH = ("moe_intermediate_size", "expert_intermediate_size", "intermediate_size")
_SHARED_COUNT = ("n_shared_experts", "num_shared_experts", "moe_num_shared_experts")
_SHARED_WIDTH = ("shared_expert_intermediate_size", "shared_intermediate_size")
_LEADING_DENSE_LAYERS = ("first_k_dense_replace", "moe_layer_start_index", "num_dense_layers")
_EXPERT_LAYER_STEP = ("decoder_sparse_step", "moe_layer_freq", "interleave_moe_layer_step")
_RECURRENT_LAYER_FIELDS = ("linear_num_value_heads", "mamba_d_state", "ssm_state_size", "linear_attn_config")
# No field says whether the MLP has a gate. With SiLU it has; of the GELU families, these have.
_GATED_GELU_FAMILIES = ("gemma", "grok", "modernbert")


@dataclass(frozen=True)
class _Fields:
    """The section of a config that describes the language model."""

    values: dict[str, Any]
    source: str

    def optional(self, *spellings: str) -> int:
        """The figure under the first spelling that has one, else 0."""
        for field in spellings:
            if self.values.get(field) is not None and (figure := self._figure(field)):
                return figure
        return 0

    def required(self, *spellings: str) -> int:
        if figure := self.optional(*spellings):
            return figure
        others = f" (also looked for {', '.join(spellings[1:])})" if spellings[1:] else ""
        raise ValueError(
            f"{self.source}: cannot read this architecture: '{spellings[0]}' is missing or zero{others}"
        )

    def _figure(self, field: str) -> int:
        value = self.values[field]
        if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,10}\s*", value):
            value = int(value)
        if type(value) in (int, float) and 0 <= value <= _MAX_FIGURE and value == int(value):
            return int(value)
        raise ValueError(
            f"{self.source}: '{field}' must be an integer from 1 to {_MAX_FIGURE}, not {reprlib.repr(value)}"
        )


def read_hf_config(path: Path, *, name: str) -> ModelConfig:
    """The language model that the file describes. A vision or audio tower is left out."""
    document, source = _load_json(path), str(path)
    section = _language_section(document)
    family = section.get("model_type")
    if not family or not isinstance(family, str):
        return _guessed(_Fields(section, source), name, "its config has no 'model_type'")
    try:
        built = meta_model.build(document)
    except meta_model.NotBuilt as error:
        why_not = str(error)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    else:
        return from_model(built, source, name)
    if (rules := tested_families().get(family, tested_families().get(f"{family}_text"))) is None:
        doubt = f"the family {family!r:.40} cannot be read from its fields alone, and {why_not}"
    elif odd := [key for key, usual in rules.get("only", {}).items() if section.get(key, usual) != usual]:
        doubt = f"{family} cannot be read from its fields alone with this '{odd[0]}', and {why_not}"
    else:
        return from_fields(rules.get("defaults", {}) | section, source, name, gated=rules["gated"])
    if rules is None and "auto_map" in document:  # only its own code would tell, and we run none
        return _guessed(_Fields(section, source), name, doubt)
    raise ValueError(f"{source}: {doubt}")


@functools.cache
def tested_families() -> dict[str, Any]:
    """By `model_type`, as `benchmarks/model_families.py` found them by asking transformers.

    Each says whether its MLP is `gated`, the `defaults` of fields that a config may leave out, and the
    fields that change its layers in ways unknown here, with the `only` value that they may have.
    """
    families: dict[str, Any] = json.loads(Path(__file__).with_name("families.json").read_bytes())
    return families


def _guessed(fields: _Fields, name: str, doubt: str) -> ModelConfig:
    config = from_fields(fields.values, fields.source, name)
    warnings.warn(f"{name}: its layers are a guess from the names of its fields: {doubt}", stacklevel=2)
    return config


def from_model(built: meta_model.MetaModel, source: str, name: str) -> ModelConfig:
    """The figures serve the operators other than GEMMs, and come from the weights where they can."""
    fields = _Fields(built.fields | built.fields.get("ffn_config", {}), source)
    heads = (
        fields.optional("num_attention_heads") if type(built.fields.get("num_attention_heads")) is int else 0
    )
    weights = roles.weights_of(built.matrices, heads or 1)
    if not weights:
        raise ValueError(f"{source}: {built.fields['model_type']} has no linear layers")
    first = {each.name: each for each in reversed(weights)}

    def width(layer: str) -> int:
        return first[layer].k if layer in first else 0

    experts = None
    if any(each.routed for each in weights):
        count, top_k = roles.expert_count(built.matrices), fields.required(*_TOP_K)
        experts = Experts(count, width("expert_down_proj"), top_k, width("shared_expert_down_proj"))
    mla = _latent_attention(fields) if "kv_b_proj" in first else None
    return ModelConfig(
        name=name,
        model_key=_key_of(name),
        hidden_size=fields.optional("hidden_size") or weights[0].k,
        intermediate_size=width("down_proj"),
        num_attention_heads=heads,
        num_kv_heads=first["qkv_proj"].kv_heads if "qkv_proj" in first else 1,
        head_dim=mla.qk_nope_head_dim + mla.qk_rope_head_dim if mla else width("o_proj") // (heads or 1),
        vocab_size=first["lm_head"].n if "lm_head" in first else 0,
        gated=any(name.endswith("gate_up_proj") for name in first),
        mla=mla,
        indexer=_indexer(fields) if mla else None,
        experts=experts,
        weights=weights,
    )


def _key_of(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", re.split("/|--", name.lower())[-1]) or "model"


def from_fields(section: dict[str, Any], source: str, name: str, *, gated: bool | None = None) -> ModelConfig:
    """Right for the tested families, and a guess for others."""
    fields = _Fields(section, source)
    hidden = fields.required("hidden_size")
    heads = fields.required("num_attention_heads")
    mla = _latent_attention(fields)
    experts = _experts(fields)
    has_dense_layers = experts is None or _mixes_in_dense_layers(fields)
    if any(fields.values.get(field) for field in _RECURRENT_LAYER_FIELDS):
        warnings.warn(f"{name}: its linear-attention or state-space layers are left out", stacklevel=2)
    return ModelConfig(
        name=name,
        model_key=_key_of(name),
        hidden_size=hidden,
        intermediate_size=_dense_width(fields) if has_dense_layers else 0,
        num_attention_heads=heads,
        num_kv_heads=1 if mla else _kv_heads(fields, heads),
        head_dim=mla.qk_nope_head_dim + mla.qk_rope_head_dim if mla else _head_dim(fields, hidden, heads),
        vocab_size=fields.required("vocab_size", "padded_vocab_size"),
        gated=_is_gated(fields) if gated is None else gated,
        mla=mla,
        indexer=_indexer(fields),
        experts=experts,
    )


def _load_json(path: Path) -> dict[str, Any]:
    text = read_text(path, max_mib=_MAX_MIB)
    try:
        document = json.loads(text)
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply to be a model config") from None
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise ValueError(f"{path} must hold a JSON object with fields such as 'hidden_size'")
    return document


def _language_section(config: dict[str, Any]) -> dict[str, Any]:
    while nested := [config[key] for key in _LANGUAGE_SECTIONS if isinstance(config.get(key), dict)]:
        # Some families keep a few of the language model's fields, such as vocab_size, one level up.
        outer = {key: value for key, value in config.items() if key not in _LANGUAGE_SECTIONS}
        config = outer | nested[0]
    return config


def _kv_heads(fields: _Fields, heads: int) -> int:
    kv_heads = fields.optional("num_key_value_heads", "num_kv_heads", "multi_query_group_num")
    kv_heads = kv_heads or (1 if fields.values.get("multi_query") is True else heads)
    if heads % kv_heads:
        raise ValueError(
            f"{fields.source}: 'num_key_value_heads' ({kv_heads}) does not divide the {heads} attention heads"
        )
    return kv_heads


def _head_dim(fields: _Fields, hidden: int, heads: int) -> int:
    if hidden % heads:
        return fields.required("head_dim", "kv_channels")
    return fields.optional("head_dim", "kv_channels") or hidden // heads


def _dense_width(fields: _Fields) -> int:
    # Llama 4 gives `intermediate_size` to its experts.
    return fields.optional("intermediate_size_mlp") or fields.required(
        "intermediate_size", "ffn_hidden_size", "ffn_dim"
    )


def _is_gated(fields: _Fields) -> bool:
    spellings = ("hidden_act", "hidden_activation", "activation_function", "mlp_hidden_act", "activation")
    field = next(filter(fields.values.get, spellings), spellings[0])
    activation = keyword(str(fields.values.get(field) or "silu")).lower()
    family = str(fields.values.get("model_type")).lower()
    if activation.endswith(("silu", "swish", "glu")) or any(name in family for name in _GATED_GELU_FAMILIES):
        return True
    if "elu" in activation:  # GELU, ReLU and their variants
        return False
    raise ValueError(
        f"{fields.source}: cannot tell from '{field}' ({reprlib.repr(activation)}) whether the MLP has a gate"
    )


def _latent_attention(fields: _Fields) -> LatentAttention | None:
    if not fields.optional("kv_lora_rank", "q_lora_rank"):
        return None
    return LatentAttention(
        q_lora_rank=fields.optional("q_lora_rank"),
        kv_lora_rank=fields.required("kv_lora_rank"),
        qk_nope_head_dim=fields.required("qk_nope_head_dim"),
        qk_rope_head_dim=fields.required("qk_rope_head_dim"),
        v_head_dim=fields.required("v_head_dim"),
    )


def _indexer(fields: _Fields) -> Indexer | None:
    heads = fields.optional("index_n_heads")
    return Indexer(heads, fields.required("index_head_dim")) if heads else None


def _experts(fields: _Fields) -> Experts | None:
    # A dense model may carry a default top-k beside an expert count that is null or 0.
    has_count = any(field in fields.values for field in _EXPERT_COUNT)
    if not has_count and not fields.optional(*_TOP_K, "moe_intermediate_size"):
        return None
    count = fields.optional(*_EXPERT_COUNT) if has_count else fields.required(*_EXPERT_COUNT)
    if count <= 1:
        return None
    top_k = fields.required(*_TOP_K)
    if top_k > count:
        raise ValueError(f"{fields.source}: '{_TOP_K[0]}' ({top_k}) is more than the {count} experts")
    width = fields.required(*_EXPERT_WIDTH)
    is_llama4 = str(fields.values.get("model_type")).startswith("llama4")
    shared_count = 1 if is_llama4 else fields.optional(*_SHARED_COUNT)
    return Experts(count, width, top_k, fields.optional(*_SHARED_WIDTH) or shared_count * width)


def _mixes_in_dense_layers(fields: _Fields) -> bool:
    if fields.optional(*_LEADING_DENSE_LAYERS) or fields.values.get("mlp_only_layers"):
        return True
    if isinstance(with_experts := fields.values.get("moe_layers"), list):
        return len(with_experts) < fields.optional("num_hidden_layers")
    if isinstance(layer_kinds := fields.values.get("mlp_layer_types"), list):
        return "dense" in layer_kinds
    if isinstance(layer_has_experts := fields.values.get("moe_layer_freq"), list):
        return not all(layer_has_experts)
    return fields.optional(*_EXPERT_LAYER_STEP, "expert_layer_period") > 1
