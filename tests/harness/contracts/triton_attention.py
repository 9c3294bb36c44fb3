import triton
import triton.language as tl


@triton.jit(do_not_specialize=["q_len", "kv_len", "group", "shift"])
def _attention(q, k, v, out, q_len, kv_len, group, shift, scale, dim: tl.constexpr, tile: tl.constexpr):
    """Each query sees the keys up to `shift` past its own position."""
    head, channels = tl.program_id(1), tl.arange(0, dim)[None, :]
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    at = (head * q_len + rows) * dim + channels
    queries = tl.load(q + at, rows < q_len, 0.0)
    top, total = tl.full((tile,), -float("inf"), tl.float32), tl.zeros((tile,), tl.float32)
    sums = tl.zeros((tile, dim), tl.float32)
    for first in range(0, kv_len, tile):
        keys = first + tl.arange(0, tile)
        from_kv, inside = (head // group * kv_len + keys[:, None]) * dim + channels, keys[:, None] < kv_len
        logits = tl.dot(queries, tl.load(k + from_kv, inside, 0.0).T) * scale
        logits = tl.where((keys[None, :] < kv_len) & (keys[None, :] <= rows + shift), logits, -float("inf"))
        new_top = tl.maximum(top, tl.max(logits, 1))
        base = tl.where(new_top == -float("inf"), 0.0, new_top)
        weights, rescale = tl.exp(logits - base[:, None]), tl.exp(top - base)
        sums = tl.dot(weights.to(queries.dtype), tl.load(v + from_kv, inside, 0.0), sums * rescale[:, None])
        top, total = new_top, total * rescale + tl.sum(weights, 1)
    tl.store(out + at, sums / tl.where(total > 0, total, 1.0)[:, None], rows < q_len)


def attention(p, q, k, v, out):
    shift = p.kv_len - p.q_len if p.causal else p.kv_len
    grid = (triton.cdiv(p.q_len, 64), p.batch * p.heads)
    _attention[grid](q, k, v, out, p.q_len, p.kv_len, p.heads // p.kv_heads, shift, p.scale, p.head_dim, 64)
