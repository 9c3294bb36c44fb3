import pytest
from flash import flash

from gpukernel import Attention, attention_cases, check_attention


@pytest.mark.parametrize("problem", attention_cases(dtype="bf16", head_dim=32, tile=(1, 32), causal=True))
def test_causal(device, problem):
    check_attention(device, flash, problem)


def test_decoding_from_a_paged_cache(device):
    problem = Attention(
        3, 4, 1, (70, 5, 33), 32, kv_heads=2, causal=True, window=40, page_size=16, sinks=True
    )
    check_attention(device, flash, problem)
