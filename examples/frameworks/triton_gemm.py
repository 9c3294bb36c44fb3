import triton
import triton.language as tl


@triton.jit(do_not_specialize=["m", "n", "k", "lda", "ldb", "ldc"])
def gemm(a, b, c, m, n, k, lda, ldb, ldc, tile: tl.constexpr):
    """A and C are row-major, and B is column-major."""
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    sums = tl.zeros((tile, tile), tl.float32)
    for start in range(0, k, tile):
        along = start + tl.arange(0, tile)
        x = tl.load(a + rows * lda + along[None, :], (rows < m) & (along[None, :] < k), 0.0)
        y = tl.load(b + columns * ldb + along[:, None], (columns < n) & (along[:, None] < k), 0.0)
        sums = tl.dot(x, y, sums)
    tl.store(c + rows * ldc + columns, sums, (rows < m) & (columns < n))
