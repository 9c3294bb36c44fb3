"""The figures of a transformer that decide its operators' shapes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

Split = Literal["n", "padded n", "k", "whole"]


class Weight(NamedTuple):
    """A linear layer of N x K, and the side that tensor parallelism splits, or None if that is unknown.

    Of N, `kv_rows` belong to `kv_heads` heads of keys and values, copied where ranks outnumber them.
    """

    name: str
    n: int
    k: int
    split: Split | None
    routed: bool = False
    kv_rows: int = 0
    kv_heads: int = 0


@dataclass(frozen=True)
class LatentAttention:
    """Multi-head latent attention (MLA). A `q_lora_rank` of 0 means that queries are not compressed."""

    q_lora_rank: int
    kv_lora_rank: int
    qk_nope_head_dim: int
    qk_rope_head_dim: int
    v_head_dim: int


@dataclass(frozen=True)
class Indexer:
    """The small attention that picks which tokens a sparse attention reads."""

    heads: int
    head_dim: int


@dataclass(frozen=True)
class Experts:
    """A mixture-of-experts layer. `shared_width` is that of all shared experts together."""

    count: int
    width: int
    top_k: int
    shared_width: int = 0


@dataclass(frozen=True)
class ModelConfig:
    """One model. `name` is for people; `model_key` is stable, and picks and names attention scenes.

    `intermediate_size` is 0 where every layer is a mixture of experts. `weights` are the layers as read
    from the model itself; without them, the layers follow from the figures.
    """

    name: str
    model_key: str
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_kv_heads: int
    head_dim: int
    vocab_size: int
    gated: bool = True
    mla: LatentAttention | None = None
    indexer: Indexer | None = None
    experts: Experts | None = None
    tp_sizes: tuple[int, ...] = (1, 2, 4, 8, 16)
    weights: tuple[Weight, ...] = ()

    def local_heads(self, tp: int) -> tuple[int, int] | None:
        """Query and KV heads on each of `tp` ranks, or None if the heads cannot be split that way."""
        if self.num_attention_heads % tp:
            return None
        if self.num_kv_heads % tp and tp % self.num_kv_heads:
            return None
        # With more ranks than KV heads, each rank holds a copy of one.
        return self.num_attention_heads // tp, max(1, self.num_kv_heads // tp)

    def head_splits(self) -> dict[int, tuple[int, int]]:
        """`local_heads` for each of the model's usual tensor-parallel sizes that allows it."""
        return {tp: heads for tp in self.tp_sizes if (heads := self.local_heads(tp)) and heads[0]}
