import tracemalloc
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from gpukernel import Attention, KernelCheckError, attention_cases, check_attention
from gpukernel.contracts.attention.inputs import Recipe, inputs_of
from gpukernel.tuning import Family, measuring
from tests.zoo.attention import TWINS, flash

FEATURES = [
    Attention(2, 4, 9, 41, 40, kv_heads=2, dtype="fp32", causal="top-left", layout="bshd", lse=True),
    Attention(1, 2, 40, 35, 40, dtype="fp32", causal=True, window=7, sinks=True, lse=True, scale=0.5),
    Attention(1, 2, 20, 50, 40, dtype="fp32", window=(3, 9), softcap=30, lse=True),
    Attention(1, 1, 20, 50, 40, dtype="fp32", softcap=2),
    Attention(3, 2, (4, 0, 9), (0, 3, 40), 40, dtype="fp32", causal=True, lse=True),
    Attention(3, 2, (4, 0, 9), (5, 3, 40), 40, dtype="fp32", page_size=8, layout="bshd", workspace=4),
]


def errors(device, run, cases, **keywords):
    for problem in cases:
        try:
            check_attention(device, run, problem, **keywords)
        except KernelCheckError as error:
            yield error


def first_error(device, run, cases, **keywords):
    return next(errors(device, run, cases, **keywords))


def on_the_host(rounded=lambda x: x, mask=lambda seen: seen):
    """Attention as the textbook has it, with `rounded` applied wherever a kernel may round."""

    def run(p, q, k, v, out):
        q, k, v = (each.numpy().astype(np.float32) for each in (q, k, v))
        logits = rounded(rounded(q * np.float32(p.scale)) @ k.swapaxes(2, 3))
        seen = mask(np.tri(p.q_len, p.kv_len, p.kv_len - p.q_len if p.causal else p.kv_len, bool))
        powers = np.exp(
            np.where(seen, logits, -np.inf) - logits.max(-1, keepdims=True, where=seen, initial=-1e9)
        )
        out.copy_from((rounded(powers / powers.sum(-1, keepdims=True)) @ v).astype(out.dtype))

    return run


def through(dtype):
    return lambda x: x.astype(dtype).astype(np.float32)


@pytest.mark.parametrize("problem", FEATURES)
def test_a_right_kernel_passes(device, problem):
    check_attention(device, flash, problem)


@pytest.mark.parametrize("twin", TWINS, ids=lambda twin: twin.name)
def test_a_faulty_twin_is_caught_with_its_cause(device, twin):
    cases = attention_cases(dtype="fp32", head_dim=16, tile=(1, 32), **dict(twin.cases))
    found = errors(device, twin.run, [replace(each, _within=None) for each in cases], seed=1)
    error = next(each for each in found if each.cause or not twin.cause)
    assert (error.check, error.cause) == (twin.check, twin.cause), error


@pytest.mark.parametrize(("name", "dtype"), [("bf16", ml_dtypes.bfloat16), ("fp16", np.float16)])
def test_every_intermediate_may_round_as_the_operands_do(device, name, dtype):
    problem = Attention(1, 2, 100, 300, 80, dtype=name, causal=True)
    for seed in range(3):
        check_attention(device, on_the_host(through(dtype)), problem, seed=seed)


def test_weaker_arithmetic_is_named_and_can_be_declared(device):
    problem, run = Attention(1, 1, 64, 64, 64, dtype="fp32"), on_the_host(through(np.float16))
    error = first_error(device, run, [problem])
    assert (error.check, error.cause) == ("precision", "weaker arithmetic")
    assert "compute='tf32'" in str(error)
    check_attention(device, run, problem, compute="tf32")


def test_a_small_bias_is_not_told_to_loosen_the_check(device):
    right = on_the_host()
    error = first_error(
        device,
        lambda p, q, k, v, out: right(p, q, k, v, out) or out.numpy() * np.float32(1.002),
        [Attention(1, 1, 64, 64, 64, dtype="fp32")],
    )
    assert error.check == "values"
    assert "compute" not in str(error)


def test_one_wrong_element_of_the_mask_shows_among_thousands_of_keys(device):
    def without_one(seen):
        seen[5, 12345] = False
        return seen

    error = first_error(device, on_the_host(mask=without_one), [Attention(1, 1, 8, 20000, 16)])
    assert error.check == "values"
    assert "out[0, 0, 5, " in str(error)


@pytest.mark.parametrize("kind", ["census", "pick"])
@pytest.mark.parametrize("problem", FEATURES[:3])
def test_the_closed_forms_are_attention(kind, problem):
    inputs = inputs_of(problem, Recipe(kind, 1), None)
    rows = np.arange(problem.q_len)
    computed = inputs.head(0, 1, rows).answer(0)
    np.testing.assert_allclose(inputs.answer.out[rows, 1], computed.out, atol=1e-4)
    np.testing.assert_allclose(inputs.answer.lse[rows, 1], computed.lse, atol=1e-4)


@pytest.mark.parametrize("kind", ["census", "pick", "real"])
def test_a_long_reference_needs_no_matrix_of_scores(kind):
    tokens = 32768
    tracemalloc.start()
    try:
        assert inputs_of(
            Attention(1, 1, tokens, tokens, 20, causal=True), Recipe(kind, 1), None
        ).answer.out.any()
        assert tracemalloc.get_traced_memory()[1] < tokens**2 / 4  # a sixteenth of one in fp32
    finally:
        tracemalloc.stop()


def test_a_failure_shrinks_and_says_how_to_repeat_it(device):
    (twin,) = (each for each in TWINS if each.name == "head_modulo")
    error = first_error(device, twin.run, attention_cases(dtype="fp32", head_dim=16), seed=3)
    assert error.smallest == Attention(1, 6, 1, 1, 16, kv_heads=2, dtype="fp32")
    assert "pass gqa=False" in str(error)
    assert f"check_attention(device, run, {error.smallest!r}, seed=3)" in str(error)


def test_it_is_timed(device, gpu_benchmark):
    problem = Attention(1, 2, 3, 5, 16, dtype="fp32", causal=True)
    assert gpu_benchmark(flash, problem).flops == 4 * 2 * 16 * (3 + 4 + 5)


def test_it_is_tuned(device):
    problem = Attention(1, 2, 3, 5, 16, dtype="fp32", causal=True)
    runs = [flash, TWINS[0].run]
    family = Family(lambda *args, config: runs[config["twin"]](*args), {"twin": [0, 1]})
    task = measuring.Task(problem, family.configs_for(problem, device))
    found = measuring.measure(device, family, task, measuring.Job("", check_only=True))
    assert [each.status for each in found] == ["checked", "wrong"]


def test_cases_keep_to_what_the_kernel_takes():
    cases = attention_cases(
        dtype="fp16", head_dim=64, gqa=False, unequal=False, multiple_of=128, workspace=lambda p: p.kv_len
    )
    assert all(
        p.heads == p.kv_heads and p.q_len == p.kv_len == p.workspace and not p.q_len % 128 for p in cases
    )
    assert len({p.id for p in cases}) == len(cases) > 3
    assert all(eval(repr(p)) == p for p in (*cases, *FEATURES))


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"kv_heads": 3}, "multiple of kv_heads"),
        ({"kv_len": (1, 2, 3)}, "must have 2 lengths"),
        ({"causal": "bottom"}, "'top-left'"),
        ({"window": 0}, "at least 1"),
        ({"softcap": -1}, "positive"),
        ({"dtype": "int8"}, "bf16"),
    ],
)
def test_a_senseless_problem_is_refused(keywords, reason):
    with pytest.raises(ValueError, match=reason):
        Attention(**{"batch": 2, "heads": 4, "q_len": 1, "kv_len": 1, "head_dim": 8, **keywords})
