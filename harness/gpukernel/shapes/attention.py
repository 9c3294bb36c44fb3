"""Rows for fused attention: prefill and decode, with dense or latent (MLA) heads."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpukernel.core.gemm import cdiv
from gpukernel.shapes import columns, slots
from gpukernel.shapes.architecture import LatentAttention, ModelConfig
from gpukernel.shapes.grids import doubling
from gpukernel.shapes.models import Models, resolve_configs
from gpukernel.shapes.shape_text import Shape, build_shape_text
from gpukernel.shapes.theory_row import TheoryShapeRow

_SLOT_COUNT = 31
_QUERY, _KEY, _VALUE, _MASK, _QUERY_LENGTHS, _KV_LENGTHS = 0, 1, 2, 4, 5, 6
_BLOCK_TABLE, _QUERY_ROPE, _KEY_ROPE = 14, 24, 25
_INTEGER_SLOTS = {_MASK: "INT8", _QUERY_LENGTHS: "INT64", _KV_LENGTHS: "INT64", _BLOCK_TABLE: "INT32"}
_CAUSAL_MASK = (2048, 2048)
_CAUSAL_MODE, _UNMASKED_MODE = 3, 0
_BLOCK_SIZE = 128
_LEAST_CACHE_BLOCKS = 16


class _Scenes(NamedTuple):
    """The batch sizes and the sequence or context lengths at which a model is profiled."""

    prefill_batches: Sequence[int]
    prefill_lengths: Sequence[int]
    decode_batches: Sequence[int]
    decode_lengths: Sequence[int]


_LONG_CONTEXTS = (4224, 4352, 4608, 4864, 5120, 5376, 5632)
_SCENES_BY_MODEL_KEY = {
    "qwen332b": _Scenes(
        doubling(1, 8),
        (512, 1024, 2048, 3072, 3592, 4096, 4112, 4608, 5120, 6144),
        (*doubling(1, 8), 12, 16, 24, 32),
        (1024, 2048, 3072, 3593, 4096, *_LONG_CONTEXTS),
    ),
    "deepseekv3": _Scenes(
        doubling(1, 8),
        (512, 1024, 2048, 3072, 4096, 4099, 4608, 5120, 6144),
        (*doubling(1, 8), 12, 16),
        (1024, 2048, 3072, 4096, 4100, *_LONG_CONTEXTS),
    ),
}
_DEFAULT_SCENES = _Scenes(doubling(1, 8), doubling(256, 8192), doubling(1, 32), doubling(512, 8192))


def generate_fused_attention_rows(model_names: Models = None) -> Iterator[TheoryShapeRow]:
    """The scenes of the named models, or of all built-in ones. No two rows have the same shapes."""
    seen = set()
    for config in resolve_configs(model_names):
        scenes = _SCENES_BY_MODEL_KEY.get(config.model_key, _DEFAULT_SCENES)
        for row in _mla_rows(config, config.mla, scenes) if config.mla else _dense_rows(config, scenes):
            if (shapes := (*row.input_shapes, *row.output_shapes)) not in seen:
                seen.add(shapes)
                yield row


def _dense_rows(config: ModelConfig, scenes: _Scenes) -> Iterator[TheoryShapeRow]:
    for tp, (heads, kv_heads) in config.head_splits().items():
        sizes = {"num_heads": heads, "num_kv_heads": kv_heads, "head_dim": config.head_dim}
        name = f"{config.model_key}_dense_prefill_tp{tp}"
        for batch, length in itertools.product(scenes.prefill_batches, scenes.prefill_lengths):
            yield _build_dense_prefill_row(scene_name=name, batch=batch, seq=length, **sizes)
        name = f"{config.model_key}_dense_decode_tp{tp}"
        for batch, length in itertools.product(scenes.decode_batches, scenes.decode_lengths):
            yield _build_dense_decode_row(scene_name=name, batch=batch, avg_seq_len=length, **sizes)


def _mla_rows(config: ModelConfig, mla: LatentAttention, scenes: _Scenes) -> Iterator[TheoryShapeRow]:
    sizes = {
        "num_heads": config.num_attention_heads,
        "kv_lora_rank": mla.kv_lora_rank,
        "qk_rope_head_dim": mla.qk_rope_head_dim,
    }
    name = f"{config.model_key}_mla_prefill"
    for batch, length in itertools.product(scenes.prefill_batches, scenes.prefill_lengths):
        yield _build_mla_prefill_row(scene_name=name, batch=batch, seq=length, **sizes)
    name = f"{config.model_key}_mla_decode"
    for batch, length in itertools.product(scenes.decode_batches, scenes.decode_lengths):
        yield _build_mla_decode_row(scene_name=name, batch=batch, avg_seq_len=length, **sizes)


def _build_dense_prefill_row(
    *, scene_name: str, batch: int, seq: int, num_heads: int, num_kv_heads: int, head_dim: int
) -> TheoryShapeRow:
    query, kv = (batch * seq, num_heads, head_dim), (batch * seq, num_kv_heads, head_dim)
    ends = range(seq, batch * seq + 1, seq)
    scene = _Scene(scene_name, "TND", seq, num_heads, num_kv_heads, query_lengths=ends, kv_lengths=ends)
    return scene.row({_QUERY: query, _KEY: kv, _VALUE: kv, _MASK: _CAUSAL_MASK}, output=query)


def _build_dense_decode_row(
    *, scene_name: str, batch: int, avg_seq_len: int, num_heads: int, num_kv_heads: int, head_dim: int
) -> TheoryShapeRow:
    table, blocks = _paged_cache(batch, avg_seq_len)
    query, kv = (batch, num_heads, head_dim), (blocks, num_kv_heads, _BLOCK_SIZE, head_dim)
    ends = range(1, batch + 1)
    scene = _Scene(scene_name, "TND", avg_seq_len, num_heads, num_kv_heads, ends, [avg_seq_len] * batch)
    inputs = {_QUERY: query, _KEY: kv, _VALUE: kv, _MASK: _CAUSAL_MASK, _BLOCK_TABLE: table}
    return scene.row(inputs, output=query)


def _build_mla_prefill_row(
    *,
    scene_name: str,
    batch: int,
    seq: int,
    num_heads: int,
    kv_lora_rank: int,
    qk_rope_head_dim: int,
    qk_nope_head_dim: int | None = None,
) -> TheoryShapeRow:
    """`qk_nope_head_dim` has no effect: the query arrives already projected to the latent rank."""
    scene = _Scene(scene_name, "BNSD_NBSD", seq, num_heads, 1, [seq] * batch, [seq] * batch)
    return scene.latent_row(kv_lora_rank, qk_rope_head_dim, {_MASK: _CAUSAL_MASK})


def _build_mla_decode_row(
    *, scene_name: str, batch: int, avg_seq_len: int, num_heads: int, kv_lora_rank: int, qk_rope_head_dim: int
) -> TheoryShapeRow:
    scene = _Scene(scene_name, "BNSD_NBSD", avg_seq_len, num_heads, 1, [1] * batch, [avg_seq_len] * batch)
    return scene.latent_row(kv_lora_rank, qk_rope_head_dim, {})


def _paged_cache(batch: int, context: int) -> tuple[Shape, int]:
    """The shape of the block table, and the number of blocks in the cache."""
    blocks_per_request = cdiv(context, _BLOCK_SIZE)
    return (batch, blocks_per_request), max(_LEAST_CACHE_BLOCKS, batch * blocks_per_request)


class _Scene(NamedTuple):
    """What a replay needs to know of an attention call besides its shapes."""

    name: str
    layout: str
    context: int
    heads: int
    kv_heads: int
    query_lengths: Sequence[int]
    kv_lengths: Sequence[int]

    def latent_row(self, rank: int, rope: int, other_inputs: dict[int, Shape]) -> TheoryShapeRow:
        batch, tokens = len(self.query_lengths), self.query_lengths[0]
        table, blocks = _paged_cache(batch, self.context)
        inputs = {
            _QUERY: (batch, self.heads, tokens, rank),
            _KEY: (blocks, 1, _BLOCK_SIZE, rank),
            _VALUE: (blocks, 1, _BLOCK_SIZE, rank),
            _BLOCK_TABLE: table,
            _QUERY_ROPE: (batch, self.heads, tokens, rope),
            _KEY_ROPE: (blocks, 1, _BLOCK_SIZE, rope),
        }
        return self.row(inputs | other_inputs, output=(self.heads, batch, tokens, rank))

    def row(self, given: dict[int, Shape], *, output: Shape) -> TheoryShapeRow:
        batch = len(self.query_lengths)
        inputs: list[Shape] = [()] * _SLOT_COUNT
        dtypes, formats = [slots.ABSENT_DTYPE] * _SLOT_COUNT, [slots.ABSENT_FORMAT] * _SLOT_COUNT
        for slot, shape in (given | {_QUERY_LENGTHS: (batch,), _KV_LENGTHS: (batch,)}).items():
            inputs[slot] = shape
            dtypes[slot], formats[slot] = _INTEGER_SLOTS.get(slot, slots.DEFAULT_DTYPE), slots.DEFAULT_FORMAT
        table = inputs[_BLOCK_TABLE]
        extra_values = {
            columns.INPUT_DTYPES: ";".join(dtypes),
            columns.INPUT_FORMATS: ";".join(formats),
            columns.RUNTIME_SOURCE_PROFILE: self.name,
            columns.RUNTIME_ACTUAL_SEQ_LENGTHS_SHAPE: str(batch),
            columns.RUNTIME_ACTUAL_SEQ_LENGTHS_VALUES: build_shape_text([self.query_lengths]),
            columns.RUNTIME_ACTUAL_SEQ_LENGTHS_KV_SHAPE: str(batch),
            columns.RUNTIME_ACTUAL_SEQ_LENGTHS_KV_VALUES: build_shape_text([self.kv_lengths]),
            columns.RUNTIME_AVG_SEQ_LEN: f"{self.context:.6f}",
            columns.RUNTIME_BLOCK_TABLE_SHAPE: build_shape_text([table]),
            columns.RUNTIME_BLOCK_TABLE_VALID_BLOCKS: build_shape_text([table[1:] * batch]),
            columns.RUNTIME_NUM_HEADS: str(self.heads),
            columns.RUNTIME_NUM_KEY_VALUE_HEADS: str(self.kv_heads),
            columns.RUNTIME_SPARSE_MODE: str(_CAUSAL_MODE if inputs[_MASK] else _UNMASKED_MODE),
            columns.RUNTIME_INPUT_LAYOUT: self.layout,
            columns.RUNTIME_BLOCK_SIZE: str(_BLOCK_SIZE),
            columns.RUNTIME_METADATA_COMPLETENESS: "shape_grid_scene_generated",
            columns.RUNTIME_OPERATOR_INPUT_SHAPES_RAW: build_shape_text(inputs),
        }
        return TheoryShapeRow(inputs, [output], extra_values)
