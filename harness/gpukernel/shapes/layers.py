"""The GEMMs that a model's linear layers run."""

from __future__ import annotations

import operator
import random
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, SupportsIndex

from gpukernel.core.gemm import Gemm, GroupedGemm, cdiv
from gpukernel.shapes.architecture import LatentAttention, ModelConfig, Weight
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
    grouped: bool = False,
    **gemm_options: Any,
) -> list[Gemm]:
    """The distinct GEMMs that one of `tp` tensor-parallel ranks runs, named after their layers.

    `model` is a built-in id, the path of a `config.json` or of its folder, or a hub id. M is each
    of `tokens`; for a routed expert it is that expert's even share of them. Experts are dealt out
    to `ep` groups of ranks, and split within a group. With `grouped`, a routed layer is one
    `GroupedGemm` of all the rank's experts. Other keywords go to `Gemm`.
    """
    config = resolve_config(model)
    layers = model_layers(config, tp=_positive("tp", tp), ep=_positive("ep", ep))
    if tp > 1 and (unsplit := dict.fromkeys(each.name for each in config.weights if each.split is None)):
        message = f"{config.name}: these layers are given whole, though a server may split them: "
        warnings.warn(message + ", ".join(unsplit), stacklevel=2)
    names: dict[tuple[Any, int, int], list[str]] = {}
    for count in _token_counts(tokens):
        routed = _dealt_rows(config, count, ep) if grouped else _expert_rows(config, count)
        for layer in layers:
            names.setdefault((routed if layer.routed else count, layer.n, layer.k), []).append(layer.name)
    options = {"dtype": dtype, "layout": "rcr", **gemm_options}
    return [
        (GroupedGemm if isinstance(m, tuple) else Gemm)(
            m, n, k, name="+".join(dict.fromkeys(layer_names)), **options
        )
        for (m, n, k), layer_names in names.items()
    ]


def model_layers(config: ModelConfig, *, tp: int, ep: int = 1) -> list[Layer]:
    """Each kind of linear layer, in the order a token meets them. Raises if `tp` does not fit."""
    if config.local_heads(tp) is None:
        raise ValueError(
            f"tp={tp} cannot split the {config.num_attention_heads} attention heads "
            f"and {config.num_kv_heads} KV heads of {config.name}"
        )
    experts = config.experts
    if experts and (tp % ep or experts.count % ep):
        raise ValueError(f"ep={ep} must divide both tp={tp} and the {experts.count} experts of {config.name}")
    weights = config.weights or _weights(config)
    return list(dict.fromkeys(_on_rank(config, each, tp // ep if each.routed else tp) for each in weights))


def _on_rank(config: ModelConfig, weight: Weight, ranks: int) -> Layer:
    name, n, k, split, routed, kv_rows, kv_heads = weight
    width = k if split == "k" else n // 2 if name.endswith("gate_up_proj") else n - kv_rows
    if split in ("n", "k") and (width % ranks or (kv_heads % ranks and ranks % kv_heads)):
        raise ValueError(f"tp: {ranks} ranks cannot split the width {width} of {config.name}'s {name}")
    if split == "k":
        k //= ranks
    elif split in ("n", "padded n"):
        n = cdiv(n - kv_rows, ranks) + kv_rows // min(ranks, kv_heads or 1)
    return Layer(name, n, k, routed)


def _weights(config: ModelConfig) -> Iterator[Weight]:
    hidden, queries = config.hidden_size, config.num_attention_heads * config.head_dim
    if config.mla:
        yield from _latent_weights(config, config.mla)
    else:
        kv_rows = 2 * config.num_kv_heads * config.head_dim
        yield Weight("qkv_proj", queries + kv_rows, hidden, "n", False, kv_rows, config.num_kv_heads)
        yield Weight("o_proj", hidden, queries, "k")
    yield from _mlp_weights(config, "", config.intermediate_size)
    if experts := config.experts:
        yield Weight("router", experts.count, hidden, "whole")
        yield from (each._replace(routed=True) for each in _mlp_weights(config, "expert_", experts.width))
        yield from _mlp_weights(config, "shared_expert_", experts.shared_width)
    yield Weight("lm_head", config.vocab_size, hidden, "padded n")


def _latent_weights(config: ModelConfig, mla: LatentAttention) -> Iterator[Weight]:
    hidden, heads = config.hidden_size, config.num_attention_heads
    if mla.q_lora_rank:
        yield Weight("q_a_proj", mla.q_lora_rank, hidden, "whole")
        yield Weight("q_b_proj", heads * config.head_dim, mla.q_lora_rank, "n")
    else:
        yield Weight("q_proj", heads * config.head_dim, hidden, "n")
    yield Weight("kv_a_proj", mla.kv_lora_rank + mla.qk_rope_head_dim, hidden, "whole")
    yield Weight("kv_b_proj", heads * (mla.qk_nope_head_dim + mla.v_head_dim), mla.kv_lora_rank, "n")
    if indexer := config.indexer:
        yield Weight("indexer_q_proj", indexer.heads * indexer.head_dim, mla.q_lora_rank or hidden, "whole")
        yield Weight("indexer_k_proj", indexer.head_dim, hidden, "whole")
        yield Weight("indexer_weights_proj", indexer.heads, hidden, "whole")
    yield Weight("o_proj", hidden, heads * mla.v_head_dim, "k")


def _mlp_weights(config: ModelConfig, prefix: str, width: int) -> Iterator[Weight]:
    if width:
        name, rows = ("gate_up_proj", 2 * width) if config.gated else ("up_proj", width)
        yield Weight(prefix + name, rows, config.hidden_size, "n")
        yield Weight(f"{prefix}down_proj", config.hidden_size, width, "k")


def _expert_rows(config: ModelConfig, tokens: int) -> int:
    return cdiv(tokens * config.experts.top_k, config.experts.count) if config.experts else tokens


def _dealt_rows(config: ModelConfig, tokens: int, ep: int) -> tuple[int, ...]:
    """Each expert's tokens on the busiest rank, as a random router deals them; the same in every process."""
    if not (experts := config.experts):
        return ()
    router, everyone = random.Random(tokens), range(experts.count)
    dealt = Counter(router.sample(everyone, tokens * experts.top_k, counts=[tokens] * experts.count))
    rows, share = tuple(dealt[each] for each in everyone), experts.count // ep
    return max((rows[start : start + share] for start in everyone[::share]), key=sum)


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
