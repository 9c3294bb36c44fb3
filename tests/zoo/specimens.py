from dataclasses import replace

from tests.zoo import Specimen

# One specimen to a line reads best.
# ruff: noqa: E501
# fmt: off
SGEMM = Specimen("tiled", "fp32")
HGEMM = Specimen("tiled", "fp16")
BGEMM = Specimen("tiled", "bf16")
IGEMM = Specimen("tiled", "int8")
BUFFERED = Specimen("buffered", "fp32")
WMMA = Specimen("tensor_core", "fp16")
WMMA_BF16 = Specimen("tensor_core", "bf16")
ATOMIC = Specimen("split_k", "fp32")
WORKSPACE = Specimen("split_k", "bf16", {"workspace": lambda p: 4 * p.m * p.n})
PERSISTENT = Specimen("persistent", "fp32")
ROW_SCALED = Specimen("scaled", "fp8", {"scales": "row"})
BLOCK_SCALED = Specimen("scaled", "fp8", {"scales": "block"})
HALF_SUMS = WMMA.but("using Accumulator = Sum;", "using Accumulator = half;")

RIGHT = {
    "sgemm": replace(SGEMM, contract={"misaligned": True, "stream": True, "nonfinite": True}),
    "dgemm": Specimen("tiled", "fp64"),
    "batched_bf16": replace(BGEMM, contract={"batch": 2}),
    "int8": IGEMM,
    "e5m2_to_fp16": Specimen("tiled", "bf8", {"out_dtype": "fp16"}),
    "k_backwards": HGEMM.but("int start = 0; start < k; start += TILE", "int start = (k - 1) / TILE * TILE; start >= 0; start -= TILE"),
    "buffered_vector_loads": BUFFERED,
    "wmma_fp16": WMMA,
    "wmma_bf16_to_fp32": replace(WMMA_BF16, contract={"out_dtype": "fp32"}),
    "wmma_int8": Specimen("tensor_core", "int8"),
    "wmma_tf32": Specimen("tensor_core", "fp32", compute="tf32"),
    "wmma_fp16_sums": replace(HALF_SUMS, compute="fp16"),
    "split_k_atomics": ATOMIC,
    "split_k_atomics_into_bf16": Specimen("split_k", "bf16", compute="bf16"),
    "split_k_workspace": WORKSPACE,
    "persistent_shuffles": PERSISTENT,
    "fp8_row_scales": ROW_SCALED,
    "fp8_block_scales": BLOCK_SCALED,
}

MISSED, TWICE, EDGE = "a K range is missed", "a K range is counted twice", "an edge tile"
LEADING, TRANSPOSED, SCALES = "a leading dimension is ignored", "a transposed operand", "scales are misapplied"
RACE, SHARED = "a race between threads", "shared memory is read before it is written"
UNSTEADY, NEVER = "the result changes from call to call", "elements are never written"
READ, LEAK, WEAK = "a read outside the operands", "values from outside an input reach the result", "weaker arithmetic"
RANGE = "very small or large inputs are mishandled"
STORE = "if (row < m && column < n) finish("
LOAD_A = "a_tile[y][x] = row < m && start + x < k ? Sum(a[row * lda + start + x]) : 0;"
FINISH = "out = Out(beta == 0 ? product : product + beta * Sum(out));"

FAULTY = {
    "k_tail_lost": SGEMM.but("start < k;", "start + TILE <= k;", "values", MISSED),
    "last_k_step_dropped": BGEMM.but("start + x < k ?", "start + x < k - 1 ?", "values", MISSED),
    "last_of_each_tile_dropped": IGEMM.but("i < TILE; ++i", "i < TILE - 1; ++i", "values", MISSED),
    "k_tiles_overlap": HGEMM.but("start += TILE", "start += TILE - 1", "values", TWICE),
    "one_tile_skips_a_k_tile": BGEMM.but("int start = 0;", "int start = blockIdx.x == 2 && blockIdx.y == 1 ? TILE : 0;", "values", MISSED),
    "k_counter_of_12_bits": SGEMM.but("start < k;", "start < (k & 4095);", "values", MISSED),
    "wmma_second_half_lost": WMMA.but("half < 2;", "half < 2 && start + half * STEP + STEP <= k;", "values", MISSED),
    "split_remainder_lost": ATOMIC.but("(k + gridDim.z - 1) / gridDim.z", "k / gridDim.z", "values", MISSED),
    "splits_overlap": WORKSPACE.but("min(k, first + slice)", "min(k, first + slice + 1)", "values", TWICE),
    "shuffles_start_at_8": PERSISTENT.but("offset = 16", "offset = 8", "values", MISSED),
    "wrong_buffer_on_odd_counts": BUFFERED.but("multiply((tiles - 1) % 2);", "multiply(tiles > 1);", "values", "one K range is used in place of another"),
    "a_transposed": SGEMM.but("a[row * lda + start + x]", "a[lda == k ? (start + x) * m + row : row * lda + start + x]", "values", TRANSPOSED),
    "b_transposed": WMMA_BF16.but("b[(left + line) * ldb + start + i]", "b[Index(start + i) * n + left + line]", "values", TRANSPOSED),
    "tile_transposed": HGEMM.but("b_tile[i][x]", "b_tile[x][i]", "values", TRANSPOSED, MISSED),
    "lda_ignored": SGEMM.but("a[row * lda +", "a[row * k +", "values", LEADING),
    "ldb_ignored": WMMA.but("(left + line) * ldb", "(left + line) * k", "values", LEADING),
    "ldc_ignored": IGEMM.but("c[row * ldc +", "c[row * n +", "bounds", "a write outside C"),
    "batch_stride_of_b_lost": SGEMM.but("b += Index(blockIdx.z) * k * ldb;", "", "values", "a batch stride is ignored", batch=3),
    "alpha_ignored": HGEMM.but("alpha * sum", "sum", "values", "alpha is ignored"),
    "beta_ignored": WMMA_BF16.but(FINISH, "out = Out(product);", "values", "beta is ignored"),
    "alpha_lost_at_beta_1": SGEMM.but("alpha * sum, beta", "beta == 1 ? sum : alpha * sum, beta", "values", "alpha is ignored"),
    "early_exit_at_alpha_0": SGEMM.but(STORE, "if (alpha != 0 && row < m && column < n) finish(", "unwritten", NEVER),
    "single_row_path_loses_k": HGEMM.but("start < k;", "start < (m == 1 && k > 64 ? k / TILE * TILE : k);", "values", MISSED),
    "alpha_scales_c": SGEMM.but("alpha * sum, beta", "alpha * sum, alpha * beta", "values", "alpha scales C too"),
    "c_read_at_beta_0": BGEMM.but("beta == 0 ? product : ", "", "unwritten", "the output is read though beta is 0"),
    "c_not_cleared_for_atomics": ATOMIC.but("else finish(c[row * ldc + column], 0, beta);", "else if (beta) finish(c[row * ldc + column], 0, beta);", "unwritten", "C is expected to be zero"),
    "edge_rows_unwritten": SGEMM.but(STORE, "if ((row < m / TILE * TILE || m < TILE && row < m) && column < n) finish(", "unwritten", EDGE, NEVER),
    "last_column_unwritten": WMMA.but("left + j < n)", "left + j < n - 1)", "unwritten", NEVER, EDGE),
    "one_warp_never_stores": WMMA_BF16.but("at < SIDE * SIDE; at += blockDim.x", "at < SIDE * SIDE && warp < 3; at += blockDim.x", "unwritten", NEVER),
    "edge_columns_clamped": IGEMM.but("* ldb + column]", "* ldb + (n > TILE ? min(column, Index(n / TILE * TILE - 1)) : column)]", "values", EDGE),
    "store_past_the_last_row": SGEMM.but(STORE, "if (row <= m && column < n) finish(", "bounds", "a write outside C", "a write outside the operands", READ),
    "store_into_padding": HGEMM.but(STORE, "if (row < m && column < ldc) finish(", "bounds", "a write outside C"),
    "rows_past_m_read": WMMA.but("top + line < m && start", "start", "bounds", READ),
    "unused_read_past_k": SGEMM.but(LOAD_A, "const Sum seen = row < m ? *(const volatile In*)&a[row * lda + start + x] : 0; a_tile[y][x] = start + x < k ? seen : 0;", "bounds", READ, multiple_of=(1, 1, 2)),
    "k_tail_masked_in_b_only": BGEMM.but("row < m && start + x < k ?", "row < m && (start + x < k || start + x < lda) ?", "bounds", LEAK),
    "prefetch_past_the_end": BUFFERED.but("down < k && column < n", "column < n", "bounds", READ, LEAK),
    "index_of_32_bits": SGEMM.but("a[row * lda + start + x]", "a[int(row) * lda + start + x]", "bounds", READ, huge=True),
    "alignment_assumed": BUFFERED.but("constexpr int SIDE", "constexpr unsigned SIDE", "bounds", "a misaligned access", misaligned=True),
    "workspace_overrun": WORKSPACE.but("workspace[row * n + column] = 0;", "workspace[row * n + column + (row == m - 1 && column == n - 1 && m % 2)] = workspace[row * n + column] = 0;", "bounds", "a write outside workspace", "a write outside the operands"),
    "a_scaled_in_place": SGEMM.but(STORE, "if (row < m && column == 0 && gridDim.x == 1) const_cast<In*>(a)[row * lda] *= alpha;\n" + STORE, "inputs", "A is overwritten"),
    "b_used_as_scratch": WMMA.but("__syncthreads();  // the sums are stored", "__syncthreads(); if (gridDim.x * gridDim.y == 1) *const_cast<In*>(b) = c_tile[0][0] + 9;", "inputs", "B is overwritten"),
    "no_barrier_after_loading": SGEMM.but("__syncthreads();  // the tiles are loaded", "", "race", RACE),
    "no_barrier_after_use": BGEMM.but("__syncthreads();  // the tiles are used", "", "race", RACE),
    "no_barrier_before_epilogue": WMMA.but("__syncthreads();  // the sums are stored", "", "race", RACE),
    "copy_overtakes_reader": BUFFERED.but("__syncthreads();  // before the next copy lands here", "", "race", RACE),
    "copies_not_awaited": BUFFERED.but("__pipeline_wait_prior(1);", "__pipeline_wait_prior(2);", "race", RACE),
    "tile_tail_not_cleared": HGEMM.but(LOAD_A, "if (row < m && start + x < k) a_tile[y][x] = a[row * lda + start + x];", "repeat", SHARED),
    "workspace_assumed_clean": WORKSPACE.but("if (workspace) workspace[row * n + column] = 0;", "if (workspace) return;", "repeat", "the workspace is expected to be clean"),
    "counter_not_reset": PERSISTENT.but("== gridDim.x - 1) drawn = 0;", "== gridDim.x) drawn = 0;", "repeat", UNSTEADY, NEVER),
    "wrong_stream": replace(SGEMM, contract={"stream": True}, ignores_stream=True, check="values", causes=("work is launched on the wrong stream",)),
    "nan_swallowed": SGEMM.but("alpha * sum,", "alpha * fmaxf(sum, -INFINITY),", "values", "NaN and infinity are mishandled", nonfinite=True),
    "tf32_for_fp32": replace(Specimen("tensor_core", "fp32"), check="precision", causes=(WEAK,)),
    "fp16_sums": replace(HALF_SUMS, check="precision", causes=(WEAK,)),
    "bf16_atomics_undeclared": replace(Specimen("split_k", "bf16"), check="precision", causes=(WEAK,)),
    "fp64_summed_in_fp32": Specimen("tiled", "fp64").but("Sum sum = 0;", "float sum = 0;", "precision", WEAK),
    "bf16_staged_as_fp16": BGEMM.but("Sum(a[row * lda + start + x])", "Sum(half(Sum(a[row * lda + start + x])))", "precision", RANGE, WEAK),
    "output_truncated": WMMA_BF16.but("out = Out(beta", "out = __float2bfloat16_rz(beta", "precision", "the output is truncated"),
    "output_rounded_up": HGEMM.but("out = Out(beta", "out = __float2half_ru(beta", "precision", "the output is rounded one way"),
    "int8_summed_in_fp32": IGEMM.but("Sum sum = 0;", "float sum = 0;", "precision", "integer sums lose their last bits"),
    "int8_b_clamped_at_127": IGEMM.but("* b_tile[i][x]", "* max(-127, b_tile[i][x])", "values", "-128 is mishandled"),
    "int8_read_unsigned": IGEMM.but("Sum(a[row * lda + start + x])", "Sum((unsigned char)a[row * lda + start + x])", "values", "signed bytes are read as unsigned"),
    "scale_half_a_percent_off": SGEMM.but("alpha * sum", "alpha * 1.005f * sum", "values", "the result is off by a factor"),
    "fp8_read_as_fnuz": ROW_SCALED.but("float(a[row * lda + i]) * float(b[column * ldb + i])", "float(a[row * lda + i]) / 2 * float(b[column * ldb + i]) / 2", "values", "the fp8 flavour is confused"),
    "fp8_subnormals_flushed": ROW_SCALED.but("float(a[row * lda + i]) *", "(a[row * lda + i].__x & 0x78 ? float(a[row * lda + i]) : 0) *", "precision", RANGE, WEAK, out_dtype="fp32", alpha_beta=False),
    "fp8_subnormals_of_b_flushed": ROW_SCALED.but("* float(b[column * ldb + i])", "* (b[column * ldb + i].__x & 0x78 ? float(b[column * ldb + i]) : 0)", "precision", RANGE, WEAK, out_dtype="fp32", alpha_beta=False),
    "row_scale_ignored": ROW_SCALED.but("scale_a[row] * scale_b[column]", "scale_b[column]", "values", SCALES),
    "first_block_scale_for_all": BLOCK_SCALED.but("scale_a[row * blocks + block]", "scale_a[row * blocks]", "values", SCALES),
    "first_column_block_for_all": BLOCK_SCALED.but("column / 128 * blocks + block", "block", "values", SCALES),
    "bias_ignored": ROW_SCALED.but(" + float(bias[column])", "", "values", "the bias is ignored"),
}
# fmt: on
