import struct
from pathlib import Path

SOURCE = Path(__file__).with_name("attention.cu")
TYPES = {"bf16": "__nv_bfloat16", "fp16": "__half", "fp32": "float"}
OPTIONAL = ("lse", "sinks", "cu_seqlens_q", "cu_seqlens_k", "block_table", "kv_lens")


def strides(array):
    """In elements: from sequence to sequence or page to page, from head to head, and from token to token."""
    steps = [stride // array.dtype.itemsize for stride in array.strides]
    return steps[:3] if array.ndim == 4 else (0, steps[1], steps[0])


def flash(p, q, k, v, out, source=SOURCE, **extras):
    kernel = q.device.kernel(source, "attention", defines={"T": TYPES[p.dtype], "HEAD_DIM": p.head_dim})
    queries, keys = max(p.q_lens), max(p.kv_lens)
    mask = (*p.window_size, p.causal == "top-left")
    pages = (p.page_size, extras["block_table"].shape[1]) if p.page_size else (0, 0)
    lse_steps = (p.heads * queries, queries) if q.ndim == 4 else (0, len(q))
    integers = (*strides(q), *strides(k), queries, keys, p.heads // p.kv_heads, *mask, *pages, *lse_steps)
    shape = struct.pack("6q10i2f", *integers, p.scale, p.softcap or 0)
    kernel(shape, q, k, v, out, *map(extras.get, OPTIONAL), grid=(queries, p.heads, p.batch), block=32)
