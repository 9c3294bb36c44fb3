# The shapes at which each operator is profiled. docs/shapes.md describes the format.
# Operator names, slot orders and ranges are those of Ascend's msmodeling.
version: 1

patterns:
  # Matrix products
  matmul:
    iterators: {M: M_GRID}
    model_nk_pairs: true
    fallback_iterators: {N: NK_GRID, K: NK_GRID}
    inputs: ["(M, K)", "(N, K)"]
    outputs: ["(M, N)"]
  quant_matmul:
    description: The weight is stored in blocks of 16 x 32, and has a scale and a bias for each column.
    iterators: {M: M_GRID}
    model_nk_pairs: true
    fallback_iterators: {N: NK_GRID, K: NK_GRID}
    constraints: ["N >= 128", "K >= 128", "N % 32 == 0", "K % 16 == 0"]
    inputs: ["(M, K)", "(N // 32, K // 16, 16, 32)", "(N,)", "(N,)"]
    outputs: ["(M, N)"]
    empty_table:
      input_dtypes: [INT8, INT8, FLOAT, INT32]
      input_formats: [ND, FRACTAL_NZ, ND, ND]
  transpose_batch_matmul:
    iterators: {H: HEADS_GRID, M: M_GRID, K: [64, 128, 256, 512], N: [64, 128, 256, 512, 1024]}
    inputs: ["(H, M, K)", "(H, K, N)"]
    outputs: ["(M, H, N)"]
  batch_matmul:
    iterators:
      B: [1, 2, 4, 8, 16, 32]
      M: M_GRID
      K: [64, 128, 256, 512, 1024]
      N: [64, 128, 256, 512, 1024]
    inputs: ["(B, M, K)", "(B, K, N)"]
    outputs: ["(B, M, N)"]

  # Elementwise operators, norms and quantisation
  elementwise_binary:
    iterators: &activations {tokens: ELEM_TOKENS_GRID, D: ELEM_HIDDEN_GRID}
    inputs: ["(tokens, D)", "(tokens, D)"]
    outputs: ["(tokens, D)"]
  elementwise_unary:
    iterators: *activations
    inputs: ["(tokens, D)"]
    outputs: ["(tokens, D)"]
  tensor_move:
    iterators: *activations
    constraints: ["tokens * D >= 262144"]
    inputs: ["(tokens, D)"]
    outputs: ["(tokens, D)"]
  rms_norm:
    iterators: *activations
    inputs: ["(tokens, D)", "(D,)"]
    outputs: ["(tokens, D)", "(tokens, 1)"]
    empty_table: {output_dtypes: [DT_BF16, FLOAT]}
  add_rms_norm:
    iterators: *activations
    inputs: ["(tokens, D)", "(tokens, D)", "(D,)"]
    outputs: ["(tokens, D)", "(tokens, 1)", "(tokens, D)"]
    empty_table: {output_dtypes: [DT_BF16, FLOAT, DT_BF16]}
  add_rms_norm_bias:
    iterators: *activations
    inputs: ["(tokens, D)", "(tokens, D)", "(D,)", "(D,)"]
    outputs: ["(tokens, D)", "(tokens, 1)", "(tokens, D)"]
    empty_table: {output_dtypes: [DT_BF16, FLOAT, DT_BF16]}
  add_rms_norm_dynamic_quant:
    iterators: *activations
    inputs: ["(tokens, D)", "(tokens, D)", "(D,)", "(D,)"]
    outputs: ["(tokens, D)", "(tokens, D)", "(tokens, D)", "(tokens,)", "(tokens,)"]
    empty_table: {output_dtypes: [INT8, INT8, DT_BF16, FLOAT, FLOAT]}
  static_quant:
    iterators: *activations
    inputs: ["(tokens, D)", "(D,)", "(D,)"]
    outputs: ["(tokens, D)"]
    empty_table: {output_dtypes: [INT8]}
  dynamic_quant:
    iterators: *activations
    inputs: ["(tokens, D)"]
    outputs: ["(tokens, D)", "(tokens,)"]
    empty_table: {output_dtypes: [INT8, FLOAT]}
  swiglu:
    iterators: *activations
    inputs: ["(tokens, 2 * D)"]
    outputs: ["(tokens, D)"]

  # Attention, RoPE and the KV cache
  fused_attention:
    generator_function: generate_fused_attention_rows
  split_qkv_rmsnorm_rope:
    generator_function: generate_split_qkv_rmsnorm_rope_rows
  interleave_rope:
    iterators: {tokens: ELEM_TOKENS_GRID, H: HEADS_GRID}
    inputs: ["(tokens, H, 1, 64)", "(tokens, 1, 1, 64)", "(tokens, 1, 1, 64)"]
    outputs: ["(tokens, H, 1, 64)"]
  triton_rope:
    iterators: {tokens: ELEM_TOKENS_GRID, H: HEADS_GRID}
    inputs: ["(tokens, H, 64)", "(tokens, 1, 64)", "(max(tokens, 2048), 64)"]
    outputs: ["(tokens, H, 64)", "(tokens, 1, 64)"]
  kv_rms_norm_rope_cache:
    iterators: {tokens: ELEM_TOKENS_GRID}
    constants: {rank: 512, rope: 64, block: 128}
    inputs:
      - (tokens, 1, 1, rank + rope)
      - (rank,)
      - (tokens, 1, 1, rope)
      - (tokens, 1, 1, rope)
      - (tokens,)
      - (min(max(16, 8 * tokens), 4096), block, 1, rope)
      - (min(max(16, 8 * tokens), 4096), block, 1, rank)
      - ()
      - ()
      - ()
      - ()
      - ()
    outputs:
      - (min(max(16, 8 * tokens), 4096), block, 1, rope)
      - (min(max(16, 8 * tokens), 4096), block, 1, rank)
      - (tokens, 1, 1, rope)
      - (tokens, 1, 1, rank)
    empty_table: {input_dtypes: [DT_BF16, DT_BF16, DT_BF16, DT_BF16, INT64]}
  reshape_and_cache:
    iterators: {tokens: ELEM_TOKENS_GRID, G: KV_HEADS_GRID, d: HEAD_DIM_GRID}
    inputs:
      - (tokens, G, d)
      - (tokens, G, d)
      - (max(16, 8 * tokens), 128, G, d)
      - (max(16, 8 * tokens), 128, G, d)
      - (tokens,)
    outputs: ["(max(16, 8 * tokens), 128, G, d)", "(max(16, 8 * tokens), 128, G, d)"]
    empty_table: {input_dtypes: [DT_BF16, DT_BF16, DT_BF16, DT_BF16, INT32]}
  paged_cache_load:
    iterators: {B: [1, 2, 4, 8, 16, 32, 64], tokens: ELEM_TOKENS_GRID, d: HEAD_DIM_GRID}
    inputs:
      - (max(16, 8 * tokens), 128, 1, d)
      - (max(16, 8 * tokens), 128, 1, 64)
      - (B, d)
      - (B,)
      - (tokens, 1, d)
      - (tokens, 1, 64)
      - (B,)
    outputs: ["(tokens, 1, d)", "(tokens, 1, 64)"]
    empty_table: {input_dtypes: [DT_BF16, DT_BF16, INT32, INT32, DT_BF16, DT_BF16, INT32]}
  attention_update:
    iterators: {B: ATTN_BATCH_GRID, H: HEADS_GRID, d: HEAD_DIM_GRID}
    inputs: ["(B, H, 1, d)", "(B, H, 1, d)", "(B, H, 1, d)", "(B, H, 1, d)"]
    outputs: ["(B, H, 1, d)", "(B, H, 1, d)"]

  # Moving data
  embedding_gather:
    iterators:
      V: [1024, 4096, 8192, 16384, 32000, 65536, 128256, 151936, 152064]
      <<: *activations
    inputs: ["(V, D)", "(tokens,)", "(1,)"]
    outputs: ["(tokens, D)"]
    empty_table: {input_dtypes: [DT_BF16, INT64, INT64]}
  row_gather:
    iterators: &picked_rows {tokens: ELEM_TOKENS_GRID, D: ELEM_HIDDEN_GRID, picked: ELEM_TOKENS_GRID}
    inputs: ["(tokens, D)", "(picked,)", "(1,)"]
    outputs: ["(picked, D)"]
    empty_table: {input_dtypes: [DT_BF16, INT64, INT64]}
  index:
    iterators: *picked_rows
    constraints: ["picked <= tokens"]
    inputs: ["(tokens, D)", "(1,)", "(picked,)", "(1,)"]
    outputs: ["(picked, D)"]
    empty_table: {input_dtypes: [DT_BF16, INT64, INT64, INT64]}
  slice:
    iterators: *activations
    inputs: ["(tokens, D)", "(2,)", "(2,)", "(2,)", "(2,)"]
    outputs: ["(max(1, tokens // 2), D)"]
    empty_table: {input_dtypes: [DT_BF16, INT64, INT64, INT64, INT64]}
  transpose:
    iterators: *activations
    inputs: ["(tokens, D)", "(2,)"]
    outputs: ["(D, tokens)"]
    empty_table: {input_dtypes: [DT_BF16, INT64]}
  broadcast:
    iterators: *activations
    inputs: ["(1, D)", "(2,)"]
    outputs: ["(tokens, D)"]
    empty_table: {input_dtypes: [DT_BF16, INT64]}
  as_strided:
    iterators: {B: [1, 2, 4, 8, 16, 32, 64], H: [1, 4, 8, 16, 32, 64, 128], d: HEAD_DIM_GRID}
    inputs: ["(2 * B * H * d,)", "(3,)", "(3,)", "(1,)"]
    outputs: ["(B, H, d)"]
    empty_table: {input_dtypes: [DT_BF16, INT64, INT64, INT64]}
  concat:
    iterators: {tokens: ELEM_TOKENS_GRID, D: [64, 128, 256, 512, 1024, 2048, 4096]}
    inputs: ["(tokens, D)", "(tokens, D)"]
    outputs: ["(tokens, 2 * D)"]
  tile:
    iterators: {tokens: ELEM_TOKENS_GRID, D: [64, 128, 256, 512, 1024, 2048]}
    inputs: ["(tokens, D)", "(2,)"]
    outputs: ["(tokens, 2 * D)"]
    empty_table: {input_dtypes: [DT_BF16, INT64]}
  pad:
    iterators: {tokens: PAD_TOKENS_GRID, D: ELEM_HIDDEN_GRID}
    constraints: ["tokens % 8 != 0"]
    inputs: ["(tokens, D)", "(4,)", "()"]
    outputs: ["(align(tokens, 8), D)"]
    empty_table: {input_dtypes: [DT_BF16, INT64]}

  # Sampling
  sort:
    iterators: {tokens: ELEM_TOKENS_GRID, D: [64, 128, 256, 512, 1024, 2048, 4096, 8192]}
    inputs: ["(tokens, D)"]
    outputs: ["(tokens, D)", "(tokens, D)"]
    empty_table: {output_dtypes: [DT_BF16, INT32]}
  argmax:
    iterators: &logits
      B: [1, 2, 4, 8, 16, 32, 64, 128]
      V: [1024, 4096, 16384, 32000, 65536, 128256, 151936]
    inputs: ["(B, V)", "()"]
    outputs: ["(B,)"]
    empty_table: {output_dtypes: [INT32]}
  top_k_top_p:
    iterators: *logits
    inputs: ["(B, V)", "(B, V)", "(B,)", "(B,)"]
    outputs: ["(B, V)"]
    empty_table: {input_dtypes: [DT_BF16, INT32, DT_BF16, INT32]}

  # Mixture of experts
  moe_gating:
    iterators: {tokens: ELEM_TOKENS_GRID, E: [64, 128, 256], k: [2, 4, 8]}
    inputs: ["(tokens, E)", "()", "()"]
    outputs: ["(tokens, k)", "(tokens, k)", "(tokens,)"]
    empty_table: {output_dtypes: [DT_BF16, INT32, FLOAT]}
  dispatch_ffn_combine:
    generator_function: generate_dispatch_ffn_combine_rows
    empty_table:
      input_dtypes: [DT_BF16, INT8, INT8, INT32, INT64, INT64, FLOAT]
      output_dtypes: [DT_BF16, INT32]
  grouped_matmul:
    generator_function: generate_grouped_matmul_rows
    empty_table:
      input_dtypes: [INT8, INT8, DT_UNDEFINED, FLOAT, DT_UNDEFINED, DT_UNDEFINED, DT_UNDEFINED, INT64, FLOAT]
      input_formats: [ND, FRACTAL_NZ]

assignments:
  MatMul: matmul
  MatMulV2: matmul
  MatMulV3: matmul
  BatchMatMulV2: matmul
  MatMulCommon: skip
  QuantBatchMatmulV3: quant_matmul
  TransposeBatchMatMul: transpose_batch_matmul
  BatchMatMulNd: batch_matmul
  Add: elementwise_binary
  AddAiCore: elementwise_binary
  Mul: elementwise_binary
  MulAiCore: elementwise_binary
  Sub: elementwise_binary
  SubAiCore: elementwise_binary
  Less: elementwise_binary
  LessAiCore: elementwise_binary
  LogicalAnd: elementwise_binary
  LogicalAndAiCore: elementwise_binary
  MaskedFill: elementwise_binary
  MaskedFillAiCore: elementwise_binary
  Equal: elementwise_binary
  NotEqual: elementwise_binary
  GreaterEqual: elementwise_binary
  FloorDiv: elementwise_binary
  FloorMod: elementwise_binary
  RealDiv: elementwise_binary
  muls_add_kernel: elementwise_binary
  Cast: elementwise_unary
  CastAiCore: elementwise_unary
  LogicalNot: elementwise_unary
  LogicalNotAiCore: elementwise_unary
  ZerosLike: elementwise_unary
  Fill: elementwise_unary
  Log: elementwise_unary
  Muls: elementwise_unary
  Neg: elementwise_unary
  SoftmaxV2: elementwise_unary
  Pack: elementwise_unary
  Cumsum: elementwise_unary
  LinearIndex: elementwise_unary
  ReduceSum: elementwise_unary
  TensorMove: tensor_move
  RmsNorm: rms_norm
  AddRmsNorm: add_rms_norm
  InplaceAddRmsNorm: add_rms_norm
  AddRmsNormBias: add_rms_norm_bias
  AddRmsNormDynamicQuant: add_rms_norm_dynamic_quant
  AddRmsNormDynamicQuantAiCore: add_rms_norm_dynamic_quant
  AscendQuantV2: static_quant
  AscendQuantV2Aicore: static_quant
  DynamicQuant: dynamic_quant
  SwiGlu: swiglu
  FusedInferAttentionScore: fused_attention
  split_qkv_rmsnorm_rope_kernel: split_qkv_rmsnorm_rope
  split_qkv_rmsnorm_rope_kernel_0: split_qkv_rmsnorm_rope
  InterleaveRope: interleave_rope
  _triton_rope: triton_rope
  KvRmsNormRopeCache: kv_rms_norm_rope_cache
  ReshapeAndCacheNdKernel: reshape_and_cache
  reshape_and_cache_200000000: reshape_and_cache
  PagedCacheLoadNdKernel: paged_cache_load
  AttentionUpdate: attention_update
  GatherV2: embedding_gather
  GatherV2AiCore: embedding_gather
  GatherV3: row_gather
  Index: index
  Slice: slice
  SliceAiCore: slice
  Transpose: transpose
  TransposeAiCore: transpose
  BroadcastTo: broadcast
  AsStrided: as_strided
  AsStridedAiCore: as_strided
  ConcatD: concat
  Tile: tile
  PadV3: pad
  PadV3AiCore: pad
  Sort: sort
  ArgMaxV2: argmax
  ApplyTopKTopPCustom: top_k_top_p
  ApplyTopKTopPWithSorted: top_k_top_p
  MoeGatingTopK: moe_gating
  DispatchFFNCombine: dispatch_ffn_combine
  GroupedMatmul: grouped_matmul
  GroupedMatmulSwigluQuant: grouped_matmul
