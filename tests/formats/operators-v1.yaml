# Version 1 of the operator file. Every later release must read it.
version: 1
patterns:
  layer_norm:
    description: Normalises each token
    iterators:
      tokens: [1, 16, 1000]
      D: HEAD_DIM_GRID
    constants: {tp: 2}
    constraints: ["D % tp == 0"]
    inputs: ["(tokens, D // tp)", "(D // tp,)", "()"]
    outputs: ["(tokens, D // tp)"]
    input_dtypes: [DT_BF16, FLOAT, DT_UNDEFINED]
    input_formats: [ND, ND, "NULL"]
    empty_table: {output_dtypes: [FLOAT]}
  attention:
    generator_function: generate_fused_attention_rows
  projection:
    iterators: {M: [1]}
    model_nk_pairs: true
    fallback_iterators: {N: [128], K: [256]}
    inputs: ["(M, K)", "(N, K)"]
    outputs: ["(M, N)"]
assignments:
  LayerNorm: layer_norm
  MyAttention: attention
  MyProjection: projection
  MyAdd: elementwise_binary
  Sort: skip
