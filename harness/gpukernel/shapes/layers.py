"""The GEMMs that a model's linear layers run."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, SupportsIndex

from gpukernel.core.gemm import Gemm, cdiv
from gpukernel.shapes.architecture import LatentAttention, ModelConfig
from gpukernel.shapes.models import Model, resolve_config

# One decoding request, a small and a large decode batch, and a prefill chunk.
DEFAULT_TOKENS = (1, 16, 128, 4096)


class Layer(NamedTuple):
    """A weight of N x K on one rank. A `routed` layer sees only its expert's share of the tokens."""

    name: str
    n: int
    k: int
    routed: bool = False


def model_gemms(
    model: Model,
    *,
    tp: int = 1,
    tokens: int | Iterable[int] = DEFAULT_TOKENS,
    dtype: Any = "bf16",
    ep: int = 1,
    **gemm_options: Any,
) -> list[Gemm]:
    """The distinct GEMMs that one of `tp` tensor-parallel ranks runs, named after their layers.

    `model` is a built-in id, the path of a `config.json` or of its folder, or a hub id. M is each
    of `tokens`; for a routed expert it is that expert's even share of them. Experts are dealt out
    to `ep` groups of ranks, and split within a group. Other keywords go to `Gemm`.
    """
    config = resolve_config(model)
    layers = model_layers(config, tp=_positive("tp", tp), ep=_positive("ep", ep))
    names: dict[tuple[int, int, int], list[str]] = {}
    for count in _token_counts(tokens):
        for layer in layers:
            m = _expert_rows(config, count) if layer.routed else count
            names.setdefault((m, layer.n, layer.k), []).append(layer.name)
    return [
        Gemm(m, n, k, dtype=dtype, name="+".join(dict.fromkeys(layer_names)), **gemm_options)
        for (m, n, k), layer_names in names.items()
    ]


def model_layers(config: ModelConfig, *, tp: int, ep: int = 1) -> list[Layer]:
    """Each kind of linear layer, in the order a token meets them. Raises if `tp` does not fit."""
    heads = config.local_heads(tp)
    if heads is None:
        raise ValueError(
            f"tp={tp} cannot split the {config.num_attention_heads} attention heads "
            f"and {config.num_kv_heads} KV heads of {config.name}"
        )
    attention = _latent_layers(config, config.mla, heads[0]) if config.mla else _qkv_layers(config, *heads)
    return [
        *attention,
        *_mlp_layers(config, "", config.intermediate_size, tp),
        *_expert_layers(config, tp, ep),
        Layer("lm_head", cdiv(config.vocab_size, tp), config.hidden_size),
    ]


def _qkv_layers(config: ModelConfig, heads: int, kv_heads: int) -> Iterator[Layer]:
    yield Layer("qkv_proj", (heads + 2 * kv_heads) * config.head_dim, config.hidden_size)
    yield Layer("o_proj", config.hidden_size, heads * config.head_dim)


def _latent_layers(config: ModelConfig, mla: LatentAttention, heads: int) -> Iterator[Layer]:
    hidden = config.hidden_size
    if mla.q_lora_rank:
        yield Layer("q_a_proj", mla.q_lora_rank, hidden)
        yield Layer("q_b_proj", heads * config.head_dim, mla.q_lora_rank)
    else:
        yield Layer("q_proj", heads * config.head_dim, hidden)
    yield Layer("kv_a_proj", mla.kv_lora_rank + mla.qk_rope_head_dim, hidden)
    yield Layer("kv_b_proj", heads * (mla.qk_nope_head_dim + mla.v_head_dim), mla.kv_lora_rank)
    if indexer := config.indexer:
        yield Layer("indexer_q_proj", indexer.heads * indexer.head_dim, mla.q_lora_rank or hidden)
        yield Layer("indexer_k_proj", indexer.head_dim, hidden)
        yield Layer("indexer_weights_proj", indexer.heads, hidden)
    yield Layer("o_proj", hidden, heads * mla.v_head_dim)


def _mlp_layers(config: ModelConfig, prefix: str, width: int, ranks: int) -> Iterator[Layer]:
    if not width:
        return
    if width % ranks:
        raise ValueError(f"tp: {ranks} ranks cannot split the {prefix}mlp width {width} of {config.name}")
    local = width // ranks
    if config.gated:
        yield Layer(f"{prefix}gate_up_proj", 2 * local, config.hidden_size)
    else:
        yield Layer(f"{prefix}up_proj", local, config.hidden_size)
    yield Layer(f"{prefix}down_proj", config.hidden_size, local)


def _expert_layers(config: ModelConfig, tp: int, ep: int) -> Iterator[Layer]:
    experts = config.experts
    if experts is None:
        return
    if tp % ep or experts.count % ep:
        raise ValueError(f"ep={ep} must divide both tp={tp} and the {experts.count} experts of {config.name}")
    yield Layer("router", experts.count, config.hidden_size)
    for layer in _mlp_layers(config, "expert_", experts.width, tp // ep):
        yield layer._replace(routed=True)
    yield from _mlp_layers(config, "shared_expert_", experts.shared_width, tp)


def _expert_rows(config: ModelConfig, tokens: int) -> int:
    return cdiv(tokens * config.experts.top_k, config.experts.count) if config.experts else tokens


def _token_counts(tokens: int | Iterable[int]) -> list[int]:
    several = isinstance(tokens, Iterable) and not isinstance(tokens, str)
    given: Iterable[object] = tokens if several else [tokens]  # type: ignore[assignment]
    counts = [_positive("tokens", count) for count in given]
    if not counts:
        raise ValueError("tokens is empty: give at least one token count")
    return counts


def _positive(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, SupportsIndex) or operator.index(value) < 1:
        raise ValueError(f"{name} must be an integer of at least 1, not {value!r}")
    return operator.index(value)
