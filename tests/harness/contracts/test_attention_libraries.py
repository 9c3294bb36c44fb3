"""Attention that others wrote raises no alarm."""

import pytest

from gpukernel import Attention, attention_cases, check_attention

torch = pytest.importorskip("torch")
BACKENDS = ("MATH", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION")


def sdpa(backend):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    def run(p, q, k, v, out):
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=bool(p.causal), scale=p.scale, enable_gqa=p.heads != p.kv_heads
            )

    return run


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp32"])
def test_sdpa_on_any_device(device, dtype):
    for problem in attention_cases(dtype=dtype, head_dim=24, tile=16, causal="top-left")[::3]:
        check_attention(device, sdpa("MATH" if not device.emulated else "FLASH_ATTENTION"), problem)


@pytest.mark.parametrize("causal", [False, "top-left"])
@pytest.mark.parametrize(("dtype", "head_dim"), [("bf16", 128), ("fp16", 64), ("fp32", 64)])
@pytest.mark.parametrize("backend", BACKENDS)
def test_sdpa(gpu, backend, dtype, head_dim, causal):
    if dtype == "fp32" and backend in ("FLASH_ATTENTION", "CUDNN_ATTENTION"):
        pytest.skip("it takes 16-bit types only")
    # These are the limits within which torch will use each backend.
    limits = {"gqa": backend != "EFFICIENT_ATTENTION", "unequal": not causal or backend != "FLASH_ATTENTION"}
    for problem in attention_cases(dtype=dtype, head_dim=head_dim, tile=128, causal=causal, **limits):
        if problem.kv_len > 1 or backend != "CUDNN_ATTENTION":
            check_attention(gpu, sdpa(backend), problem)


def test_flash_attention_at_32768_tokens(gpu):
    check_attention(gpu, sdpa("FLASH_ATTENTION"), Attention(1, 2, 32768, 32768, 64, kv_heads=1, causal=True))


@pytest.mark.parametrize("window", [None, 100])
def test_flash_attention_on_packed_sequences(gpu, window):
    def run(p, q, k, v, out, lse, cu_seqlens_q, cu_seqlens_k):
        left, right = p.window_size
        lengths = (cu_seqlens_q, cu_seqlens_k, max(p.q_lens), max(p.kv_lens))
        sides = {"window_size_left": left, "window_size_right": right}
        tensors = [torch.from_dlpack(each) if hasattr(each, "ptr") else each for each in (q, k, v, *lengths)]
        return torch.ops.aten._flash_attention_forward(*tensors, 0.0, True, False, **sides)[:2]

    for problem in attention_cases(
        dtype="bf16", head_dim=64, causal=True, varlen=True, window=window, lse=True
    ):
        check_attention(gpu, run, problem)


def test_flex_attention(gpu):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    compiled, shift = (
        torch.compile(flex_attention, dynamic=True),
        torch.zeros((), dtype=torch.int32, device="cuda"),
    )

    def capped(score, batch, head, query, key):
        return 30 * torch.tanh(score / 30)

    def in_window(batch, head, query, key):
        return (key <= query + shift) & (query + shift - key < 100)

    def run(p, q, k, v, out, lse):
        shift.fill_(p.kv_len - p.q_len)
        mask = create_block_mask(in_window, None, None, p.q_len, p.kv_len)
        tensors = (torch.from_dlpack(each).detach() for each in (q, k, v))
        return compiled(*tensors, capped, mask, enable_gqa=True, return_lse=True)

    with torch._dynamo.config.patch(recompile_limit=64):
        for problem in attention_cases(
            dtype="bf16", head_dim=64, tile=128, causal=True, window=100, softcap=30, lse=True
        ):
            check_attention(gpu, run, problem)


@pytest.mark.parametrize("causal", [False, True])
def test_triton(device, causal):
    pytest.importorskip("triton")
    from tests.harness.contracts.triton_attention import attention

    cases = attention_cases(dtype="bf16", head_dim=64, causal=causal)
    for problem in cases[3::4] if device.emulated else cases:
        check_attention(device, attention, problem)
