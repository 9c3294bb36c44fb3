import triton
import triton.language as tl


@triton.jit(do_not_specialize=["k", "a_row", "b_column"])
def kernel(a, b, c, m, n, k, a_row, b_column, c_row, is_whole: tl.constexpr):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64), tl.program_id(1) * 64 + tl.arange(0, 64)
    sums = tl.zeros((64, 64), tl.int32 if is_whole else tl.float32)
    for start in range(0, k, 64):
        along = start + tl.arange(0, 64)
        x = tl.load(
            a + rows[:, None] * a_row + along[None, :], (rows[:, None] < m) & (along[None, :] < k), 0.0
        )
        y = tl.load(
            b + columns[None, :] * b_column + along[:, None],
            (columns[None, :] < n) & (along[:, None] < k),
            0.0,
        )
        sums = tl.dot(x, y, sums, out_dtype=sums.dtype)
    tl.store(c + rows[:, None] * c_row + columns[None, :], sums, (rows[:, None] < m) & (columns[None, :] < n))


def matmul(a, b, c):
    """A is row-major, and B column-major."""
    (m, k), n = a.shape, b.shape[1]
    grid = triton.cdiv(m, 64), triton.cdiv(n, 64)
    kernel[grid](a, b, c, m, n, k, a.stride(0), b.stride(1), c.stride(0), not a.is_floating_point())
